"""Grow one tree, best first, in one call without the GIL."""

cimport cython
import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memcpy, memset

from fastgbdt._cells cimport Column, Strip
from fastgbdt._chooser cimport FeatureChooser
from fastgbdt._forecast cimport Forecast
from fastgbdt._frontier cimport Frontier
from fastgbdt._gradients cimport Gradients
from fastgbdt._histogram cimport HistogramBuilder, upcoming_cell
from fastgbdt._memory cimport Memory
from fastgbdt._partition cimport Partition
from fastgbdt._random cimport mix
from fastgbdt._rounding cimport (
    COUNTED,
    JOINT_WORDS,
    NARROW,
    WIDE,
    Layout,
    Packing,
    Rounder,
    Scales,
    Source,
    clarity,
    words_in,
)
from fastgbdt._running_sums cimport restore_zero_bin, subtract
from fastgbdt._splitter cimport Rules, is_better, search_feature, set_child_values, set_root_value, set_values
from fastgbdt._team cimport Team
from fastgbdt._tree cimport NONE, Feature, Node, Split, Sums, nodes_of, rest_of

from fastgbdt._tree import NODE

cdef enum:
    # At this clarity, rounding moves a split's gain by less than 1%. Ordinary fits stay far above it.
    ENOUGH_CLARITY = 65536
    WORK_BETWEEN_INTERRUPTS = 200_000_000  # cycles
    LEAST_SPLIT_WORK = 100_000
    # Adding this many rows again costs about as much as storing a histogram and reading it back.
    FLEETING_ROWS = 200
    LEAST_FLEETING_SIZE = 65536  # sums; a smaller histogram is read back from the cache


cdef struct Findings:
    # One thread's best split for each of the two nodes under examination, on cache lines of its own.
    Split best[2]
    char padding[96]


cdef void grow_body(void* grower, Py_ssize_t _index, int _thread) noexcept nogil:
    (<Grower>grower).grow_and_settle()


cdef void build_strip(void* grower, Py_ssize_t strip, int thread) noexcept nogil:
    (<Grower>grower).visit_strip(strip, thread, True, False)


cdef void search_strip(void* grower, Py_ssize_t strip, int thread) noexcept nogil:
    (<Grower>grower).visit_strip(strip, thread, False, True)


cdef void build_and_search_strip(void* grower, Py_ssize_t strip, int thread) noexcept nogil:
    (<Grower>grower).visit_strip(strip, thread, True, True)


cdef void copy_root(void* grower, Py_ssize_t part, int _thread) noexcept nogil:
    cdef Py_ssize_t size = (<Grower>grower).builder.size, n_parts = (<Grower>grower).builder.n_strips
    cdef Py_ssize_t start = size * part // n_parts, stop = size * (part + 1) // n_parts
    memcpy((<Grower>grower).histograms[0] + start, (<Grower>grower).ready_root + start, (stop - start) * sizeof(double))


cdef Source source_of(Gradients gradients, Py_ssize_t output, bint has_weights):
    return Source(<void*>gradients, output, NULL, gradients.n_rows, gradients.has_hessians or has_weights)


@cython.final
cdef class Grower:
    """Grows trees on one shard's rows. With other shards, every one grows the same tree in step."""

    cdef Team team
    cdef Partition partition
    cdef Rounder rounder
    cdef HistogramBuilder builder
    cdef Frontier frontier
    cdef FeatureChooser chooser
    cdef Forecast forecast  # or None
    cdef Memory memory
    cdef const int32_t[::1] signs
    cdef Rules given_rules, rules
    cdef Py_ssize_t most_nodes, max_depth
    cdef Findings* findings
    cdef int64_t* counts
    cdef double* restored  # for each thread, one feature's sums with its zero bin
    cdef double* fleeting  # for each thread, one feature's sums of a node whose histogram is not kept
    cdef Py_ssize_t restored_size, fleeting_rows
    cdef uint8_t* allowed[2]
    cdef Gradients gradients
    cdef int64_t* words
    cdef double* roots  # the histograms of trees that were planned together
    # The trees that are planned, and the one being grown.
    cdef Memory held
    cdef Packing packings[JOINT_WORDS]
    cdef Py_ssize_t n_planned, n_grown, most_planned
    cdef Packing* packing
    cdef const double* ready_root
    cdef Source all_rows, sample
    cdef Node* nodes
    cdef Py_ssize_t n_nodes
    cdef Py_ssize_t examined[2]
    cdef double* histograms[2]
    cdef bint searched[2]
    cdef bint is_fleeting
    cdef uint64_t threshold_keys[2]
    cdef double changes[2]
    cdef double least_clarity, work
    cdef bint is_finite
    cdef readonly bint needs_wide_words, was_forecast
    cdef readonly double gradient_scale

    def __cinit__(
        self, Partition partition, tiling, Gradients gradients, weights, bounds, limits, FeatureChooser chooser, signs
    ):
        self.team, self.partition, self.chooser, self.signs = partition.team, partition, chooser, signs
        self.most_nodes, self.max_depth, self.gradients = partition.most_nodes, limits.max_depth, gradients
        self.given_rules = Rules(limits.l1, limits.l2, limits.least_hessian, limits.least_count, limits.most_thresholds)
        self.most_planned = min(limits.joint_trees, JOINT_WORDS)
        self.rounder = Rounder(self.team, partition.n_rows, bounds, weights, self.most_nodes)
        self.builder = HistogramBuilder(tiling, partition, 3 if limits.has_hessians else 2, self.most_planned)
        self.frontier = Frontier(self.most_nodes, limits.is_best_first, self.builder.size, limits.spare_slots)
        if limits.forecast_rate:
            self.forecast = Forecast(limits.forecast_rate, self.most_nodes, self.builder.size)
        self.memory = Memory()
        n_words = JOINT_WORDS + 1 if self.most_planned > 1 else 2
        self.words = <int64_t*>self.memory.zeros(n_words * (partition.n_rows + 8), sizeof(int64_t))
        if self.most_planned > 1:
            self.roots = <double*>self.memory.zeros(self.most_planned * self.builder.size, sizeof(double))
        self.nodes = <Node*>self.memory.zeros(self.most_nodes, sizeof(Node))
        self.counts = <int64_t*>self.memory.zeros(self.most_nodes, sizeof(int64_t))
        self.findings = <Findings*>self.memory.zeros(self.team.n_threads, sizeof(Findings))
        self.restored_size = 3 * partition.binned.features["n_cells"].max() + 16
        self.restored = <double*>self.memory.zeros(self.team.n_threads * self.restored_size, sizeof(double))
        self.fleeting = <double*>self.memory.zeros(2 * self.team.n_threads * self.restored_size, sizeof(double))
        # Shards must exchange whole histograms, and a sparse feature is passed over by what its parent's says.
        if self.builder.size >= LEAST_FLEETING_SIZE and not (self.team.has_peers or len(partition.binned.entries.rows)):
            self.fleeting_rows = FLEETING_ROWS
        for side in range(2):
            self.allowed[side] = <uint8_t*>self.memory.hold(np.ones(len(signs), np.uint8))

    def plan(self, Py_ssize_t first_output, keys, wide, sample):
        """Plan the trees of as many outputs as share a root, given a key and a flag for each. Return how many.

        `sample` is None, or the rows that choose the splits. Words are NARROW unless `wide`, or too coarse.
        """
        self.held = Memory()
        self.all_rows = self.sample = source_of(self.gradients, first_output, self.rounder.weights != NULL)
        if sample is not None:
            self.held.arrays.append(sample)
            self.sample = source_of(sample.gradients, first_output, True)
            self.sample.rows = <int32_t*>self.held.hold(sample.rows)
        if self.all_rows.n != self.partition.n_rows or self.sample.has_hessians != (self.builder.n_planes == 3):
            raise ValueError("These gradients are not the kind that the grower was made for.")
        cdef Py_ssize_t i, n_words = 0
        cdef Layout layout
        self.n_planned = self.n_grown = 0
        for i in range(min(self.most_planned, self.gradients.n_outputs - first_output)):
            layout = COUNTED if not self.sample.has_hessians else WIDE if wide[i] else NARROW
            if n_words + words_in(layout) > JOINT_WORDS:
                break
            self.packings[i].layout, self.packings[i].key = layout, keys[i]
            self.n_planned, n_words = i + 1, n_words + words_in(layout)
        # A tree's words lie just below those of the one before, whose room it takes if it has to widen them.
        for i in range(self.n_planned):
            n_words -= words_in(self.packings[i].layout)
            self.packings[i].words = self.words + n_words * ((self.partition.n_rows + 7) // 8 * 8)
        return self.n_planned

    def grow(self):
        """Grow the next planned tree, with Newton values, and leave each row's node in the partition's `leaves`.

        `needs_wide_words` is then the advice for the output's next tree.
        """
        if self.n_grown == self.n_planned:
            raise ValueError("No tree is planned.")
        self.packing = &self.packings[self.n_grown]
        self.team.host(grow_body, <void*>self)
        if not self.is_finite:
            raise FloatingPointError
        self.n_grown += 1
        self.all_rows.output += 1
        self.sample.output += 1
        # The margin keeps a borderline fit from growing every other tree twice.
        self.needs_wide_words = self.least_clarity < (2 if self.packing.layout == WIDE else 1) * ENOUGH_CLARITY
        self.gradient_scale = self.packing.scaling.scales.gradient
        tree = np.empty(self.n_nodes, NODE)
        memcpy(nodes_of(tree), self.nodes, self.n_nodes * sizeof(Node))
        return tree

    cdef void grow_and_settle(self) noexcept nogil:
        if self.n_grown == 0:
            self.prepare_roots()
        if not self.is_finite or self.team.failed:
            return
        self.was_forecast = self.packing.steps != NULL
        if self.was_forecast:
            self.ready_root = self.forecast.root
        else:
            self.ready_root = self.roots + self.n_grown * self.builder.size if self.n_planned > 1 else NULL
        self.grow_splits()
        if self.is_too_coarse():
            self.packing.layout = WIDE
            self.rounder.pack(self.sample, self.packing)
            self.ready_root = NULL
            self.grow_splits()
        if not self.team.failed:
            self.settle()

    cdef void prepare_roots(self) noexcept nogil:
        """Pack the planned trees' words, and if there are several, build their roots' histograms in one pass."""
        cdef Source source = self.sample
        cdef Py_ssize_t i
        if self.forecast is not None:
            self.packing.steps = self.forecast.steps if self.forecast.is_made else NULL
            self.packing.leaves, self.forecast.is_made = self.partition.leaf_of, False
        for i in range(self.n_planned):
            source.output = self.sample.output + i
            self.is_finite = self.rounder.pack(source, &self.packings[i])
            if not self.is_finite or self.team.failed:
                return
        if self.n_planned > 1:
            self.plant_root()
            work = self.builder.start(0, self.packings, self.n_planned, self.roots)
            self.team.run(build_strip, <void*>self, self.builder.n_strips, work)

    cdef void grow_splits(self) noexcept nogil:
        cdef Py_ssize_t node, smaller, larger
        self.plant_root()
        if self.can_split(0):
            self.examine(0, NONE)
        while self.splits_left() and not self.team.failed:
            node = self.frontier.pop()
            if node == NONE:
                self.doubt_barren_leaves()
                return
            smaller = self.split(node)
            larger = 2 * self.nodes[node].left + 1 - smaller
            if self.is_too_coarse():
                return
            if not (self.is_wanted(smaller) or self.is_wanted(larger)):
                self.frontier.reclaim(node)
            elif self.nodes[node].slot != NONE:
                # The larger child's histogram is its parent's less the smaller's.
                self.nodes[larger].slot, self.nodes[node].slot = self.nodes[node].slot, NONE
                self.examine(smaller, larger)
            else:
                if self.is_wanted(smaller):
                    self.examine(smaller, NONE)
                if self.is_wanted(larger):
                    self.examine(larger, NONE)

    cdef inline bint is_wanted(self, Py_ssize_t node) noexcept nogil:
        return self.can_split(node) or self.forecast is not None

    cdef inline bint is_kept(self, Py_ssize_t node) noexcept nogil:
        return node == 0 or self.nodes[node].sums.count > self.fleeting_rows

    cdef inline Py_ssize_t splits_left(self) noexcept nogil:
        return (self.most_nodes - self.n_nodes) // 2

    cdef inline bint is_too_coarse(self) noexcept nogil:
        return self.packing.layout == NARROW and self.least_clarity < ENOUGH_CLARITY

    cdef void doubt_barren_leaves(self) noexcept nogil:
        """A large leaf with no split, in a tree with room for more, may have had its rows rounded away."""
        cdef Py_ssize_t node
        for node in range(self.n_nodes):
            if self.nodes[node].left == NONE and self.nodes[node].depth < self.max_depth:
                if self.nodes[node].sums.count >= 4 * self.rules.least_count + 16:
                    self.least_clarity = 0

    cdef bint can_split(self, Py_ssize_t node) noexcept nogil:
        return (
            self.splits_left() > 0
            and self.nodes[node].depth < self.max_depth
            and self.nodes[node].sums.count >= 2 * self.rules.least_count
            and self.nodes[node].sums.hessian >= 2 * self.rules.least_hessian
        )

    cdef void adopt_scales(self) noexcept nogil:
        """Express the rules in the integer units of the latest sums."""
        cdef Scales scales = self.packing.scaling.scales
        self.rules = Rules(
            min(self.given_rules.l1 * scales.gradient, 1e150),
            min(self.given_rules.l2 * scales.hessian, 1e150),
            max(self.given_rules.least_hessian * scales.hessian, 1.0),
            self.given_rules.least_count,
            self.given_rules.most_thresholds,
        )

    cdef void add_node(self, Py_ssize_t parent, Sums sums) noexcept nogil:
        cdef Node* node = self.nodes + self.n_nodes
        memset(node, 0, sizeof(Node))
        node.sums, node.parent, node.left, node.slot = sums, <int32_t>parent, NONE, NONE
        node.depth = 0 if parent == NONE else self.nodes[parent].depth + 1
        self.n_nodes += 1

    cdef void plant_root(self) noexcept nogil:
        self.n_nodes, self.least_clarity = 0, INFINITY
        self.add_node(NONE, self.packing.sums)
        self.adopt_scales()
        set_root_value(self.nodes, &self.rules)
        self.partition.reset(self.nodes, self.sample.rows, self.sample.n)
        self.frontier.clear(self.nodes)

    cdef Py_ssize_t split(self, Py_ssize_t index) noexcept nogil:
        """Give a leaf its two children, and return the one with fewer rows."""
        cdef Node* node = self.nodes + index
        cdef Node* left = self.nodes + self.n_nodes
        node.left = <int32_t>self.n_nodes
        self.add_node(index, node.split.left)
        self.add_node(index, rest_of(node.sums, node.split.left))
        set_child_values(node, left, self.signs[node.split.feature], &self.rules)
        cdef Py_ssize_t smaller = node.left + (left[1].sums.count < left.sums.count)
        self.partition.split(index, smaller)
        self.least_clarity = min(
            self.least_clarity, clarity(&self.packing.scaling, left.sums, left[1].sums, self.rules.l2)
        )
        return smaller

    cdef void examine(self, Py_ssize_t built, Py_ssize_t derived) noexcept nogil:
        """Build one node's histogram, take it from `derived`'s, and queue each that has a split."""
        cdef int side
        self.frontier.lend(built)
        self.examined[0], self.examined[1] = built, derived
        self.histograms[0], self.histograms[1] = self.frontier.histogram(built), NULL
        if derived != NONE:
            self.histograms[1] = self.frontier.histogram(derived)
        for side in range(2):
            self.searched[side] = self.examined[side] != NONE and self.can_split(self.examined[side])
            if self.searched[side]:
                self.open_search(side)
            if self.forecast is not None and self.examined[side] != NONE:
                self.changes[side] = self.forecast.enter(self.nodes, self.examined[side])
        self.build_and_search(built)
        for side in range(1 + (derived != NONE)):
            if self.searched[side] and self.close_search(side):
                self.frontier.push(self.examined[side], self.splits_left())
                if not self.is_kept(self.examined[side]):
                    self.frontier.reclaim(self.examined[side])
            else:
                self.frontier.reclaim(self.examined[side])
        self.work += self.builder.n_rows * self.builder.codes_per_row + self.builder.size + LEAST_SPLIT_WORK
        if self.work > WORK_BETWEEN_INTERRUPTS:
            self.work = 0
            self.team.check_interrupt()

    cdef void build_and_search(self, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t n_strips = self.builder.n_strips
        cdef double work
        if node == 0 and self.ready_root:
            self.team.run(copy_root, <void*>self, n_strips, self.builder.size)
        else:
            work = self.builder.start(node, self.packing, 1, self.histograms[0])
            self.is_fleeting = not (self.is_kept(node) or self.builder.n_parts)
            if not self.team.has_peers:
                self.team.run(build_and_search_strip, <void*>self, n_strips, work)
                return
            self.team.run(build_strip, <void*>self, n_strips, work)
        if node > 0 or not self.was_forecast:  # a forecast is of all shards already
            self.team.add_doubles(self.histograms[0], self.builder.size)
        self.team.run(search_strip, <void*>self, n_strips, self.builder.size)

    cdef void open_search(self, int side) noexcept nogil:
        """Start every thread at the most that rounding to the nearest unit could gain in a uniform node."""
        cdef Node* node = self.nodes + self.examined[side]
        cdef double error = 1 + (self.packing.layout == WIDE) * node.value * node.value
        cdef int thread
        node.split.feature = NONE
        error *= node.sums.count * node.sums.count
        node.split.gain = 0 if self.packing.layout == NARROW else error / (node.sums.hessian + self.rules.l2)
        for thread in range(self.team.n_threads):
            self.findings[thread].best[side] = node.split
        self.threshold_keys[side] = mix(~self.packing.key, self.examined[side])
        if not self.chooser.allows_all:
            self.chooser.choose(self.nodes, self.examined[side], self.packing.key, self.allowed[side])

    cdef bint close_search(self, int side) noexcept nogil:
        cdef Split* best = &self.nodes[self.examined[side]].split
        cdef int thread
        for thread in range(self.team.n_threads):
            if is_better(&self.findings[thread].best[side], best):
                best[0] = self.findings[thread].best[side]
        return best.feature != NONE

    cdef void visit_strip(self, Py_ssize_t strip, int thread, bint build, bint search) noexcept nogil:
        cdef const Strip* described = self.builder.strips + strip
        cdef const Column* column
        cdef int index, member
        cdef double* built
        if build:
            self.builder.open_strip(strip, thread)
        for index in range(described.first_column, described.first_column + described.n_columns):
            column = &self.builder.columns[index]
            if described.row_starts and build and search and self.retire(self.builder.members[column.first_member]):
                self.builder.drop_column(index, thread)
                continue
            built = self.builder.out if build else self.histograms[0]
            if build and search and self.is_fleeting and column.n_members == 1:
                built = self.fleeting_sums(self.builder.members[column.first_member], thread)
            if build:
                self.builder.finish_column(strip, index, built, thread)
            for member in range(column.first_member, column.first_member + column.n_members * search):
                self.search(self.builder.members[member], built, upcoming_cell(self.builder, described, member), thread)

    cdef inline double* fleeting_sums(self, int number, int thread) noexcept nogil:
        """Where a histogram would start if the thread's spare room were its part for feature `number`."""
        cdef Py_ssize_t start = self.builder.features[number].first_cell * self.builder.n_planes
        return self.fleeting + (2 * thread * self.restored_size - start)

    cdef inline bint retire(self, int number) noexcept nogil:
        """If the parent stores too few rows of a sparse feature to split on it, pass that on to the children."""
        cdef const Feature* feature = &self.builder.features[number]
        cdef Py_ssize_t last = (feature.first_cell + feature.n_cells) * self.builder.n_planes - 1
        if self.histograms[1] == NULL or self.histograms[1][last] >= self.rules.least_count:
            return False
        self.histograms[0][last] = 0
        return True

    cdef inline void search(self, int number, double* built, Py_ssize_t upcoming, int thread) noexcept nogil:
        cdef const Feature* feature = &self.builder.features[number]
        cdef int side, n_planes = self.builder.n_planes
        cdef Py_ssize_t start = feature.first_cell * n_planes, size = feature.n_cells * n_planes
        cdef const Node* node
        cdef double* cells
        cdef double* histograms[2]
        histograms[0], histograms[1] = built, self.histograms[1]
        if histograms[1]:
            subtract(histograms[1] + start, histograms[0] + start, size)
        for side in range(2):
            if self.forecast is not None and histograms[side]:
                self.forecast.add(feature, histograms[side] + start, self.changes[side], self.examined[side] == 0)
            if not (self.searched[side] and self.allowed[side][number]):
                continue
            node, cells = self.nodes + self.examined[side], histograms[side] + start
            # One side of any split is without the zero bin, and so has at most the rows that are stored.
            if cells[size - 1] < self.rules.least_count:
                continue
            if cells[size - 1] < node.sums.count:
                restore_zero_bin(feature, cells, n_planes, &node.sums, self.restored + thread * self.restored_size)
                cells = self.restored + thread * self.restored_size
            search_feature(
                node, &self.rules, feature, number, self.signs[number], self.threshold_keys[side], cells,
                histograms[side] + upcoming * n_planes, n_planes, &self.findings[thread].best[side],
            )

    cdef void settle(self) noexcept nogil:
        """Take sums, values and gains from the unrounded gradients of all rows, in real units."""
        cdef bint is_sampled = self.sample.rows != NULL
        cdef Py_ssize_t i
        if is_sampled:
            self.route_all_rows()
        else:
            self.partition.label(self.n_nodes)
        for i in range(self.n_nodes):
            self.nodes[i].cover = self.nodes[i].sums.count
        if is_sampled or self.packing.layout == NARROW or self.rounder.weights != NULL:
            self.is_finite = self.rounder.sum_leaves(
                self.all_rows, self.packing, self.partition.leaf_of, self.nodes, self.n_nodes
            )
            self.adopt_scales()
        set_values(self.nodes, self.n_nodes, &self.signs[0], &self.rules)
        cdef Scales scales = self.packing.scaling.scales
        for i in range(self.n_nodes):
            self.nodes[i].sums.gradient /= scales.gradient
            self.nodes[i].sums.hessian /= scales.hessian
            self.nodes[i].value *= scales.hessian / scales.gradient
            self.nodes[i].split.gain *= scales.hessian / scales.gradient / scales.gradient

    cdef void route_all_rows(self) noexcept nogil:
        cdef Py_ssize_t i
        self.partition.route_rows(self.nodes, self.n_nodes)
        for i in range(self.n_nodes):
            self.counts[i] = self.partition.count(i)
        self.team.add_integers(self.counts, self.n_nodes)
        for i in range(self.n_nodes):
            self.nodes[i].sums.count = self.counts[i]
