from libc.stdint cimport int32_t, int64_t, uint8_t

from fastgbdt._cells cimport Column, Strip
from fastgbdt._memory cimport Memory
from fastgbdt._partition cimport Partition
from fastgbdt._rounding cimport Packing
from fastgbdt._team cimport Team
from fastgbdt._tree cimport Feature


cdef struct Load:
    int32_t rows  # a bound on those in a column's fullest cell, and the flag SPILLED; 0 in a small node
    int64_t build  # that they are from


cdef struct Tally:
    # One thread's sums for the columns of one tile.
    int64_t* cells
    double* spilled  # for each packing and column, planes of its cells' own sums
    Load* loads


cdef class HistogramBuilder:
    cdef Team team
    cdef Partition partition
    cdef Memory memory
    cdef const Feature[::1] features
    cdef const Column[::1] columns
    cdef const int32_t[::1] members, term_starts
    cdef const uint8_t[::1] term_codes, term_bins
    cdef Strip* tiles
    cdef Strip* strips
    cdef Py_ssize_t n_tiles, n_strips
    cdef const int64_t[:, ::1] divisions
    cdef int n_planes
    cdef Py_ssize_t size, most_cells
    cdef double codes_per_row
    cdef Tally* tallies
    cdef Py_ssize_t tallies_per_thread
    cdef int64_t* scratch  # for each thread, words on their way to or from lying side by side
    cdef Py_ssize_t scratch_size
    # The histograms being built: one for each packing.
    cdef const Packing* packings
    cdef Py_ssize_t n_packings
    cdef int64_t n_builds
    cdef Py_ssize_t node, n_rows
    cdef int n_parts, n_bands, n_stretches, form
    cdef double* out

    cdef Strip* describe(self, strips, tiles) except NULL
    cdef double start(
        self, Py_ssize_t node, const Packing* packings, Py_ssize_t n_packings, int form, double* out
    ) noexcept nogil
    cdef void open_strip(self, Py_ssize_t strip, int thread) noexcept nogil
    cdef void finish_column(self, Py_ssize_t strip, int column, double* out, int thread) noexcept nogil
    cdef void drop_column(self, Py_ssize_t strip, int column, int thread) noexcept nogil
    cdef void add_rows(self, const Strip* strip, Py_ssize_t skip, Py_ssize_t n_rows, int thread) noexcept nogil
    cdef void add_block(self, const Strip* strip, int32_t* rows, Py_ssize_t n, int thread) noexcept nogil
    cdef int32_t spill(self, Tally* tally, int column, int32_t load) noexcept nogil
    cdef int32_t gather(self, const Strip* strip, int column, int thread) noexcept nogil
    cdef void flush(self, const Strip* strip, int column, double* out, bint is_spilled, int thread) noexcept nogil


cdef inline Py_ssize_t upcoming_cell(HistogramBuilder builder, const Strip* strip, int member) noexcept nogil:
    """Where the sums of the strip's next feature start, to prefetch. Another strip's are in another thread's use."""
    cdef const Column* last = &builder.columns[strip.first_column + strip.n_columns - 1]
    return builder.features[builder.members[min(member + 1, last.first_member + last.n_members - 1)]].first_cell
