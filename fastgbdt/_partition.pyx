"""Keep track of which rows are in which node.

Rows are cut into segments, each with its own list of rows for every node. A segment is split within the
cache and without a word to the others. A split moves a list from one of two buffers to the other, so a
node's depth tells which holds it.
"""

import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint16_t

from fastgbdt._memory cimport Memory
from fastgbdt._team cimport Team
from fastgbdt._tree cimport NONE, Node, Split, goes_left, nodes_of

cdef enum:
    LARGEST_SEGMENT = 32768
    SMALLEST_SEGMENT = 2048
    MOST_SPANS = 1 << 23
    PREFETCH_PADDING = 64  # the histogram kernel reads this far past a list

ctypedef fused bin_t:
    uint8_t
    uint16_t


cdef inline Py_ssize_t divide(
    const bin_t* column, const uint8_t* sides, const int32_t* rows, Py_ssize_t n, int32_t* out
) noexcept nogil:
    """Fill `out` with left rows from its start and right rows from its end. Return how many went left."""
    cdef Py_ssize_t i, n_left = 0
    cdef int32_t* right = out + n - 1
    cdef int32_t row
    for i in range(n):
        # Writing to both ends costs less than a branch that cannot be predicted.
        row = rows[i]
        out[n_left] = row
        right[n_left - i] = row
        n_left += sides[column[row]]
    return n_left


cdef inline Py_ssize_t first_at_least(const int32_t* values, Py_ssize_t n, Py_ssize_t bound) noexcept nogil:
    cdef Py_ssize_t low = 0, middle
    while low < n:
        middle = (low + n) // 2
        if values[middle] < bound:
            low = middle + 1
        else:
            n = middle
    return low


cdef inline void reset_segment(Partition partition, Py_ssize_t segment) noexcept nogil:
    cdef Py_ssize_t i, first, start = min(segment * partition.segment_size, partition.n_rows)
    cdef Py_ssize_t n = min(partition.segment_size, partition.n_rows - start)
    cdef int32_t* rows = partition.orders[0] + start
    cdef const int32_t* sample = partition.sample
    if sample:
        first = first_at_least(sample, partition.sample_size, start)
        n = first_at_least(sample, partition.sample_size, start + n) - first
        for i in range(n):
            rows[i] = sample[first + i]
    else:
        for i in range(n):
            rows[i] = <int32_t>(start + i)
    span_of(partition, 0, segment)[0] = Span(<int32_t>start, <int32_t>n)


cdef inline void label_segment(Partition partition, Py_ssize_t segment) noexcept nogil:
    cdef int32_t* leaf_of = partition.leaf_of
    cdef const int32_t* rows
    cdef Py_ssize_t node, i
    cdef Span span
    for node in range(partition.n_nodes):
        if partition.nodes[node].left == NONE:
            span = span_of(partition, node, segment)[0]
            rows = partition.orders[partition.nodes[node].depth & 1] + span.start
            for i in range(span.count):
                leaf_of[rows[i]] = <int32_t>node


cdef void reset_task(void* partition, Py_ssize_t segment, int _thread) noexcept nogil:
    reset_segment(<Partition>partition, segment)


cdef void split_task(void* partition, Py_ssize_t segment, int _thread) noexcept nogil:
    (<Partition>partition).split_segment((<Partition>partition).node, segment, (<Partition>partition).sides)


cdef void label_task(void* partition, Py_ssize_t segment, int _thread) noexcept nogil:
    label_segment(<Partition>partition, segment)


cdef void route_task(void* partition, Py_ssize_t segment, int thread) noexcept nogil:
    cdef uint8_t* sides = (<Partition>partition).sides + thread * (<Partition>partition).sides_size
    cdef Py_ssize_t node
    reset_segment(<Partition>partition, segment)
    for node in range((<Partition>partition).n_nodes):
        if (<Partition>partition).nodes[node].left != NONE:
            (<Partition>partition).fill_sides(node, sides)
            (<Partition>partition).split_segment(node, segment, sides)
    label_segment(<Partition>partition, segment)


cdef void route_body(void* partition, Py_ssize_t _index, int _thread) noexcept nogil:
    (<Partition>partition).route_rows((<Partition>partition).nodes, (<Partition>partition).n_nodes)


cdef class Partition:
    """The rows of a `BinnedTable`. `leaves` holds each row's node in the last tree grown or routed."""

    def __cinit__(self, binned, Py_ssize_t most_nodes, Team team):
        self.team, self.binned, self.most_nodes, self.n_rows = team, binned, most_nodes, binned.n_rows
        self.memory = Memory()
        self.features = binned.features
        self.columns = <uint8_t*>self.memory.hold(binned.columns)
        self.bytes_per_bin = binned.columns.itemsize
        self.feature_columns, self.feature_decodings = binned.feature_columns, binned.feature_decodings
        self.decodings = binned.decodings
        self.entry_starts, self.entry_rows, self.entry_bins = binned.entries

        n_threads = min(team.n_threads, max(1, self.n_rows // SMALLEST_SEGMENT))
        wanted = min((self.n_rows + LARGEST_SEGMENT - 1) // LARGEST_SEGMENT, MOST_SPANS // most_nodes)
        self.n_segments = max(1, (wanted + n_threads - 1) // n_threads) * n_threads
        self.segment_size = (self.n_rows + self.n_segments - 1) // self.n_segments
        self.spans = <Span*>self.memory.zeros(most_nodes * self.n_segments, sizeof(Span))
        self.orders[0] = <int32_t*>self.memory.zeros(self.n_rows + PREFETCH_PADDING, sizeof(int32_t))
        self.orders[1] = <int32_t*>self.memory.zeros(self.n_rows + PREFETCH_PADDING, sizeof(int32_t))
        self.leaves = np.zeros(self.n_rows, np.int32)
        self.leaf_of = <int32_t*>self.memory.hold(self.leaves)
        self.marks = <uint8_t*>self.memory.zeros(self.n_rows, 1)
        self.sides_size = max(256, binned.features["n_cells"].max())
        self.sides = <uint8_t*>self.memory.zeros(team.n_threads, self.sides_size)

    def route(self, tree):
        """Send every row down `tree`, and put the node that it reaches in `leaves`."""
        if not 0 < len(tree) <= self.most_nodes:
            raise ValueError(f"The tree has {len(tree)} nodes, and there is room for {self.most_nodes}.")
        self.nodes, self.n_nodes = nodes_of(tree), len(tree)
        self.team.host(route_body, <void*>self)

    cdef void reset(self, const int32_t* sample, Py_ssize_t sample_size) noexcept nogil:
        """Put the sorted rows of `sample` in the root, or with none, all rows."""
        self.sample, self.sample_size = sample, sample_size
        self.team.run(reset_task, <void*>self, self.n_segments, sample_size / 4.0)

    cdef void split(self, const Node* nodes, Py_ssize_t node) noexcept nogil:
        self.nodes, self.node = nodes, node
        self.fill_sides(node, self.sides)
        self.team.run(split_task, <void*>self, self.n_segments, 2 * nodes[node].sums.count)

    cdef void label(self, const Node* nodes, Py_ssize_t n_nodes) noexcept nogil:
        self.nodes, self.n_nodes = nodes, n_nodes
        self.team.run(label_task, <void*>self, self.n_segments, self.n_rows)

    cdef void route_rows(self, const Node* nodes, Py_ssize_t n_nodes) noexcept nogil:
        self.nodes, self.n_nodes, self.sample = nodes, n_nodes, NULL
        self.team.run(route_task, <void*>self, self.n_segments, 8.0 * self.n_rows)

    cdef Py_ssize_t count(self, Py_ssize_t node) noexcept nogil:
        """The node's rows in this shard."""
        cdef Py_ssize_t segment, total = 0
        for segment in range(self.n_segments):
            total += span_of(self, node, segment).count
        return total

    cdef void fill_sides(self, Py_ssize_t node, uint8_t* sides) noexcept nogil:
        """For each value that the split's column can store, whether it goes left."""
        cdef Split split = self.nodes[node].split
        cdef int code, n_bins = self.features[split.feature].n_bins
        cdef int decoding = self.feature_decodings[split.feature]
        if decoding == NONE:
            for code in range(n_bins + 1):
                sides[code] = goes_left(&split, code, n_bins)
        else:
            for code in range(256):
                sides[code] = goes_left(&split, self.decodings[decoding, code], n_bins)

    cdef void split_segment(self, Py_ssize_t node, Py_ssize_t segment, const uint8_t* sides) noexcept nogil:
        cdef const Node* parent = self.nodes + node
        cdef Span span = span_of(self, node, segment)[0]
        cdef const int32_t* rows = self.orders[parent.depth & 1] + span.start
        cdef int32_t* out = self.orders[~parent.depth & 1] + span.start
        cdef Py_ssize_t n_left, column = self.feature_columns[parent.split.feature]
        if column == NONE:
            n_left = divide_sparse(self, parent.split.feature, segment, sides, rows, span.count, out)
        elif self.bytes_per_bin == 1:
            n_left = divide(self.columns + column * self.n_rows, sides, rows, span.count, out)
        else:
            n_left = divide(<const uint16_t*>self.columns + column * self.n_rows, sides, rows, span.count, out)
        span_of(self, parent.left, segment)[0] = Span(span.start, <int32_t>n_left)
        span_of(self, parent.left + 1, segment)[0] = Span(span.start + <int32_t>n_left, span.count - <int32_t>n_left)


cdef Py_ssize_t divide_sparse(
    Partition partition,
    int feature,
    Py_ssize_t segment,
    const uint8_t* sides,
    const int32_t* rows,
    Py_ssize_t n,
    int32_t* out,
) noexcept nogil:
    """Mark the rows that do not go the way of zero, divide by the marks, and clear them."""
    cdef Py_ssize_t start = partition.entry_starts[feature]
    cdef Py_ssize_t n_entries = partition.entry_starts[feature + 1] - start
    cdef const int32_t* entry_rows = &partition.entry_rows[0] + start if n_entries else NULL
    cdef Py_ssize_t first = first_at_least(entry_rows, n_entries, segment * partition.segment_size)
    cdef Py_ssize_t i, last = first_at_least(entry_rows, n_entries, (segment + 1) * partition.segment_size)
    cdef uint8_t marked_sides[2]
    marked_sides[0] = sides[partition.features[feature].zero_bin]
    marked_sides[1] = not marked_sides[0]
    for i in range(first, last):
        partition.marks[entry_rows[i]] = sides[partition.entry_bins[start + i]] != marked_sides[0]
    cdef Py_ssize_t n_left = divide(<const uint8_t*>partition.marks, marked_sides, rows, n, out)
    for i in range(first, last):
        partition.marks[entry_rows[i]] = 0
    return n_left
