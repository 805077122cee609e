from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from fastgbdt._memory cimport Memory
from fastgbdt._team cimport Team
from fastgbdt._tree cimport Feature, Node


cdef struct Span:
    int32_t start
    int32_t count


cdef struct Holding:
    # How a node's rows are held: in one way or in both.
    int32_t bitmap  # or NONE
    bint is_listed


cdef class Partition:
    cdef Team team
    cdef Memory memory
    cdef readonly object binned, leaves
    cdef readonly Py_ssize_t n_rows, most_nodes, segment_size
    cdef Py_ssize_t n_segments
    cdef const Feature[::1] features
    cdef const uint8_t* columns
    cdef int bytes_per_bin
    cdef const int32_t[::1] feature_columns, feature_decodings
    cdef const uint8_t[:, ::1] decodings
    cdef const int64_t[::1] entry_starts
    cdef const int32_t[::1] entry_rows
    cdef const uint16_t[::1] entry_bins
    cdef int32_t* orders[2]
    cdef uint64_t* bitmaps  # NULL if there are only lists
    cdef Span* spans
    cdef Holding* holdings
    cdef int32_t* leaf_of
    cdef uint8_t* marks
    cdef uint8_t* sides
    cdef Py_ssize_t sides_size
    # The tree being grown or routed.
    cdef const Node* nodes
    cdef Py_ssize_t node, n_nodes
    cdef const int32_t* sample
    cdef Py_ssize_t sample_size
    cdef double least_bitmap_count
    cdef int n_bitmaps

    cdef void reset(self, const Node* nodes, const int32_t* sample, Py_ssize_t sample_size) noexcept nogil
    cdef void split(self, Py_ssize_t node, Py_ssize_t listed_child) noexcept nogil
    cdef void list_rows(self, Py_ssize_t node) noexcept nogil
    cdef void copy_rows(
        self, Py_ssize_t node, Py_ssize_t segment, Py_ssize_t skip, Py_ssize_t n, int32_t* out
    ) noexcept nogil
    cdef void label(self, Py_ssize_t n_nodes) noexcept nogil
    cdef void route_rows(self, const Node* nodes, Py_ssize_t n_nodes) noexcept nogil
    cdef Py_ssize_t count(self, Py_ssize_t node) noexcept nogil
    cdef void hold_root(self) noexcept nogil
    cdef void hold_children(self, Py_ssize_t node) noexcept nogil
    cdef void fill_sides(self, Py_ssize_t node, uint8_t* sides) noexcept nogil


cdef inline Span* span_of(Partition partition, Py_ssize_t node, Py_ssize_t segment) noexcept nogil:
    return partition.spans + segment * partition.most_nodes + node


cdef inline int32_t* list_of(Partition partition, Py_ssize_t node, Py_ssize_t segment) noexcept nogil:
    return partition.orders[partition.nodes[node].depth & 1] + span_of(partition, node, segment).start
