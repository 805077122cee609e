"""What both ways of routing rows share: blocks, threads, reading tables and writing scores."""

import numpy as np

from cpython.buffer cimport PyBUF_C_CONTIGUOUS, PyBUF_STRIDED, PyBuffer_Release, PyObject_GetBuffer
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cython.parallel cimport prange, threadid
from libc.math cimport NAN
from libc.string cimport memset

from fastgbdt._columns cimport Columns, widen
from fastgbdt._entries cimport first_from

cdef object asarray = np.asarray, empty = np.empty, DOUBLE = np.dtype(np.float64), INDEX = np.dtype(np.intp)
cdef double NANOSECONDS_A_THREAD = 30e3  # less work than this does not repay waking one
cdef double NANOSECONDS_BETWEEN_SIGNALS = 50e6


cdef class Router:
    """Adds up the leaves that rows reach. A subclass says how a block of rows is held and routed.

    An input is one way of reading a feature; `features` names each input's feature, in rising order.
    Costs are rough nanoseconds. They decide only how the work is done, never the result.
    """

    def __init__(self, features, baseline, Py_ssize_t n_features):
        self.features, self.baseline, self.n_features = features, baseline, n_features
        self.n_inputs, self.n_outputs = len(features), len(baseline)

    cdef void put_run(
        self, char* scratch, Py_ssize_t input, Py_ssize_t row, const double* values, Py_ssize_t n
    ) noexcept nogil:
        """Take an input's values for `n` rows of the block. `values` has room for whole tiles."""

    cdef void put_zeros(self, char* scratch, Py_ssize_t n_rows) noexcept nogil:
        """Take zero for every value in the block."""

    cdef void put(self, char* scratch, Py_ssize_t input, Py_ssize_t row, double value) noexcept nogil:
        """Take one value."""

    cdef void add_leaves(self, char* scratch, Py_ssize_t n_rows, double* sums) noexcept nogil:
        """Add each tree's leaves, in order, to `sums`: `block_rows` of them for each output."""

    def run(self, table, out, bint from_baseline, int n_threads):
        """Add the trees to `out`, (outputs, rows) of float64; or `from_baseline`, fill it, of int32 too."""
        cdef Job job = Job(NULL, NULL, NULL, NULL, NULL, 0, 0, from_baseline, out.dtype == np.int32, False)
        cdef const int32_t[::1] indices
        cdef const int64_t[::1] starts, first_inputs
        cdef Columns columns
        cdef Py_buffer view
        values, n_rows = table.values, table.n_rows
        if hasattr(values, "by_row"):
            columns, indices, starts = Columns([values.data]), values.indices, values.starts
            job.starts, job.indices = &starts[0], &indices[0] if len(indices) else NULL
            job.absent_is_missing = values.absent_is_missing
            if values.by_row:
                first_inputs = np.bincount(np.add(self.features, 1), minlength=self.n_features + 1).cumsum()
                job.first_inputs = &first_inputs[0]
            fits = len(starts) - 1 == (n_rows if values.by_row else self.n_features)
        else:
            columns = Columns(values)
            fits = columns.n_columns == self.n_features and (columns.n_rows == n_rows or not self.n_inputs)
        if not fits or table.n_features != self.n_features:
            raise ValueError(f"The trees need a table of {self.n_features} features.")
        if out.shape != (self.n_outputs, n_rows) or not (job.as_integers or out.dtype == np.float64):
            raise ValueError(f"The scores must be float64 of shape {(self.n_outputs, n_rows)}.")
        PyObject_GetBuffer(out, &view, PyBUF_STRIDED)
        job.columns, job.out = columns.columns, <char*>view.buf
        job.output_stride, job.row_stride = view.strides[0], view.strides[1]
        PyBuffer_Release(&view)
        run_blocks(self, &job, n_rows, n_threads)

    cdef void run_block(self, const Job* job, Py_ssize_t start, Py_ssize_t n, char* scratch) noexcept nogil:
        cdef double* sums = <double*>(scratch + whole_lines(self.scratch_bytes))
        cdef Py_ssize_t output, row, stride = job.row_stride, n_sums = self.block_rows
        cdef char* out
        if job.starts == NULL:
            self.read_dense(job, start, n, scratch)
        else:
            self.read_sparse(job, start, n, scratch)
        for output in range(self.n_outputs):
            out = job.out + output * job.output_stride + start * stride
            for row in range(n_sums):
                sums[output * n_sums + row] = self.baseline[output]
            for row in range(0 if job.from_baseline else n):
                sums[output * n_sums + row] = (<double*>(out + row * stride))[0]
        self.add_leaves(scratch, n, sums)
        for output in range(self.n_outputs):
            out = job.out + output * job.output_stride + start * stride
            for row in range(n):
                if job.as_integers:
                    (<int32_t*>(out + row * stride))[0] = <int32_t>sums[output * n_sums + row]
                else:
                    (<double*>(out + row * stride))[0] = sums[output * n_sums + row]

    cdef void read_dense(self, const Job* job, Py_ssize_t start, Py_ssize_t n, char* scratch) noexcept nogil:
        cdef double values[LARGEST_BLOCK]
        cdef Py_ssize_t input, row = 0, size
        # Rows that lie together in memory are read a few at a time, so that they stay in the first cache.
        cdef Py_ssize_t step = TILE if job.columns[0].stride > 8 else LARGEST_BLOCK
        memset(values + (n - 1) // TILE * TILE, 0, TILE * sizeof(double))
        while row < n:
            size = min(step, n - row)
            if step == TILE and job.columns[0].stride % 1024 == 0:
                self.read_crowded(job.columns, start, row, size, scratch)
            else:
                for input in range(self.n_inputs):
                    widen(&job.columns[self.features[input]], NULL, start + row, size, values)
                    self.put_run(scratch, input, row, values, size)
            row += size

    cdef void read_crowded(
        self, const Column* columns, Py_ssize_t start, Py_ssize_t row, Py_ssize_t size, char* scratch
    ) noexcept nogil:
        """Read a tile eight rows at a time. Rows a round number of bytes apart share cache sets and evict
        one another, so that column by column, 1,024 columns take four times as long as 1,000.
        """
        cdef double values[16][TILE]
        cdef Py_ssize_t group, eight, i, n_together, n
        cdef const Column* column
        memset(values, 0, sizeof(values))
        for group in range((self.n_inputs + 15) // 16):
            n_together = min(16, self.n_inputs - 16 * group)
            for eight in range((size + 7) // 8):
                for i in range(n_together):
                    column, n = &columns[self.features[16 * group + i]], min(8, size - 8 * eight)
                    widen(column, NULL, start + row + 8 * eight, n, &values[i][8 * eight])
            for i in range(n_together):
                self.put_run(scratch, 16 * group + i, row, values[i], size)

    cdef void read_sparse(self, const Job* job, Py_ssize_t start, Py_ssize_t n, char* scratch) noexcept nogil:
        cdef Py_ssize_t input, row, entry, end, feature
        cdef double gaps[LARGEST_BLOCK]
        if job.absent_is_missing:
            for row in range(LARGEST_BLOCK):
                gaps[row] = NAN
            for input in range(self.n_inputs):
                self.put_run(scratch, input, 0, gaps, n)
        else:
            self.put_zeros(scratch, n)
        if job.first_inputs != NULL:
            for row in range(n):
                for entry in range(job.starts[start + row], job.starts[start + row + 1]):
                    feature = job.indices[entry]
                    for input in range(job.first_inputs[feature], job.first_inputs[feature + 1]):
                        self.put(scratch, input, row, entry_value(job, entry))
            return
        for input in range(self.n_inputs):
            end = job.starts[self.features[input] + 1]
            entry = first_from(job.indices, job.starts[self.features[input]], end, start)
            while entry < end and start <= job.indices[entry] < start + n:
                self.put(scratch, input, job.indices[entry] - start, entry_value(job, entry))
                entry += 1


cdef int run_blocks(Router router, const Job* job, Py_ssize_t n_rows, int n_threads) except -1:
    cdef Py_ssize_t rows = router.block_rows, n_blocks = (n_rows + rows - 1) // rows
    cdef Py_ssize_t first, end = 0, block, start
    cdef double cost = 1.0 + router.block_cost + rows * router.row_cost
    n_threads = <int>max(1.0, min(n_threads, n_blocks, n_blocks * cost / NANOSECONDS_A_THREAD))
    cdef Py_ssize_t step = n_threads * <Py_ssize_t>(1.0 + NANOSECONDS_BETWEEN_SIGNALS / cost)
    cdef size_t size = whole_lines(router.scratch_bytes) + whole_lines(8 * router.n_outputs * rows)
    cdef char* memory = <char*>PyMem_Malloc(n_threads * size + 64)
    if memory == NULL:
        raise MemoryError
    cdef char* scratch = <char*>whole_lines(<size_t>memory)
    try:
        while end < n_blocks:
            first, end = end, min(end + step, n_blocks)
            for block in prange(first, end, nogil=True, num_threads=n_threads, schedule="guided"):
                start = block * rows
                router.run_block(job, start, min(rows, n_rows - start), scratch + threadid() * size)
            PyErr_CheckSignals()
    finally:
        PyMem_Free(memory)
    return 0


cdef inline size_t whole_lines(size_t n_bytes) noexcept nogil:
    return (n_bytes + 63) // 64 * 64


cdef inline double entry_value(const Job* job, Py_ssize_t entry) noexcept nogil:
    cdef double value
    widen(job.columns, NULL, entry, 1, &value)
    return value


def order_keys(const double[::1] values):
    result = np.empty(values.shape[0], np.uint64)
    cdef uint64_t[::1] keys = result
    for i in range(values.shape[0]):
        keys[i] = order_key(values[i])
    return result


def number_inputs(const int32_t[:] features, const int32_t[:] set_sizes, Py_ssize_t n_features):
    """The keys that a checked forest's nodes have, in rising order, and each node's position among them.

    A split's key is twice its feature, plus 1 if it has a category set. A leaf's position is -1.
    """
    keys, of_nodes = empty(2 * n_features, np.int64), empty(features.shape[0], np.int32)
    cdef int64_t[::1] used = keys
    cdef int32_t[::1] inputs = of_nodes
    # Leaves have the keys -2 and -1, which spares each node a branch that cannot be predicted.
    cdef int32_t[::1] table = np.full(2 + 2 * n_features, -1, np.int32)
    cdef int32_t* positions = &table[0] + 2
    cdef Py_ssize_t node, key, n_used = 0
    for node in range(features.shape[0]):
        positions[2 * <Py_ssize_t>features[node] + (set_sizes[node] > 0)] = 0
    table[0] = table[1] = -1
    for key in range(2 * n_features):
        if positions[key] == 0:
            positions[key], used[n_used] = n_used, key
            n_used += 1
    for node in range(features.shape[0]):
        inputs[node] = positions[2 * <Py_ssize_t>features[node] + (set_sizes[node] > 0)]
    return keys[:n_used], of_nodes


def best_classes(scores, bint is_binary):
    """The position of each row's first largest score. A binary score is the second class's against zero."""
    # NumPy's comparison and cast, or typed views, would cost as much as predicting a row.
    cdef Py_buffer source, out
    cdef Py_ssize_t row, k, best
    cdef const double* values
    scores = asarray(scores, DOUBLE, "C")
    cdef Py_ssize_t n_rows, width
    n_rows, width = scores.shape
    result = empty(n_rows, INDEX)
    PyObject_GetBuffer(scores, &source, PyBUF_C_CONTIGUOUS)
    PyObject_GetBuffer(result, &out, PyBUF_STRIDED)
    for row in range(n_rows):
        values, best = <double*>source.buf + row * width, 0
        for k in range(1, width):
            best = k if values[k] > values[best] else best
        (<Py_ssize_t*>out.buf)[row] = values[0] > 0 if is_binary and width else best
    PyBuffer_Release(&source)
    PyBuffer_Release(&out)
    return result
