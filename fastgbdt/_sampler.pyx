"""Draw the rows that a tree is grown on."""

import numpy as np

from cython.parallel cimport prange
from libc.math cimport fabs
from libc.stdint cimport int32_t, uint8_t, uint32_t, uint64_t
from libc.string cimport memmove

from fastgbdt._random cimport row_hash

cdef enum:
    BLOCK = 32768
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


def draw_rows(
    const double[::1] gradients,
    const double[::1] hessians,
    double floor,
    double slope,
    uint64_t key,
    Py_ssize_t first_row,
    buffers,
    int n_threads,
):
    """Keep each row with chance `floor` + `slope` |gradient|, and weight it by the inverse of that.

    Fill the start of the (gradients, hessians, rows) `buffers`, and return how many were kept.
    """
    cdef double[::1] kept_gradients = buffers[0], kept_hessians = buffers[1]
    cdef int32_t[::1] kept_rows = buffers[2]
    cdef Py_ssize_t block, start, total = 0, n = gradients.shape[0], n_blocks = (n + BLOCK - 1) // BLOCK
    if n == 0:
        return 0
    cdef Py_ssize_t[::1] sizes = np.empty(n_blocks, np.intp)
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
    with nogil:
        for block in prange(n_blocks, num_threads=min(n_threads, n_blocks)):
            sizes[block] = draw_block(draw, block * BLOCK, min(n, (block + 1) * BLOCK))
        for block in range(n_blocks):
            start = block * BLOCK
            memmove(draw.kept_gradients + total, draw.kept_gradients + start, sizes[block] * sizeof(double))
            memmove(draw.kept_hessians + total, draw.kept_hessians + start, sizes[block] * sizeof(double))
            memmove(draw.kept_rows + total, draw.kept_rows + start, sizes[block] * sizeof(int32_t))
            total += sizes[block]
    return total
