"""Weighted quantiles of many leaves at once, in linear time and across shards.

Each pass spreads a leaf's remaining values over equal buckets, and keeps only the bucket that holds the
quantile. Shards exchange nothing but the buckets' weights and each leaf's range.
"""

cimport cython
import numpy as np

from cython.parallel cimport prange
from libc.math cimport INFINITY
from libc.stdint cimport int32_t, uint8_t

from fastgbdt._platform cimport useful_threads

cdef enum:
    ROWS_PER_STRETCH = 16384
    FEWEST_BUCKETS = 8
    MOST_BUCKETS = 256

cdef enum Fate:
    DROP, KEEP, FOLLOWS_TIE

cdef struct Leaf:
    double low, high  # the range of the remaining values
    double scale  # buckets to one unit of value, or 0 once the search is over
    double rank  # the weight still to be passed
    double successor  # where the rank falls exactly between two values, the upper one


@cython.final
cdef class Selection:
    """`weights` are whole numbers that sum exactly, `largest` bounds |values|, and labels are in range."""

    cdef const double[::1] values, weights
    cdef const int32_t[::1] labels
    cdef int32_t[::1] rows, cells
    cdef Leaf[::1] leaves
    cdef object states
    cdef Py_ssize_t n_rows, n_buckets
    cdef int n_threads
    cdef bint has_all_rows

    def __init__(
        self, values, weights, labels, Py_ssize_t n_labels, double largest, Py_ssize_t n_global, int n_threads
    ):
        self.values, self.weights, self.labels, self.n_threads = values, weights, labels, n_threads
        self.n_rows, self.has_all_rows = len(values), True
        if len(labels) != self.n_rows or (weights is not None and len(weights) != self.n_rows):
            raise ValueError("Values, weights and labels must be of one length.")
        self.rows, self.cells = np.empty((2, self.n_rows + 1), np.int32)
        self.n_buckets = min(max(n_global // (8 * n_labels), FEWEST_BUCKETS), MOST_BUCKETS)
        self.states = np.tile([-largest, largest, 0.0, 0.0, INFINITY], (n_labels, 1))
        self.leaves = self.states.ravel().view(LEAF)

    def quantiles(self, const double[::1] shares, reducer):
        """For each label, the least value with that share of the weight at or below it; 0 if it has no rows.

        Where the share is met exactly, the result lies midway to the next value, as a median does.
        """
        cdef Py_ssize_t label
        cdef bint is_first = True
        while self.set_scales():
            starts = self.stretches()
            histogram = reducer.sum(self.count(starts))
            self.keep(starts, self.choose(histogram, shares if is_first else None))
            is_first = False
            if reducer.n_shards > 1:
                everyone = np.array(reducer.gather(self.states.copy()))
                self.states[:], self.states[:, 1] = everyone.min(axis=0), everyone[:, :, 1].max(axis=0)
            self.n_buckets = min(self.n_buckets, 32)
        result = np.zeros(self.leaves.shape[0])
        cdef double[::1] quantiles = result
        cdef Leaf leaf
        for label in range(self.leaves.shape[0]):
            leaf = self.leaves[label]
            if leaf.low <= leaf.high:
                # Adding 0 settles the sign of a zero, which would depend on the order of the rows.
                quantiles[label] = 0.0 + (
                    0.5 * (leaf.low + leaf.successor) if leaf.successor < INFINITY else leaf.low
                )
        return result

    cdef bint set_scales(self) noexcept:
        """Returns whether any leaf's values still differ by enough to divide by."""
        cdef bint is_open = False
        cdef double width
        cdef Py_ssize_t label
        for label in range(self.leaves.shape[0]):
            width = 0.5 * self.leaves[label].high - 0.5 * self.leaves[label].low
            self.leaves[label].scale = (0.5 * self.n_buckets - 0.25) / width if width > 1e-300 else 0.0
            is_open |= width > 1e-300
        return is_open

    cdef Py_ssize_t[::1] stretches(self):
        """Where each thread's remaining rows start, then where the last end. Each has more rows than buckets."""
        cdef Py_ssize_t n = self.n_rows // max(ROWS_PER_STRETCH, self.leaves.shape[0] * self.n_buckets)
        n = max(1, min(n, self.n_threads))
        return np.arange(n + 1) * self.n_rows // n

    cdef object count(self, const Py_ssize_t[::1] starts):
        cdef Py_ssize_t i, n = starts.shape[0] - 1
        result = np.zeros((n, self.leaves.shape[0] * self.n_buckets))
        cdef double[:, ::1] sums = result
        for i in prange(n, nogil=True, num_threads=useful_threads(n, self.n_threads)):
            self.count_stretch(starts[i], starts[i + 1], &sums[i, 0])
        return result.sum(axis=0) if n > 1 else result[0]

    cdef void count_stretch(self, Py_ssize_t start, Py_ssize_t stop, double* sums) noexcept nogil:
        if start == stop:
            return
        cdef const double* weights = NULL
        cdef const double* values = &self.values[0]
        cdef const int32_t* labels = &self.labels[0]
        cdef const int32_t* rows = &self.rows[0]
        cdef int32_t* cells = &self.cells[0]
        cdef const Leaf* leaves = &self.leaves[0]
        cdef Py_ssize_t i, row, label, cell, n_buckets = self.n_buckets
        cdef bint has_all_rows = self.has_all_rows
        if self.weights is not None:
            weights = &self.weights[0]
        for i in range(start, stop):
            row = i if has_all_rows else rows[i]
            label = labels[row]
            cell = <Py_ssize_t>((values[row] - leaves[label].low) * leaves[label].scale)
            cell = label * n_buckets + min(<size_t>cell, <size_t>n_buckets - 1)
            cells[i] = <int32_t>cell
            sums[cell] += weights[row] if weights != NULL else 1.0

    cdef object choose(self, const double[::1] histogram, const double[::1] shares):
        """Decide each bucket's fate. Given `shares`, first turn them into ranks."""
        result = np.zeros(histogram.shape[0], np.uint8)
        cdef uint8_t[::1] fates = result
        cdef Py_ssize_t label, cell, end
        cdef Leaf* leaf
        for label in range(self.leaves.shape[0]):
            leaf, end = &self.leaves[label], (label + 1) * self.n_buckets
            if leaf.scale == 0.0:
                continue
            if shares is not None:
                for cell in range(end - self.n_buckets, end):
                    leaf.rank += histogram[cell]
                leaf.rank *= shares[label]
            leaf.low, leaf.high = INFINITY, -INFINITY
            cell = end - self.n_buckets
            while cell < end and (histogram[cell] == 0.0 or histogram[cell] < leaf.rank):
                leaf.rank -= histogram[cell]
                cell += 1
            if cell < end:
                fates[cell] = KEEP
                if histogram[cell] == leaf.rank:
                    cell += 1
                    while cell < end and histogram[cell] == 0.0:
                        cell += 1
                    if cell < end:
                        fates[cell] = FOLLOWS_TIE
        return result

    cdef keep(self, const Py_ssize_t[::1] starts, const uint8_t[::1] fates):
        """Drop the rows outside the chosen buckets, and find the range of the others."""
        cdef Py_ssize_t i, n = starts.shape[0] - 1
        cdef Py_ssize_t[::1] stops = np.empty(n, np.intp)
        with nogil:
            for i in prange(n, num_threads=useful_threads(n, self.n_threads)):
                stops[i] = self.drop_rows(starts[i], starts[i + 1], &fates[0])
            self.n_rows, self.has_all_rows = 0, False
            for i in range(n):
                self.keep_rows(starts[i], stops[i], &fates[0])

    cdef Py_ssize_t drop_rows(self, Py_ssize_t start, Py_ssize_t stop, const uint8_t* fates) noexcept nogil:
        """Close up the others of a stretch, and return their end."""
        cdef int32_t* rows = &self.rows[0]
        cdef int32_t* cells = &self.cells[0]
        cdef Py_ssize_t i, row, cell, end = start
        cdef bint has_all_rows = self.has_all_rows
        for i in range(start, stop):
            row, cell = i if has_all_rows else rows[i], cells[i]
            rows[end], cells[end] = <int32_t>row, <int32_t>cell
            end += fates[cell] != DROP
        return end

    cdef void keep_rows(self, Py_ssize_t start, Py_ssize_t stop, const uint8_t* fates) noexcept nogil:
        cdef Py_ssize_t i, row
        cdef Leaf* leaf
        cdef double value
        for i in range(start, stop):
            row = self.rows[i]
            leaf, value = &self.leaves[self.labels[row]], self.values[row]
            if fates[self.cells[i]] == KEEP:
                leaf.low, leaf.high = min(leaf.low, value), max(leaf.high, value)
                self.rows[self.n_rows] = <int32_t>row
                self.n_rows += 1
            else:
                leaf.successor = min(leaf.successor, value)


LEAF = np.dtype([(name, np.float64) for name in ("low", "high", "scale", "rank", "successor")])
