"""Build a node's histogram: for every feature, running sums over its bins.

Rows are added to packed integer cells, which are then flushed into the running sums. On the way, a cell that
might overflow is spilled: moved to float64 sums of its own.
The trees of one round share a root, so up to four are built at once, in 1.5 times the time of one.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from fastgbdt._cells cimport (
    AHEAD,
    BYTE_CELLS,
    FULL_ROW,
    Block,
    Column,
    Strip,
    add_byte_rows,
    add_short_rows,
    add_sparse_rows,
    cell_t,
)
from fastgbdt._memory cimport Memory
from fastgbdt._partition cimport Partition, span_of
from fastgbdt._rounding cimport JOINT_WORDS, MOST_ROWS_IN_CELL, WIDE, Layout, Packing, words_in
from fastgbdt._running_sums cimport FIRST, HEAVY, LATER, ONLY, Fill, add_spilled, next_heavy, spill_cell, unpack
from fastgbdt._simd cimport LANES, f64v, i64v, lane_bits, pair, quad, splat
from fastgbdt._tree cimport Feature


cdef extern from "_inline.h":
    pass


cdef enum:
    SPILLED = 1 << 30  # added to a column's load once any of its cells is

BYTE_COLUMN_CELLS, TILE_BYTES = BYTE_CELLS, FULL_ROW


cdef inline void add_strip_rows(
    HistogramBuilder builder, const Strip* strip, Block block, const cell_t* words, cell_t* cells
) noexcept nogil:
    cdef const Column* columns = &builder.columns[strip.first_column]
    if strip.row_starts:
        add_sparse_rows(strip[0], block.rows, block.n, words, cells)
    elif builder.partition.bytes_per_bin == 1:
        add_byte_rows(strip[0], block, words, cells + columns.first_cell)
    else:
        add_short_rows(strip[0], columns, block.rows, block.n, words, cells)


cdef void unbundle(
    HistogramBuilder builder, const Column* column, const double* by_code, double* out, bint is_empty
) noexcept nogil:
    """Share a bundle's running sums among its features. Each of a feature's terms adds a code to a bin."""
    cdef const Feature* feature
    cdef double* cells
    cdef const double* running
    cdef double totals[3]
    cdef Py_ssize_t member, plane, term, end, cell, code, n_codes = column.n_cells, n_planes = builder.n_planes
    cdef double own[3][256]
    for plane in range(3):
        running = by_code + min(plane, n_planes - 1) * n_codes
        own[plane][0] = running[0]
        for code in range(1, n_codes):
            own[plane][code] = running[code] - running[code - 1]
    for member in range(column.first_member, column.first_member + column.n_members):
        feature = &builder.features[builder.members[member]]
        cells = out + feature.first_cell * n_planes
        term, end = builder.term_starts[member], builder.term_starts[member + 1]
        totals[0] = totals[1] = totals[2] = 0
        for cell in range(feature.n_cells):
            while term < end and builder.term_bins[term] == cell:
                for plane in range(3):
                    totals[plane] += own[plane][builder.term_codes[term]]
                term += 1
            for plane in range(3):
                if plane < n_planes:
                    code = plane * feature.n_cells + cell
                    cells[code] = totals[plane] if is_empty else totals[plane] + cells[code]


cdef void empty_cells(
    HistogramBuilder builder, const Strip* strip, const Column* column, Layout layout, int64_t* cells, double* spilled,
    double* out, bint is_empty,
) noexcept nogil:
    """Move a column's packed cells, and its `spilled` sums unless NULL, into its features' running sums."""
    cdef double by_code[3 * 256]
    cdef double* running = by_code
    cdef const double* upcoming = by_code
    cdef Fill fill = ONLY if builder.n_rows <= MOST_ROWS_IN_CELL else FIRST
    if column.n_members == 1:
        running = out + builder.features[builder.members[column.first_member]].first_cell * builder.n_planes
        upcoming = out + upcoming_cell(builder, strip, column.first_member) * builder.n_planes
        fill = fill if is_empty else LATER
    unpack(layout, fill, cells, column.n_cells, running, upcoming)
    if spilled:
        add_spilled(spilled, column.n_cells, builder.n_planes, running)
    if column.n_members > 1:
        unbundle(builder, column, by_code, out, is_empty)


cdef inline int32_t* load_of(HistogramBuilder builder, const Strip* strip, int column, int thread) noexcept nogil:
    """A bound on the rows in the column's fullest cell."""
    return builder.loads + thread * builder.most_columns + column - strip.first_column


cdef inline double* spilled_sums(HistogramBuilder builder, int column, Py_ssize_t packing, int thread) noexcept nogil:
    cdef Py_ssize_t start = (packing * builder.team.n_threads + thread) * (builder.packed_size // 2)
    return builder.spilled + (start + builder.columns[column].first_cell) * builder.n_planes


cdef inline void copy_words(
    int64_t* to, Py_ssize_t to_stride, const int64_t* words, Py_ssize_t stride, Layout layout, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    if layout == WIDE:
        for i in range(n):
            (<pair*>(to + i * to_stride))[0] = (<const pair*>(words + i * stride))[0]
    else:
        for i in range(n):
            to[i * to_stride] = words[i * stride]


cdef inline double* thread_sums(HistogramBuilder builder, Py_ssize_t thread) noexcept nogil:
    return builder.partials + (thread - 1) * builder.n_packings * builder.size if thread else builder.out


cdef inline int64_t* last_visit(HistogramBuilder builder, Py_ssize_t thread, Py_ssize_t tile) noexcept nogil:
    return builder.visits + thread * (builder.n_tiles + 16) + tile


cdef void fill_part(HistogramBuilder builder, Py_ssize_t task, int thread) noexcept nogil:
    """Add one part of the node's rows to the thread's sums for one tile."""
    cdef const Strip* tile = builder.tiles + task % builder.n_tiles
    cdef Py_ssize_t part = task // builder.n_tiles
    cdef Py_ssize_t first = builder.n_rows * part // builder.n_parts
    cdef Py_ssize_t last = builder.n_rows * (part + 1) // builder.n_parts
    cdef double* out = thread_sums(builder, thread)
    cdef int64_t* visit = last_visit(builder, thread, tile.tile)
    cdef int column
    builder.add_rows(tile, first, last - first, thread)
    for column in range(tile.first_column, tile.first_column + tile.n_columns):
        builder.flush(tile, column, out, visit[0] != builder.n_builds, thread)
    visit[0] = builder.n_builds


cdef void part_task(void* builder, Py_ssize_t task, int thread) noexcept nogil:
    fill_part(<HistogramBuilder>builder, task, thread)


cdef void merge_parts(HistogramBuilder builder, int tile, Py_ssize_t start, Py_ssize_t n) noexcept nogil:
    """Add up `n` of the threads' sums, from `start`."""
    cdef f64v* cells = <f64v*>(builder.out + start)
    cdef const f64v* partial
    cdef Py_ssize_t thread, i
    if last_visit(builder, 0, tile)[0] != builder.n_builds:
        memset(cells, 0, n * sizeof(double))
    for thread in range(1, builder.team.n_threads):
        if last_visit(builder, thread, tile)[0] == builder.n_builds:
            partial = <const f64v*>(thread_sums(builder, thread) + start)
            for i in range(n // LANES):
                cells[i] += partial[i]


cdef class HistogramBuilder:
    """After `start`, each strip is opened and its columns finished, on any thread and in any order.

    Threads share a large node by rows, and a small one by strips of columns, whose cells they then search
    while those are still in the cache.
    """

    def __cinit__(self, tiling, Partition partition, int n_planes, Py_ssize_t most_packings):
        cdef Py_ssize_t n_threads = partition.team.n_threads
        self.team, self.partition, self.n_planes = partition.team, partition, n_planes
        self.memory = Memory()
        self.features = partition.features
        self.columns, self.members = tiling.columns, tiling.members
        self.term_starts, self.term_codes, self.term_bins = tiling.terms
        self.tiles, self.n_tiles = self.describe(tiling.tiles, tiling.tiles), len(tiling.tiles)
        self.strips, self.n_strips = self.describe(tiling.strips, tiling.tiles), len(tiling.strips)
        self.divisions, self.codes_per_row = tiling.divisions, tiling.codes_per_row
        self.size = n_planes * int(partition.binned.features["n_cells"].sum(dtype="i8"))
        if len(tiling.divisions):
            self.partials = <double*>self.memory.zeros((n_threads - 1) * most_packings * self.size, sizeof(double))
            self.visits = <int64_t*>self.memory.zeros(n_threads * (self.n_tiles + 16), sizeof(int64_t))
        self.packed_size = 2 * int((tiling.columns["first_cell"] + tiling.columns["n_cells"]).max(initial=0))
        self.packed = <int64_t*>self.memory.zeros(n_threads * self.packed_size, sizeof(int64_t))
        if partition.n_rows > MOST_ROWS_IN_CELL:
            n_sums = most_packings * n_threads * n_planes * self.packed_size // 2
            self.spilled = <double*>self.memory.zeros(n_sums, sizeof(double))
        if most_packings > 1:
            self.joint_size = JOINT_WORDS * (self.packed_size // 2 + MOST_ROWS_IN_CELL + 1)
            self.joint = <int64_t*>self.memory.zeros(n_threads * self.joint_size, sizeof(int64_t))
        self.most_columns = max([tile.n_columns for tile in tiling.tiles], default=0) + 32
        self.loads = <int32_t*>self.memory.zeros(n_threads * self.most_columns, sizeof(int32_t))

    cdef Strip* describe(self, strips, tiles) except NULL:
        cdef Strip* described = <Strip*>self.memory.zeros(len(strips), sizeof(Strip))
        cdef Py_ssize_t i
        tile_numbers = {tile.first_column: number for number, tile in enumerate(tiles)}
        for i, strip in enumerate(strips):
            described[i].codes = <uint8_t*>self.memory.hold(strip.codes)
            described[i].codes += <size_t>(strip.skipped * strip.codes.itemsize)
            described[i].row_bytes = strip.codes.strides[0]
            described[i].first_column, described[i].n_columns = strip.first_column, strip.n_columns
            described[i].tile = tile_numbers[strip.first_column - strip.skipped]
            if strip.row_starts is not None:
                described[i].row_starts = <int64_t*>self.memory.hold(strip.row_starts)
        return described

    cdef double start(
        self, Py_ssize_t node, const Packing* packings, Py_ssize_t n_packings, double* out
    ) noexcept nogil:
        """Begin the node's histogram for each packing, in `out`. Return the cycles that finishing will take.

        Only a root of all the rows may have several packings.
        """
        self.partition.list_rows(node)
        self.node, self.out, self.n_rows = node, out, self.partition.count(node)
        self.packings, self.n_packings, self.n_builds = packings, n_packings, self.n_builds + 1
        cdef double work = self.n_rows * self.codes_per_row
        cdef Py_ssize_t i
        self.n_parts = 0
        for i in range(self.divisions.shape[0]):
            if self.n_rows >= self.divisions[i, 0]:
                self.n_parts = <int>self.divisions[i, 1]
        if not self.n_parts:
            return work + self.size
        self.team.run(part_task, <void*>self, self.n_parts * self.n_tiles, work)
        return self.size

    cdef void open_strip(self, Py_ssize_t strip, int thread) noexcept nogil:
        if not self.n_parts:
            self.add_rows(self.strips + strip, 0, self.n_rows, thread)

    cdef void finish_column(self, Py_ssize_t strip, int column, double* out, int thread) noexcept nogil:
        cdef const Feature* feature
        cdef Py_ssize_t member, packing, start, first_member = self.columns[column].first_member
        if not self.n_parts:
            self.flush(self.strips + strip, column, out, True, thread)
            return
        for member in range(first_member, first_member + self.columns[column].n_members):
            feature = &self.features[self.members[member]]
            for packing in range(self.n_packings):
                start = packing * self.size + feature.first_cell * self.n_planes
                merge_parts(self, self.strips[strip].tile, start, feature.n_cells * self.n_planes)

    cdef void drop_column(self, Py_ssize_t strip, int column, int thread) noexcept nogil:
        """Instead of finishing a column, empty its packed cells."""
        cdef Py_ssize_t i, n_words = words_in(self.packings.layout)
        cdef i64v* cells = <i64v*>(self.packed + thread * self.packed_size + self.columns[column].first_cell * n_words)
        for i in range(self.columns[column].n_cells * n_words // LANES):
            cells[i] = lane_bits(splat(0))
        if load_of(self, self.strips + strip, column, thread)[0] >= SPILLED:
            memset(spilled_sums(self, column, 0, thread), 0, self.columns[column].n_cells * self.n_planes * 8)

    cdef void add_rows(self, const Strip* strip, Py_ssize_t skip, Py_ssize_t n_rows, int thread) noexcept nogil:
        """Add `n_rows` of the node's rows, after the first `skip`, to the thread's packed cells."""
        cdef int32_t* loads = load_of(self, strip, strip.first_column, thread)
        cdef int32_t rows[MOST_ROWS_IN_CELL + AHEAD]
        cdef bint may_overflow = n_rows > MOST_ROWS_IN_CELL
        cdef Py_ssize_t block_size = MOST_ROWS_IN_CELL - may_overflow * (HEAVY - 1)
        cdef Py_ssize_t i, n, taken, n_segments, segment = 0
        cdef int crowd
        memset(loads, 0, strip.n_columns * sizeof(int32_t))
        while n_rows:
            # The segments' lists are joined, so that prefetching runs on from one to the next.
            n, n_segments = 0, 0
            while n < min(n_rows, block_size):
                taken = span_of(self.partition, self.node, segment).count - skip
                if taken <= 0:
                    segment, skip = segment + 1, -taken
                    continue
                taken = min(taken, min(n_rows, block_size) - n)
                self.partition.copy_rows(self.node, segment, skip, taken, &rows[n])
                n, skip, n_segments = n + taken, skip + taken, n_segments + 1
            # The loads of evenly filled columns rise slowly, so their cells are seldom looked at.
            for i in range(strip.n_columns if may_overflow else 0):
                crowd = <int>min(n, n_segments * self.columns[strip.first_column + i].crowd)
                if loads[i] % SPILLED + crowd > MOST_ROWS_IN_CELL:
                    loads[i] = self.spill(<int>(strip.first_column + i), thread) * SPILLED | loads[i] & SPILLED
                    loads[i] += HEAVY - 1
                loads[i] += crowd
            self.add_block(strip, rows, n, thread)
            n_rows -= n

    cdef void add_block(self, const Strip* strip, int32_t* rows, Py_ssize_t n, int thread) noexcept nogil:
        cdef int64_t* cells = self.packed + thread * self.packed_size
        cdef const Packing* packing = self.packings
        cdef Py_ssize_t i, width, first = rows[0]
        cdef Block block = Block(rows, n, self.node == 0 and self.partition.sample == NULL)
        if self.n_packings == 1:
            for i in range(AHEAD):
                rows[n + i] = rows[n - 1]
            if packing.layout == WIDE:
                add_strip_rows(self, strip, block, <const pair*>packing.words, <pair*>cells)
            else:
                add_strip_rows(self, strip, block, <const int64_t*>packing.words, cells)
            return
        # These rows are neighbours. Lay their words side by side, and number them from the first.
        cells = self.joint + thread * self.joint_size
        cdef int64_t* words = cells + JOINT_WORDS * self.packed_size // 2
        cdef int64_t* lane = words
        cdef Strip renumbered = strip[0]
        for i in range(self.n_packings):
            width = words_in(packing[i].layout)
            copy_words(lane, JOINT_WORDS, packing[i].words + first * width, width, packing[i].layout, n)
            lane += width
        for i in range(n + AHEAD):
            rows[i] = <int32_t>min(i, n - 1)
        if renumbered.row_starts:
            renumbered.row_starts += first
        else:
            renumbered.codes += first * renumbered.row_bytes
        add_strip_rows(self, &renumbered, block, <const quad*>words, <quad*>cells)

    cdef bint spill(self, int column, int thread) noexcept nogil:
        """Leave fewer than HEAVY rows in each of a column's cells. True if any had more."""
        cdef Py_ssize_t i, stride = words_in(self.packings.layout), n_cells = self.columns[column].n_cells
        cdef int64_t* cells = self.packed + thread * self.packed_size
        cdef int64_t* words
        if self.n_packings > 1:
            cells, stride = self.joint + thread * self.joint_size, JOINT_WORDS
        cells += self.columns[column].first_cell * stride
        cdef Py_ssize_t cell = next_heavy(cells, stride, 0, n_cells)
        cdef bint is_any = cell < n_cells
        while cell < n_cells:
            words = cells + cell * stride
            for i in range(self.n_packings):
                spill_cell(self.packings[i].layout, words, spilled_sums(self, column, i, thread) + cell, n_cells)
                words += words_in(self.packings[i].layout)
            cell = next_heavy(cells, stride, cell, n_cells)
        return is_any

    cdef void flush(self, const Strip* strip, int column, double* out, bint is_empty, int thread) noexcept nogil:
        cdef const Column* described = &self.columns[column]
        cdef int64_t* packed = self.packed + thread * self.packed_size
        cdef int64_t* joint = NULL
        cdef double* spilled = NULL
        cdef Layout layout
        cdef Py_ssize_t i, lane = 0
        if self.n_packings == 1:
            packed += described.first_cell * words_in(self.packings.layout)
        else:
            joint = self.joint + thread * self.joint_size + described.first_cell * JOINT_WORDS
        for i in range(self.n_packings):
            layout = self.packings[i].layout
            if joint:
                copy_words(packed, words_in(layout), joint + lane, JOINT_WORDS, layout, described.n_cells)
            if load_of(self, strip, column, thread)[0] >= SPILLED:
                spilled = spilled_sums(self, column, i, thread)
            empty_cells(self, strip, described, layout, packed, spilled, out + i * self.size, is_empty)
            lane += words_in(layout)
        if joint:
            memset(joint, 0, described.n_cells * JOINT_WORDS * sizeof(int64_t))
