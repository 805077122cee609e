"""Find where to cut a column into bins, and put values into them."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY, isnan, nextafter
from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t

from fastgbdt._columns cimport Column, Columns, widen

cdef enum:
    # Rows taken from every column before moving on, so that a row-major table is read from the cache.
    BLOCK = 512
    TOGETHER = 8  # searches in flight

ctypedef fused bin_t:
    uint8_t
    uint16_t


cdef const int32_t* start_of(const int32_t[::1] rows):
    if rows is None or rows.shape[0] == 0:
        return NULL
    return &rows[0]


def gather(Columns table, const int32_t[::1] features, const int32_t[::1] rows, int n_threads):
    """Some features' values in some rows, as float64 of shape (features, rows)."""
    result = np.empty((features.shape[0], rows.shape[0]))
    cdef double[:, ::1] out = result
    cdef const int32_t* chosen = start_of(rows)
    cdef Py_ssize_t block, i, n = rows.shape[0]
    for block in prange((n + BLOCK - 1) // BLOCK, nogil=True, num_threads=n_threads, schedule="guided"):
        for i in range(features.shape[0]):
            widen(
                table.columns + features[i],
                chosen,
                block * BLOCK,
                min(BLOCK, n - block * BLOCK),
                &out[i, block * BLOCK],
            )
    return result


def tally(const double[::1] ordered, const int64_t[::1] weights):
    """The distinct values in a sorted column, NaN aside, and the total weight of each. No weights: 1."""
    values_array, masses_array = np.empty(ordered.shape[0]), np.empty(ordered.shape[0], np.int64)
    cdef double[::1] values = values_array
    cdef int64_t[::1] masses = masses_array
    cdef bint is_weighted = weights is not None, is_new
    cdef Py_ssize_t i, last = -1
    cdef int64_t mass = 0
    with nogil:
        for i in range(ordered.shape[0]):
            if isnan(ordered[i]):
                break
            is_new = i == 0 or ordered[i] != ordered[i - 1]
            last += is_new
            mass = (0 if is_new else mass) + (weights[i] if is_weighted else 1)
            values[last], masses[last] = ordered[i] + 0.0, mass  # -0.0 becomes 0.0
    return values_array[:last + 1], masses_array[:last + 1]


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
    result = np.empty(max_bins - 1)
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


cdef inline void search(
    const double* edges, Py_ssize_t n_edges, const double* values, Py_ssize_t n, int32_t* bins
) noexcept nogil:
    """Count the edges below each value, with no branch. `n` is rounded up to a multiple of TOGETHER."""
    cdef const double* places[TOGETHER]
    cdef Py_ssize_t group, i, half, remaining
    for group in range((n + TOGETHER - 1) // TOGETHER):
        for i in range(TOGETHER):
            places[i] = edges
        remaining = n_edges + 1
        while remaining > 1:
            half = remaining // 2
            for i in range(TOGETHER):
                places[i] += half * (places[i][half - 1] < values[group * TOGETHER + i])
            remaining -= half
        for i in range(TOGETHER):
            bins[group * TOGETHER + i] = <int32_t>(places[i] - edges)


cdef void bin_block(
    const Column* column,
    const int32_t* rows,
    Py_ssize_t start,
    Py_ssize_t n,
    const double* edges,
    Py_ssize_t n_edges,
    bin_t* out,
) noexcept nogil:
    cdef double values[BLOCK]
    cdef int32_t bins[BLOCK]
    cdef Py_ssize_t i
    widen(column, rows, start, n, values)
    search(edges, n_edges, values, n, bins)
    for i in range(n):
        out[i] = <bin_t>(bins[i] if values[i] == values[i] else n_edges + 1)


def fill_bins(
    Columns table,
    const int32_t[::1] features,
    const int32_t[::1] rows,
    const double[::1] edges,
    const int64_t[::1] edge_starts,
    bin_t[:, ::1] out,
    Py_ssize_t start,
    Py_ssize_t stop,
    int n_threads,
):
    """Bin rows `start` to `stop` of `rows` (None: of the table) into `out`, shaped (features, rows)."""
    cdef const int32_t* chosen = start_of(rows)
    cdef Py_ssize_t block, i, first
    for block in prange((stop - start + BLOCK - 1) // BLOCK, nogil=True, num_threads=n_threads, schedule="guided"):
        first = start + block * BLOCK
        for i in range(features.shape[0]):
            bin_block(
                table.columns + features[i],
                chosen,
                first,
                min(BLOCK, stop - first),
                &edges[0] + edge_starts[features[i]],
                edge_starts[features[i] + 1] - edge_starts[features[i]] - 1,
                &out[i, first],
            )


cdef bint holds_stranger(
    const Column* column, const int32_t* rows, Py_ssize_t start, Py_ssize_t n, const double* known, Py_ssize_t n_known
) noexcept nogil:
    cdef double values[BLOCK]
    cdef int32_t places[BLOCK]
    cdef Py_ssize_t i
    cdef bint found = False
    widen(column, rows, start, n, values)
    search(known, n_known - 1, values, n, places)
    for i in range(n):
        found |= (known[places[i]] != values[i]) & (values[i] == values[i])
    return found


def find_strangers(
    Columns table,
    const int32_t[::1] features,
    const int32_t[::1] rows,
    const double[::1] known,
    const int64_t[::1] known_starts,
    int n_threads,
):
    """For each of `features`, whether `rows` (None: all) hold a number that is not among its sorted `known`."""
    result = np.zeros(features.shape[0], np.uint8)
    cdef uint8_t[::1] found = result
    cdef const int32_t* chosen = start_of(rows)
    cdef Py_ssize_t block, i, n = table.n_rows if rows is None else rows.shape[0]
    for block in prange((n + BLOCK - 1) // BLOCK, nogil=True, num_threads=n_threads, schedule="guided"):
        for i in range(features.shape[0]):
            if not found[i] and holds_stranger(
                table.columns + features[i],
                chosen,
                block * BLOCK,
                min(BLOCK, n - block * BLOCK),
                &known[known_starts[i]],
                known_starts[i + 1] - known_starts[i],
            ):
                found[i] = True
    return result.view(bool)
