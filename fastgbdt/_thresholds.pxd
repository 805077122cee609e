"""Draw the thresholds that a node tries for one feature."""

from libc.stdint cimport uint64_t


cdef inline int first_above(const double* counts, int n_bins, double rows) noexcept nogil:
    """The first bin whose running count is over `rows`, or else the last bin."""
    cdef int half, first = 0
    while n_bins > 1:
        half = n_bins // 2
        first += half * (counts[first + half - 1] <= rows)
        n_bins -= half
    return first


cdef inline void draw_bins(
    const double* counts, int n_bins, double least_count, uint64_t draw, int n_drawn, int* drawn
) noexcept nogil:
    """Evenly spaced bins from a random start, among those that leave `least_count` rows on both sides.

    If there are no more than `n_drawn` of those, every one is drawn.
    """
    cdef int i, first = first_above(counts, n_bins, least_count - 0.5)
    cdef int end = first_above(counts, n_bins, counts[n_bins - 1] - least_count + 0.5)
    cdef double step = <double>max(end - first, 0) / n_drawn, start = ((draw >> 40) + 0.5) / (1 << 24)
    for i in range(n_drawn):
        drawn[i] = first + <int>((start + i) * step)
