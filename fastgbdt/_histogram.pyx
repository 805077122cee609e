"""Build a node's histogram: for every feature, running sums over its bins.

Rows are added to packed integer cells, which are then flushed into the running sums. On the way, a cell that
might overflow is spilled: moved to float64 sums of its own.
The trees of one round share a root, so up to four are built at once, in 1.5 times the time of one.
"""

from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.string cimport memset

from fastgbdt._bundles cimport number, unbundle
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
from fastgbdt._flush cimport HEAVY, add_spilled, next_heavy, spill_cell, sum_cells
from fastgbdt._memory cimport Memory
from fastgbdt._partition cimport Partition, span_of
from fastgbdt._platform cimport prefetch, prefetch_to_write
from fastgbdt._rounding cimport JOINT_WORDS, MOST_ROWS_IN_CELL, WIDE, Layout, Packing, words_in
from fastgbdt._running_sums cimport Running
from fastgbdt._simd cimport LANES, i64v, lane_bits, pair, quad, splat


cdef extern from "_inline.h":
    pass


cdef enum:
    SPILLED = 1 << 30  # in a column's load: it has spilled sums. The rest of the load is a number of rows.
    LEAST_STRETCH = 16384  # additions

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


cdef void empty_cells(
    HistogramBuilder builder, const Strip* strip, const Column* column, Layout layout, int64_t* cells, double* spilled,
    double* out,
) noexcept nogil:
    """Move a column's packed cells, and its `spilled` sums unless NULL, into its features' running sums."""
    cdef double by_code[3 * 256]
    cdef const double* upcoming = by_code
    cdef Running sums = Running(builder.form, builder.n_planes, column.n_cells, &by_code[0])
    if column.n_members == 1:
        sums.cells = out + builder.features[builder.members[column.first_member]].first_cell * builder.n_planes
        upcoming = out + upcoming_cell(builder, strip, column.first_member) * builder.n_planes
    sum_cells(layout, cells, sums, upcoming)
    if spilled:
        add_spilled(spilled, sums)
    if column.n_members > 1:
        unbundle(builder, column, sums, out)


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


cdef inline void move(number* to, number* source, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n):
        to[i] += source[i]
        source[i] = 0


cdef inline Tally* tally_of(HistogramBuilder builder, const Strip* strip, Py_ssize_t thread) noexcept nogil:
    return builder.tallies + thread * builder.tallies_per_thread + (strip.tile if builder.n_parts else 0)


cdef inline Load* load_of(HistogramBuilder builder, Tally* tally, const Strip* strip, int column) noexcept nogil:
    return tally.loads + column - builder.tiles[strip.tile].first_column


cdef inline Py_ssize_t words_a_cell(HistogramBuilder builder) noexcept nogil:
    return JOINT_WORDS if builder.n_packings > 1 else words_in(builder.packings.layout)


cdef inline int64_t* cells_of(HistogramBuilder builder, Tally* tally, int column) noexcept nogil:
    return tally.cells + builder.columns[column].first_cell * words_a_cell(builder)


cdef inline double* spilled_of(HistogramBuilder builder, Tally* tally, int column, Py_ssize_t packing) noexcept nogil:
    return tally.spilled + (packing * builder.most_cells + builder.columns[column].first_cell) * builder.n_planes


cdef inline int32_t rows_loaded(HistogramBuilder builder, const Load* load) noexcept nogil:
    return load.rows if load.build == builder.n_builds else 0


cdef inline void claim_cells(HistogramBuilder builder, Tally* tally, int column) noexcept nogil:
    """Ask for a column's cells all at once, since those in another core's cache are slow to come one by one."""
    cdef const int64_t* cells = cells_of(builder, tally, column)
    cdef Py_ssize_t line
    for line in range(builder.columns[column].n_cells * words_a_cell(builder) // 8):
        prefetch_to_write(cells + 8 * line)


cdef void fill_part(HistogramBuilder builder, Py_ssize_t task, int thread) noexcept nogil:
    """Add a stretch of one part of the node's rows to the thread's tally, for one band of one tile's columns.

    Each stretch is half of what is left of its part, so a thread that ends early finds short ones to take over.
    """
    cdef Py_ssize_t piece = task // builder.n_stretches, stretch = task % builder.n_stretches
    cdef Strip band = builder.tiles[piece % builder.n_tiles]
    cdef Py_ssize_t cut = piece // builder.n_tiles, part = cut // builder.n_bands, place = cut % builder.n_bands
    cdef int column, skipped = <int>(band.n_columns * place // builder.n_bands)
    band.n_columns = <int>(band.n_columns * (place + 1) // builder.n_bands) - skipped
    band.first_column += skipped
    band.codes += skipped * builder.partition.bytes_per_bin
    cdef Py_ssize_t end = builder.n_rows * (part + 1) // builder.n_parts
    cdef Py_ssize_t n_left = (end - builder.n_rows * part // builder.n_parts) >> stretch
    for column in range(band.first_column, band.first_column + band.n_columns if stretch == 0 else 0):
        claim_cells(builder, tally_of(builder, &band, thread), column)
    if band.n_columns:
        builder.add_rows(&band, end - n_left, n_left - (n_left >> 1) * (stretch + 1 < builder.n_stretches), thread)


cdef void part_task(void* builder, Py_ssize_t task, int thread) noexcept nogil:
    fill_part(<HistogramBuilder>builder, task, thread)


cdef class HistogramBuilder:
    """After `start`, each strip is opened and its columns finished, on any thread and in any order.

    Threads share a small node by strips of columns, whose cells they then search while those are still in the
    cache. They share a large one by rows, in parts, and whichever finishes a column gathers the others' cells.
    Between the two, each takes a part of the rows for a band of the columns, which leaves fewer cells to gather.
    """

    def __cinit__(self, tiling, Partition partition, int n_planes, Py_ssize_t most_packings):
        cdef Py_ssize_t i, n_threads = partition.team.n_threads
        self.team, self.partition, self.n_planes = partition.team, partition, n_planes
        self.memory = Memory()
        self.features = partition.features
        self.columns, self.members = tiling.columns, tiling.members
        self.term_starts, self.term_codes, self.term_bins = tiling.terms
        self.tiles, self.n_tiles = self.describe(tiling.tiles, tiling.tiles), len(tiling.tiles)
        self.strips, self.n_strips = self.describe(tiling.strips, tiling.tiles), len(tiling.strips)
        self.divisions, self.codes_per_row = tiling.divisions, tiling.codes_per_row
        self.size = n_planes * int(partition.binned.features["n_cells"].sum(dtype="i8"))
        self.most_cells = int((tiling.columns["first_cell"] + tiling.columns["n_cells"]).max(initial=0))
        self.tallies_per_thread = self.n_tiles if len(tiling.divisions) else 1
        self.tallies = <Tally*>self.memory.zeros(n_threads * self.tallies_per_thread, sizeof(Tally))
        most_columns = max([tile.n_columns for tile in tiling.tiles], default=0) + 8
        n_words = JOINT_WORDS if most_packings > 1 else 2
        n_sums = most_packings * n_planes * (partition.n_rows > MOST_ROWS_IN_CELL)
        for i in range(n_threads * self.tallies_per_thread):
            self.tallies[i].cells = <int64_t*>self.memory.zeros(n_words * self.most_cells, sizeof(int64_t))
            self.tallies[i].spilled = <double*>self.memory.zeros(n_sums * self.most_cells, sizeof(double))
            self.tallies[i].loads = <Load*>self.memory.zeros(most_columns, sizeof(Load))
        if most_packings > 1:
            self.scratch_size = max(JOINT_WORDS * (MOST_ROWS_IN_CELL + 1), 2 * tiling.columns["n_cells"].max(initial=0))
            self.scratch = <int64_t*>self.memory.zeros(n_threads * self.scratch_size, sizeof(int64_t))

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
        self, Py_ssize_t node, const Packing* packings, Py_ssize_t n_packings, int form, double* out
    ) noexcept nogil:
        """Begin the node's histogram for each packing, as sums of `form` in `out`. Return the cycles left to do.

        Only a root of all the rows may have several packings.
        """
        self.partition.list_rows(node)
        self.node, self.form, self.out, self.n_rows = node, form, out, self.partition.count(node)
        self.packings, self.n_packings, self.n_builds = packings, n_packings, self.n_builds + 1
        cdef double work = self.n_rows * self.codes_per_row
        cdef Py_ssize_t i
        self.n_parts = 0
        for i in range(self.divisions.shape[0]):
            if self.n_rows >= self.divisions[i, 0]:
                self.n_parts, self.n_bands = <int>self.divisions[i, 1], <int>self.divisions[i, 2]
        if not self.n_parts:
            return work + self.size
        cdef Py_ssize_t n_pieces = self.n_parts * self.n_bands * self.n_tiles
        self.n_stretches = 1
        while <int64_t>work >> self.n_stretches >= LEAST_STRETCH * n_pieces:
            self.n_stretches += 1
        self.team.run(part_task, <void*>self, n_pieces * self.n_stretches, work)
        return self.size

    cdef void open_strip(self, Py_ssize_t strip, int thread) noexcept nogil:
        cdef const Strip* described = self.strips + strip
        cdef int other
        cdef Tally* tally
        if not self.n_parts:
            self.add_rows(described, 0, self.n_rows, thread)
        else:
            for other in range(self.team.n_active):
                tally = tally_of(self, described, other)
                prefetch(load_of(self, tally, described, described.first_column))
                prefetch(load_of(self, tally, described, described.first_column + described.n_columns - 1))

    cdef void finish_column(self, Py_ssize_t strip, int column, double* out, int thread) noexcept nogil:
        cdef const Strip* described = self.strips + strip
        cdef int32_t load
        if self.n_parts:
            load = self.gather(described, column, thread)
        else:
            load = rows_loaded(self, load_of(self, tally_of(self, described, thread), described, column))
        self.flush(described, column, out, load >= SPILLED, thread)

    cdef void drop_column(self, Py_ssize_t strip, int column, int thread) noexcept nogil:
        """Instead of finishing a column, empty it. The build must have one packing and no parts."""
        cdef Tally* tally = tally_of(self, self.strips + strip, thread)
        cdef i64v* cells = <i64v*>cells_of(self, tally, column)
        cdef Py_ssize_t i, n_cells = self.columns[column].n_cells
        for i in range(n_cells * words_a_cell(self) // LANES):
            cells[i] = lane_bits(splat(0))
        if rows_loaded(self, load_of(self, tally, self.strips + strip, column)) >= SPILLED:
            memset(spilled_of(self, tally, column, 0), 0, n_cells * self.n_planes * sizeof(double))

    cdef void add_rows(self, const Strip* strip, Py_ssize_t skip, Py_ssize_t n_rows, int thread) noexcept nogil:
        """Add `n_rows` of the node's rows, after the first `skip`, to the thread's packed cells."""
        cdef Tally* tally = tally_of(self, strip, thread)
        cdef Load* loads = load_of(self, tally, strip, strip.first_column)
        cdef int32_t rows[MOST_ROWS_IN_CELL + AHEAD]
        cdef bint may_overflow = self.n_rows > MOST_ROWS_IN_CELL
        cdef Py_ssize_t block_size = MOST_ROWS_IN_CELL - may_overflow * (HEAVY - 1)
        cdef Py_ssize_t i, n, taken, n_segments, segment = 0
        cdef int crowd
        # Only parts add to earlier loads. Without them, a thread's tiles take turns in one tally.
        for i in range(strip.n_columns if may_overflow or self.n_parts else 0):
            loads[i] = Load(rows_loaded(self, loads + i) if self.n_parts else 0, self.n_builds)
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
                if loads[i].rows % SPILLED + crowd > MOST_ROWS_IN_CELL:
                    loads[i].rows = self.spill(tally, <int>(strip.first_column + i), loads[i].rows)
                loads[i].rows += crowd
            self.add_block(strip, rows, n, thread)
            n_rows -= n

    cdef void add_block(self, const Strip* strip, int32_t* rows, Py_ssize_t n, int thread) noexcept nogil:
        cdef int64_t* cells = tally_of(self, strip, thread).cells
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
        cdef int64_t* words = self.scratch + thread * self.scratch_size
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

    cdef int32_t spill(self, Tally* tally, int column, int32_t load) noexcept nogil:
        """Leave fewer than HEAVY rows in each of a column's cells, and return its new load."""
        cdef Py_ssize_t i, stride = words_a_cell(self), n_cells = self.columns[column].n_cells
        cdef int64_t* cells = cells_of(self, tally, column)
        cdef int64_t* words
        cdef Py_ssize_t cell = next_heavy(cells, stride, 0, n_cells)
        while cell < n_cells:
            words, load = cells + cell * stride, SPILLED
            for i in range(self.n_packings):
                spill_cell(self.packings[i].layout, words, spilled_of(self, tally, column, i) + cell, n_cells)
                words += words_in(self.packings[i].layout)
            cell = next_heavy(cells, stride, cell, n_cells)
        return (load & SPILLED) + HEAVY - 1

    cdef int32_t gather(self, const Strip* strip, int column, int thread) noexcept nogil:
        """Move the other threads' parts of a column to this one's tally, and return its load."""
        cdef Tally* own = tally_of(self, strip, thread)
        cdef Tally* other
        cdef int32_t more, load = rows_loaded(self, load_of(self, own, strip, column))
        cdef Py_ssize_t step, i, n_cells = self.columns[column].n_cells, n_threads = self.team.n_active
        for step in range(1, n_threads):
            other = tally_of(self, strip, (thread + step) % n_threads)
            if load_of(self, other, strip, column).build == self.n_builds:
                claim_cells(self, other, column)
        for step in range(1, n_threads):
            other = tally_of(self, strip, (thread + step) % n_threads)
            if load_of(self, other, strip, column).build != self.n_builds:
                continue
            more = load_of(self, other, strip, column).rows
            if load % SPILLED + more % SPILLED > MOST_ROWS_IN_CELL:
                load, more = self.spill(own, column, load), self.spill(other, column, more)
            move(cells_of(self, own, column), cells_of(self, other, column), n_cells * words_a_cell(self))
            for i in range(self.n_packings if more >= SPILLED else 0):
                move(spilled_of(self, own, column, i), spilled_of(self, other, column, i), n_cells * self.n_planes)
            load = (load + more % SPILLED) | (more & SPILLED)
        return load

    cdef void flush(self, const Strip* strip, int column, double* out, bint is_spilled, int thread) noexcept nogil:
        cdef const Column* described = &self.columns[column]
        cdef Tally* tally = tally_of(self, strip, thread)
        cdef int64_t* cells = cells_of(self, tally, column)
        cdef int64_t* packed = cells
        cdef double* spilled = NULL
        cdef Layout layout
        cdef Py_ssize_t i, lane = 0
        for i in range(self.n_packings):
            layout = self.packings[i].layout
            if self.n_packings > 1:
                packed = self.scratch + thread * self.scratch_size
                copy_words(packed, words_in(layout), cells + lane, JOINT_WORDS, layout, described.n_cells)
            if is_spilled:
                spilled = spilled_of(self, tally, column, i)
            empty_cells(self, strip, described, layout, packed, spilled, out + i * self.size)
            lane += words_in(layout)
        if self.n_packings > 1:
            memset(cells, 0, described.n_cells * JOINT_WORDS * sizeof(int64_t))
