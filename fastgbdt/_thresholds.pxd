"""Draw the thresholds that a node tries for one feature."""

from libc.stdint cimport uint64_t

from fastgbdt._running_sums cimport Running, sums_at


cdef inline int first_above(int form, const Running* sums, int n_bins, double rows) noexcept nogil:
    """The first bin whose running count is over `rows`, or else the last bin."""
    cdef int half, first = 0
    while n_bins > 1:
        half = n_bins // 2
        first += half * (sums_at(form, sums, first + half - 1).count <= rows)
        n_bins -= half
    return first


cdef inline void draw_bins(
    int form, const Running* sums, int n_bins, double least_count, uint64_t draw, int n_drawn, int* drawn
) noexcept nogil:
    """Evenly spaced bins from a random start, among those that leave `least_count` rows on both sides.

    If there are no more than `n_drawn` of those, every one is drawn.
    """
    cdef int i, first = first_above(form, sums, n_bins, least_count - 0.5)
    cdef int end = first_above(form, sums, n_bins, sums_at(form, sums, n_bins - 1).count - least_count + 0.5)
    cdef double step = <double>max(end - first, 0) / n_drawn, start = ((draw >> 40) + 0.5) / (1 << 24)
    for i in range(n_drawn):
        drawn[i] = first + <int>((start + i) * step)
