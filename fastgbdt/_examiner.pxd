cimport cython
from libc.stdint cimport int32_t, uint8_t, uint64_t

from fastgbdt._chooser cimport FeatureChooser
from fastgbdt._forecast cimport Forecast
from fastgbdt._histogram cimport HistogramBuilder
from fastgbdt._memory cimport Memory
from fastgbdt._objective cimport Rules
from fastgbdt._rounding cimport Packing
from fastgbdt._running_sums cimport Running
from fastgbdt._team cimport Team
from fastgbdt._tree cimport Node, Split


cdef struct Subject:
    Py_ssize_t node  # or NONE
    double* histogram
    bint is_searched


cdef struct Findings:
    # One thread's best split for each subject, on cache lines of its own.
    Split best[2]
    char padding[96]


@cython.final
cdef class Examiner:
    cdef Team team
    cdef HistogramBuilder builder
    cdef FeatureChooser chooser
    cdef Forecast forecast  # or None
    cdef Memory memory
    cdef const int32_t[::1] signs
    cdef Findings* findings
    cdef double* restored  # for each thread, one feature's sums with its zero bin
    cdef double* fleeting  # for each thread, one feature's sums of a node whose histogram is not kept
    cdef Py_ssize_t restored_size, fleeting_rows
    cdef bint searches_apart  # in a step of their own, after all columns are built
    cdef uint8_t* allowed[2]
    # The tree being grown.
    cdef Node* nodes
    cdef const Packing* packing
    cdef const Rules* rules
    cdef const double* ready_root
    # The nodes being examined: the one that is built, then the one that is derived.
    cdef Subject subjects[2]
    cdef int forms[2]
    cdef int parent_form
    cdef uint64_t threshold_keys[2]
    cdef double changes[2]
    cdef bint is_fleeting
    cdef double work

    cdef void build_roots(self, const Packing* packings, Py_ssize_t n_packings, double* out) noexcept nogil
    cdef void begin_tree(
        self, Node* nodes, const Packing* packing, const Rules* rules, const double* ready_root
    ) noexcept nogil
    cdef bint is_kept(self, Py_ssize_t node) noexcept nogil
    cdef int form_of(self, Py_ssize_t node) noexcept nogil
    cdef void examine(self, Subject built, Subject derived) noexcept nogil
    cdef void build_and_search(self, Py_ssize_t node) noexcept nogil
    cdef void open_search(self, int side) noexcept nogil
    cdef void close_search(self, int side) noexcept nogil
    cdef void visit_strip(self, Py_ssize_t strip, int thread, bint search) noexcept nogil
    cdef void search_features(self, Py_ssize_t share, int thread) noexcept nogil
    cdef double* fleeting_sums(self, int number, int thread) noexcept nogil
    cdef inline Running sums_in(self, double* histogram, int form, int number) noexcept nogil
    cdef bint retire(self, int number) noexcept nogil
    cdef void search(self, int number, double* built, Py_ssize_t upcoming, int thread) noexcept nogil
