from libc.stdint cimport int32_t, int64_t, uint64_t

from fastgbdt._columns cimport Column
from fastgbdt._simd cimport bits_of, magnitude_bits

cdef enum:
    LARGEST_BLOCK = 512  # rows
    TILE = 64  # rows


cdef struct Job:
    const Column* columns  # one a feature, or else the entries of a sparse matrix
    const int32_t* indices
    const int64_t* starts  # NULL for a dense table
    const int64_t* first_inputs  # of each feature, for a matrix that is compressed by row
    char* out
    Py_ssize_t output_stride, row_stride
    bint from_baseline, as_integers, absent_is_missing


cdef class Router:
    cdef const int32_t[::1] features
    cdef const double[::1] baseline
    cdef Py_ssize_t n_features, n_inputs, n_outputs, block_rows
    cdef size_t scratch_bytes
    cdef readonly double row_cost, block_cost

    cdef void put_run(
        self, char* scratch, Py_ssize_t input, Py_ssize_t row, const double* values, Py_ssize_t n
    ) noexcept nogil
    cdef void put_zeros(self, char* scratch, Py_ssize_t n_rows) noexcept nogil
    cdef void put(self, char* scratch, Py_ssize_t input, Py_ssize_t row, double value) noexcept nogil
    cdef void add_leaves(self, char* scratch, Py_ssize_t n_rows, double* sums) noexcept nogil

    cdef void run_block(self, const Job* job, Py_ssize_t start, Py_ssize_t n, char* scratch) noexcept nogil
    cdef void read_dense(self, const Job* job, Py_ssize_t start, Py_ssize_t n, char* scratch) noexcept nogil
    cdef void read_crowded(
        self, const Column* columns, Py_ssize_t start, Py_ssize_t row, Py_ssize_t size, char* scratch
    ) noexcept nogil
    cdef void read_sparse(self, const Job* job, Py_ssize_t start, Py_ssize_t n, char* scratch) noexcept nogil


cdef inline uint64_t order_key(double x) noexcept nogil:
    """An integer from 1 that orders as x does, with both zeros alike and NaN all ones.

    Each step of a search waits for the last, and integers compare in half the time that floats take.
    """
    cdef int64_t sign = bits_of(x) >> 63
    cdef uint64_t key = <uint64_t>((magnitude_bits(x) ^ sign) - sign) ^ (1ULL << 63)
    return key | -<uint64_t>(x != x)
