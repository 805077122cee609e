"""Route 512 rows at once, a bit each: the way for batches.

Each distinct condition in the forest becomes the mask of the rows that it sends right. Number a tree's leaves
from left to right, and let `beyond[j]` be the rows that end in leaf j or a later one. A split over the leaves
from `low` to before `high`, whose right side starts at `middle`, then gives

    beyond[middle] = (beyond[low] & condition) | beyond[high]

which with AVX-512 is one instruction for the whole block, whatever kind of split it is.
"""

cimport cython
import numpy as np

from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from fastgbdt._conditions cimport Input, category_code, search, search_tile, test_sets, test_thresholds
from fastgbdt._masks cimport LOOKUP_LANES, PARTS, Mask, as_reals, look_up, reals, transpose_bits, words
from fastgbdt._nodes cimport Node
from fastgbdt._predictor cimport LARGEST_BLOCK, TILE, Router
from fastgbdt._simd cimport i64v

cdef enum:
    NO_ROWS = 0  # the first two places in `beyond`
    ALL_ROWS = 1
    PLACE_BITS = 13
    GROUP_PLACES = 320

BLOCK_ROWS = LARGEST_BLOCK
MOST_LEAVES = (1 << PLACE_BITS) - 8
MOST_NODES = 1 << (62 - 3 * PLACE_BITS)


cdef struct Span:  # the leaves under a node
    int32_t low, size, depth


@cython.final
cdef class Sieve(Router):
    """Scratch holds masks: the inputs' codes, a tree's leaf numbers, `beyond`, the conditions, and those
    again with NaN sent left. Only a block with NaN touches the last, which saves others half their cache.

    A split that reads what one just before it wrote takes 2.3 ns rather than 0.9. So small trees share
    `beyond` in groups, and a group's splits run level by level.
    """

    cdef const Input[::1] inputs
    cdef const uint64_t[::1] tables
    cdef uint64_t[::1] splits
    cdef double[::1] leaf_values
    cdef const int64_t[::1] leaf_starts
    cdef const int32_t[::1] tree_outputs
    cdef int64_t[::1] places  # of each tree in `beyond`
    cdef int64_t[::1] splits_due  # how many splits must have run before each tree's leaves are read
    cdef Py_ssize_t width, beyond_start, conditions_start, missing_left

    def __init__(self, forest, Py_ssize_t n_features, conditions, double block_cost, double row_cost):
        Router.__init__(self, conditions.features, forest.baseline, n_features)
        self.block_rows, self.block_cost, self.row_cost = LARGEST_BLOCK, block_cost, row_cost
        self.inputs, self.tables = conditions.inputs, conditions.tables
        self.tree_outputs, self.width = forest.tree_outputs.copy(), forest.values.shape[1]
        self.leaf_starts = (forest.tree_starts + np.arange(forest.n_trees + 1)) // 2
        self.missing_left = 1 << conditions.n_conditions.bit_length()
        n_leaves = np.diff(self.leaf_starts)
        self.leaf_values = np.zeros(n_leaves.sum() * self.width + 64)  # a look-up reads whole vectors
        self.schedule(forest, conditions.of_nodes, (n_leaves + 7) // 8 * 8)
        self.beyond_start = conditions.n_tiles + 16
        self.conditions_start = self.beyond_start + 8 + n_leaves.max(initial=GROUP_PLACES)
        self.scratch_bytes = 64 * (self.conditions_start + self.missing_left + conditions.n_conditions)

    cdef schedule(self, forest, const int32_t[::1] conditions, const int64_t[::1] n_places):
        cdef const Node[::1] nodes = forest.nodes
        cdef const double[:, ::1] values = forest.values
        cdef const int64_t[::1] starts = forest.tree_starts
        cdef Py_ssize_t tree, n_trees = n_places.shape[0], place = 1, n_splits = 0, group = 0
        cdef int32_t[:, ::1] spans = np.empty((np.diff(starts).max(initial=0), 3), np.int32)
        cdef int64_t[::1] turns = np.empty(np.sum(n_places) - n_trees, np.int64)
        cdef int64_t[::1] groups = np.empty(n_trees, np.int64)
        self.splits, self.places = np.empty(len(turns), np.uint64), np.empty(n_trees, np.int64)
        for tree in range(n_trees):
            if place + n_places[tree] > GROUP_PLACES:
                group, place = group + (1 << PLACE_BITS), 1
            self.places[tree], groups[tree] = place, group
            find_spans(&nodes[starts[tree]], starts[tree + 1] - starts[tree], <Span*>&spans[0, 0])
            self.lay_out(
                tree,
                &nodes[starts[tree]],
                &values[starts[tree], 0],
                &conditions[starts[tree]],
                <Span*>&spans[0, 0],
                group,
                &self.splits[n_splits],
                &turns[n_splits],
            )
            place, n_splits = place + n_places[tree], n_splits + n_places[tree] - 1
        order = np.argsort(turns)
        self.splits = np.append(np.take(self.splits, order), np.uint64(0))
        self.splits_due = np.searchsorted(np.take(turns, order), np.add(groups, 1 << PLACE_BITS))

    cdef void lay_out(
        self,
        Py_ssize_t tree,
        const Node* nodes,
        const double* values,
        const int32_t* conditions,
        const Span* spans,
        int64_t first_turn,
        uint64_t* splits,
        int64_t* turns,
    ) noexcept:
        """Write a tree's leaf values from left to right, its splits, and when each split runs."""
        cdef Py_ssize_t n_leaves = spans[0].size, place = self.places[tree], index, k, low, middle, high
        cdef double* leaf_values = &self.leaf_values[self.leaf_starts[tree] * self.width]
        cdef bint missing_left
        for index in range(2 * n_leaves - 1):
            low, high = spans[index].low, spans[index].low + spans[index].size
            if nodes[index].feature < 0:
                for k in range(self.width):
                    leaf_values[k * n_leaves + low] = values[index * self.width + k]
                continue
            middle = spans[nodes[index].left + 1].low
            missing_left = nodes[index].missing_left and not nodes[index].category_size
            turns[middle - 1] = first_turn + spans[index].depth
            splits[middle - 1] = pack_split(
                conditions[index] + missing_left * self.missing_left,
                place + low if low else ALL_ROWS,
                place + middle,
                place + high if high < n_leaves else NO_ROWS,
            )
        # Leaves are numbered from eight places at a time, so empty ones make up the last eight.
        for middle in range(n_leaves, (n_leaves + 7) // 8 * 8):
            turns[middle - 1] = first_turn
            splits[middle - 1] = pack_split(0, NO_ROWS, place + middle, NO_ROWS)

    cdef void put_run(
        self, char* scratch, Py_ssize_t input, Py_ssize_t row, const double* values, Py_ssize_t n
    ) noexcept nogil:
        cdef const Input* spec = &self.inputs[input]
        cdef const uint64_t* table = &self.tables[spec.table_start]
        cdef Mask* tiles = <Mask*>scratch + spec.first_tile
        cdef Py_ssize_t i
        if spec.n_codes:
            for i in range(n):
                (<uint32_t*>tiles)[row + i] = category_code(values[i], spec.n_codes)
        else:
            for i in range((n + TILE - 1) // TILE):
                search_tile(table, spec.depth, values + i * TILE, tiles + row // TILE + i)

    cdef void put_zeros(self, char* scratch, Py_ssize_t n_rows) noexcept nogil:
        cdef const Input* spec
        cdef Py_ssize_t input
        cdef int code
        for input in range(self.n_inputs):
            spec = &self.inputs[input]
            code = search(&self.tables[spec.table_start], spec.depth, 0.0)
            memset(<Mask*>scratch + spec.first_tile, code, LARGEST_BLOCK * (4 if spec.n_codes else 1))

    cdef void put(self, char* scratch, Py_ssize_t input, Py_ssize_t row, double value) noexcept nogil:
        cdef const Input* spec = &self.inputs[input]
        cdef Mask* tiles = <Mask*>scratch + spec.first_tile
        cdef uint64_t* word = <uint64_t*>(tiles + row // TILE) + row % 8
        cdef int shift = row & 56
        if spec.n_codes:
            (<uint32_t*>tiles)[row] = category_code(value, spec.n_codes)
        else:
            word[0] &= ~(255ULL << shift)
            word[0] |= search(&self.tables[spec.table_start], spec.depth, value) << shift

    cdef void add_leaves(self, char* scratch, Py_ssize_t n_rows, double* sums) noexcept nogil:
        cdef Mask* beyond = <Mask*>scratch + self.beyond_start
        cdef Mask* conditions = <Mask*>scratch + self.conditions_start
        cdef bint has_missing = self.fill_conditions(<Mask*>scratch, n_rows)
        cdef uint64_t condition_bits = (self.missing_left << has_missing) - 1
        cdef Py_ssize_t tree, n_leaves, k, n_run = 0, n_tiles = (n_rows + TILE - 1) // TILE
        cdef const double* values = &self.leaf_values[0]
        cdef Mask* leaves = beyond - 16
        memset(beyond + NO_ROWS, 0, sizeof(Mask))
        memset(beyond + ALL_ROWS, 255, sizeof(Mask))
        for tree in range(self.tree_outputs.shape[0]):
            sift(&self.splits[n_run], self.splits_due[tree] - n_run, conditions, condition_bits, beyond)
            n_run, n_leaves = self.splits_due[tree], self.leaf_starts[tree + 1] - self.leaf_starts[tree]
            number_leaves(beyond + self.places[tree], n_leaves, leaves)
            for k in range(self.tree_outputs[tree], self.tree_outputs[tree] + self.width):
                add_values(values, n_leaves, leaves, n_tiles, sums + k * LARGEST_BLOCK)
                values += n_leaves

    cdef bint fill_conditions(self, Mask* scratch, Py_ssize_t n_rows) noexcept nogil:
        """Turn codes into conditions, and return whether any value compared with a threshold is NaN."""
        cdef Py_ssize_t input, i, part
        cdef uint64_t missing = 0
        cdef const Input* spec
        cdef Mask* tiles
        cdef Mask* right
        for input in range(self.n_inputs):
            spec = &self.inputs[input]
            tiles, right = scratch + spec.first_tile, scratch + self.conditions_start + spec.first_condition
            if spec.n_codes:
                test_sets(spec, &self.tables[spec.table_start], <uint32_t*>tiles, n_rows, right)
                continue
            test_thresholds(spec, tiles, n_rows, right)
            for i in range(8):
                missing |= (<uint64_t*>tiles)[i]
        for input in range(self.n_inputs if missing else 0):
            spec = &self.inputs[input]
            tiles, right = scratch + spec.first_tile, scratch + self.conditions_start + spec.first_condition
            for i in range(0 if spec.n_codes else spec.n_conditions):
                for part in range(PARTS):
                    right[self.missing_left + i].parts[part] = right[i].parts[part] & ~tiles.parts[part]
        return missing != 0


cdef void find_spans(const Node* nodes, Py_ssize_t n_nodes, Span* spans) noexcept:
    cdef Py_ssize_t index, left
    for index in range(n_nodes - 1, -1, -1):
        left = nodes[index].left
        spans[index] = Span(0, 1 if nodes[index].feature < 0 else spans[left].size + spans[left + 1].size, 0)
    for index in range(n_nodes):
        if nodes[index].feature >= 0:
            left = nodes[index].left
            spans[left].low, spans[left + 1].low = spans[index].low, spans[index].low + spans[left].size
            spans[left].depth = spans[left + 1].depth = spans[index].depth + 1


cdef inline uint64_t pack_split(uint64_t condition, uint64_t low, uint64_t middle, uint64_t high) noexcept:
    """One word, because loads are what limits `sift`."""
    return ((condition << PLACE_BITS | high) << PLACE_BITS | middle) << PLACE_BITS | low


cdef inline void sift(
    const uint64_t* splits, Py_ssize_t n_splits, const Mask* conditions, uint64_t condition_bits, Mask* beyond
) noexcept nogil:
    cdef uint64_t split, place_bits = (1 << PLACE_BITS) - 1
    cdef Py_ssize_t i, part
    for i in range(n_splits):
        split = splits[i]
        for part in range(PARTS):
            beyond[split >> PLACE_BITS & place_bits].parts[part] = (
                beyond[split & place_bits].parts[part]
                & conditions[split >> 3 * PLACE_BITS & condition_bits].parts[part]
            ) | beyond[split >> 2 * PLACE_BITS & place_bits].parts[part]


cdef inline void number_leaves(const Mask* beyond, Py_ssize_t n_leaves, Mask* out) noexcept nogil:
    """Write each row's leaf number as eight tiles of low bytes, and past 256 leaves eight of high ones.

    Bit b of a row's number is the parity of how many multiples of 2^b it has reached.
    """
    cdef Py_ssize_t bit, j, part
    cdef i64v ones, twos, fours, higher
    for part in range(PARTS):
        ones = twos = fours = higher = beyond.parts[0] & 0
        for bit in range(15 if n_leaves > 256 else 7, 2, -1):
            j = 1 << bit
            while j < n_leaves:
                higher ^= beyond[j].parts[part]
                j += 2 << bit
            out[bit].parts[part] = higher
        for j in range(0, n_leaves, 8):
            ones ^= beyond[j + 1].parts[part] ^ beyond[j + 3].parts[part]
            ones ^= beyond[j + 5].parts[part] ^ beyond[j + 7].parts[part]
            twos ^= beyond[j + 2].parts[part] ^ beyond[j + 6].parts[part]
            fours ^= beyond[j + 4].parts[part]
        out[2].parts[part] = higher ^ fours
        out[1].parts[part] = higher ^ fours ^ twos
        out[0].parts[part] = higher ^ fours ^ twos ^ ones
    transpose_bits(out)
    if n_leaves > 256:
        transpose_bits(out + 8)


cdef inline void add_from_registers(
    const double* values, int size, const Mask* leaves, Py_ssize_t n_tiles, double* sums
) noexcept nogil:
    cdef words table[8]  # a copy, which the compiler knows that no sum overwrites
    cdef words numbers
    cdef Py_ssize_t tile, i
    for i in range(size // 8):
        table[i] = (<const words*>values)[i]
    for tile in range(n_tiles):
        numbers = (<words*>leaves)[tile]
        for i in range(8):
            (<reals*>sums)[8 * tile + i] += as_reals(look_up(<uint64_t*>table, numbers >> (8 * i), size))


cdef inline void add_from_memory(
    const double* values, bint is_wide, const Mask* leaves, Py_ssize_t n_tiles, double* sums
) noexcept nogil:
    cdef Py_ssize_t tile, w, i
    cdef uint64_t low, high, leaf
    for tile in range(n_tiles):
        for w in range(8):
            low, high = (<uint64_t*>(leaves + tile))[w], (<uint64_t*>(leaves + 8 + tile))[w] if is_wide else 0
            for i in range(8):
                leaf = (low >> 8 * i & 255) + 256 * (high >> 8 * i & 255)
                sums[tile * TILE + 8 * i + w] += values[leaf]


cdef inline void add_values(
    const double* values, Py_ssize_t n_leaves, const Mask* leaves, Py_ssize_t n_tiles, double* sums
) noexcept nogil:
    if n_leaves > 256:
        add_from_memory(values, True, leaves, n_tiles, sums)
    elif n_leaves > 64 or LOOKUP_LANES == 1:
        add_from_memory(values, False, leaves, n_tiles, sums)
    elif n_leaves > 32:
        add_from_registers(values, 64, leaves, n_tiles, sums)
    elif n_leaves > 16:
        add_from_registers(values, 32, leaves, n_tiles, sums)
    else:
        add_from_registers(values, 16, leaves, n_tiles, sums)
