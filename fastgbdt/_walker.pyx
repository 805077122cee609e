"""Walk rows down trees one at a time: the way for a few rows, and for trees of many thousands of leaves."""

cimport cython
import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t

from fastgbdt._columns cimport FLOAT32, FLOAT64, Column, widen
from fastgbdt._nodes cimport Node
from fastgbdt._platform cimport prefetch
from fastgbdt._predictor cimport TILE, Router, order_key
from fastgbdt._simd cimport bits_of, from_bits

cdef enum:
    ABREAST = 512  # trees walked together, so that one's loads are under way while another's arrive
    FIRST_STEPS = 3  # taken without asking whether a walk has ended, which saves a fifth on trees of 31 leaves

cdef object empty = np.empty, ndarray = np.ndarray
cdef object STEP = np.dtype("u8, u4, u4"), CODE_SET = np.dtype("u4, u4")
cdef frozenset FLOATS = frozenset(map(np.dtype, "fd"))
cdef double NANOSECONDS_WITH_GIL = 20e3  # releasing it for less costs more than other threads gain


# A row is held as keys: one for each input with NaN last, then the same with NaN first. So a step needs no
# branch for missing values. A category's key is its code plus one. The last key is 0, which exceeds nothing:
# a leaf reads it, so that a step from a leaf stays there.
# A node's place is where its step starts, in 32-bit words: four times its index.
cdef struct Step:
    uint64_t threshold  # or a leaf's first value, which then needs no cache line of its own
    uint32_t slot
    uint32_t children  # the left child's place, plus 1 if it is a split, plus 2 if the right one is


cdef struct CodeSet:
    uint32_t start
    uint32_t n_codes


@cython.final
cdef class Walker(Router):
    cdef Step[::1] steps
    cdef CodeSet[::1] sets
    cdef const uint8_t[::1] is_category
    cdef const uint32_t[::1] category_words
    cdef const double[:, ::1] values
    cdef const uint32_t[::1] roots
    cdef const int32_t[::1] tree_outputs
    cdef Py_ssize_t n_slots
    cdef bint has_sets, is_deep

    def __init__(self, forest, Py_ssize_t n_features, features, is_category, const int32_t[::1] node_inputs):
        Router.__init__(self, features, forest.baseline, n_features)
        self.is_category, self.has_sets = is_category.view(np.uint8), is_category.any()
        self.values, self.tree_outputs = forest.values, forest.tree_outputs.copy()
        self.category_words = forest.category_words
        self.roots = (4 * forest.tree_starts[:forest.n_trees]).astype(np.uint32)
        self.n_slots = 2 * self.n_inputs + 1
        self.block_rows = max(1, min(TILE, 32768 // self.n_slots))
        self.scratch_bytes = 8 * self.n_slots * self.block_rows
        self.steps = np.empty(len(forest.nodes), STEP)
        self.sets = np.zeros(len(forest.nodes) * self.has_sets, CODE_SET)
        n_steps = self.lay_out(forest.nodes, forest.tree_starts, node_inputs)
        self.is_deep = n_steps > (FIRST_STEPS + 1) * forest.n_trees  # on stumps, the first steps would add 40%
        self.row_cost = 0.9 * n_steps + 1.5 * (self.n_inputs + forest.n_trees * self.values.shape[1])

    cdef double lay_out(self, const Node[::1] nodes, const int64_t[::1] starts, const int32_t[::1] inputs):
        """Fill in the steps, and return how many a row takes if it is as likely to reach any leaf."""
        cdef int32_t[::1] depths = np.ones(nodes.shape[0], np.int32)
        cdef Py_ssize_t tree, index, left, total_depth
        cdef double n_steps = 0
        cdef const Node* node
        for tree in range(starts.shape[0] - 1):
            total_depth = 0
            for index in range(starts[tree], starts[tree + 1]):
                node = &nodes[index]
                if node.feature < 0:
                    self.steps[index] = Step(bits_of(self.values[index, 0]), self.n_slots - 1, 4 * index)
                    total_depth += depths[index]
                    continue
                left = starts[tree] + node.left
                depths[left] = depths[left + 1] = depths[index] + 1
                self.steps[index] = Step(
                    0 if node.category_size else order_key(node.threshold),
                    inputs[index] + node.missing_left * self.n_inputs,
                    4 * left + (nodes[left].feature >= 0) + 2 * (nodes[left + 1].feature >= 0),
                )
                if node.category_size:
                    self.sets[index] = CodeSet(node.category_start, 32 * node.category_size)
            n_steps += 2.0 * total_depth / (starts[tree + 1] - starts[tree] + 1)
        return n_steps

    cdef void put(self, char* scratch, Py_ssize_t input, Py_ssize_t row, double value) noexcept nogil:
        cdef uint64_t* keys = <uint64_t*>scratch + row * self.n_slots
        cdef uint64_t key = order_key(value)
        if self.is_category[input]:
            key = <uint64_t><int64_t>value + 1 if 0 <= value < 2147483648.0 else <uint64_t>-1
        keys[input], keys[self.n_inputs + input] = key, key if value == value else 0

    cdef void put_run(
        self, char* scratch, Py_ssize_t input, Py_ssize_t row, const double* values, Py_ssize_t n
    ) noexcept nogil:
        cdef Py_ssize_t i
        for i in range(n):
            self.put(scratch, input, row + i, values[i])

    cdef void put_zeros(self, char* scratch, Py_ssize_t n_rows) noexcept nogil:
        cdef Py_ssize_t row, input
        for row in range(n_rows):
            for input in range(self.n_inputs):
                self.put(scratch, input, row, 0.0)

    cdef void add_leaves(self, char* scratch, Py_ssize_t n_rows, double* sums) noexcept nogil:
        self.walk(<uint64_t*>scratch, n_rows, sums, self.block_rows)

    cdef void walk(self, uint64_t* keys, Py_ssize_t n_rows, double* sums, Py_ssize_t stride) noexcept nogil:
        """`sums` has `stride` rows for each output."""
        cdef Py_ssize_t n_trees = self.roots.shape[0], group, first, n, row
        cdef uint32_t reached[ABREAST]
        for row in range(n_rows):
            keys[(row + 1) * self.n_slots - 1] = 0
        for group in range((n_trees + ABREAST - 1) // ABREAST):
            first, n = group * ABREAST, min(<Py_ssize_t>ABREAST, n_trees - group * ABREAST)
            for row in range(n_rows):
                if self.has_sets:
                    self.descend(keys + row * self.n_slots, True, &self.roots[first], n, reached)
                else:
                    self.descend(keys + row * self.n_slots, False, &self.roots[first], n, reached)
                self.add_reached(&self.tree_outputs[first], reached, n, sums + row, stride)

    cdef inline void descend(
        self, const uint64_t* keys, bint has_sets, const uint32_t* roots, size_t n_trees, uint32_t* reached
    ) noexcept nogil:
        """Take a step in each unfinished tree, again and again, until `reached` holds only leaves."""
        cdef uint32_t walking[ABREAST]
        cdef uint32_t place
        cdef size_t i, n, tree, n_walking = 0
        for tree in range(n_trees if self.is_deep else 0):
            place = roots[tree]
            for _ in range(FIRST_STEPS):
                self.step(keys, has_sets, &place)
            reached[tree] = place
            self.fetch(has_sets, place)
        cdef const uint32_t* starts = <const uint32_t*>reached if self.is_deep else roots
        for tree in range(n_trees):
            walking[n_walking], reached[tree] = tree, starts[tree]
            n_walking += self.step(keys, has_sets, &reached[tree])
            self.fetch(has_sets, reached[tree])
        while n_walking:
            n, n_walking = n_walking, 0
            for i in range(n):
                tree = walking[n_walking] = walking[i]
                n_walking += self.step(keys, has_sets, &reached[tree])
                self.fetch(has_sets, reached[tree])

    cdef inline size_t step(self, const uint64_t* keys, bint has_sets, uint32_t* place) noexcept nogil:
        """Move `place` to a child, and return 1 if that is a split."""
        cdef const Step* step = self.step_at(place[0])
        cdef uint64_t key = keys[step.slot], children = step.children
        cdef size_t side = key > step.threshold
        if has_sets:
            side &= ~is_member(self.sets[place[0] // 4], &self.category_words[0], key - 1)
        place[0] = (children & ~3) + 4 * side
        return children >> side & 1

    cdef inline const Step* step_at(self, size_t place) noexcept nogil:
        return <const Step*>(<const uint32_t*>&self.steps[0] + place)

    cdef inline void fetch(self, bint has_sets, size_t place) noexcept nogil:
        """Have a node arrive while the other trees step: three times as fast on 1,000 trees of 255 leaves."""
        prefetch(self.step_at(place))
        if has_sets:
            prefetch(&self.sets[place // 4])

    cdef inline void add_reached(
        self, const int32_t* outputs, const uint32_t* reached, Py_ssize_t n, double* sums, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double total = sums[0]
        if self.n_outputs == 1:  # a sum in memory takes a third of the whole walk
            for i in range(n):
                total += from_bits(self.step_at(reached[i]).threshold)
            sums[0] = total
            return
        for i in range(n):
            sums[outputs[i] * stride] += from_bits(self.step_at(reached[i]).threshold)
            for k in range(1, self.values.shape[1]):
                sums[(outputs[i] + k) * stride] += self.values[reached[i] // 4, k]

    def scores(self, Py_ssize_t row_limit, matrix):
        """The scores, (rows, outputs), of a float array of at most `row_limit` rows. Otherwise None."""
        if type(matrix) is not ndarray or matrix.dtype not in FLOATS:
            return None
        # Bare buffers, because typed views would cost as much as walking a hundred trees.
        cdef Py_buffer source, out
        PyObject_GetBuffer(matrix, &source, PyBUF_STRIDES)
        cdef uint64_t* keys = NULL
        try:
            if source.ndim != 2 or source.shape[0] > row_limit or source.shape[1] != self.n_features:
                return None
            result = empty((source.shape[0], self.n_outputs))
            keys = <uint64_t*>PyMem_Malloc(8 * (self.n_slots + self.n_inputs))
            if keys == NULL:
                raise MemoryError
            PyObject_GetBuffer(result, &out, PyBUF_WRITABLE)
            if source.shape[0] * self.row_cost < NANOSECONDS_WITH_GIL:
                self.score_rows(&source, keys, <double*>out.buf)
            else:
                with nogil:
                    self.score_rows(&source, keys, <double*>out.buf)
            PyBuffer_Release(&out)
            return result
        finally:
            PyMem_Free(keys)
            PyBuffer_Release(&source)

    cdef void score_rows(self, const Py_buffer* matrix, uint64_t* keys, double* out) noexcept nogil:
        cdef Column cells = Column(NULL, matrix.strides[1], FLOAT64 if matrix.itemsize == 8 else FLOAT32)
        cdef double* values = <double*>(keys + self.n_slots)
        cdef Py_ssize_t row, i
        for row in range(matrix.shape[0]):
            cells.data = <const char*>matrix.buf + row * matrix.strides[0]
            if self.n_inputs:
                widen(&cells, &self.features[0], 0, self.n_inputs, values)
            for i in range(self.n_inputs):
                self.put(<char*>keys, i, 0, values[i])
            for i in range(self.n_outputs):
                out[row * self.n_outputs + i] = self.baseline[i]
            self.walk(keys, 1, out + row * self.n_outputs, 1)


cdef inline int is_member(CodeSet codes, const uint32_t* words, uint64_t code) noexcept nogil:
    cdef uint64_t inside = code < codes.n_codes
    return words[codes.start + ((code >> 5) & -inside)] >> (code & 31) & inside
