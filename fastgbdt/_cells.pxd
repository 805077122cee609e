"""Add rows to packed integer cells, with one instruction for each column. Most of a fit is spent here."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t
from libc.string cimport memcpy

from fastgbdt._platform cimport byte_of, prefetch, prefetch_far
from fastgbdt._simd cimport LANES, add_pair, add_quad, pair, quad

cdef enum:
    # Cells for a column of bytes. A fixed number makes each column's offset a constant, which is a sixth
    # faster; at 256, all columns' low bins would share cache sets.
    BYTE_CELLS = 264
    AHEAD = 72  # rows; one that is not prefetched takes ten times as long
    NEAR = 10
    FETCH = 32
    STAGE_ROWS = 1024
    STAGE_COLUMNS = 16


cdef struct Column:
    # What one addition a row fills: a feature, or a bundle of them.
    int32_t first_cell  # among its tile's packed cells
    int32_t n_cells
    int32_t first_member
    int32_t n_members
    int32_t crowd  # the most rows of one segment that can share a cell


cdef struct Strip:
    # A tile, or some of its columns.
    const uint8_t* codes
    const int64_t* row_starts  # NULL unless sparse
    Py_ssize_t row_bytes
    int first_column
    int n_columns
    int tile


ctypedef fused cell_t:
    int64_t
    pair
    quad


cdef inline void add(cell_t* cell, cell_t word) noexcept nogil:
    if cell_t is pair:
        add_pair(cell, word)
    elif cell_t is quad:
        add_quad(cell, word)
    else:
        cell[0] += word


cdef inline void add_some(cell_t** cells, const uint8_t** codes, cell_t word, int n) noexcept nogil:
    """Up to eight columns. Loads are what limits this, so their codes come in one."""
    cdef uint64_t loaded = 0
    cdef int i
    memcpy(&loaded, codes[0], n)
    for i in range(n):
        add(cells[0] + i * BYTE_CELLS + byte_of(loaded, i), word)
    cells[0] += n * BYTE_CELLS
    codes[0] += n


cdef inline void add_row(cell_t* cells, const uint8_t* codes, cell_t word, int n_eights, int n_more) noexcept nogil:
    for _ in range(n_eights):
        add_some(&cells, &codes, word, 8)
    if n_more & 4:
        add_some(&cells, &codes, word, 4)
    if n_more & 2:
        add_some(&cells, &codes, word, 2)
    if n_more & 1:
        add_some(&cells, &codes, word, 1)


cdef inline void prefetch_row(const Strip* strip, Py_ssize_t row, const cell_t* words, bint is_far) noexcept nogil:
    cdef const uint8_t* codes = strip.codes + row * strip.row_bytes
    if is_far:
        prefetch_far(codes)
        prefetch_far(codes + strip.n_columns - 1)
        prefetch_far(words + row)
    else:
        prefetch(codes)
        prefetch(codes + strip.n_columns - 1)
        prefetch(words + row)


cdef inline void prefetch_rows(const Strip* strip, const int32_t* rows, const cell_t* words) noexcept nogil:
    """Many cells would push a row out of the first cache while it waits its turn, so it comes in two steps."""
    cdef bint has_many_cells = strip.n_columns * sizeof(cell_t) > 128
    prefetch_row(strip, rows[AHEAD], words, has_many_cells)
    if has_many_cells:
        prefetch_row(strip, rows[NEAR], words, False)


cdef inline void add_in_two_passes(
    Strip strip, int n_more, const int32_t* rows, Py_ssize_t n_rows, const cell_t* words, cell_t* cells
) noexcept nogil:
    """Add half the columns at a time, whose cells fit the first cache. Each pass fetches half the rows."""
    cdef uint8_t staged_codes[STAGE_ROWS][STAGE_COLUMNS]
    cdef cell_t staged_words[STAGE_ROWS]
    cdef const uint8_t* codes
    cdef cell_t word
    cdef Py_ssize_t i, n, n_fetched = min(n_rows, AHEAD)
    cdef int n_eights = (strip.n_columns - STAGE_COLUMNS) >> 3 & 3
    while n_rows:
        n = min(n_rows, STAGE_ROWS)
        for i in range(n):
            if i + FETCH >= n_fetched:
                prefetch_row(&strip, rows[i + FETCH], words, False)
            codes, word = strip.codes + rows[i] * strip.row_bytes, words[rows[i]]
            memcpy(staged_codes[i], codes, STAGE_COLUMNS)
            staged_words[i] = word
            add_row(cells + STAGE_COLUMNS * BYTE_CELLS, codes + STAGE_COLUMNS, word, n_eights, n_more)
        rows, n_rows = rows + n, n_rows - n
        n_fetched = min(n_rows, n // 2)
        for i in range(n):
            if i < 2 * n_fetched:
                prefetch_row(&strip, rows[i >> 1], words, True)
            add_row(cells, staged_codes[i], staged_words[i], STAGE_COLUMNS // 8, 0)


cdef inline void add_rows_ending(
    int n_more, Strip strip, const int32_t* rows, Py_ssize_t n, const cell_t* words, cell_t* cells
) noexcept nogil:
    """`n_more` is the strip's columns past a multiple of eight."""
    cdef Py_ssize_t i
    for i in range(min(n, AHEAD)):
        prefetch_row(&strip, rows[i], words, False)
    # Processors with AVX-512 have the caches to take all the columns at once.
    if cell_t is int64_t and LANES < 8 and strip.n_columns > STAGE_COLUMNS + 4 and n >= STAGE_ROWS // 2:
        add_in_two_passes(strip, n_more, rows, n, words, cells)
        return
    for i in range(n):
        prefetch_rows(&strip, rows + i, words)
        add_row(cells, strip.codes + rows[i] * strip.row_bytes, words[rows[i]], strip.n_columns >> 3 & 7, n_more)


cdef inline void add_byte_rows(
    Strip strip, const int32_t* rows, Py_ssize_t n, const cell_t* words, cell_t* cells
) noexcept nogil:
    """Each branch is compiled for its constant, which is a quarter faster on tables of few columns."""
    cdef int n_more = strip.n_columns & 7
    if n_more == 0:
        add_rows_ending(0, strip, rows, n, words, cells)
    elif n_more == 1:
        add_rows_ending(1, strip, rows, n, words, cells)
    elif n_more == 2:
        add_rows_ending(2, strip, rows, n, words, cells)
    elif n_more == 3:
        add_rows_ending(3, strip, rows, n, words, cells)
    elif n_more == 4:
        add_rows_ending(4, strip, rows, n, words, cells)
    elif n_more == 5:
        add_rows_ending(5, strip, rows, n, words, cells)
    elif n_more == 6:
        add_rows_ending(6, strip, rows, n, words, cells)
    else:
        add_rows_ending(7, strip, rows, n, words, cells)


cdef inline void add_short_rows(
    Strip strip, const Column* columns, const int32_t* rows, Py_ssize_t n, const cell_t* words, cell_t* cells
) noexcept nogil:
    cdef const uint16_t* codes
    cdef cell_t word
    cdef Py_ssize_t i, j
    for i in range(n):
        prefetch_rows(&strip, rows + i, words)
        codes, word = <const uint16_t*>(strip.codes + rows[i] * strip.row_bytes), words[rows[i]]
        for j in range(strip.n_columns):
            add(cells + columns[j].first_cell + codes[j], word)


cdef inline void add_sparse_rows(
    Strip strip, const int32_t* rows, Py_ssize_t n, const cell_t* words, cell_t* cells
) noexcept nogil:
    cdef const uint32_t* entries = <const uint32_t*>strip.codes
    cdef cell_t word
    cdef Py_ssize_t i, j
    for i in range(n):
        prefetch(strip.row_starts + rows[i + AHEAD])
        prefetch(entries + strip.row_starts[rows[i + AHEAD // 2]])
        word = words[rows[i]]
        for j in range(strip.row_starts[rows[i]], strip.row_starts[rows[i] + 1]):
            add(cells + entries[j], word)
