"""Walk rows down trees one at a time: the way for a few rows, and for trees of many thousands of leaves."""

cimport cython
import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastgbdt._columns cimport FLOAT32, FLOAT64, Column, widen
from fastgbdt._nodes cimport Node
from fastgbdt._predictor cimport TILE, Router, order_key

cdef enum:
    ABREAST = 128  # trees walked together, so that one's loads are under way while another's arrive
    STEPS_A_TURN = 2  # halves the bookkeeping; with more, fewer trees' loads overlap

cdef object empty = np.empty, ndarray = np.ndarray
cdef frozenset FLOATS = frozenset(map(np.dtype, "fd"))
cdef double NANOSECONDS_WITH_GIL = 20e3  # releasing it for less costs more than other threads gain


# A row is held as keys: one for each input with NaN last, then the same with NaN first. So a step needs no
# branch for missing values. A category's key is its code plus one.
cdef struct Step:
    uint64_t threshold
    uint32_t slot
    uint32_t children  # four times the left child, plus 1 if it is a split, plus 2 if the right one is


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
    cdef bint has_sets

    def __init__(self, forest, Py_ssize_t n_features, features, is_category, const int32_t[::1] node_inputs):
        Router.__init__(self, features, forest.baseline, n_features)
        self.is_category, self.has_sets = is_category.view(np.uint8), is_category.any()
        self.values, self.tree_outputs = forest.values, forest.tree_outputs.copy()
        self.category_words = forest.category_words
        self.roots = forest.tree_starts[:forest.n_trees].astype(np.uint32)
        self.n_slots = max(1, 2 * self.n_inputs)
        self.block_rows = max(1, min(TILE, 32768 // self.n_slots))
        self.scratch_bytes = 8 * self.n_slots * self.block_rows
        self.steps = np.empty(len(forest.nodes), "u8, u4, u4")
        self.sets = np.zeros(len(forest.nodes) * self.has_sets, "u4, u4")
        n_steps = self.lay_out(forest.nodes, forest.tree_starts, node_inputs)
        self.row_cost = 0.9 * n_steps + 1.5 * (self.n_inputs + forest.n_trees * self.values.shape[1])

    cdef double lay_out(self, const Node[::1] nodes, const int64_t[::1] starts, const int32_t[::1] inputs):
        """Fill in the steps, and return how many a row takes if it is as likely to reach any leaf."""
        cdef int32_t[::1] depths = np.ones(nodes.shape[0], np.int32)
        cdef Py_ssize_t tree, index, left
        cdef double n_steps = 0
        cdef const Node* node
        for tree in range(starts.shape[0] - 1):
            for index in range(starts[tree], starts[tree + 1]):
                node = &nodes[index]
                if node.feature < 0:
                    self.steps[index] = Step(<uint64_t>-1, 0, 4 * index)  # a step from a leaf stays there
                    n_steps += 2.0 * depths[index] / (starts[tree + 1] - starts[tree] + 1)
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

    cdef void walk(
        self, const uint64_t* keys, Py_ssize_t n_rows, double* sums, Py_ssize_t stride
    ) noexcept nogil:
        """`sums` has `stride` rows for each output."""
        cdef Py_ssize_t n_trees = self.roots.shape[0], group, first, n, row
        cdef uint32_t reached[ABREAST]
        for group in range((n_trees + ABREAST - 1) // ABREAST):
            first, n = group * ABREAST, min(<Py_ssize_t>ABREAST, n_trees - group * ABREAST)
            for row in range(n_rows):
                memcpy(reached, &self.roots[first], n * sizeof(uint32_t))
                if self.has_sets:
                    self.descend(keys + row * self.n_slots, True, reached, n)
                else:
                    self.descend(keys + row * self.n_slots, False, reached, n)
                self.add_reached(&self.tree_outputs[first], reached, n, sums + row, stride)

    cdef inline void descend(
        self, const uint64_t* keys, bint has_sets, uint32_t* reached, size_t n_walking
    ) noexcept nogil:
        """Take a few steps in each unfinished tree, again and again, until `reached` holds only leaves."""
        cdef const Step* steps = &self.steps[0]
        cdef uint32_t walking[ABREAST]
        cdef size_t i, n, tree, node, side
        cdef uint64_t key, children
        for i in range(n_walking):
            walking[i] = i
        while n_walking:
            n, n_walking = n_walking, 0
            for i in range(n):
                tree = walking[i]
                node = reached[tree]
                for _ in range(STEPS_A_TURN):
                    key, children = keys[steps[node].slot], steps[node].children
                    side = key > steps[node].threshold
                    if has_sets:
                        side &= ~is_member(self.sets[node], &self.category_words[0], key - 1)
                    node = (children >> 2) + side
                reached[tree], walking[n_walking] = node, tree
                n_walking += children >> side & 1

    cdef inline void add_reached(
        self, const int32_t* outputs, const uint32_t* reached, Py_ssize_t n, double* sums, Py_ssize_t stride
    ) noexcept nogil:
        cdef Py_ssize_t i, k
        cdef double total = sums[0]
        if self.n_outputs == 1:  # a sum in memory takes a third of the whole walk
            for i in range(n):
                total += self.values[reached[i], 0]
            sums[0] = total
            return
        for i in range(n):
            for k in range(self.values.shape[1]):
                sums[(outputs[i] + k) * stride] += self.values[reached[i], k]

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
