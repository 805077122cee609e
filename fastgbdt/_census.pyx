"""List the values of columns that have few, in one pass that soon gives up on the others."""

import numpy as np

from cython.parallel cimport prange, threadid
from libc.math cimport isnan
from libc.stdint cimport int32_t, int64_t, uint64_t
from libc.string cimport memset

from fastgbdt._columns cimport Columns, widen
from fastgbdt._memory cimport Memory
from fastgbdt._simd cimport bits_of

cdef enum:
    BLOCK = 128
    GROUP = 16  # columns that are read together, so that a row-major table's cache lines come once
    GROUP_SLOTS = 32768
    EMPTY = -1  # the bits of a NaN


cdef struct Census:
    const int32_t* rows
    Py_ssize_t n_rows
    Py_ssize_t limit
    int slot_bits


cdef Py_ssize_t note_values(
    const Census* census, const double* values, Py_ssize_t n, int64_t* slots, double* found, Py_ssize_t n_found
) noexcept nogil:
    """Add new values to a hash table and to `found`. Return how many there are, or `limit` + 1 for more."""
    cdef int shift = 64 - census.slot_bits
    cdef uint64_t slot
    cdef int64_t bits
    cdef Py_ssize_t i
    for i in range(n):
        bits = bits_of(values[i] + 0.0)  # -0.0 becomes 0.0
        slot = (<uint64_t>(bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL) >> shift
        if slots[slot] == bits or isnan(values[i]):
            continue
        while slots[slot] != bits and slots[slot] != EMPTY:
            slot = (slot + 1) & ((1 << census.slot_bits) - 1)
        if slots[slot] == EMPTY:
            if n_found == census.limit:
                return n_found + 1
            slots[slot], found[n_found] = bits, values[i] + 0.0
            n_found += 1
    return n_found


cdef void count_group(
    const Census* census, Columns table, const int32_t* features, Py_ssize_t n_features, int64_t* slots,
    double* found, int64_t* counts,
) noexcept nogil:
    cdef double values[BLOCK]
    cdef Py_ssize_t i, n, start = 0, n_open = n_features
    memset(slots, EMPTY, (n_features << census.slot_bits) * sizeof(int64_t))
    while n_open and start < census.n_rows:
        n = min(BLOCK, census.n_rows - start)
        for i in range(n_features):
            if counts[i] <= census.limit:
                widen(table.columns + features[i], census.rows, start, n, values)
                counts[i] = note_values(
                    census, values, n, slots + (i << census.slot_bits), found + i * census.limit, counts[i]
                )
                n_open -= counts[i] > census.limit
        start += BLOCK


def few_values(Columns table, const int32_t[::1] features, rows, Py_ssize_t limit, int n_threads):
    """Each feature's sorted numbers in `rows` (None for all), or None if there are more than `limit`."""
    cdef Memory memory = Memory()
    cdef Census census
    census.rows = NULL if rows is None else <int32_t*>memory.hold(rows)
    census.n_rows = table.n_rows if rows is None else len(rows)
    census.limit = max(1, min(limit, census.n_rows))
    census.slot_bits = int(census.limit).bit_length() + 3
    cdef Py_ssize_t first, n = features.shape[0]
    cdef Py_ssize_t size = max(1, min(GROUP, GROUP_SLOTS >> census.slot_bits, (n + n_threads - 1) // n_threads))
    cdef int64_t[:, ::1] slots = np.empty((n_threads, size << census.slot_bits), np.int64)
    result = np.empty((n, census.limit))
    cdef double[:, ::1] found = result
    cdef int64_t[::1] counts = np.zeros(n, np.int64)
    cdef Py_ssize_t group
    for group in prange((n + size - 1) // size, nogil=True, num_threads=n_threads, schedule="dynamic"):
        first = group * size
        count_group(
            &census, table, &features[first], min(size, n - first), &slots[threadid(), 0], &found[first, 0],
            &counts[first],
        )
    return [np.sort(result[i, :counts[i]]) if counts[i] <= census.limit else None for i in range(n)]
