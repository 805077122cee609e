"""Exact path-dependent SHAP values, by one pass down each tree and one pass up.

Let each player be known with probability t. The tree's expected output is a polynomial in those
probabilities, and a player's SHAP value is the integral over t, from 0 to 1, of the derivative by its own.
A pair's interaction is the integral of the mixed derivative. Gauss-Legendre quadrature gives both exactly.

In that expectation a split hands each child the fraction `share + pull * known` of what reaches it:

share  the child's part of the cover
pull   1 - share if the row goes to the child, and -share if not; 0 if the row has already left the path at
       an earlier split on the same player, which must then be unknown
known  t / (t + prior * (1 - t)), the chance that the player is known given that the path has led here, where
       `prior` is the product of the shares at those earlier splits

The pass down multiplies fractions into each split's reach, and the pass up averages leaf values with them.
A split adds `reach * pull * (left value - right value) * slope` to its player, where `slope` is the
derivative of `known`. Only probabilities and weighted means occur, so errors do not grow with depth.
No branch depends on a row, and each vector lane holds one.
"""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint8_t, uint32_t, uintptr_t
from libc.string cimport memset

from fastgbdt._columns cimport Columns, widen
from fastgbdt._nodes cimport Node, goes_left
from fastgbdt._simd cimport LANES, choose, f64v, i64v, is_below, lane_bits, lane_doubles, splat

cdef enum:
    POINTS = 8  # the most quadrature points in one sweep; a tree that needs more is swept again
    MOST_ROWS = 256  # in a block
    BLOCK_NUMBERS = 65536  # a block shrinks until its inputs and sums are this few, to stay in the cache


# Splits are numbered within their tree, parents first. Edge 2s leads left from split s, and 2s + 1 right.
cdef struct Split:
    double share[2]
    double prior
    int32_t node, first_child  # positions in the forest's nodes
    int32_t child[2]  # splits, or -1 for a leaf
    int32_t edge  # the one that leads here, or -1
    int32_t earlier_edge  # the last one on the path that leaves a split on the same player, or -1
    int32_t input, player
    int32_t n_players  # on the path, with this split's own


# One tree at some of its quadrature points.
cdef struct Sweep:
    const Split* splits
    const double* weights
    Py_ssize_t n_splits, n_points


# One thread's memory.
cdef struct Workspace:
    Py_ssize_t stride  # vectors of rows for each input and each cell
    f64v* inputs
    f64v* sums  # by output and cell. A cell is a player, or with `pairs` a pair of them
    i64v* follows  # by edge: the row takes it, and took every earlier one on the same player
    f64v* pull  # by split, towards the left
    f64v* flow  # by split and point: the reach on the way down, replaced by the value on the way up
    f64v* sensitivity  # by split and point: the relative slope of the fraction that leads here
    double* known  # by split and point
    double* slope


cdef class Splits:
    """The splits of a valid forest, laid out for SHAP. Threads can share them.

    `inputs` and `players` give each feature's number among those in use. Player p is `columns[p]`.
    """

    cdef const Node[::1] nodes
    cdef const double[:, ::1] values
    cdef const uint32_t[::1] category_words
    cdef const int32_t[::1] tree_outputs
    cdef const int64_t[::1] columns
    cdef uint8_t[::1] memory
    cdef Split* splits
    cdef int64_t[::1] starts
    cdef Py_ssize_t n_players, n_outputs, most_splits
    cdef readonly object depths  # by tree: the most players on one path

    def __init__(self, forest, const int32_t[::1] inputs, const int32_t[::1] players, columns):
        self.nodes, self.values, self.category_words = forest.nodes, forest.values, forest.category_words
        self.tree_outputs, self.n_outputs = forest.tree_outputs, forest.n_outputs
        self.columns, self.n_players = columns, len(columns)
        self.starts = (forest.tree_starts - np.arange(forest.n_trees + 1)) // 2
        self.most_splits = np.diff(self.starts).max(initial=0)
        self.memory = np.zeros((self.starts[len(self.starts) - 1] + 1) * sizeof(Split), np.uint8)
        self.splits = <Split*>&self.memory[0]
        self.depths = np.zeros(forest.n_trees, np.int32)

        cdef const int64_t[::1] roots = forest.tree_starts
        cdef int32_t[::1] depths = self.depths, last_edges = np.full(self.n_players, -1, np.int32)
        cdef Py_ssize_t tree
        with nogil:
            for tree in range(depths.shape[0]):
                if self.nodes[roots[tree]].feature >= 0:
                    depths[tree] = link_tree(
                        &self.nodes[0], roots[tree], &inputs[0], &players[0], &last_edges[0],
                        self.splits + self.starts[tree],
                    )

    def leaf_chances(self):
        """By node: the product of the shares that lead to a leaf, and 0 for a split."""
        result = np.ones(self.nodes.shape[0])
        cdef double[::1] chances = result
        cdef Split split
        cdef Py_ssize_t s
        with nogil:
            for s in range(self.starts[self.starts.shape[0] - 1]):
                split = self.splits[s]
                chances[split.first_child] = chances[split.node] * split.share[0]
                chances[split.first_child + 1] = chances[split.node] * split.share[1]
                chances[split.node] = 0
        return result

    def explain(
        self, Columns source, const int64_t[::1] features, Py_ssize_t start, rules,
        double[:, :, :, ::1] out, bint pairs, int n_threads,
    ):
        """Fill the zeros of `out` for the rows from `start` on. Input i is column `features[i]` of `source`.

        `out` is (rows, columns, columns, outputs) with `pairs`, and otherwise (rows, 1, columns, outputs).
        `rules` is the quadrature: points, weights, and where each tree's start and end.
        """
        cdef const double[::1] points = rules[0], weights = rules[1]
        cdef const int64_t[:, ::1] bounds = rules[2]
        cdef Py_ssize_t block, n_rows = out.shape[0], n_inputs = features.shape[0]
        cdef Py_ssize_t n_buffers = n_inputs + self.n_outputs * self.n_cells(pairs)
        cdef Py_ssize_t size = min(MOST_ROWS, BLOCK_NUMBERS // n_buffers, (n_rows - 1) // n_threads + 1)
        size = max(1, (size + LANES - 1) // LANES) * LANES
        cdef Py_ssize_t n_blocks = (n_rows + size - 1) // size
        n_threads = <int>min(n_threads, n_blocks)
        # An odd stride spreads the buffers over all the cache's sets.
        cdef Py_ssize_t stride = size // LANES | 1
        cdef Py_ssize_t n_vectors = 1 + stride * n_buffers + self.most_splits * (3 + POINTS * (1 + pairs))
        cdef double[:, ::1] memory = np.empty((n_threads, LANES * n_vectors + 2 * POINTS * self.most_splits))
        for block in prange(n_blocks, nogil=True, num_threads=n_threads, schedule="dynamic"):
            self.explain_block(
                self.workspace(&memory[threadid(), 0], stride, n_inputs, pairs), source, features, start,
                block * size, min(size, n_rows - block * size), &points[0], &weights[0], bounds, out, pairs,
            )

    cdef inline Py_ssize_t n_cells(self, bint pairs) noexcept nogil:
        return cell(0, self.n_players) if pairs else self.n_players

    cdef Workspace workspace(
        self, double* memory, Py_ssize_t stride, Py_ssize_t n_inputs, bint pairs
    ) noexcept nogil:
        """Divide the memory, aligned for vectors, and zero the inputs and sums."""
        cdef Workspace work
        work.stride = stride
        work.inputs = <f64v*>((<uintptr_t>memory + sizeof(f64v) - 1) // sizeof(f64v) * sizeof(f64v))
        work.sums = work.inputs + stride * n_inputs
        work.pull = work.sums + stride * self.n_outputs * self.n_cells(pairs)
        work.follows = <i64v*>(work.pull + self.most_splits)
        work.flow = work.pull + 3 * self.most_splits
        work.sensitivity = work.flow + POINTS * self.most_splits
        work.known = <double*>(work.sensitivity + pairs * POINTS * self.most_splits)
        work.slope = work.known + POINTS * self.most_splits
        memset(work.inputs, 0, (work.pull - work.inputs) * sizeof(f64v))
        return work

    cdef void explain_block(
        self, Workspace work, Columns source, const int64_t[::1] features, Py_ssize_t start,
        Py_ssize_t first_row, Py_ssize_t n_rows, const double* points, const double* weights,
        const int64_t[:, ::1] bounds, double[:, :, :, ::1] out, bint pairs,
    ) noexcept nogil:
        cdef Py_ssize_t index, tree, point, vector, column, width = self.values.shape[1]
        cdef f64v* sums
        cdef Sweep sweep
        for index in range(features.shape[0]):
            widen(
                &source.columns[features[index]], NULL, start + first_row, n_rows,
                <double*>(work.inputs + index * work.stride),
            )
        for tree in range(bounds.shape[0]):
            sweep.splits = self.splits + self.starts[tree]
            sweep.n_splits = self.starts[tree + 1] - self.starts[tree]
            point = bounds[tree, 0]
            while point < bounds[tree, 1]:
                sweep.weights, sweep.n_points = weights + point, min(POINTS, bounds[tree, 1] - point)
                tabulate(sweep, work, points + point)
                point += POINTS
                for vector in range((n_rows + LANES - 1) // LANES):
                    route(sweep, work, work.inputs + vector, &self.nodes[0], self.category_words)
                    for column in range(width):
                        index = (self.tree_outputs[tree] + column) * self.n_cells(pairs)
                        sums = work.sums + index * work.stride + vector
                        descend(sweep, work, pairs)
                        ascend(sweep, work, &self.values[0, column], width, sums, pairs)
        for index in range(n_rows):
            self.write_row(<double*>work.sums + index, work.stride * LANES, out, first_row + index, pairs)

    cdef void write_row(
        self, const double* sums, Py_ssize_t stride, double[:, :, :, ::1] out, Py_ssize_t row, bint pairs
    ) noexcept nogil:
        """Each of a pair gets half its interaction, and the diagonal keeps the rest of each SHAP value."""
        cdef Py_ssize_t output, player, other, column, other_column
        cdef double half
        for output in range(self.n_outputs):
            for player in range(self.n_players):
                column = self.columns[player]
                if not pairs:
                    out[row, 0, column, output] = sums[player * stride]
                    continue
                out[row, column, column, output] = sums[cell(player, player) * stride]
                for other in range(player):
                    half, other_column = sums[cell(player, other) * stride] / 2, self.columns[other]
                    out[row, column, other_column, output] = out[row, other_column, column, output] = half
                    out[row, column, column, output] -= half
                    out[row, other_column, other_column, output] -= half
            sums += self.n_cells(pairs) * stride


cdef int32_t link_tree(
    const Node* nodes, int64_t root, const int32_t* inputs, const int32_t* players, int32_t* last_edges,
    Split* splits,
) noexcept nogil:
    """Walk depth first, keeping each player's last edge on the path in `last_edges`. Return the depth."""
    cdef int32_t n_splits = 0, depth = 0, edge = -1, node = <int32_t>root
    cdef double covers[2]
    cdef Split* split
    while True:
        if nodes[node].feature >= 0:
            split = &splits[n_splits]
            split.node, split.first_child, split.edge = node, <int32_t>root + nodes[node].left, edge
            split.input, split.player = inputs[nodes[node].feature], players[nodes[node].feature]
            split.child[0] = split.child[1] = -1
            covers[0], covers[1] = nodes[split.first_child].cover, nodes[split.first_child + 1].cover
            if covers[0] + covers[1] == 0:
                covers[0] = covers[1] = 1
            split.share[0] = covers[0] / (covers[0] + covers[1])
            split.share[1] = covers[1] / (covers[0] + covers[1])
            split.earlier_edge = last_edges[split.player]
            split.prior, split.n_players = 1, split.earlier_edge < 0
            if edge >= 0:
                splits[edge >> 1].child[edge & 1] = n_splits
                split.n_players += splits[edge >> 1].n_players
            depth = max(depth, split.n_players)
            edge = split.earlier_edge
            if edge >= 0:
                split.prior = splits[edge >> 1].prior * splits[edge >> 1].share[edge & 1]
            edge = 2 * n_splits
            n_splits += 1
        else:
            while edge & 1:
                split = &splits[edge >> 1]
                last_edges[split.player], edge = split.earlier_edge, split.edge
                if edge < 0:
                    return depth
            edge += 1
        split = &splits[edge >> 1]
        last_edges[split.player], node = edge, split.first_child + (edge & 1)


cdef inline Py_ssize_t cell(Py_ssize_t player, Py_ssize_t other) noexcept nogil:
    """A pair's place in a triangle."""
    return max(player, other) * (max(player, other) + 1) // 2 + min(player, other)


cdef void tabulate(Sweep sweep, Workspace work, const double* points) noexcept nogil:
    cdef Py_ssize_t s, q
    cdef double prior, chance
    for s in range(sweep.n_splits):
        prior = sweep.splits[s].prior
        for q in range(sweep.n_points):
            chance = points[q] + prior * (1 - points[q])
            work.known[s * POINTS + q] = points[q] / chance
            work.slope[s * POINTS + q] = prior / (chance * chance)


cdef inline void route(
    Sweep sweep, Workspace work, const f64v* inputs, const Node* nodes, const uint32_t[::1] category_words
) noexcept nogil:
    cdef Py_ssize_t s, lane
    cdef const Split* split
    cdef const Node* node
    cdef const f64v* x
    cdef i64v left, on_path, present, everywhere = is_below(splat(0), splat(1))
    cdef int64_t lanes[LANES]
    for s in range(sweep.n_splits):
        split = &sweep.splits[s]
        node, x = &nodes[split.node], &inputs[split.input * work.stride]
        if node.category_size:
            for lane in range(LANES):
                lanes[lane] = -goes_left(node, &category_words[0], (<const double*>x)[lane])
            left = (<i64v*>lanes)[0]
        else:
            # `goes_left`, for all lanes at once. Any comparison with NaN is false.
            present = is_below(splat(-1), x[0] * x[0])
            left = ~is_below(splat(node.threshold), x[0]) & (present | -<int64_t>node.missing_left)
        on_path = work.follows[split.earlier_edge] if split.earlier_edge >= 0 else everywhere
        work.follows[2 * s], work.follows[2 * s + 1] = on_path & left, on_path & ~left
        work.pull[s] = lane_doubles(
            on_path & lane_bits(choose(left, splat(split.share[1]), splat(-split.share[0])))
        )


cdef inline void descend(Sweep sweep, Workspace work, bint pairs) noexcept nogil:
    cdef Py_ssize_t s, q, parent, side, n = sweep.n_points
    cdef f64v share, pull, fraction, zero = splat(0)
    for q in range(n):
        work.flow[q] = splat(sweep.weights[q])
    for s in range(1, sweep.n_splits):
        parent, side = sweep.splits[s].edge >> 1, sweep.splits[s].edge & 1
        share, pull = splat(sweep.splits[parent].share[side]), work.pull[parent] * splat(1 - 2 * side)
        for q in range(n):
            fraction = share + pull * splat(work.known[parent * POINTS + q])
            work.flow[s * n + q] = work.flow[parent * n + q] * fraction
            if pairs:
                work.sensitivity[s * n + q] = choose(
                    is_below(zero, fraction), pull * splat(work.slope[parent * POINTS + q]) / fraction, zero
                )


cdef inline void ascend(
    Sweep sweep, Workspace work, const double* values, Py_ssize_t width, f64v* sums, bint pairs
) noexcept nogil:
    cdef Py_ssize_t s, q, n = sweep.n_points
    cdef Split split
    cdef f64v left, right, pull, total
    cdef f64v terms[POINTS]
    for s in range(sweep.n_splits - 1, -1, -1):
        split, pull, total = sweep.splits[s], work.pull[s], splat(0)
        left, right = splat(values[split.first_child * width]), splat(values[(split.first_child + 1) * width])
        for q in range(n):
            if split.child[0] >= 0:
                left = work.flow[split.child[0] * n + q]
            if split.child[1] >= 0:
                right = work.flow[split.child[1] * n + q]
            terms[q] = work.flow[s * n + q] * splat(work.slope[s * POINTS + q]) * (left - right)
            total += terms[q]
            work.flow[s * n + q] = right + (left - right) * (
                splat(split.share[0]) + pull * splat(work.known[s * POINTS + q])
            )
        sums[(cell(split.player, split.player) if pairs else split.player) * work.stride] += pull * total
        if pairs:
            add_interactions(sweep, work, s, terms, sums)


cdef inline void add_interactions(
    Sweep sweep, Workspace work, Py_ssize_t split, const f64v* terms, f64v* sums
) noexcept nogil:
    """Differentiate a split's terms by the player of each split above it, which scales their reach."""
    cdef Py_ssize_t q, parent, s = split, n = sweep.n_points, player = sweep.splits[split].player
    cdef f64v total
    while s > 0:
        parent = sweep.splits[s].edge >> 1
        if sweep.splits[parent].player != player:
            total = splat(0)
            for q in range(n):
                total += terms[q] * work.sensitivity[s * n + q]
            sums[cell(player, sweep.splits[parent].player) * work.stride] += work.pull[split] * total
        s = parent
