from libc.stdint cimport int32_t, uint8_t, uint64_t

from fastgbdt._tree cimport Node


cdef class FeatureChooser:
    cdef readonly bint allows_all
    cdef double share
    cdef int most_columns
    cdef const int32_t[::1] columns
    cdef const uint8_t[:, ::1] groups
    cdef int32_t[::1] path
    cdef uint8_t[::1] open_columns

    cdef void choose(self, const Node* nodes, Py_ssize_t node, uint64_t key, uint8_t* allowed) noexcept nogil
    cdef void open_after(self, const Node* nodes, Py_ssize_t node) noexcept nogil
