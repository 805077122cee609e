from libc.stdint cimport int32_t


cdef enum Number:
    FLOAT64, FLOAT32, FLOAT16, LONG_DOUBLE, INT8, INT16, INT32, INT64, UINT8, UINT16, UINT32, UINT64


cdef struct Column:
    const char* data
    Py_ssize_t stride
    Number number


cdef class Columns:
    cdef Column* columns
    cdef readonly Py_ssize_t n_rows, n_columns
    cdef list arrays

    cdef describe(self, array, Py_ssize_t first)


cdef void widen(
    const Column* column, const int32_t* rows, Py_ssize_t start, Py_ssize_t n, double* out
) noexcept nogil
