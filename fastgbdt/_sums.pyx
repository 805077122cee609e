"""Sums in fixed point, which come out the same in any order."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t, uint32_t

from fastgbdt._simd cimport add_pair, from_bits, largest_bits, nearest, pair

cdef enum:
    BLOCK = 16384
    LOW_BITS = 31
    RUN = 128
    COPIES = 8  # of a few labels' sums, so that a run of one label need not take turns
    PADDING = 8  # pairs between two threads' sums, so that they share no cache line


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
    cdef Py_ssize_t n_copies = COPIES if labels is not None and COPIES * n_labels <= min(n, 1024) else 1
    result = np.zeros((n_threads, n_copies * n_labels + PADDING, 2), np.int64)
    cdef int64_t[:, :, ::1] sums = result
    cdef bint labelled = labels is not None
    for block in prange((n + BLOCK - 1) // BLOCK, nogil=True, num_threads=n_threads):
        if labelled:
            add_by_label(
                &values[block * BLOCK], &labels[block * BLOCK], min(BLOCK, n - block * BLOCK), scale,
                <pair*>&sums[threadid(), 0, 0], <int>n_copies,
            )
        else:
            add_all(&values[block * BLOCK], min(BLOCK, n - block * BLOCK), scale, &sums[threadid(), 0, 0])
    return result[:, :-PADDING].reshape(n_threads, n_labels, n_copies, 2).sum(axis=(0, 2))


def take(const double[::1] values, const int32_t[::1] labels, int n_threads):
    """values[labels], without the wider copy of the labels that NumPy makes."""
    cdef Py_ssize_t i, n = labels.shape[0]
    result = np.empty(n)
    cdef double[::1] taken = result
    for i in prange(n, nogil=True, num_threads=useful_threads(n, n_threads), schedule="static"):
        taken[i] = values[labels[i]]
    return result


cdef inline int64_t low_word(double x) noexcept nogil:
    cdef double whole = (x + 6755399441055744.0) - 6755399441055744.0
    return nearest((x - whole) * <double>(1LL << LOW_BITS))


cdef void add_all(const double* values, Py_ssize_t n, double scale, int64_t* sums) noexcept nogil:
    cdef int64_t high = 0, low = 0
    cdef Py_ssize_t i
    for i in range(n):
        high += nearest(values[i] * scale)
        low += low_word(values[i] * scale)
    sums[0] += high
    sums[1] += low


cdef void add_by_label(
    const double* values, const int32_t* labels, Py_ssize_t n, double scale, pair* sums, int n_copies
) noexcept nogil:
    cdef int64_t words[2 * RUN]
    cdef uint32_t places[RUN]
    cdef int i, size
    while n > 0:
        size = <int>min(RUN, n)
        for i in range(size):
            words[2 * i], words[2 * i + 1] = nearest(values[i] * scale), low_word(values[i] * scale)
            places[i] = labels[i] * n_copies + (i & (n_copies - 1))
        for i in range(size):
            add_pair(sums + places[i], (<pair*>words)[i])
        values, labels, n = values + RUN, labels + RUN, n - RUN
