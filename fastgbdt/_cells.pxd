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
    FULL_ROW = 32  # bytes in a row of the widest tile: half a cache line, whose cells about fill the first cache
    STAGE_ROWS = 1024


cdef struct Column:
    # What one addition a row fills: a feature, or a bundle of them.
    int32_t first_cell  # among its tile's packed cells
    int32_t n_cells
    int32_t first_member
    int32_t n_members
    int32_t crowd  # the most rows of one segment that can share a cell


cdef struct Staged:
    int64_t word
    uint8_t codes[16]


cdef struct Strip:
    # A tile, or some of its columns.
    const uint8_t* codes
    const int64_t* row_starts  # NULL unless sparse
    Py_ssize_t row_bytes
    int first_column
    int n_columns
    int tile


cdef struct Block:
    const int32_t* rows  # with AHEAD more after the last, to prefetch
    Py_ssize_t n
    bint is_run  # they follow one another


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
    int n_more, const uint8_t* codes, const int32_t* rows, Py_ssize_t n_rows, const int64_t* words, int64_t* cells
) noexcept nogil:
    """Add 24 + `n_more` columns by halves, whose cells fit the first cache: a sixth faster than all at once."""
    cdef Staged stage[STAGE_ROWS]
    cdef const uint8_t* own
    cdef int64_t word
    cdef Py_ssize_t i, n, later
    cdef int ahead = AHEAD if LANES == 8 else AHEAD // 3  # processors with AVX-512 have the cache for more
    while n_rows:
        n = min(n_rows, STAGE_ROWS)
        for i in range(n):
            later = rows[i + ahead]
            prefetch(codes + later * FULL_ROW)
            prefetch(words + later)
            own, word = codes + <Py_ssize_t>rows[i] * FULL_ROW, words[rows[i]]
            stage[i].word = word
            memcpy(stage[i].codes, own, 16)
            add_row(cells + 16 * BYTE_CELLS, own + 16, word, 1 + n_more // 8, n_more % 8)
        rows, n_rows = rows + n, n_rows - n
        for i in range(n):
            later = rows[min(i >> 1, n_rows)]  # so that memory is not idle during this pass
            prefetch_far(codes + later * FULL_ROW)
            prefetch_far(words + later)
            add_row(cells, stage[i].codes, stage[i].word, 2, 0)


cdef inline void add_rows_ending(
    int n_more, Strip strip, Block block, const cell_t* words, cell_t* cells
) noexcept nogil:
    """`n_more` is the strip's columns past a multiple of eight."""
    cdef const int32_t* rows = block.rows
    cdef Py_ssize_t i, n = block.n
    for i in range(min(n, AHEAD)):
        prefetch_row(&strip, rows[i], words, False)
    if cell_t is int64_t:
        if strip.n_columns > 24 and strip.row_bytes == FULL_ROW and n >= STAGE_ROWS // 4:
            add_in_two_passes(n_more or 8, strip.codes, rows, n, words, cells)
            return
    if block.is_run and strip.n_columns <= 24:  # the processor prefetches these, and loads are scarce
        for i in range(rows[0], rows[0] + n):
            add_row(cells, strip.codes + i * strip.row_bytes, words[i], strip.n_columns >> 3 & 7, n_more)
        return
    for i in range(n):
        prefetch_rows(&strip, rows + i, words)
        add_row(cells, strip.codes + rows[i] * strip.row_bytes, words[rows[i]], strip.n_columns >> 3 & 7, n_more)


cdef inline void add_byte_rows(Strip strip, Block block, const cell_t* words, cell_t* cells) noexcept nogil:
    """Each branch is compiled for its constant, since on few columns, tests for each row cost much."""
    cdef int n_more = strip.n_columns & 7
    if n_more == 0:
        add_rows_ending(0, strip, block, words, cells)
    elif n_more == 1:
        add_rows_ending(1, strip, block, words, cells)
    elif n_more == 2:
        add_rows_ending(2, strip, block, words, cells)
    elif n_more == 3:
        add_rows_ending(3, strip, block, words, cells)
    elif n_more == 4:
        add_rows_ending(4, strip, block, words, cells)
    elif n_more == 5:
        add_rows_ending(5, strip, block, words, cells)
    elif n_more == 6:
        add_rows_ending(6, strip, block, words, cells)
    else:
        add_rows_ending(7, strip, block, words, cells)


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
