"""Grow one tree, best first, in one call without the GIL."""

cimport cython
import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy, memset

from fastgbdt._chooser cimport FeatureChooser
from fastgbdt._examiner cimport Examiner, Subject
from fastgbdt._forecast cimport Forecast
from fastgbdt._frontier cimport Frontier
from fastgbdt._gradients cimport Gradients
from fastgbdt._histogram cimport HistogramBuilder
from fastgbdt._memory cimport Memory
from fastgbdt._objective cimport Rules
from fastgbdt._partition cimport Partition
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
from fastgbdt._team cimport Team
from fastgbdt._tree cimport NONE, Node, Sums, nodes_of, rest_of
from fastgbdt._values cimport set_child_values, set_root_value, set_values

from fastgbdt._tree import NODE

cdef enum:
    # At this clarity, rounding moves a split's gain by less than 1%. Ordinary fits stay far above it.
    ENOUGH_CLARITY = 65536


cdef void grow_body(void* grower, Py_ssize_t _index, int _thread) noexcept nogil:
    (<Grower>grower).grow_and_settle()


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
    cdef Examiner examiner
    cdef Forecast forecast  # or None
    cdef Memory memory
    cdef const int32_t[::1] signs
    cdef Rules given_rules, rules
    cdef Py_ssize_t most_nodes, max_depth
    cdef int64_t* counts
    cdef Gradients gradients
    cdef int64_t* words
    cdef double* roots  # the histograms of trees that were planned together
    # The trees that are planned, and the one being grown.
    cdef Memory held
    cdef Packing packings[JOINT_WORDS]
    cdef Py_ssize_t n_planned, n_grown, most_planned
    cdef Packing* packing
    cdef Source all_rows, sample
    cdef Node* nodes
    cdef Py_ssize_t n_nodes
    cdef double least_clarity
    cdef bint is_finite
    cdef readonly bint needs_wide_words, was_forecast
    cdef readonly double gradient_scale

    def __cinit__(
        self, Partition partition, tiling, Gradients gradients, weights, bounds, limits, FeatureChooser chooser, signs
    ):
        self.team, self.partition, self.signs = partition.team, partition, signs
        self.most_nodes, self.max_depth, self.gradients = partition.most_nodes, limits.max_depth, gradients
        self.given_rules = Rules(limits.l1, limits.l2, limits.least_hessian, limits.least_count, limits.most_thresholds)
        self.most_planned = min(limits.joint_trees, JOINT_WORDS)
        self.rounder = Rounder(self.team, partition.n_rows, bounds, weights, self.most_nodes)
        self.builder = HistogramBuilder(tiling, partition, 3 if limits.has_hessians else 2, self.most_planned)
        self.frontier = Frontier(self.most_nodes, limits.is_best_first, self.builder.size, limits.spare_slots)
        if limits.forecast_rate:
            self.forecast = Forecast(limits.forecast_rate, self.most_nodes, self.builder.size)
        self.examiner = Examiner(self.builder, chooser, self.forecast, signs)
        self.memory = Memory()
        n_words = JOINT_WORDS + 1 if self.most_planned > 1 else 2
        self.words = <int64_t*>self.memory.zeros(n_words * (partition.n_rows + 8), sizeof(int64_t))
        if self.most_planned > 1:
            self.roots = <double*>self.memory.zeros(self.most_planned * self.builder.size, sizeof(double))
        self.nodes = <Node*>self.memory.zeros(self.most_nodes, sizeof(Node))
        self.counts = <int64_t*>self.memory.zeros(self.most_nodes, sizeof(int64_t))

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
            self.grow_splits(self.forecast.root)
        elif self.n_planned > 1:
            self.grow_splits(self.roots + self.n_grown * self.builder.size)
        else:
            self.grow_splits(NULL)
        if self.is_too_coarse():
            self.packing.layout = WIDE
            self.rounder.pack(self.sample, self.packing)
            self.grow_splits(NULL)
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
            self.examiner.build_roots(self.packings, self.n_planned, self.roots)

    cdef void grow_splits(self, const double* ready_root) noexcept nogil:
        cdef Py_ssize_t node, smaller, larger
        self.plant_root()
        self.examiner.begin_tree(self.nodes, self.packing, &self.rules, ready_root)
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
        cdef Subject subject
        cdef int side
        self.frontier.lend(built)
        self.examiner.examine(self.subject(built), self.subject(derived))
        for side in range(1 + (derived != NONE)):
            subject = self.examiner.subjects[side]
            if subject.is_searched and self.nodes[subject.node].split.feature != NONE:
                self.frontier.push(subject.node, self.splits_left())
                if self.examiner.is_kept(subject.node):
                    continue
            self.frontier.reclaim(subject.node)

    cdef inline Subject subject(self, Py_ssize_t node) noexcept nogil:
        if node == NONE:
            return Subject(NONE, NULL, False)
        return Subject(node, self.frontier.histogram(node), self.can_split(node))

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
                self.all_rows, self.packing, is_sampled, self.partition.leaf_of, self.nodes, self.n_nodes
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
