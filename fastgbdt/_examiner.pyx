"""Find the best splits of two siblings: build one's histogram, subtract for the other's, and search both.

One task does all three for a strip of columns, while its cells are in the cache.
"""

cimport cython
import numpy as np

from libc.stdint cimport int64_t, uint8_t
from libc.string cimport memcpy

from fastgbdt._cells cimport Column, Strip
from fastgbdt._chooser cimport FeatureChooser
from fastgbdt._forecast cimport Forecast
from fastgbdt._histogram cimport HistogramBuilder, upcoming_cell
from fastgbdt._memory cimport Memory
from fastgbdt._objective cimport Rules
from fastgbdt._platform cimport prefetch
from fastgbdt._random cimport mix
from fastgbdt._rounding cimport MOST_ROWS_IN_CELL, NARROW, WIDE, Packing
from fastgbdt._running_sums cimport FLOATS, Running, restore_zero_bin, rows_stored, store_no_rows, subtract
from fastgbdt._splitter cimport is_better, search_feature
from fastgbdt._tree cimport NONE, Feature, Node, Split

cdef enum:
    WORK_BETWEEN_INTERRUPTS = 200_000_000  # cycles
    LEAST_SPLIT_WORK = 100_000
    # Adding this many rows again costs about as much as storing a histogram and reading it back.
    FLEETING_ROWS = 200
    MOST_SPARE_SEARCHES = 16  # of a bundle's members, which take about as long as another parallel step
    SEARCH_WORK = 300  # cycles for each feature, besides those for its sums
    SUMS_AHEAD = 384
    LEAST_FLEETING_SIZE = 65536  # sums; a smaller histogram is read back from the cache


cdef void build_strip(void* examiner, Py_ssize_t strip, int thread) noexcept nogil:
    (<Examiner>examiner).visit_strip(strip, thread, False)


cdef void build_and_search_strip(void* examiner, Py_ssize_t strip, int thread) noexcept nogil:
    (<Examiner>examiner).visit_strip(strip, thread, True)


cdef void search_share(void* examiner, Py_ssize_t share, int thread) noexcept nogil:
    (<Examiner>examiner).search_features(share, thread)


cdef void copy_root(void* examiner, Py_ssize_t part, int _thread) noexcept nogil:
    cdef Py_ssize_t size = (<Examiner>examiner).builder.size, n_parts = (<Examiner>examiner).builder.n_strips
    cdef Py_ssize_t start = size * part // n_parts, stop = size * (part + 1) // n_parts
    cdef double* histogram = (<Examiner>examiner).subjects[0].histogram
    memcpy(histogram + start, (<Examiner>examiner).ready_root + start, (stop - start) * sizeof(double))


@cython.final
cdef class Examiner:
    def __cinit__(self, HistogramBuilder builder, FeatureChooser chooser, Forecast forecast, signs):
        self.team, self.builder, self.chooser, self.forecast = builder.team, builder, chooser, forecast
        self.signs, self.memory = signs, Memory()
        binned = builder.partition.binned
        self.findings = <Findings*>self.memory.zeros(self.team.n_threads, sizeof(Findings))
        self.restored_size = 3 * binned.features["n_cells"].max() + 16
        self.restored = <double*>self.memory.zeros(self.team.n_threads * self.restored_size, sizeof(double))
        self.fleeting = <double*>self.memory.zeros(2 * self.team.n_threads * self.restored_size, sizeof(double))
        # Shards must exchange whole histograms, and a sparse feature is passed over by what its parent's says.
        if builder.size >= LEAST_FLEETING_SIZE and not (self.team.has_peers or len(binned.entries.rows)):
            self.fleeting_rows = FLEETING_ROWS
        # One thread builds a whole bundle, and the others would wait while it searched all the members too.
        largest_bundle = max([len(bundle.features) for bundle in binned.bundles], default=0)
        self.searches_apart = self.team.has_peers or (
            largest_bundle > len(signs) / self.team.n_threads + MOST_SPARE_SEARCHES and not len(binned.entries.rows)
        )
        for side in range(2):
            self.allowed[side] = <uint8_t*>self.memory.hold(np.ones(len(signs), np.uint8))

    cdef void build_roots(self, const Packing* packings, Py_ssize_t n_packings, double* out) noexcept nogil:
        """Build this shard's root histograms of several trees, in one pass."""
        cdef double work = self.builder.start(0, packings, n_packings, FLOATS, out)
        self.team.run(build_strip, <void*>self, self.builder.n_strips, work)

    cdef void begin_tree(
        self, Node* nodes, const Packing* packing, const Rules* rules, const double* ready_root
    ) noexcept nogil:
        """`ready_root` is the root's histogram, from `build_roots` or the forecast, or else NULL."""
        self.nodes, self.packing, self.rules, self.ready_root = nodes, packing, rules, ready_root

    cdef bint is_kept(self, Py_ssize_t node) noexcept nogil:
        """Whether `examine` leaves the node's histogram whole."""
        return node == 0 or self.nodes[node].sums.count > self.fleeting_rows

    cdef int form_of(self, Py_ssize_t node) noexcept nogil:
        return <int>self.packing.layout if node > 0 and self.nodes[node].sums.count <= MOST_ROWS_IN_CELL else FLOATS

    cdef void examine(self, Subject built, Subject derived) noexcept nogil:
        """Fill `built`'s histogram, and take it from `derived`'s. Each that is searched gets its best `split`."""
        cdef int side
        self.subjects[0], self.subjects[1] = built, derived
        self.parent_form = self.form_of(self.nodes[built.node].parent)
        for side in range(2):
            self.forms[side] = self.form_of(self.subjects[side].node)
            if self.subjects[side].is_searched:
                self.open_search(side)
            if self.forecast is not None and self.subjects[side].node != NONE:
                self.changes[side] = self.forecast.enter(self.nodes, self.subjects[side].node)
        self.build_and_search(built.node)
        for side in range(2):
            if self.subjects[side].is_searched:
                self.close_search(side)
        self.work += self.builder.n_rows * self.builder.codes_per_row + self.builder.size + LEAST_SPLIT_WORK
        if self.work > WORK_BETWEEN_INTERRUPTS:
            self.work = 0
            self.team.check_interrupt()

    cdef void build_and_search(self, Py_ssize_t node) noexcept nogil:
        cdef Py_ssize_t n_strips = self.builder.n_strips
        cdef double work
        if node == 0 and self.ready_root:
            self.team.run(copy_root, <void*>self, n_strips, self.builder.size)
        else:
            work = self.builder.start(node, self.packing, 1, self.forms[0], self.subjects[0].histogram)
            self.is_fleeting = not (self.is_kept(node) or self.builder.n_parts)
            if not self.searches_apart:
                self.team.run(build_and_search_strip, <void*>self, n_strips, work)
                return
            self.team.run(build_strip, <void*>self, n_strips, work)
        if self.forms[0] != FLOATS:
            self.team.add_integers(<int64_t*>self.subjects[0].histogram, self.builder.size)
        elif node > 0 or not self.packing.steps:  # a forecast is of all shards already
            self.team.add_doubles(self.subjects[0].histogram, self.builder.size)
        work = self.builder.size + SEARCH_WORK * self.builder.members.shape[0]
        self.team.run(search_share, <void*>self, self.team.n_active, work)

    cdef void open_search(self, int side) noexcept nogil:
        """Start every thread at the most that rounding to the nearest unit could gain in a uniform node."""
        cdef Py_ssize_t index = self.subjects[side].node
        cdef Node* node = self.nodes + index
        cdef double error = 1 + (self.packing.layout == WIDE) * node.value * node.value
        cdef int thread
        node.split.feature = NONE
        error *= node.sums.count * node.sums.count
        node.split.gain = 0 if self.packing.layout == NARROW else error / (node.sums.hessian + self.rules.l2)
        for thread in range(self.team.n_threads):
            self.findings[thread].best[side] = node.split
        self.threshold_keys[side] = mix(~self.packing.key, index)
        if not self.chooser.allows_all:
            self.chooser.choose(self.nodes, index, self.packing.key, self.allowed[side])

    cdef void close_search(self, int side) noexcept nogil:
        cdef Split* best = &self.nodes[self.subjects[side].node].split
        cdef int thread
        for thread in range(self.team.n_threads):
            if is_better(&self.findings[thread].best[side], best):
                best[0] = self.findings[thread].best[side]

    cdef void visit_strip(self, Py_ssize_t strip, int thread, bint search) noexcept nogil:
        cdef const Strip* described = self.builder.strips + strip
        cdef const Column* column
        cdef int index, member
        cdef double* built
        self.builder.open_strip(strip, thread)
        for index in range(described.first_column, described.first_column + described.n_columns):
            column = &self.builder.columns[index]
            if described.row_starts and search and self.retire(self.builder.members[column.first_member]):
                self.builder.drop_column(strip, index, thread)
                continue
            built = self.builder.out
            if search and self.is_fleeting and column.n_members == 1:
                built = self.fleeting_sums(self.builder.members[column.first_member], thread)
            self.builder.finish_column(strip, index, built, thread)
            for member in range(column.first_member, column.first_member + column.n_members * search):
                self.search(self.builder.members[member], built, upcoming_cell(self.builder, described, member), thread)

    cdef void search_features(self, Py_ssize_t share, int thread) noexcept nogil:
        cdef Py_ssize_t member, upcoming, n = self.builder.members.shape[0]
        cdef Py_ssize_t stop = n * (share + 1) // self.team.n_active
        for member in range(n * share // self.team.n_active, stop):
            upcoming = self.builder.features[self.builder.members[min(member + 1, stop - 1)]].first_cell
            self.search(self.builder.members[member], self.subjects[0].histogram, upcoming, thread)

    cdef double* fleeting_sums(self, int number, int thread) noexcept nogil:
        """Where a histogram would start if the thread's spare room were its part for feature `number`."""
        cdef Py_ssize_t start = self.builder.features[number].first_cell * self.builder.n_planes
        return self.fleeting + (2 * thread * self.restored_size - start)

    cdef inline Running sums_in(self, double* histogram, int form, int number) noexcept nogil:
        cdef const Feature* feature = &self.builder.features[number]
        cdef int n_planes = self.builder.n_planes
        return Running(form, n_planes, feature.n_cells, histogram + feature.first_cell * n_planes)

    cdef bint retire(self, int number) noexcept nogil:
        """If the parent stores too few rows of a sparse feature to split on it, pass that on to the children."""
        cdef int side, line
        if self.subjects[1].histogram == NULL:
            return False
        cdef Running sums = self.sums_in(self.subjects[1].histogram, self.parent_form, number)
        # Sparse features have few cells and are visited in order, but the processor does not foresee these gaps.
        for line in range(3):
            prefetch(sums.cells + SUMS_AHEAD + 8 * line)
            prefetch(self.sums_in(self.subjects[0].histogram, self.forms[0], number).cells + SUMS_AHEAD + 8 * line)
        if rows_stored(&sums) >= self.rules.least_count:
            return False
        for side in range(1 + (self.forms[1] != self.parent_form)):
            sums = self.sums_in(self.subjects[side].histogram, self.forms[side], number)
            store_no_rows(&sums)
        return True

    cdef void search(self, int number, double* built, Py_ssize_t upcoming, int thread) noexcept nogil:
        cdef const Feature* feature = &self.builder.features[number]
        cdef int side, n_planes = self.builder.n_planes
        cdef const Node* node
        cdef Running sums, restored
        cdef double* histograms[2]
        histograms[0], histograms[1] = built, self.subjects[1].histogram
        if histograms[1]:
            sums = self.sums_in(histograms[1], self.parent_form, number)
            subtract(sums, self.sums_in(built, self.forms[0], number), self.forms[1])
        for side in range(1 + (histograms[1] != NULL)):
            node, sums = self.nodes + self.subjects[side].node, self.sums_in(histograms[side], self.forms[side], number)
            if self.forecast is not None:
                self.forecast.add(feature, sums, self.changes[side], node == self.nodes)
            if not (self.subjects[side].is_searched and self.allowed[side][number]):
                continue
            # One side of any split is without the zero bin, and so has at most the rows that are stored.
            if rows_stored(&sums) < self.rules.least_count:
                continue
            if rows_stored(&sums) < node.sums.count:
                restored = Running(FLOATS, n_planes, sums.n_cells, self.restored + thread * self.restored_size)
                restore_zero_bin(feature, sums, node.sums, restored)
                sums = restored
            search_feature(
                node, self.rules, feature, number, self.signs[number], self.threshold_keys[side], &sums,
                histograms[side] + upcoming * n_planes, &self.findings[thread].best[side],
            )
