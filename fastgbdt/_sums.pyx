"""Sums in fixed point, which come out the same in any order."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport fabs
from libc.stdint cimport int32_t, int64_t, uint32_t

from fastgbdt._gradients cimport RUN, Gradients
from fastgbdt._memory cimport Memory
from fastgbdt._platform cimport useful_threads
from fastgbdt._simd cimport add_pair, add_quad, bound_bits, from_bits, largest_bits, nearest, pair, quad

cdef enum:
    BLOCK = 16384
    LOW_BITS = 31
    COPIES = 8  # of a few labels' sums, so that a run of one label need not take turns
    PADDING = 8  # labels between two threads' sums, so that they share no cache line


cdef inline int count_copies(Py_ssize_t n, Py_ssize_t n_labels) noexcept nogil:
    return COPIES if COPIES * n_labels <= min(n, 1024) else 1


def largest_magnitude(const double[::1] values, int n_threads):
    """The largest absolute value: 0 if there is none, NaN if any is."""
    cdef Py_ssize_t block, n = values.shape[0], n_blocks = (n + BLOCK - 1) // BLOCK
    cdef int64_t[::1] largest = np.zeros(n_blocks + 1, np.int64)
    for block in prange(n_blocks, nogil=True, num_threads=useful_threads(n // BLOCK, n_threads)):
        largest[block] = largest_bits(&values[block * BLOCK], min(BLOCK, n - block * BLOCK))
    return from_bits(largest_bits(<double*>&largest[0], n_blocks))


def largest_by_label(const double[::1] values, const int32_t[::1] labels, Py_ssize_t n_labels):
    """The largest absolute value of each label, NaN aside."""
    result = np.zeros(n_labels)
    cdef double[::1] largest = result
    cdef Py_ssize_t i
    with nogil:
        for i in range(values.shape[0]):
            if fabs(values[i]) > largest[labels[i]]:
                largest[labels[i]] = fabs(values[i])
    return result


def fixed_sums(
    const double[::1] values, double scale, const int32_t[::1] labels, Py_ssize_t n_labels, int n_threads
):
    """For each label, the sum of `values * scale` as whole units and units of 2^-31: shape (n_labels, 2).

    Every scaled value must lie within 2^31, and every label below `n_labels`. No `labels` means all zero.
    """
    cdef Py_ssize_t block, n = values.shape[0]
    n_threads = useful_threads(n // BLOCK, n_threads)
    cdef Py_ssize_t n_copies = count_copies(n, n_labels) if labels is not None else 1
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


def derivative_sums(
    Gradients source not None, const double[::1] scales, const int32_t[::1] labels, Py_ssize_t n_labels, int n_threads
):
    """The `fixed_sums` of the first output's gradients and hessians, shaped (n_labels, 2, 2), and a bound on each.

    The sums mean nothing unless the scaled bounds lie within 2^31.
    """
    cdef Py_ssize_t run, n = source.n_rows
    n_threads = useful_threads(4 * n // BLOCK, n_threads)
    cdef int n_copies = count_copies(n, n_labels)
    result = np.zeros((n_threads, n_copies * n_labels + PADDING, 4), np.int64)
    cdef int64_t[:, :, ::1] sums = result
    cdef bint labelled = labels is not None
    for run in prange((n + RUN - 1) // RUN, nogil=True, num_threads=n_threads, schedule="static"):
        add_derivatives(
            source, run * RUN, &scales[0], &labels[run * RUN] if labelled else NULL, n_copies,
            <quad*>&sums[threadid(), 0, 0], &sums[threadid(), n_copies * n_labels, 0],
        )
    totals, bounds = np.zeros((n_labels, 2, 2), np.int64), np.zeros(2)
    cdef int64_t* total = <int64_t*>Memory().hold(totals)
    cdef int64_t* bound = <int64_t*>Memory().hold(bounds)
    cdef Py_ssize_t thread, place, word
    for thread in range(n_threads):
        for place in range(n_copies * n_labels):
            for word in range(4):
                total[place // n_copies * 4 + word] += sums[thread, place, word]
        for word in range(2):
            bound[word] = max(bound[word], sums[thread, n_copies * n_labels, word])
    return totals, bounds


def take(const double[::1] values, const int32_t[::1] labels, int n_threads):
    """values[labels], without the wider copy of the labels that NumPy makes."""
    cdef Py_ssize_t i, n = labels.shape[0]
    result = np.empty(n)
    cdef double[::1] taken = result
    for i in prange(n, nogil=True, num_threads=useful_threads(n // BLOCK, n_threads), schedule="static"):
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


cdef void add_derivatives(
    Gradients source, Py_ssize_t start, const double* scales, const int32_t* labels, int n_copies, quad* sums,
    int64_t* bounds,
) noexcept nogil:
    cdef double gradient[RUN]
    cdef double hessian[RUN]
    cdef int64_t words[4 * RUN]
    cdef double gradient_scale = scales[0], hessian_scale = scales[1]
    cdef Py_ssize_t i, n = min(RUN, source.n_rows - start)
    source.fill(0, start, n, gradient, hessian)
    bounds[0], bounds[1] = max(bounds[0], bound_bits(gradient, n)), max(bounds[1], bound_bits(hessian, n))
    for i in range(n):
        words[4 * i], words[4 * i + 1] = nearest(gradient[i] * gradient_scale), low_word(gradient[i] * gradient_scale)
        words[4 * i + 2], words[4 * i + 3] = nearest(hessian[i] * hessian_scale), low_word(hessian[i] * hessian_scale)
    for i in range(n):
        add_quad(sums + (labels[i] * n_copies if labels else 0) + (i & (n_copies - 1)), (<quad*>words)[i])
