"""Rearrange binned columns: several into one bundle, and columns into tiles of rows."""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int32_t, uint8_t, uint16_t

cdef enum:
    BLOCK = 16384
    TILE_BLOCK = 512

ctypedef fused bin_t:
    uint8_t
    uint16_t


cdef void mark_pairs(const uint8_t* first, const uint8_t* second, Py_ssize_t n, uint8_t* seen) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        # Reading first keeps the threads from fighting over cache lines that are already marked.
        if not seen[second[i] << 8 | first[i]]:
            seen[second[i] << 8 | first[i]] = True


cdef void recode(uint8_t* first, const uint8_t* second, Py_ssize_t n, const uint8_t* codes) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        first[i] = codes[second[i] << 8 | first[i]]


def merge(uint8_t[::1] bundle, const uint8_t[::1] column, int n_values, int most_codes, int n_threads):
    """Recode `bundle` by the pairs that it forms with `column`, whose values are below `n_values`.

    Return each new code's pair as value * 256 + old code; or None, changing nothing, if there are too many.
    """
    table_array = np.zeros(256 * n_values, np.uint8)
    cdef uint8_t[::1] table = table_array
    cdef Py_ssize_t block, n = bundle.shape[0], n_blocks = (n + BLOCK - 1) // BLOCK
    mark_pairs(&bundle[0], &column[0], min(n, BLOCK), &table[0])
    if np.count_nonzero(table_array) > most_codes:
        return None
    for block in prange(1, n_blocks, nogil=True, num_threads=n_threads):
        mark_pairs(&bundle[block * BLOCK], &column[block * BLOCK], min(BLOCK, n - block * BLOCK), &table[0])
    pairs = np.flatnonzero(table_array)
    if len(pairs) > most_codes:
        return None
    table_array[pairs] = np.arange(len(pairs))
    for block in prange(n_blocks, nogil=True, num_threads=n_threads):
        recode(&bundle[block * BLOCK], &column[block * BLOCK], min(BLOCK, n - block * BLOCK), &table[0])
    return pairs


cdef void spread(const bin_t* column, Py_ssize_t n, bin_t* out, Py_ssize_t stride) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        out[i * stride] = column[i]


def fill_tile(const bin_t[:, ::1] columns, bin_t[:, ::1] tile, int n_threads):
    """tile[:, :len(columns)] = columns.T"""
    cdef Py_ssize_t block, column, start, n = columns.shape[1]
    for block in prange((n + TILE_BLOCK - 1) // TILE_BLOCK, nogil=True, num_threads=n_threads):
        start = block * TILE_BLOCK
        for column in range(columns.shape[0]):
            spread(&columns[column, start], min(TILE_BLOCK, n - start), &tile[start, column], tile.shape[1])


cdef int32_t fullest(const uint8_t* codes, Py_ssize_t n) noexcept nogil:
    cdef int32_t counts[4][256]  # four, so that a run of one code does not wait on one counter
    cdef int32_t most = 0
    cdef Py_ssize_t i, j
    for i in range(256):
        for j in range(4):
            counts[j][i] = 0
    for i in range(n // 4):
        for j in range(4):
            counts[j][codes[4 * i + j]] += 1
    for i in range(256):
        most = max(most, counts[0][i] + counts[1][i] + counts[2][i] + counts[3][i])
    return most + n % 4


def crowds(const uint8_t[:, ::1] columns, Py_ssize_t segment_size, int n_threads):
    """For each column, a bound on the rows of one segment that share a code."""
    result = np.zeros(columns.shape[0], np.int32)
    cdef int32_t[::1] most = result
    cdef Py_ssize_t column, segment, start, n = columns.shape[1]
    for column in prange(columns.shape[0], nogil=True, num_threads=n_threads):
        for segment in range((n + segment_size - 1) // max(segment_size, 1)):
            start = segment * segment_size
            most[column] = max(most[column], fullest(&columns[column, start], min(segment_size, n - start)))
    return result
