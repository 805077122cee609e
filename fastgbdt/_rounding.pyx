"""Turn gradients into integers, whose sums do not depend on order.

COUNTED and WIDE words scale the sum of all magnitudes to 2^50, which is as fine as float64 sums. NARROW
words keep 14 bits a row, rounded at random so that errors cancel, and fill histograms 1.5 times faster
than WIDE ones. `clarity` tells whether that was enough.

A scale seldom changes, so a pass works at the last round's while it measures the gradients, and is made
again if that scale does not suit them. Leaf sums after NARROW words of all rows reuse those words' measures.
"""

from libc.math cimport copysign, fabs, frexp, ldexp
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memcmp, memcpy, memset

from fastgbdt._gradients cimport RUN, Gradients, fetch_later_run
from fastgbdt._memory cimport Memory
from fastgbdt._random cimport row_hash
from fastgbdt._simd cimport add_pair, bound_bits, from_bits, nearest, pair
from fastgbdt._team cimport Team
from fastgbdt._tree cimport NONE, Node, Sums

cdef enum:
    BLOCK = 16 * RUN
    ROW_CYCLES = 4
    # A small tree's sums are kept in several copies, so that a run of rows in one leaf need not take turns.
    COPIES = 8
    MOST_COPIED_NODES = 128
    # MOST_ROWS_IN_CELL of these fit in a field of 26 bits.
    NARROW_GRADIENT = 8191
    NARROW_HESSIAN = 16383
    # A thread's sums start with the largest gradient and hessian, and the sums of their magnitudes.
    SURVEY = 4


cdef struct Run:
    double gradient[RUN]
    double hessian[RUN]
    Py_ssize_t start
    Py_ssize_t n


cdef inline double square(double x) noexcept nogil:
    return x * x


cdef inline double scale_to(int bits, double bound) noexcept nogil:
    """The largest power of two that keeps `bound` below 2^bits."""
    cdef int exponent
    frexp(bound, &exponent)
    return ldexp(1, min(bits - exponent, 1000))


cdef inline double steady_bound(double* bound, double largest) noexcept nogil:
    """Move `bound` only if it is below `largest`, or well above."""
    if not 0.85 * bound[0] <= largest <= bound[0]:
        bound[0] = 1.05 * largest
    return bound[0]


cdef inline int64_t magnitude_sum(const double* values, Py_ssize_t n, double scale) noexcept nogil:
    cdef int64_t total = n  # makes up for rounding down
    cdef Py_ssize_t i
    for i in range(n):
        total += nearest(fabs(values[i]) * scale)
    return total


cdef inline void survey(Rounder rounder, const Run* run, int64_t* sums) noexcept nogil:
    cdef Py_ssize_t n_hessians = run.n * rounder.source.has_hessians
    sums[0] = max(sums[0], bound_bits(run.gradient, run.n))
    sums[1] = max(sums[1], bound_bits(run.hessian, n_hessians))
    if rounder.packing.layout != NARROW:
        sums[2] += magnitude_sum(run.gradient, run.n, rounder.scaling.coarse.gradient)
        sums[3] += magnitude_sum(run.hessian, n_hessians, rounder.scaling.coarse.hessian)


cdef inline double dither(uint32_t bits) noexcept nogil:
    return (<int32_t>bits - 32767.5) * (1.0 / 65536)


cdef inline void pack_rows(
    Layout layout, Rounder rounder, const Run* run, const int32_t* rows, int64_t* sums
) noexcept nogil:
    cdef int64_t gradient, hessian = 1, gradient_sum = 0, hessian_sum = 0
    cdef int64_t* words = rounder.packing.words
    cdef Scales scales = rounder.scaling.scales
    cdef uint64_t key = rounder.packing.key
    cdef Py_ssize_t i, row, start = run.start, n = run.n
    cdef uint32_t first_row = <uint32_t>rounder.first_row
    cdef uint32_t bits[RUN]
    if not rows:
        fetch_later_run(words + start * words_in(layout), 8 * words_in(layout))
    for i in range(n if layout == NARROW else 0):
        bits[i] = row_hash(key, first_row + (<uint32_t>rows[start + i] if rows else <uint32_t>start + <uint32_t>i))
    for i in range(n):
        row = rows[start + i] if rows else start + i
        if layout == NARROW:
            gradient = nearest(
                run.gradient[i] * scales.gradient + dither(bits[i] >> 16) * copysign(1, run.gradient[i])
            )
            hessian = nearest(run.hessian[i] * scales.hessian + dither(bits[i] & 0xFFFF))
            words[row] = (<uint64_t>gradient << NARROW_GRADIENT_SHIFT) + (<uint64_t>hessian << COUNT_BITS) + 1
        else:
            gradient = nearest(run.gradient[i] * scales.gradient)
            words[2 * row if layout == WIDE else row] = <int64_t>(<uint64_t>gradient << COUNT_BITS) + 1
            if layout == WIDE:
                hessian = nearest(run.hessian[i] * scales.hessian)
                words[2 * row + 1] = hessian
        gradient_sum += gradient
        hessian_sum += hessian
    sums[0] += gradient_sum
    sums[1] += hessian_sum
    sums[2] += n


cdef inline void pack_run_as(Layout layout, Rounder rounder, const Run* run, int64_t* sums) noexcept nogil:
    if rounder.source.rows:
        pack_rows(layout, rounder, run, rounder.source.rows, sums)
    else:
        pack_rows(layout, rounder, run, NULL, sums)


cdef void pack_and_compare(Rounder rounder, const Run* run, int64_t* sums) noexcept nogil:
    """Also count the run if its words are not as expected."""
    cdef const int64_t* words = rounder.packing.words + run.start
    cdef const int32_t* leaves = rounder.packing.leaves + run.start
    cdef const int64_t* steps = rounder.packing.steps
    cdef uint64_t expected[RUN]
    cdef Py_ssize_t i
    fetch_later_run(leaves, 4)
    for i in range(run.n):
        expected[i] = <uint64_t>words[i] + <uint64_t>steps[leaves[i]]
    pack_run_as(COUNTED, rounder, run, sums)
    sums[3] += memcmp(expected, words, run.n * sizeof(int64_t)) != 0


cdef void pack_run(Rounder rounder, const Run* run, int64_t* sums) noexcept nogil:
    # With the layout a constant, each loop vectorises.
    if rounder.packing.steps:
        pack_and_compare(rounder, run, sums)
    elif rounder.packing.layout == COUNTED:
        pack_run_as(COUNTED, rounder, run, sums)
    elif rounder.packing.layout == NARROW:
        pack_run_as(NARROW, rounder, run, sums)
    else:
        pack_run_as(WIDE, rounder, run, sums)


cdef void sum_run(Rounder rounder, const Run* run, int64_t* sums) noexcept nogil:
    """Add each row's gradient, hessian and any weight to the four sums of its leaf."""
    cdef const double* weights = rounder.weights + run.start if rounder.weights else NULL
    cdef const int32_t* leaves = rounder.leaves + run.start
    cdef int32_t places[RUN]
    cdef int64_t rounded[2 * RUN]
    cdef int64_t rounded_weights[RUN]
    cdef int64_t* own
    cdef Scales scales = rounder.scaling.scales
    cdef double weight_scale = rounder.weight_scale
    cdef int i, n = <int>run.n, copy_mask = <int>rounder.n_copies - 1, n_nodes = <int>rounder.n_nodes
    fetch_later_run(leaves, 4)
    for i in range(n):
        places[i] = (i & copy_mask) * n_nodes + leaves[i]
        rounded[2 * i] = nearest(run.gradient[i] * scales.gradient)
        rounded[2 * i + 1] = nearest(run.hessian[i] * scales.hessian)
    for i in range(n if weights else 0):
        rounded_weights[i] = nearest(weights[i] * weight_scale)
    for i in range(n):
        own = sums + 4 * <Py_ssize_t>places[i]
        add_pair(<pair*>own, (<pair*>rounded)[i])
        if weights:
            own[2] += rounded_weights[i]


cdef void visit_rows(Rounder rounder, Py_ssize_t start, Py_ssize_t stop, int64_t* sums) noexcept nogil:
    cdef Source source = rounder.source
    cdef Py_ssize_t output = 0 if source.rows else source.output
    cdef Run run
    run.start = start
    while run.start < stop:
        run.n = min(RUN, stop - run.start)
        (<Gradients>source.gradients).fill(output, run.start, run.n, run.gradient, run.hessian)
        if not (<Gradients>source.gradients).has_hessians:
            if source.has_hessians:
                memcpy(run.hessian, rounder.weights + run.start, run.n * sizeof(double))
            elif rounder.leaves:
                memset(run.hessian, 0, run.n * sizeof(double))
        if rounder.is_surveying:
            survey(rounder, &run, sums)
        if rounder.leaves:
            sum_run(rounder, &run, sums + SURVEY)
        else:
            pack_run(rounder, &run, sums + SURVEY)
        run.start += RUN


cdef inline int64_t* sums_of(Rounder rounder, Py_ssize_t thread) noexcept nogil:
    """A thread's own sums, which are zero between passes."""
    return rounder.total + (1 + thread) * rounder.total_size


cdef void fold_copies(void* rounder, Py_ssize_t owner, int _thread) noexcept nogil:
    cdef int64_t* sums = sums_of(<Rounder>rounder, owner) + SURVEY
    cdef Py_ssize_t copy, i, n_sums = 4 * (<Rounder>rounder).n_nodes
    for copy in range(1, COPIES):
        for i in range(n_sums):
            sums[i] += sums[copy * n_sums + i]
    memset(sums + n_sums, 0, (COPIES - 1) * n_sums * sizeof(int64_t))


cdef void visit_block(void* rounder, Py_ssize_t block, int thread) noexcept nogil:
    cdef int64_t* sums = sums_of(<Rounder>rounder, thread)
    visit_rows(<Rounder>rounder, block * BLOCK, min((block + 1) * BLOCK, (<Rounder>rounder).source.n), sums)


cdef double clarity(const Scaling* scaling, Sums left, Sums right, double l2) noexcept nogil:
    """The squared difference of two children's values, over the variance that NARROW words give it."""
    cdef double gradient_step = scaling.largest.gradient * scaling.scales.gradient / NARROW_GRADIENT
    cdef double hessian_step = scaling.largest.hessian * scaling.scales.hessian / NARROW_HESSIAN
    cdef double a = left.gradient / (left.hessian + l2), b = right.gradient / (right.hessian + l2)
    # Random rounding has a variance of a sixth of a squared step, on average.
    cdef double variance = (
        left.count * (square(gradient_step) + square(a * hessian_step)) / square(left.hessian + l2)
        + right.count * (square(gradient_step) + square(b * hessian_step)) / square(right.hessian + l2)
    ) / 6
    return square(a - b) / variance


cdef class Rounder:
    """Its passes return False if they meet a value that is NaN, or too large to sum."""

    def __cinit__(self, Team team, Py_ssize_t n_rows, bounds, weights, Py_ssize_t most_nodes):
        self.team, self.bounds = team, bounds
        self.memory = Memory()
        self.first_row, self.n_global_rows = team.reducer.locate(n_rows)
        self.guesses = <Scaling*>self.memory.zeros(2 * len(bounds), sizeof(Scaling))
        self.total_size = (SURVEY + 4 * max(most_nodes, COPIES * MOST_COPIED_NODES) + 31) // 16 * 16
        self.total = <int64_t*>self.memory.zeros((1 + team.n_threads) * self.total_size, sizeof(int64_t))
        if weights is not None:
            self.weights = <double*>self.memory.hold(weights)
            self.weight_scale = scale_to(50, team.reducer.total(weights))

    cdef bint pack(self, Source source, Packing* packing) noexcept nogil:
        """Given a layout and a key, fill the words and the rest of `packing`."""
        self.source, self.packing, self.leaves, self.n_copies = source, packing, NULL, 1
        self.scaling = self.guesses + 2 * source.output
        if not self.converge(4):
            return False
        if self.total[SURVEY + 3]:
            packing.steps = NULL
        packing.scaling = self.scaling[0]
        packing.sums = Sums(self.total[SURVEY], self.total[SURVEY + 1], self.total[SURVEY + 2])
        return True

    cdef bint sum_leaves(
        self, Source source, Packing* packing, bint is_sampled, const int32_t* leaves, Node* nodes, Py_ssize_t n_nodes
    ) noexcept nogil:
        """Set every node's sums and cover from the unrounded values of all rows, and `packing`'s scaling to theirs.

        Counts are left as they are.
        """
        cdef int64_t* sums = self.total + SURVEY
        cdef Py_ssize_t i, field
        self.source, self.packing, self.leaves, self.n_nodes = source, packing, leaves, n_nodes
        self.scaling = self.guesses + 2 * source.output + 1
        self.n_copies = COPIES if n_nodes <= MOST_COPIED_NODES else 1
        if packing.layout == NARROW and not is_sampled:  # packing has surveyed these very values
            self.scaling.largest = packing.scaling.largest
            self.scaling.scales, self.is_surveying = self.scales_for(self.scaling), False
            self.make_pass(4 * n_nodes)
        elif not self.converge(4 * n_nodes):
            return False
        packing.scaling = self.scaling[0]
        for i in range(n_nodes - 1, -1, -1):
            nodes[i].sums.gradient = sums[4 * i]
            nodes[i].sums.hessian = sums[4 * i + 1] if source.has_hessians else nodes[i].sums.count
            nodes[i].cover = sums[4 * i + 2] / self.weight_scale if self.weights else nodes[i].sums.count
            for field in range(3 if nodes[i].parent != NONE else 0):
                sums[4 * nodes[i].parent + field] += sums[4 * i + field]
        return True

    cdef bint converge(self, Py_ssize_t n_sums) noexcept nogil:
        """Make passes until one has used the scales that it finds: at most three, and usually one."""
        cdef Scaling* scaling = self.scaling
        cdef Scaling used
        self.is_surveying = True
        while not self.team.failed:
            used = scaling[0]
            self.make_pass(n_sums)
            if not from_bits(self.total[0]) + from_bits(self.total[1]) < 1e290:
                return False
            scaling.largest = Scales(max(from_bits(self.total[0]), 1e-290), max(from_bits(self.total[1]), 1e-290))
            if self.packing.layout == NARROW and not self.leaves:
                scaling.largest.gradient = steady_bound(&self.bounds[self.source.output, 0], scaling.largest.gradient)
                scaling.largest.hessian = steady_bound(&self.bounds[self.source.output, 1], scaling.largest.hessian)
            scaling.coarse = Scales(scale_to(30, scaling.largest.gradient), scale_to(30, scaling.largest.hessian))
            if self.packing.layout == NARROW or memcmp(&used.coarse, &scaling.coarse, sizeof(Scales)) == 0:
                scaling.scales = self.scales_for(scaling)
                if memcmp(&used.scales, &scaling.scales, sizeof(Scales)) == 0:
                    break
            self.packing.steps = NULL  # the words to compare with are gone
        return True

    cdef void make_pass(self, Py_ssize_t n_sums) noexcept nogil:
        """Visit every row, and leave the survey and `n_sums` more, over all threads and shards, in `total`."""
        cdef int64_t* total = self.total
        cdef int64_t* own
        cdef Py_ssize_t thread, i, size = SURVEY + n_sums, n_threads = self.team.n_active
        self.team.run(visit_block, <void*>self, (self.source.n + BLOCK - 1) // BLOCK, ROW_CYCLES * self.source.n)
        if self.n_copies > 1:
            self.team.run(fold_copies, <void*>self, n_threads, n_threads * COPIES * n_sums)
        memset(total, 0, size * sizeof(int64_t))
        for thread in range(n_threads):
            own = sums_of(self, thread)
            total[0], total[1] = max(total[0], own[0]), max(total[1], own[1])
            for i in range(2, size):
                total[i] += own[i]
            memset(own, 0, size * sizeof(int64_t))
        self.team.take_largest(total, 2)
        self.team.add_integers(total + 2, SURVEY - 2 + n_sums)

    cdef Scales scales_for(self, const Scaling* scaling) noexcept nogil:
        cdef Scales scales, largest = scaling.largest
        cdef double headroom = max(self.n_global_rows, 4096)
        if self.packing.layout != NARROW:
            scales.gradient = min(scaling.coarse.gradient * scale_to(50, self.total[2]), 1e300)
            scales.hessian = min(scaling.coarse.hessian * scale_to(50, self.total[3]), 1e300)
        elif self.leaves:  # no few rows dominate, so the largest bounds the sums well enough
            scales = Scales(scale_to(62, largest.gradient * headroom), scale_to(62, largest.hessian * headroom))
        else:
            scales = Scales(NARROW_GRADIENT / largest.gradient, NARROW_HESSIAN / largest.hessian)
        return scales if self.source.has_hessians else Scales(scales.gradient, 1)
