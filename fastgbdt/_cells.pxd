"""Add rows to packed integer cells, with one instruction for each column. Most of a fit is spent here."""

from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t

from fastgbdt._platform cimport prefetch, prefetch_far
from fastgbdt._simd cimport add_pair, add_quad, pair, quad

cdef enum:
    # Cells for a column of bytes. A fixed number makes each column's offset a constant, which is a sixth
    # faster; at 256, all columns' low bins would share cache sets.
    BYTE_CELLS = 264
    AHEAD = 72  # rows; one that is not prefetched takes ten times as long
    NEAR = 10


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


cdef inline void add_some(cell_t** cells, const uint8_t** codes, cell_t word, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        add(cells[0] + i * BYTE_CELLS + codes[0][i], word)
    cells[0] += n * BYTE_CELLS
    codes[0] += n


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


cdef inline void add_byte_rows(
    Strip strip, const int32_t* rows, Py_ssize_t n, const cell_t* words, cell_t* first_cell
) noexcept nogil:
    cdef const uint8_t* codes
    cdef cell_t* cells
    cdef cell_t word
    cdef Py_ssize_t i
    for i in range(min(n, AHEAD)):
        prefetch_row(&strip, rows[i], words, False)
    for i in range(n):
        prefetch_rows(&strip, rows + i, words)
        codes, word, cells = strip.codes + rows[i] * strip.row_bytes, words[rows[i]], first_cell
        # Runs of constant length unroll fully. A strip has at most 32 columns.
        if strip.n_columns & 32:
            add_some(&cells, &codes, word, 16)
        if strip.n_columns & 48:
            add_some(&cells, &codes, word, 16)
        if strip.n_columns & 8:
            add_some(&cells, &codes, word, 8)
        if strip.n_columns & 4:
            add_some(&cells, &codes, word, 4)
        if strip.n_columns & 2:
            add_some(&cells, &codes, word, 2)
        if strip.n_columns & 1:
            add_some(&cells, &codes, word, 1)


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
