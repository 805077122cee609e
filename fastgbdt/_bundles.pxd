"""From the running sums over a bundle's codes to those over each member's bins."""

from libc.stdint cimport int64_t

from fastgbdt._cells cimport Column
from fastgbdt._histogram cimport HistogramBuilder
from fastgbdt._rounding cimport WIDE
from fastgbdt._running_sums cimport FLOATS, Running
from fastgbdt._tree cimport Feature

ctypedef fused number:
    int64_t
    double


cdef inline void unbundle_as(
    int n_planes, HistogramBuilder builder, const Column* column, const number* by_code, number* out
) noexcept nogil:
    cdef const Feature* feature
    cdef number* cells
    cdef number totals[3]
    cdef number own[3][256]
    cdef Py_ssize_t member, plane, term, end, cell, code, n_codes = column.n_cells
    for plane in range(n_planes):
        own[plane][0] = by_code[plane * n_codes]
        for code in range(1, n_codes):
            own[plane][code] = by_code[plane * n_codes + code] - by_code[plane * n_codes + code - 1]
    for member in range(column.first_member, column.first_member + column.n_members):
        feature = &builder.features[builder.members[member]]
        cells = out + feature.first_cell * builder.n_planes
        term, end = builder.term_starts[member], builder.term_starts[member + 1]
        totals[0] = totals[1] = totals[2] = 0
        for cell in range(feature.n_cells):
            while term < end and builder.term_bins[term] == cell:
                for plane in range(n_planes):
                    totals[plane] += own[plane][builder.term_codes[term]]
                term += 1
            for plane in range(n_planes):
                cells[plane * feature.n_cells + cell] = totals[plane]


cdef inline void unbundle(HistogramBuilder builder, const Column* column, Running by_code, double* out) noexcept nogil:
    """Share a bundle's running sums among its features. Each of a feature's terms adds a code to a bin."""
    if by_code.form == WIDE:
        unbundle_as[int64_t](2, builder, column, <int64_t*>by_code.cells, <int64_t*>out)
    elif by_code.form != FLOATS:
        unbundle_as[int64_t](1, builder, column, <int64_t*>by_code.cells, <int64_t*>out)
    elif by_code.n_planes == 2:
        unbundle_as[double](2, builder, column, by_code.cells, out)
    else:
        unbundle_as[double](3, builder, column, by_code.cells, out)
