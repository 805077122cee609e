"""Divide a set of rows by a column: as a list of row numbers, or as a bitmap."""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from fastgbdt._platform cimport prefetch


cdef extern from "_bitmap.h" nogil:
    enum: HAS_FAST_BITMAPS
    uint64_t rows_flagged(uint64_t rows, const uint8_t* codes, const uint8_t* flags)  # 256 flags
    int count_rows(uint64_t rows)
    void list_offsets(uint64_t rows, uint8_t* out)  # may write all 64
    void store_16_rows(int32_t* out, const uint8_t* offsets, int32_t first, int n)  # but no more than n
    void fill_rows(uint8_t* out, uint64_t rows, uint8_t value)


cdef enum:
    LIST_PADDING = 64  # prefetching reads this far past a list

ctypedef fused bin_t:
    uint8_t
    uint16_t


cdef inline Py_ssize_t divide_list(
    const bin_t* column, const uint8_t* sides, const int32_t* rows, Py_ssize_t n, int32_t* out
) noexcept nogil:
    """Fill `out` with left rows from its start and right rows from its end. Return how many went left."""
    cdef Py_ssize_t i, n_left = 0
    cdef int32_t* right = out + n - 1
    cdef int32_t row
    for i in range(n):
        prefetch(column + rows[i + LIST_PADDING])
        # Writing to both ends costs less than a branch that cannot be predicted.
        row = rows[i]
        out[n_left] = row
        right[n_left - i] = row
        n_left += sides[column[row]]
    return n_left


cdef inline Py_ssize_t divide_bitmap(
    const uint8_t* column,
    const uint8_t* sides,
    const uint64_t* rows,
    Py_ssize_t n_words,
    uint64_t* left,
    uint64_t* right,
) noexcept nogil:
    """Return how many went left. Either half may overwrite `rows`."""
    cdef uint8_t flags[256]  # a copy that no store can reach, so it stays in registers
    cdef Py_ssize_t i, n_left = 0
    cdef uint64_t word, flagged
    memcpy(flags, sides, 256)
    for i in range(n_words):
        prefetch(column + 64 * (i + 96))
        word = rows[i]
        flagged = rows_flagged(word, column + 64 * i, flags)
        left[i], right[i] = flagged, word ^ flagged
        n_left += count_rows(flagged)
    return n_left


cdef inline void list_bitmap(const uint64_t* rows, Py_ssize_t n_words, Py_ssize_t first, int32_t* out) noexcept nogil:
    cdef uint8_t offsets[64]
    cdef Py_ssize_t i
    cdef int n, done
    for i in range(n_words):
        list_offsets(rows[i], offsets)
        n, done = count_rows(rows[i]), 16
        store_16_rows(out, offsets, <int32_t>(first + 64 * i), n)
        while done < n:
            store_16_rows(out + done, &offsets[done], <int32_t>(first + 64 * i), n - done)
            done += 16
        out += n
