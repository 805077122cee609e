from libc.stdint cimport int32_t

from fastgbdt._memory cimport Memory
from fastgbdt._tree cimport Node


cdef class Frontier:
    cdef Memory memory
    cdef Node* nodes
    cdef bint is_best_first
    cdef int32_t* queue
    cdef Py_ssize_t first, end
    cdef double* pool
    cdef Py_ssize_t histogram_size
    cdef int32_t* free_slots
    cdef int32_t* waiting  # for each slot, the queued leaf that has it, or NONE
    cdef int n_slots, n_free

    cdef void clear(self, Node* nodes) noexcept nogil
    cdef void push(self, Py_ssize_t node, Py_ssize_t splits_left) noexcept nogil
    cdef Py_ssize_t pop(self) noexcept nogil
    cdef void lend(self, Py_ssize_t node) noexcept nogil
    cdef void reclaim(self, Py_ssize_t node) noexcept nogil
    cdef double* histogram(self, Py_ssize_t node) noexcept nogil
