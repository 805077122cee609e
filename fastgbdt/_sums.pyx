"""Sums in fixed point, which come out the same in any order."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t

from fastgbdt._simd cimport from_bits, largest_bits, nearest

cdef enum:
    BLOCK = 16384
    LOW_BITS = 31
    PADDING = 16  # int64 between two threads' sums, so that they share no cache line


cdef inline int useful_threads(Py_ssize_t n, int n_threads) noexcept nogil:
    return <int>max(1, min(n_threads, n // BLOCK))


def largest_magnitude(const double[::1] values, int n_threads):
    """The largest absolute value: 0 if there is none, NaN if any is."""
    cdef Py_ssize_t block, n = values.shape[0], n_blocks = (n + BLOCK - 1) // BLOCK
    cdef int64_t[::1] largest = np.zeros(n_blocks + 1, np.int64)
    for block in prange(n_blocks, nogil=True, num_threads=useful_threads(n, n_threads)):
        largest[block] = largest_bits(&values[block * BLOCK], min(BLOCK, n - block * BLOCK))
    return from_bits(largest_bits(<double*>&largest[0], n_blocks))


def fixed_sums(
    const double[::1] values, double scale, const int32_t[::1] labels, Py_ssize_t n_labels, int n_threads
):
    """For each label, the sum of `values * scale` as whole units and units of 2^-31: shape (n_labels, 2).

    Every scaled value must lie within 2^31, and every label below `n_labels`. No `labels` means all zero.
    """
    cdef Py_ssize_t block, n = values.shape[0]
    n_threads = useful_threads(n, n_threads)
    result = np.zeros((n_threads, 2 * n_labels + PADDING), np.int64)
    cdef int64_t[:, ::1] sums = result
    cdef bint labelled = labels is not None
    for block in prange((n + BLOCK - 1) // BLOCK, nogil=True, num_threads=n_threads):
        add_block(
            &values[block * BLOCK],
            &labels[block * BLOCK] if labelled else NULL,
            min(BLOCK, n - block * BLOCK),
            scale,
            &sums[threadid(), 0],
        )
    return result[:, :2 * n_labels].sum(axis=0).reshape(n_labels, 2)


cdef inline int64_t low_word(double x) noexcept nogil:
    cdef double whole = (x + 6755399441055744.0) - 6755399441055744.0
    return nearest((x - whole) * <double>(1LL << LOW_BITS))


cdef void add_block(
    const double* values, const int32_t* labels, Py_ssize_t n, double scale, int64_t* sums
) noexcept nogil:
    cdef int64_t high = 0, low = 0
    cdef Py_ssize_t i
    if labels == NULL:
        for i in range(n):
            high += nearest(values[i] * scale)
            low += low_word(values[i] * scale)
        sums[0] += high
        sums[1] += low
    else:
        for i in range(n):
            high, low = nearest(values[i] * scale), low_word(values[i] * scale)
            sums[2 * labels[i]] += high
            sums[2 * labels[i] + 1] += low
