"""Memory behind a kernel's pointers, owned by NumPy so that it is freed with the kernel."""

import numpy as np

from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer

cdef enum:
    CACHE_LINE = 64


cdef void* address(array) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(array, &view, PyBUF_SIMPLE)
    cdef void* start = view.buf
    PyBuffer_Release(&view)
    return start


cdef class Memory:
    def __cinit__(self):
        self.arrays = []

    cdef void* zeros(self, Py_ssize_t count, Py_ssize_t item_size) except NULL:
        """Zeroed items that start on a cache line. Pages that are never touched cost nothing."""
        cdef char* start = <char*>self.hold(np.zeros(count * <object>item_size + CACHE_LINE, np.uint8))
        return start + -<size_t>start % CACHE_LINE

    cdef void* hold(self, array) except? NULL:
        """The address of a contiguous array, which is kept alive."""
        self.arrays.append(array)
        return address(array)
