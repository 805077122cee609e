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
    JOINT_WORDS = 4  # of several trees, whose roots are built together


cdef struct Source:
    # One output of a `Gradients`. A sample's holds only that output.
    void* gradients
    Py_ssize_t output
    const int32_t* rows  # the rows that the values belong to; NULL for all, in order
    Py_ssize_t n
    bint has_hessians  # its own, or else the weights


cdef struct Scales:
    # Integer units for one of the real quantity.
    double gradient
    double hessian


cdef struct Scaling:
    Scales largest  # magnitudes, or for NARROW words a little more
    Scales coarse  # at which the magnitudes are summed
    Scales scales


cdef struct Packing:
    # One tree's words.
    Layout layout
    uint64_t key
    int64_t* words
    Scaling scaling
    Sums sums  # over all shards
    # Unless NULL, each row's word is expected to rise by the step of its leaf. `pack` clears this if one does not.
    const int64_t* steps
    const int32_t* leaves


cdef class Rounder:
    cdef Team team
    cdef Memory memory
    cdef Py_ssize_t first_row
    cdef double n_global_rows
    cdef double[:, ::1] bounds  # for each output, the largest gradient and hessian that NARROW words hold
    cdef Scaling* guesses  # for each output, the last packing's and the last leaf sums'
    cdef int64_t* total  # of the last pass, followed by each thread's sums
    cdef Py_ssize_t total_size
    cdef const double* weights
    cdef double weight_scale
    # The pass being made.
    cdef Source source
    cdef Scaling* scaling
    cdef Packing* packing
    cdef const int32_t* leaves  # NULL when packing
    cdef Py_ssize_t n_nodes, n_copies
    cdef bint is_surveying

    cdef bint pack(self, Source source, Packing* packing) noexcept nogil
    cdef bint sum_leaves(
        self, Source source, Packing* packing, bint is_sampled, const int32_t* leaves, Node* nodes, Py_ssize_t n_nodes
    ) noexcept nogil
    cdef bint converge(self, Py_ssize_t n_sums) noexcept nogil
    cdef void make_pass(self, Py_ssize_t n_sums) noexcept nogil
    cdef Scales scales_for(self, const Scaling* scaling) noexcept nogil


cdef inline Py_ssize_t words_in(Layout layout) noexcept nogil:
    return 1 + (layout == WIDE)


cdef double clarity(const Scaling* scaling, Sums left, Sums right, double l2) noexcept nogil
