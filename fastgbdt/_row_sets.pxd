"""Divide a set of rows by a column: as a list of row numbers, or as a bitmap."""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy

from fastgbdt._platform cimport prefetch


cdef extern from "_bitmap.h" nogil:
    enum: HAS_FAST_BITMAPS
    uint64_t rows_flagged(uint64_t rows, const uint8_t* codes, const uint8_t* flags)  # 256 flags
    int count_rows(uint64_t rows)
    void store_16_rows(int32_t* out, uint64_t rows, int32_t first)  # the lowest; may write all 16 if there are fewer
    uint64_t without_16_rows(uint64_t rows)
    void fill_rows(uint8_t* out, uint64_t rows, uint8_t value)


cdef enum:
    ROWS_AHEAD = 64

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
    for i in range(min(n, ROWS_AHEAD)):
        prefetch(column + rows[i])
    for i in range(n):
        prefetch(column + rows[min(i + ROWS_AHEAD, n - 1)])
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


cdef inline void list_bitmap(
    const uint64_t* rows, Py_ssize_t n_words, Py_ssize_t first, int32_t* out, Py_ssize_t n_rows
) noexcept nogil:
    """Write the `n_rows` rows of a bitmap to `out`."""
    cdef const int32_t* end = out + n_rows
    cdef int32_t last[64]
    cdef uint64_t word
    cdef int32_t* to
    # Each word stores what all but the fullest need, which costs less than a mispredicted branch.
    cdef Py_ssize_t i, n, done, usual = min(64, 3 + 4 * n_rows // (3 * n_words + 1))
    for i in range(n_words):
        word, done = rows[i], 16
        n, to = count_rows(word), out if end - out >= 64 else &last[0]
        store_16_rows(to, word, <int32_t>(first + 64 * i))
        while done < max(n, usual):
            word = without_16_rows(word)
            store_16_rows(to + done, word, <int32_t>(first + 64 * i))
            done += 16
        if to != out:
            memcpy(out, last, n * sizeof(int32_t))
        out += n
