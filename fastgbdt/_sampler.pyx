"""Draw the rows that a tree is grown on."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastgbdt._platform cimport useful_threads
from fastgbdt._random cimport row_hash

cdef enum:
    BLOCK = 8192
    RUN = 512


cdef struct Draw:
    uint64_t key
    uint32_t first_row
    double floor
    double slope
    const double* gradients
    const double* hessians
    double* kept_gradients
    double* kept_hessians
    int32_t* kept_rows


cdef inline double chance(const Draw* draw, double gradient) noexcept nogil:
    return min(draw.floor + draw.slope * fabs(gradient), 1.0)


cdef Py_ssize_t draw_block(Draw draw, Py_ssize_t start, Py_ssize_t stop) noexcept nogil:
    """Write the rows kept between `start` and `stop` from position `start` on. Return how many."""
    cdef uint8_t is_kept[RUN]
    cdef Py_ssize_t run, i, first, n, done, end = start
    cdef double weight
    cdef int32_t row
    for run in range((stop - start + RUN - 1) // RUN):
        first, done = start + run * RUN, end
        n = min(RUN, stop - first)
        for i in range(n):
            is_kept[i] = (
                <int32_t>(row_hash(draw.key, draw.first_row + <uint32_t>(first + i)) >> 1)
                < chance(&draw, draw.gradients[first + i]) * 2147483648.0
            )
        for i in range(n):
            draw.kept_rows[end] = <int32_t>(first + i)
            end += is_kept[i]
        for i in range(done, end):
            row = draw.kept_rows[i]
            weight = 1 / chance(&draw, draw.gradients[row])
            draw.kept_gradients[i] = draw.gradients[row] * weight
            draw.kept_hessians[i] = draw.hessians[row] * weight if draw.hessians else weight
    return end - start


def find_slope(const double[::1] sizes, double floor, double share):
    """The slope at which min(1, floor + slope size) averages `share` over rising `sizes`, or 0 if none does."""
    cdef Py_ssize_t k, n = sizes.shape[0]
    cdef double total = 0, slope = 0
    # Taking all but the k smallest as certain gives a slope that is at most the true one.
    for k in range(1, n + 1):
        total += sizes[k - 1]
        if total > 1e-290:
            slope = max(slope, (share * n - (n - k) - floor * k) / total)
    return slope


def draw_rows(
    const double[::1] gradients,
    const double[::1] hessians,
    double floor,
    double slope,
    uint64_t key,
    Py_ssize_t first_row,
    room,
    out,
    int n_threads,
):
    """Keep each row with chance `floor` + `slope` |gradient|, and weight it by the inverse of that.

    Fill the start of `out`, and return how many were kept. It and `room` are each (gradients, hessians, rows), with
    a place for every row. `out` may overwrite the given `gradients` and `hessians`.
    """
    cdef double[::1] kept_gradients = room[0], kept_hessians = room[1], out_gradients = out[0], out_hessians = out[1]
    cdef int32_t[::1] kept_rows = room[2], out_rows = out[2]
    cdef Py_ssize_t block, start, size, n = gradients.shape[0], n_blocks = (n + BLOCK - 1) // BLOCK
    if n == 0:
        return 0
    cdef Py_ssize_t[::1] starts = np.zeros(n_blocks + 1, np.intp)
    cdef Draw draw = Draw(
        key,
        <uint32_t>first_row,
        floor,
        slope,
        &gradients[0],
        NULL,
        &kept_gradients[0],
        &kept_hessians[0],
        &kept_rows[0],
    )
    if hessians is not None:
        draw.hessians = &hessians[0]
    n_threads = useful_threads(n // (2 * BLOCK), n_threads)
    with nogil:
        for block in prange(n_blocks, num_threads=n_threads):
            starts[block + 1] = draw_block(draw, block * BLOCK, min(n, (block + 1) * BLOCK))
        for block in range(n_blocks):
            starts[block + 1] += starts[block]
        for block in prange(n_blocks, num_threads=n_threads):
            start, size = starts[block], starts[block + 1] - starts[block]
            memcpy(&out_gradients[start], &kept_gradients[block * BLOCK], size * sizeof(double))
            memcpy(&out_hessians[start], &kept_hessians[block * BLOCK], size * sizeof(double))
            memcpy(&out_rows[start], &kept_rows[block * BLOCK], size * sizeof(int32_t))
    return starts[n_blocks]
