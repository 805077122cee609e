from libc.stdint cimport int64_t

from fastgbdt._memory cimport Memory
from fastgbdt._running_sums cimport Running
from fastgbdt._tree cimport Feature, Node


cdef class Forecast:
    cdef Memory memory
    cdef double learning_rate
    cdef double* root
    cdef int64_t* steps  # for each node, what it would add to its rows' words as a leaf
    cdef bint is_made

    cdef double enter(self, const Node* nodes, Py_ssize_t node) noexcept nogil
    cdef void add(self, const Feature* feature, Running sums, double change, bint is_root) noexcept nogil
