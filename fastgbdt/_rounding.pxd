from libc.stdint cimport int32_t, int64_t, uint64_t

from fastgbdt._memory cimport Memory
from fastgbdt._team cimport Team
from fastgbdt._tree cimport Node, Sums

cdef enum Layout:
    COUNTED  # one word: gradient 52 bits, count 12; every hessian is 1
    NARROW  # one word: gradient 26 bits, hessian 26, count 12
    WIDE  # COUNTED's word, then one for the hessian

cdef enum:
    COUNT_BITS = 12
    MOST_ROWS_IN_CELL = 4095
    NARROW_GRADIENT_SHIFT = 38


cdef struct Gradients:
    const double* gradient
    const double* hessian  # NULL if all are 1
    const int32_t* rows  # the rows that the values belong to; NULL for all, in order
    Py_ssize_t n


cdef struct Scales:
    # Integer units for one of the real quantity.
    double gradient
    double hessian


cdef class Rounder:
    cdef Team team
    cdef Memory memory
    cdef Py_ssize_t first_row
    cdef double n_global_rows
    cdef Gradients source
    cdef Layout layout
    cdef Scales largest, scales
    cdef uint64_t key
    cdef int64_t* words
    cdef int64_t* partial
    cdef Py_ssize_t partial_size
    cdef const int32_t* leaves
    cdef Py_ssize_t n_nodes, n_copies
    cdef const double* weights
    cdef double weight_scale

    cdef bint measure(self, Gradients source) noexcept nogil
    cdef Scales scales_for_sums(self, int bits) noexcept nogil
    cdef Sums pack(self, Layout layout, uint64_t key) noexcept nogil
    cdef double clarity(self, Sums left, Sums right, double l2) noexcept nogil
    cdef void sum_leaves(self, const int32_t* leaves, Node* nodes, Py_ssize_t n_nodes) noexcept nogil
    cdef int64_t* add_up(self, void (*task)(void*, Py_ssize_t, int) noexcept nogil, Py_ssize_t n) noexcept nogil
