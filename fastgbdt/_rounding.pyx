"""Turn gradients into integers, whose sums do not depend on order.

COUNTED and WIDE words scale the sum of all magnitudes to 2^50, which is as fine as float64 sums. NARROW
words keep 14 bits a row, rounded at random so that errors cancel, and fill histograms 1.5 times faster
than WIDE ones. `clarity` tells whether that was enough.
"""

from libc.math cimport fabs, frexp, ldexp
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from fastgbdt._memory cimport Memory
from fastgbdt._random cimport row_hash
from fastgbdt._simd cimport add_pair, from_bits, largest_bits, nearest, pair
from fastgbdt._team cimport Team
from fastgbdt._tree cimport NONE, Node, Sums

cdef enum:
    BLOCK = 8192
    RUN = 256
    # A small tree's sums are kept in several copies, so that a run of rows in one leaf need not take turns.
    COPIES = 4
    MOST_COPIED_NODES = 256
    # MOST_ROWS_IN_CELL of these fit in a field of 26 bits.
    NARROW_GRADIENT = 8191
    NARROW_HESSIAN = 16383


cdef inline double square(double x) noexcept nogil:
    return x * x


cdef inline double scale_to(int bits, double bound) noexcept nogil:
    """The largest power of two that keeps `bound` below 2^bits."""
    cdef int exponent
    frexp(bound, &exponent)
    return ldexp(1, min(bits - exponent, 1000))


cdef inline Gradients block_of(Rounder rounder, Py_ssize_t block) noexcept nogil:
    cdef Gradients part = rounder.source
    cdef Py_ssize_t start = block * BLOCK
    part.n = min(BLOCK, part.n - start)
    part.gradient += start
    if part.hessian:
        part.hessian += start
    if part.rows:
        part.rows += start
    return part


cdef void find_largest(void* rounder, Py_ssize_t block, int thread) noexcept nogil:
    cdef Gradients part = block_of(<Rounder>rounder, block)
    cdef int64_t* largest = (<Rounder>rounder).partial + thread * (<Rounder>rounder).partial_size
    largest[0] = max(largest[0], largest_bits(part.gradient, part.n))
    if part.hessian:
        largest[1] = max(largest[1], largest_bits(part.hessian, part.n))


cdef inline int64_t magnitude_sum(const double* values, Py_ssize_t n, double scale) noexcept nogil:
    cdef int64_t total = n  # makes up for rounding down
    cdef Py_ssize_t i
    for i in range(n if values else 0):
        total += nearest(fabs(values[i]) * scale)
    return total


cdef void add_magnitudes(void* rounder, Py_ssize_t block, int thread) noexcept nogil:
    cdef Gradients part = block_of(<Rounder>rounder, block)
    cdef int64_t* sums = (<Rounder>rounder).partial + thread * (<Rounder>rounder).partial_size
    sums[0] += magnitude_sum(part.gradient, part.n, (<Rounder>rounder).scales.gradient)
    sums[1] += magnitude_sum(part.hessian, part.n, (<Rounder>rounder).scales.hessian)


cdef inline double dither(uint32_t bits) noexcept nogil:
    return (<int32_t>bits - 32767.5) * (1.0 / 65536)


cdef inline void pack_rows(
    Gradients part, Layout layout, Scales scales, uint64_t key, uint32_t first_row, int64_t* words, int64_t* sums
) noexcept nogil:
    cdef int64_t gradient, hessian = 1, gradient_sum = 0, hessian_sum = 0
    cdef Py_ssize_t i, row
    cdef uint32_t bits
    for i in range(part.n):
        row = part.rows[i] if part.rows else i
        if layout == NARROW:
            bits = row_hash(key, first_row + <uint32_t>row)
            gradient = nearest(part.gradient[i] * scales.gradient + dither(bits >> 16))
            hessian = nearest(part.hessian[i] * scales.hessian + dither(bits & 0xFFFF))
            words[row] = <int64_t>(<uint64_t>gradient << NARROW_GRADIENT_SHIFT) + (hessian << COUNT_BITS) + 1
        else:
            gradient = nearest(part.gradient[i] * scales.gradient)
            words[2 * row if layout == WIDE else row] = <int64_t>(<uint64_t>gradient << COUNT_BITS) + 1
            if layout == WIDE:
                hessian = nearest(part.hessian[i] * scales.hessian)
                words[2 * row + 1] = hessian
        gradient_sum += gradient
        hessian_sum += hessian
    sums[0] += gradient_sum
    sums[1] += hessian_sum
    sums[2] += part.n


cdef inline void pack_block_as(Layout layout, Rounder rounder, Py_ssize_t block, int thread) noexcept nogil:
    cdef Gradients part = block_of(rounder, block)
    cdef int64_t* sums = rounder.partial + thread * rounder.partial_size
    cdef Py_ssize_t start = block * BLOCK
    if part.rows:
        pack_rows(part, layout, rounder.scales, rounder.key, <uint32_t>rounder.first_row, rounder.words, sums)
    else:
        pack_rows(
            part,
            layout,
            rounder.scales,
            rounder.key,
            <uint32_t>(rounder.first_row + start),
            rounder.words + start * (1 + (layout == WIDE)),
            sums,
        )


cdef void pack_block(void* rounder, Py_ssize_t block, int thread) noexcept nogil:
    # With the layout a constant, each loop vectorises.
    if (<Rounder>rounder).layout == COUNTED:
        pack_block_as(COUNTED, <Rounder>rounder, block, thread)
    elif (<Rounder>rounder).layout == NARROW:
        pack_block_as(NARROW, <Rounder>rounder, block, thread)
    else:
        pack_block_as(WIDE, <Rounder>rounder, block, thread)


cdef void sum_rows(Rounder rounder, Py_ssize_t block, int thread) noexcept nogil:
    cdef Gradients part = block_of(rounder, block)
    cdef const double* gradient = part.gradient
    cdef const double* hessian = part.hessian if part.hessian else gradient  # then unused
    cdef const double* weights = rounder.weights + block * BLOCK if rounder.weights else NULL
    cdef const int32_t* leaves = rounder.leaves + block * BLOCK
    cdef int64_t* sums = rounder.partial + thread * rounder.partial_size
    cdef int64_t* cell
    cdef int64_t rounded[2 * RUN]
    cdef int64_t rounded_weights[RUN]
    cdef Scales scales = rounder.scales
    cdef double weight_scale = rounder.weight_scale
    cdef Py_ssize_t run, i, first, n, copy_mask = rounder.n_copies - 1, copy_size = 4 * rounder.n_nodes
    for run in range((part.n + RUN - 1) // RUN):
        first = run * RUN
        n = min(RUN, part.n - first)
        for i in range(n):
            rounded[2 * i] = nearest(gradient[first + i] * scales.gradient)
            rounded[2 * i + 1] = nearest(hessian[first + i] * scales.hessian)
        for i in range(n if weights else 0):
            rounded_weights[i] = nearest(weights[first + i] * weight_scale)
        for i in range(n):
            cell = sums + (i & copy_mask) * copy_size + 4 * leaves[first + i]
            add_pair(<pair*>cell, (<pair*>rounded)[i])
            if weights:
                cell[2] += rounded_weights[i]


cdef void sum_block(void* rounder, Py_ssize_t block, int thread) noexcept nogil:
    sum_rows(<Rounder>rounder, block, thread)


cdef class Rounder:
    def __cinit__(self, Team team, Py_ssize_t n_rows, weights, Py_ssize_t most_nodes):
        self.team = team
        self.memory = Memory()
        self.first_row, self.n_global_rows = team.reducer.locate(n_rows)
        self.words = <int64_t*>self.memory.zeros(2 * n_rows, sizeof(int64_t))
        self.partial_size = (4 * max(most_nodes, COPIES * MOST_COPIED_NODES) + 31) // 16 * 16
        self.partial = <int64_t*>self.memory.zeros(team.n_threads * self.partial_size, sizeof(int64_t))
        if weights is not None:
            self.weights = <double*>self.memory.hold(weights)
            self.weight_scale = scale_to(50, team.reducer.total(weights))

    cdef int64_t* add_up(self, void (*task)(void*, Py_ssize_t, int) noexcept nogil, Py_ssize_t n) noexcept nogil:
        """Run `task` on every block, and add the `n` sums that it keeps over all threads and shards."""
        cdef Py_ssize_t thread, i
        for thread in range(self.team.n_threads):
            memset(self.partial + thread * self.partial_size, 0, n * sizeof(int64_t))
        self.team.run(task, <void*>self, (self.source.n + BLOCK - 1) // BLOCK, self.source.n)
        for thread in range(1, self.team.n_threads):
            for i in range(n):
                if task == find_largest:
                    self.partial[i] = max(self.partial[i], self.partial[thread * self.partial_size + i])
                else:
                    self.partial[i] += self.partial[thread * self.partial_size + i]
        if task == find_largest:
            self.team.take_largest(self.partial, n)
        else:
            self.team.add_integers(self.partial, n)
        return self.partial

    cdef bint measure(self, Gradients source) noexcept nogil:
        """Take up `source`. False if it holds a value that is NaN, or too large to sum."""
        self.source = source
        cdef int64_t* largest = self.add_up(find_largest, 2)
        self.largest = Scales(from_bits(largest[0]), from_bits(largest[1]))
        if not self.largest.gradient + self.largest.hessian < 1e290:
            return False
        self.largest = Scales(max(self.largest.gradient, 1e-290), max(self.largest.hessian, 1e-290))
        return True

    cdef Scales scales_for_sums(self, int bits) noexcept nogil:
        """The scales at which all the magnitudes together stay below 2^bits."""
        self.scales = Scales(scale_to(30, self.largest.gradient), scale_to(30, self.largest.hessian))
        cdef int64_t* sums = self.add_up(add_magnitudes, 2)
        return Scales(
            min(self.scales.gradient * scale_to(bits, sums[0]), 1e300),
            min(self.scales.hessian * scale_to(bits, sums[1]), 1e300) if self.source.hessian else 1,
        )

    cdef Sums pack(self, Layout layout, uint64_t key) noexcept nogil:
        """Fill `words`, and return their sums over all shards."""
        self.layout, self.key = layout, key
        if layout == NARROW:
            self.scales = Scales(NARROW_GRADIENT / self.largest.gradient, NARROW_HESSIAN / self.largest.hessian)
        else:
            self.scales = self.scales_for_sums(50)
        cdef int64_t* sums = self.add_up(pack_block, 3)
        return Sums(sums[0], sums[1], sums[2])

    cdef double clarity(self, Sums left, Sums right, double l2) noexcept nogil:
        """The squared difference of two children's values, over the variance that NARROW words give it."""
        cdef double gradient_step = self.largest.gradient * self.scales.gradient / NARROW_GRADIENT
        cdef double hessian_step = self.largest.hessian * self.scales.hessian / NARROW_HESSIAN
        cdef double a = left.gradient / (left.hessian + l2), b = right.gradient / (right.hessian + l2)
        # Random rounding has a variance of a sixth of a squared step, on average.
        cdef double variance = (
            left.count * (square(gradient_step) + square(a * hessian_step)) / square(left.hessian + l2)
            + right.count * (square(gradient_step) + square(b * hessian_step)) / square(right.hessian + l2)
        ) / 6
        return square(a - b) / variance

    cdef void sum_leaves(self, const int32_t* leaves, Node* nodes, Py_ssize_t n_nodes) noexcept nogil:
        """Set every node's sums and cover from the unrounded values of all rows. Counts are left as they are."""
        cdef double headroom = max(self.n_global_rows, 4096)
        cdef Py_ssize_t i, field
        if self.layout == NARROW:  # no few rows dominate, so the largest bounds the sums well enough
            self.scales = Scales(
                scale_to(62, self.largest.gradient * headroom),
                scale_to(62, self.largest.hessian * headroom) if self.source.hessian else 1,
            )
        else:
            self.scales = self.scales_for_sums(50)
        self.leaves, self.n_nodes = leaves, n_nodes
        self.n_copies = COPIES if n_nodes <= MOST_COPIED_NODES else 1
        cdef int64_t* sums = self.add_up(sum_block, 4 * n_nodes * self.n_copies)
        for i in range(4 * n_nodes * (self.n_copies - 1) - 1, -1, -1):
            sums[i] += sums[i + 4 * n_nodes]
        for i in range(n_nodes - 1, -1, -1):
            nodes[i].sums.gradient = sums[4 * i]
            nodes[i].sums.hessian = sums[4 * i + 1] if self.source.hessian else nodes[i].sums.count
            nodes[i].cover = sums[4 * i + 2] / self.weight_scale if self.weights else nodes[i].sums.count
            for field in range(3 if nodes[i].parent != NONE else 0):
                sums[4 * nodes[i].parent + field] += sums[4 * i + field]
