"""Find where to cut a column into bins, and put values into them."""

cimport cython
import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY, NAN, isnan, nextafter
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint64_t

from fastgbdt._columns cimport Column, Columns, widen
from fastgbdt._conditions cimport search, search_tile
from fastgbdt._masks cimport Mask
from fastgbdt._memory cimport Memory
from fastgbdt._predictor cimport TILE, order_key

cdef enum:
    # Rows taken from every column before moving on, so that a row-major table is read from the cache.
    BLOCK = 128

ctypedef fused bin_t:
    uint8_t
    uint16_t


def gather(Columns table, const int32_t[::1] features, rows, int n_threads, double[:, ::1] out):
    """Write some features' values in some rows to `out`, shaped (features, rows)."""
    cdef const int32_t* chosen = <int32_t*>Memory().hold(rows)
    cdef Py_ssize_t block, i, n = len(rows)
    for block in prange((n + BLOCK - 1) // BLOCK, nogil=True, num_threads=n_threads, schedule="guided"):
        for i in range(features.shape[0]):
            widen(
                table.columns + features[i],
                chosen,
                block * BLOCK,
                min(BLOCK, n - block * BLOCK),
                &out[i, block * BLOCK],
            )


def tally(ordered, const int64_t[::1] weights, masses_array):
    """The distinct values in a sorted column, NaN aside, and the total weight of each. No weights: 1.

    The values are moved to the start of `ordered`, and their totals go to `masses_array`, which is as long.
    """
    cdef double[::1] values = ordered
    cdef int64_t[::1] masses = masses_array
    cdef bint is_weighted = weights is not None
    cdef Py_ssize_t i, last = -1
    cdef int64_t mass = 0, is_new
    cdef double value, previous = NAN
    with nogil:
        for i in range(values.shape[0]):
            value = values[i] + 0.0  # -0.0 becomes 0.0
            if isnan(value):
                break
            is_new = value != previous
            last += is_new
            mass = (mass & (is_new - 1)) + (weights[i] if is_weighted else 1)
            values[last], masses[last], previous = value, mass, value
    return ordered[:last + 1], masses_array[:last + 1]


cdef inline double between(double low, double high) noexcept nogil:
    """A threshold that `low` is at or below and `high` is above: midway, if that is finite and exists."""
    cdef double middle = low / 2 + high / 2
    return middle if low <= middle < high else nextafter(high, -INFINITY)


cdef double bin_mass(const int64_t[::1] masses, Py_ssize_t max_bins) noexcept nogil:
    """The mass of a bin when each value heavier than that has one to itself, and the rest share the others."""
    cdef Py_ssize_t i, n_heavy, n_known = -1
    cdef int64_t light, limit = 0x7FFFFFFFFFFFFFFF
    cdef double mass = 0
    while True:
        light, n_heavy = 0, 0
        for i in range(masses.shape[0]):
            n_heavy += masses[i] > limit
            light += 0 if masses[i] > limit else masses[i]
        if n_heavy == n_known or n_heavy >= max_bins:
            return mass
        n_known, mass = n_heavy, <double>light / (max_bins - n_heavy)
        limit = <int64_t>mass


cdef Py_ssize_t place_cuts(
    const double[::1] values, const int64_t[::1] masses, double mass, double[::1] edges
) noexcept nogil:
    """Cut at the gap nearest each multiple of `mass`, and around each heavier value. Return the cuts made."""
    cdef Py_ssize_t i, n_edges = 0
    cdef double filled = 0
    cdef bint is_heavy
    for i in range(values.shape[0] - 1):
        filled += masses[i]
        is_heavy = max(masses[i], masses[i + 1]) > mass
        if is_heavy or filled + 0.5 * masses[i + 1] > mass:
            if n_edges < edges.shape[0]:
                edges[n_edges] = between(values[i], values[i + 1])
            n_edges += 1
            filled = 0 if is_heavy else filled - mass
    return n_edges


def cut_points(const double[::1] values, const int64_t[::1] masses, Py_ssize_t max_bins, double least_mass):
    """Thresholds that part distinct sorted `values` into bins of equal mass, or one bin each if they fit.

    With a `least_mass`, the values are a sample, and bins are no lighter than that on average.
    """
    result = np.empty(min(max_bins - 1, values.shape[0]))
    cdef double[::1] edges = result
    cdef double mass = least_mass
    cdef Py_ssize_t n_edges
    with nogil:
        if values.shape[0] > max_bins:
            mass = max(mass, bin_mass(masses, max_bins))
        n_edges = place_cuts(values, masses, mass, edges)
        # The light values between two heavy ones take a bin, however little they weigh.
        while n_edges >= max_bins:
            mass *= max(1.01, (n_edges + 1.0) / max_bins)
            n_edges = place_cuts(values, masses, mass, edges)
    return result[:n_edges]


@cython.final
cdef class Ranker:
    """Counts, for a value of some feature, how many of that feature's sorted points lie below it.

    Each feature's last point is only a sentinel. NaN counts all the points, that one too.
    """

    cdef Memory memory
    cdef Columns table
    cdef const int32_t* rows
    cdef const int32_t[::1] features
    cdef const int64_t[::1] starts
    cdef uint64_t** trees
    cdef int* depths

    def __cinit__(self, Columns table, features, rows, const double[::1] points, starts):
        self.memory, self.table, self.features, self.starts = Memory(), table, features, starts
        self.rows = NULL if rows is None else <int32_t*>self.memory.hold(rows)
        self.trees = <uint64_t**>self.memory.zeros(len(features), sizeof(uint64_t*))
        self.depths = <int*>self.memory.zeros(len(features), sizeof(int))
        cdef Py_ssize_t i, level, node, rank, n, size = 32  # a search reads whole vectors
        for i in range(len(features)):
            while 1 << self.depths[i] <= self.count_points(i):
                self.depths[i] += 1
            size += 1 << self.depths[i]
        cdef uint64_t* tree = <uint64_t*>self.memory.zeros(size, sizeof(uint64_t))
        for i in range(len(features)):
            self.trees[i], n = tree, self.count_points(i) - 1
            for level in range(self.depths[i]):
                for node in range(1 << level):
                    rank = ((2 * node + 1) << (self.depths[i] - 1 - level)) - 1
                    tree[(1 << level) + node] = order_key(
                        points[self.starts[self.features[i]] + rank] if rank < n else INFINITY
                    )
            tree += 1 << self.depths[i]

    cdef inline Py_ssize_t count_points(self, Py_ssize_t i) noexcept nogil:
        return self.starts[self.features[i] + 1] - self.starts[self.features[i]]


cdef void rank_block(Ranker ranker, Py_ssize_t i, Py_ssize_t start, Py_ssize_t n, bin_t* ranks) noexcept nogil:
    cdef double values[BLOCK]
    cdef uint8_t found[BLOCK]
    cdef uint8_t ordered[BLOCK]
    cdef Py_ssize_t tile, j, k
    cdef bin_t n_points = <bin_t>ranker.count_points(i)
    widen(ranker.table.columns + ranker.features[i], ranker.rows, start, n, values)
    if ranker.depths[i] > 8:
        for j in range(n):
            ranks[j] = <bin_t>min(search(ranker.trees[i], ranker.depths[i], values[j]), n_points)
        return
    for tile in range((n + TILE - 1) // TILE):
        search_tile(ranker.trees[i], ranker.depths[i], &values[tile * TILE], <Mask*>(found + tile * TILE))
    for tile in range((n + TILE - 1) // TILE):
        for j in range(8):
            for k in range(8):
                ordered[tile * TILE + 8 * j + k] = found[tile * TILE + 8 * k + j]
    for j in range(n):
        ranks[j] = min(<bin_t>ordered[j], n_points)


cdef void bin_block(Ranker ranker, Py_ssize_t start, Py_ssize_t n, bin_t* out, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(ranker.features.shape[0]):
        rank_block(ranker, i, start, n, out + i * stride + start)


def fill_bins(Ranker edges, bin_t[:, ::1] out, Py_ssize_t start, Py_ssize_t stop, int n_threads):
    """Bin rows `start` to `stop` into `out`, shaped (features, rows)."""
    cdef Py_ssize_t block, first, n_blocks = (stop - start + BLOCK - 1) // BLOCK if out.shape[0] else 0
    for block in prange(n_blocks, nogil=True, num_threads=n_threads, schedule="guided"):
        first = start + block * BLOCK
        bin_block(edges, first, min(BLOCK, stop - first), &out[0, 0], out.shape[1])


cdef inline Py_ssize_t count_below(const double* edges, Py_ssize_t n, double value) noexcept nogil:
    """NaN is above all `n` edges."""
    cdef Py_ssize_t half, first = 0
    while n > 1:
        half = n // 2
        first += half * (not edges[first + half - 1] >= value)
        n -= half
    return first + (not edges[first] >= value)


def bin_entries(
    Columns values, const int64_t[::1] firsts, const int64_t[::1] starts, const double[::1] edges,
    const int64_t[::1] edge_starts, int n_threads,
):
    """Bin runs of the one column of `values`. Each feature's begins at its `firsts`, and goes between its `starts`."""
    result = np.empty(starts[firsts.shape[0]], np.uint16)
    cdef uint16_t[::1] bins = result
    cdef Py_ssize_t i
    for i in prange(firsts.shape[0], nogil=True, num_threads=n_threads, schedule="dynamic", chunksize=16):
        if starts[i + 1] > starts[i]:
            bin_run(
                values.columns, firsts[i], starts[i + 1] - starts[i], &edges[edge_starts[i]],
                edge_starts[i + 1] - edge_starts[i], &bins[starts[i]],
            )
    return result


cdef void bin_run(
    const Column* column, Py_ssize_t first, Py_ssize_t n, const double* edges, Py_ssize_t n_edges, uint16_t* bins
) noexcept nogil:
    cdef double values[BLOCK]
    cdef Py_ssize_t i, size
    while n:
        size = min(BLOCK, n)
        widen(column, NULL, first, size, values)
        for i in range(size):
            bins[i] = <uint16_t>count_below(edges, n_edges, values[i])
        first, bins, n = first + size, bins + size, n - size
