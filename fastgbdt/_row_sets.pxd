"""Divide a set of rows by a column: as a list of row numbers, or as a bitmap."""

from libc.stdint cimport int32_t, uint8_t, uint16_t, uint64_t
from libc.string cimport memcpy, memset

from fastgbdt._platform cimport prefetch


cdef extern from "_bitmap.h" nogil:
    enum: BITMAP_SHARE, FEW_ROWS, HAS_COMPRESS
    uint64_t rows_flagged(uint64_t rows, const uint8_t* codes, const uint8_t* flags)  # as `arrange_flags` left them
    int count_rows(uint64_t rows)
    void store_few_rows(int32_t* out, uint64_t rows, int32_t first)  # the lowest FEW_ROWS, even if there are fewer
    void store_8_rows(int32_t* out, const int32_t* places, int32_t first, int32_t skip)  # adds all three
    uint64_t without_few_rows(uint64_t rows)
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


cdef inline void arrange_flags(const uint8_t* sides, uint8_t* flags) noexcept nogil:
    """AVX-512 looks up 256 bytes. AVX2 looks up 16 at a time, so there a code's bits 4 to 6 choose a bit of one."""
    cdef int half, bit, i
    if HAS_COMPRESS:
        memcpy(flags, sides, 256)
        return
    memset(flags, 0, 32)
    for half in range(2):
        for bit in range(7, -1, -1):
            for i in range(16):
                flags[16 * half + i] += flags[16 * half + i] + (sides[128 * half + 16 * bit + i] & 1)


cdef inline Py_ssize_t divide_bitmap(
    const uint8_t* column,
    const uint8_t* sides,
    const uint64_t* rows,
    Py_ssize_t n_codes,
    uint64_t* left,
    uint64_t* right,
) noexcept nogil:
    """Return how many went left. Either half may overwrite `rows`."""
    cdef uint8_t flags[256]  # a copy that no store can reach, so it stays in registers
    cdef uint8_t last_codes[64]  # a word's codes are all read, even past the column's end
    cdef Py_ssize_t i, n_left = 0, n_whole = n_codes // 64
    cdef uint64_t word, flagged
    cdef const uint8_t* codes
    arrange_flags(sides, flags)
    memset(last_codes, 0, 64)
    memcpy(last_codes, column + 64 * n_whole, n_codes % 64)
    for i in range((n_codes + 63) // 64):
        prefetch(column + 64 * (i + 96))
        word, codes = rows[i], column + 64 * i if i < n_whole else &last_codes[0]
        flagged = rows_flagged(word, codes, flags)
        left[i], right[i] = flagged, word ^ flagged
        n_left += count_rows(flagged)
    return n_left


cdef inline void fill_places(int32_t* places) noexcept nogil:
    """For each value of a byte, eight numbers that start with the places of its set bits."""
    cdef int byte, bit, n
    for byte in range(256):
        n = 0
        for bit in range(8):
            places[8 * byte + n] = bit
            n += byte >> bit & 1


cdef inline void store_by_bytes(int32_t* out, uint64_t rows, int32_t first, const int32_t* places) noexcept nogil:
    cdef int byte
    for byte in range(8):
        store_8_rows(out, places + 8 * (rows >> 8 * byte & 255), first, 8 * byte)
        out += count_rows(rows >> 8 * byte & 255)


cdef inline void store_by_fews(int32_t* out, uint64_t rows, int32_t first, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t done = FEW_ROWS
    store_few_rows(out, rows, first)
    while done < n:
        rows = without_few_rows(rows)
        store_few_rows(out + done, rows, first)
        done += FEW_ROWS


cdef inline void list_bitmap(
    const uint64_t* rows, Py_ssize_t n_words, Py_ssize_t first, int32_t* out, Py_ssize_t n_rows, const int32_t* places
) noexcept nogil:
    """Write the `n_rows` rows of a bitmap to `out`. `places` is from `fill_places`."""
    cdef const int32_t* end = out + n_rows
    cdef int32_t last[64]
    cdef int32_t* to
    # Each word stores what all but the fullest need, which costs less than a mispredicted branch.
    cdef Py_ssize_t i, n, usual = min(64, 2 + HAS_COMPRESS + 4 * n_rows // (3 * n_words + 1))
    for i in range(n_words):
        n, to = count_rows(rows[i]), out if end - out >= 64 else &last[0]
        if HAS_COMPRESS or usual <= 6:
            store_by_fews(to, rows[i], <int32_t>(first + 64 * i), max(n, usual))
        else:
            store_by_bytes(to, rows[i], <int32_t>(first + 64 * i), places)
        if to != out:
            memcpy(out, last, n * sizeof(int32_t))
        out += n
