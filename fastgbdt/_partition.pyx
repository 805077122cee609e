"""Keep track of which rows are in which node.

Rows are cut into segments, each of which is split within the cache and without a word to the others. In a
segment, a node has a list of rows, in one of two buffers by the parity of its depth. A node with a large
share of the rows has a bitmap, which splits 64 rows at a time, and gets a list only for its histogram.
"""

import numpy as np

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from fastgbdt._entries cimport first_from
from fastgbdt._memory cimport Memory
from fastgbdt._row_sets cimport BITMAP_SHARE, divide_bitmap, divide_list, fill_places, fill_rows, list_bitmap
from fastgbdt._team cimport Team
from fastgbdt._tree cimport NONE, Node, Split, goes_left, nodes_of

cdef enum:
    SEGMENT_WORDS = 512
    LARGEST_SEGMENT = 64 * SEGMENT_WORDS
    SMALLEST_SEGMENT = 2048
    MOST_SPANS = 1 << 23
    MOST_BITMAPS = BITMAP_SHARE + 1

cdef int32_t PLACES[256 * 8]
fill_places(PLACES)


cdef inline Span extent(Partition partition, Py_ssize_t segment) noexcept nogil:
    cdef Py_ssize_t start = min(segment * partition.segment_size, partition.n_rows)
    return Span(<int32_t>start, <int32_t>min(partition.segment_size, partition.n_rows - start))


cdef inline Py_ssize_t count_words(Span rows) noexcept nogil:
    return (rows.count + 63) // 64


cdef inline uint64_t* bitmap_of(Partition partition, Py_ssize_t node, Py_ssize_t segment) noexcept nogil:
    cdef Py_ssize_t bitmap = partition.holdings[node].bitmap
    if bitmap == NONE:
        return NULL
    return partition.bitmaps + (bitmap * partition.n_segments + segment) * (partition.segment_size // 64)


cdef void reset_segment(Partition partition, Py_ssize_t segment) noexcept nogil:
    cdef Span whole = extent(partition, segment)
    cdef Py_ssize_t i, first, n = whole.count
    cdef int32_t* rows = partition.orders[0] + whole.start
    cdef uint64_t* bitmap = bitmap_of(partition, 0, segment)
    cdef const int32_t* sample = partition.sample
    if sample:
        first = first_from(sample, 0, partition.sample_size, whole.start)
        n = first_from(sample, 0, partition.sample_size, whole.start + n) - first
        for i in range(n):
            rows[i] = sample[first + i]
        if bitmap:
            memset(bitmap, 0, 8 * count_words(whole))
            for i in range(n):
                bitmap[(rows[i] - whole.start) >> 6] |= 1ULL << (rows[i] & 63)
    else:
        for i in range(n if partition.holdings[0].is_listed else 0):
            rows[i] = <int32_t>(whole.start + i)
        for i in range(count_words(whole) if bitmap else 0):
            bitmap[i] = ~0ULL >> max(0, 64 * (i + 1) - n)
    span_of(partition, 0, segment)[0] = Span(whole.start, <int32_t>n)


cdef Py_ssize_t divide(
    Partition partition, Py_ssize_t node, Py_ssize_t segment, const uint8_t* column, const uint8_t* sides
) noexcept nogil:
    """Give the node's children their rows, by a column of bytes. Return how many went left."""
    cdef Span span = span_of(partition, node, segment)[0], whole = extent(partition, segment)
    cdef int32_t* out = partition.orders[~partition.nodes[node].depth & 1] + span.start
    cdef const uint64_t* bitmap = bitmap_of(partition, node, segment)
    if not bitmap:
        return divide_list(column, sides, list_of(partition, node, segment), span.count, out)
    cdef uint64_t passing[2][SEGMENT_WORDS]
    cdef uint64_t* halves[2]
    cdef Py_ssize_t side, n_listed, left = partition.nodes[node].left, n_words = count_words(whole)
    for side in range(2):
        halves[side] = bitmap_of(partition, left + side, segment)
        if not halves[side]:
            halves[side] = &passing[side][0]
    cdef Py_ssize_t n_left = divide_bitmap(column + whole.start, sides, bitmap, whole.count, halves[0], halves[1])
    for side in range(2):
        if partition.holdings[left + side].is_listed:
            n_listed = span.count - n_left if side else n_left
            list_bitmap(halves[side], n_words, whole.start, out + side * n_left, n_listed, PLACES)
    return n_left


cdef Py_ssize_t divide_sparse(
    Partition partition, Py_ssize_t node, Py_ssize_t segment, const uint8_t* sides
) noexcept nogil:
    """Mark the rows that do not go the way of zero, divide by the marks, and clear them."""
    cdef int feature = partition.nodes[node].split.feature
    cdef Span whole = extent(partition, segment)
    cdef Py_ssize_t start = partition.entry_starts[feature], n = partition.entry_starts[feature + 1] - start
    cdef const int32_t* rows = NULL
    if n:
        rows = &partition.entry_rows[start]
    cdef Py_ssize_t first = first_from(rows, 0, n, whole.start)
    cdef Py_ssize_t i, last = first_from(rows, 0, n, whole.start + whole.count)
    cdef uint8_t marked_sides[256]
    cdef uint8_t zero_side = sides[partition.features[feature].zero_bin]
    marked_sides[0], marked_sides[1] = zero_side, not zero_side
    cdef const int32_t* own = list_of(partition, node, segment)
    cdef Py_ssize_t n_left, entry, n_own = span_of(partition, node, segment).count
    # A node with few rows looks each of them up, and one with many goes through the entries.
    if partition.holdings[node].is_listed and 16 * n_own < last - first:
        for i in range(n_own):
            entry = first_from(rows, first, last, own[i])
            if entry < last and rows[entry] == own[i]:
                partition.marks[own[i]] = sides[partition.entry_bins[start + entry]] != zero_side
        n_left = divide(partition, node, segment, partition.marks, marked_sides)
        for i in range(n_own):
            partition.marks[own[i]] = 0
        return n_left
    for i in range(first, last):
        partition.marks[rows[i]] = sides[partition.entry_bins[start + i]] != zero_side
    n_left = divide(partition, node, segment, partition.marks, marked_sides)
    for i in range(first, last):
        partition.marks[rows[i]] = 0
    return n_left


cdef void split_segment(
    Partition partition, Py_ssize_t node, Py_ssize_t segment, const uint8_t* sides
) noexcept nogil:
    cdef const Node* parent = partition.nodes + node
    cdef Span span = span_of(partition, node, segment)[0]
    cdef Py_ssize_t n_left, column = partition.feature_columns[parent.split.feature]
    if column == NONE:
        n_left = divide_sparse(partition, node, segment, sides)
    elif partition.bytes_per_bin == 1:
        n_left = divide(partition, node, segment, partition.columns + column * partition.n_rows, sides)
    else:
        n_left = divide_list(
            <const uint16_t*>partition.columns + column * partition.n_rows,
            sides,
            list_of(partition, node, segment),
            span.count,
            partition.orders[~parent.depth & 1] + span.start,
        )
    span_of(partition, parent.left, segment)[0] = Span(span.start, <int32_t>n_left)
    span.start += n_left
    span.count -= n_left
    span_of(partition, parent.left + 1, segment)[0] = span


cdef void label_segment(Partition partition, Py_ssize_t segment) noexcept nogil:
    cdef const uint64_t* bitmaps[MOST_BITMAPS]
    cdef uint8_t numbers[MOST_BITMAPS]
    cdef uint8_t labels[64]
    cdef int32_t* leaf_of = partition.leaf_of
    cdef Span whole = extent(partition, segment)
    cdef const int32_t* rows
    cdef Py_ssize_t node, word, i, n_bitmaps = 0
    for node in range(min(partition.n_nodes, 256)):
        if partition.nodes[node].left == NONE and partition.holdings[node].bitmap != NONE:
            bitmaps[n_bitmaps], numbers[n_bitmaps] = bitmap_of(partition, node, segment), <uint8_t>node
            n_bitmaps += 1
    for word in range(count_words(whole) if n_bitmaps else 0):
        memset(labels, 0, 64)
        for i in range(n_bitmaps):
            fill_rows(labels, bitmaps[i][word], numbers[i])
        for i in range(64):
            leaf_of[whole.start + 64 * word + i] = labels[i]
    for node in range(partition.n_nodes):
        if partition.nodes[node].left == NONE and partition.holdings[node].bitmap == NONE:
            rows = list_of(partition, node, segment)
            for i in range(span_of(partition, node, segment).count):
                leaf_of[rows[i]] = <int32_t>node


cdef void list_segment(Partition partition, Py_ssize_t segment) noexcept nogil:
    cdef Span whole = extent(partition, segment)
    cdef int32_t* out = list_of(partition, partition.node, segment)
    cdef Py_ssize_t n_rows = span_of(partition, partition.node, segment).count
    list_bitmap(bitmap_of(partition, partition.node, segment), count_words(whole), whole.start, out, n_rows, PLACES)


cdef void route_segment(Partition partition, Py_ssize_t segment, int thread) noexcept nogil:
    cdef uint8_t* sides = partition.sides + thread * partition.sides_size
    cdef Py_ssize_t node
    reset_segment(partition, segment)
    for node in range(partition.n_nodes):
        if partition.nodes[node].left != NONE:
            partition.fill_sides(node, sides)
            split_segment(partition, node, segment, sides)
    label_segment(partition, segment)


cdef void reset_task(void* partition, Py_ssize_t segment, int _thread) noexcept nogil:
    reset_segment(<Partition>partition, segment)


cdef void split_task(void* partition, Py_ssize_t segment, int _thread) noexcept nogil:
    split_segment(<Partition>partition, (<Partition>partition).node, segment, (<Partition>partition).sides)


cdef void list_task(void* partition, Py_ssize_t segment, int _thread) noexcept nogil:
    list_segment(<Partition>partition, segment)


cdef void label_task(void* partition, Py_ssize_t segment, int _thread) noexcept nogil:
    label_segment(<Partition>partition, segment)


cdef void route_task(void* partition, Py_ssize_t segment, int thread) noexcept nogil:
    route_segment(<Partition>partition, segment, thread)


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
        self.segment_size = ((self.n_rows + self.n_segments - 1) // self.n_segments + 63) // 64 * 64
        self.spans = <Span*>self.memory.zeros(most_nodes * self.n_segments, sizeof(Span))
        self.holdings = <Holding*>self.memory.zeros(most_nodes, sizeof(Holding))
        for side in range(2):
            self.orders[side] = <int32_t*>self.memory.zeros(self.n_rows, sizeof(int32_t))
        if BITMAP_SHARE and self.bytes_per_bin == 1 and self.segment_size <= LARGEST_SEGMENT:
            n_bitmaps = min(MOST_BITMAPS, most_nodes // 2 + 1)
            self.bitmaps = <uint64_t*>self.memory.zeros(n_bitmaps * self.n_segments, self.segment_size // 8)
        self.leaves = np.zeros(self.n_rows + 63, np.int32)[:self.n_rows]  # labels are written 64 at a time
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

    cdef void reset(self, const Node* nodes, const int32_t* sample, Py_ssize_t sample_size) noexcept nogil:
        """Put the sorted rows of `sample` in the root, or with none, all rows."""
        self.nodes, self.sample, self.sample_size = nodes, sample, sample_size
        self.hold_root()
        cdef double work = sample_size / (4.0 if self.holdings[0].is_listed else 64.0)
        self.team.run(reset_task, <void*>self, self.n_segments, work)

    cdef void split(self, Py_ssize_t node, Py_ssize_t listed_child) noexcept nogil:
        self.node = node
        self.hold_children(node)
        self.holdings[listed_child].is_listed = True
        self.fill_sides(node, self.sides)
        cdef double work = 3 * self.nodes[node].sums.count if self.holdings[node].bitmap == NONE else self.n_rows / 4.0
        self.team.run(split_task, <void*>self, self.n_segments, work)

    cdef void list_rows(self, Py_ssize_t node) noexcept nogil:
        """Make ready for `copy_rows`."""
        if node > 0 and not self.holdings[node].is_listed:
            self.node, self.holdings[node].is_listed = node, True
            self.team.run(list_task, <void*>self, self.n_segments, self.n_rows / 8.0)

    cdef void copy_rows(
        self, Py_ssize_t node, Py_ssize_t segment, Py_ssize_t skip, Py_ssize_t n, int32_t* out
    ) noexcept nogil:
        """Write `n` of the node's rows in a segment, after the first `skip`."""
        cdef int32_t i, first = <int32_t>(span_of(self, node, segment).start + skip)
        if self.holdings[node].is_listed:
            memcpy(out, list_of(self, node, segment) + skip, n * sizeof(int32_t))
        else:  # the root of all the rows
            for i in range(<int32_t>n):
                out[i] = first + i

    cdef void label(self, Py_ssize_t n_nodes) noexcept nogil:
        self.n_nodes = n_nodes
        self.team.run(label_task, <void*>self, self.n_segments, self.n_rows)

    cdef void route_rows(self, const Node* nodes, Py_ssize_t n_nodes) noexcept nogil:
        cdef Py_ssize_t node
        self.nodes, self.n_nodes, self.sample, self.sample_size = nodes, n_nodes, NULL, self.n_rows
        self.hold_root()
        for node in range(n_nodes):
            if nodes[node].left != NONE:
                self.hold_children(node)
        self.team.run(route_task, <void*>self, self.n_segments, 4.0 * self.n_rows)

    cdef Py_ssize_t count(self, Py_ssize_t node) noexcept nogil:
        """The node's rows in this shard."""
        cdef Py_ssize_t segment, total = 0
        for segment in range(self.n_segments):
            total += span_of(self, node, segment).count
        return total

    cdef void hold_root(self) noexcept nogil:
        # Nodes count the sampled rows of all shards, and are taken to have the same share of this one's.
        cdef double root_count = self.nodes[0].sums.count
        self.least_bitmap_count = root_count * self.n_rows / max(self.sample_size, 1) / max(BITMAP_SHARE, 1)
        self.n_bitmaps = self.bitmaps != NULL and root_count > self.least_bitmap_count > 0
        self.holdings[0] = Holding(0 if self.n_bitmaps else NONE, self.sample != NULL or not self.n_bitmaps)

    cdef void hold_children(self, Py_ssize_t node) noexcept nogil:
        """The first child that is large enough inherits the node's bitmap, and a second gets a new one."""
        cdef int bitmap = self.holdings[node].bitmap
        cdef Py_ssize_t child, left = self.nodes[node].left
        for child in range(left, left + 2):
            # Labelling writes a bitmap's node as a byte.
            if bitmap == NONE or child > 255 or self.nodes[child].sums.count <= self.least_bitmap_count:
                self.holdings[child] = Holding(NONE, True)
            else:
                self.holdings[child] = Holding(bitmap, False)
                self.n_bitmaps = max(self.n_bitmaps, bitmap + 1)
                bitmap = self.n_bitmaps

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
