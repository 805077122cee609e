"""Read columns of any numeric type and stride in place, a block of float64 at a time."""

import numpy as np

from cpython.buffer cimport PyBUF_STRIDES, PyBuffer_Release, PyObject_GetBuffer
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.math cimport INFINITY, NAN, ldexp
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastgbdt._platform cimport prefetch

ctypedef long double long_double

ctypedef fused number_t:
    double
    float
    long_double
    int8_t
    int16_t
    int32_t
    int64_t
    uint8_t
    uint16_t
    uint32_t
    uint64_t

cdef dict NUMBERS = {
    np.dtype(name): number
    for name, number in [
        ("g", LONG_DOUBLE), ("f8", FLOAT64), ("f4", FLOAT32), ("f2", FLOAT16), ("?", UINT8),
        ("i1", INT8), ("i2", INT16), ("i4", INT32), ("i8", INT64),
        ("u1", UINT8), ("u2", UINT16), ("u4", UINT32), ("u8", UINT64),
    ]
}


cdef class Columns:
    """A view of a 2-D array, or of a sequence of 1-D arrays of one length, in native byte order."""

    def __cinit__(self, values):
        cdef bint is_matrix = isinstance(values, np.ndarray)
        self.arrays = [values] if is_matrix else list(values)
        self.n_rows = len(self.arrays[0]) if self.arrays else 0
        self.n_columns = values.shape[1] if is_matrix else len(self.arrays)
        self.columns = <Column*>PyMem_Calloc(self.n_columns + 1, sizeof(Column))
        if self.columns == NULL:
            raise MemoryError
        for index, array in enumerate(self.arrays):
            if array.ndim != 1 + is_matrix or len(array) != self.n_rows or array.dtype not in NUMBERS:
                raise ValueError(f"Cannot read columns from a {array.dtype} array of shape {array.shape}.")
            self.describe(array, index)

    def __dealloc__(self):
        PyMem_Free(self.columns)

    cdef describe(self, array, Py_ssize_t first):
        cdef Number number = NUMBERS[array.dtype]
        cdef Py_buffer view
        cdef Py_ssize_t index
        PyObject_GetBuffer(array, &view, PyBUF_STRIDES)
        for index in range(view.shape[1] if view.ndim == 2 else 1):
            self.columns[first + index] = Column(
                <const char*>view.buf + index * view.strides[view.ndim - 1], view.strides[0], number
            )
        PyBuffer_Release(&view)


cdef inline void widen_as(
    number_t value, const Column* column, const int32_t* rows, Py_ssize_t start, Py_ssize_t n, double* out
) noexcept nogil:
    # memcpy, because a field of a record array need not be aligned.
    cdef const char* data = column.data
    cdef Py_ssize_t i, stride = column.stride
    if rows != NULL:
        for i in range(n):
            memcpy(&value, data + rows[start + i] * stride, sizeof(value))
            out[i] = <double>value
    elif stride == sizeof(value):
        for i in range(n):
            memcpy(&value, data + (start + i) * sizeof(value), sizeof(value))
            out[i] = <double>value
    else:
        for i in range(n):
            prefetch(data + (start + n + i) * stride)
            memcpy(&value, data + (start + i) * stride, sizeof(value))
            out[i] = <double>value


cdef inline double half_to_double(int bits) noexcept nogil:
    cdef int exponent = (bits >> 10) & 31, fraction = bits & 1023
    cdef double size
    if exponent == 31:
        size = NAN if fraction else INFINITY
    else:
        size = ldexp(fraction + 1024, exponent - 25) if exponent else ldexp(fraction, -24)
    return -size if bits >> 15 else size


cdef void widen(
    const Column* column, const int32_t* rows, Py_ssize_t start, Py_ssize_t n, double* out
) noexcept nogil:
    """Write the values at `rows[start:start + n]` to `out`. With no `rows`, take the rows in order."""
    cdef Py_ssize_t i
    if column.number == FLOAT64:
        widen_as[double](0, column, rows, start, n, out)
    elif column.number == FLOAT32:
        widen_as[float](0, column, rows, start, n, out)
    elif column.number == LONG_DOUBLE:
        widen_as[long_double](0, column, rows, start, n, out)
    elif column.number == INT8:
        widen_as[int8_t](0, column, rows, start, n, out)
    elif column.number == INT16:
        widen_as[int16_t](0, column, rows, start, n, out)
    elif column.number == INT32:
        widen_as[int32_t](0, column, rows, start, n, out)
    elif column.number == INT64:
        widen_as[int64_t](0, column, rows, start, n, out)
    elif column.number == UINT8:
        widen_as[uint8_t](0, column, rows, start, n, out)
    elif column.number == UINT32:
        widen_as[uint32_t](0, column, rows, start, n, out)
    elif column.number == UINT64:
        widen_as[uint64_t](0, column, rows, start, n, out)
    else:
        widen_as[uint16_t](0, column, rows, start, n, out)
        if column.number == FLOAT16:
            for i in range(n):
                out[i] = half_to_double(<int>out[i])
