"""Empty a column's packed cells into running sums, or beforehand spill those that might overflow."""

from libc.stdint cimport int64_t

from fastgbdt._platform cimport prefetch
from fastgbdt._rounding cimport COUNTED, MOST_ROWS_IN_CELL, NARROW, WIDE, Layout, words_in
from fastgbdt._running_sums cimport FLOATS, Lanes, Running, fields_of, store_floats, sums_of
from fastgbdt._simd cimport (
    LANES,
    even_lanes,
    f64v,
    i64v,
    lane_bits,
    lane_doubles,
    last_lane,
    odd_lanes,
    running_sum,
    running_total,
    splat,
)
from fastgbdt._tree cimport Sums

cdef enum:
    HEAVY = 1024  # rows, from which a cell is spilled


cdef inline f64v extend(f64v values, f64v* carry) noexcept nogil:
    values = running_sum(values)
    values, carry[0] = values + carry[0], carry[0] + last_lane(values)
    return values


cdef inline i64v extend_words(i64v words, i64v* carry) noexcept nogil:
    words = running_total(words)
    words, carry[0] = words + carry[0], carry[0] + lane_bits(last_lane(lane_doubles(words)))
    return words


cdef inline void sum_cells_as(
    Layout layout, bint stays_packed, i64v* cells, Running out, const f64v* upcoming
) noexcept nogil:
    cdef f64v gradient_carry = splat(0), hessian_carry = splat(0), count_carry = splat(0)
    cdef i64v word, second, zero = lane_bits(splat(0)), word_carry = zero, second_carry = zero
    cdef Lanes lanes
    out.n_planes = 2 if layout == COUNTED else 3
    cdef Py_ssize_t i, n = out.n_cells // LANES, n_planes = words_in(layout) if stays_packed else out.n_planes
    for i in range(n):
        prefetch(upcoming + n_planes * i)
        if n_planes * LANES > 8:
            prefetch(upcoming + n_planes * i + n_planes - 1)
        if layout == WIDE:
            word, second = even_lanes(cells[2 * i], cells[2 * i + 1]), odd_lanes(cells[2 * i], cells[2 * i + 1])
            cells[2 * i], cells[2 * i + 1] = zero, zero
        else:
            word, second = cells[i], zero
            cells[i] = zero
        if stays_packed:
            (<i64v*>out.cells)[i] = extend_words(word, &word_carry)
            if layout == WIDE:
                (<i64v*>out.cells)[n + i] = extend_words(second, &second_carry)
        else:
            lanes = fields_of(layout, word, second)
            lanes.gradient = extend(lanes.gradient, &gradient_carry)
            lanes.hessian = extend(lanes.hessian, &hessian_carry)
            lanes.count = extend(lanes.count, &count_carry)
            store_floats(&out, i, lanes)


cdef inline void sum_cells_with(Layout layout, i64v* cells, Running out, const f64v* upcoming) noexcept nogil:
    if out.form == FLOATS:
        sum_cells_as(layout, False, cells, out, upcoming)
    else:
        sum_cells_as(layout, True, cells, out, upcoming)


cdef inline void sum_cells(Layout layout, int64_t* cells, Running out, const double* upcoming) noexcept nogil:
    """Empty `cells` into `out`, and prefetch the place of the next feature's sums."""
    if layout == COUNTED:
        sum_cells_with(COUNTED, <i64v*>cells, out, <const f64v*>upcoming)
    elif layout == NARROW:
        sum_cells_with(NARROW, <i64v*>cells, out, <const f64v*>upcoming)
    else:
        sum_cells_with(WIDE, <i64v*>cells, out, <const f64v*>upcoming)


cdef inline Py_ssize_t next_heavy(
    const int64_t* cells, Py_ssize_t stride, Py_ssize_t start, Py_ssize_t n_cells
) noexcept nogil:
    """The first heavy cell, given that none is before `start`; or `n_cells`."""
    cdef Py_ssize_t group, i
    cdef int64_t seen
    for group in range(start // 8, n_cells // 8):
        seen = 0
        for i in range(8):
            seen |= cells[(8 * group + i) * stride]
        if seen & MOST_ROWS_IN_CELL >= HEAVY:
            for i in range(8 * group, 8 * group + 8):
                if cells[i * stride] & MOST_ROWS_IN_CELL >= HEAVY:
                    return i
    return n_cells


cdef inline void spill_cell(Layout layout, int64_t* words, double* spilled, Py_ssize_t n_cells) noexcept nogil:
    """Empty one packed cell into its own sums, which lie in planes of `n_cells`."""
    cdef Sums sums = sums_of(layout, words[0], words[words_in(layout) - 1])
    spilled[0] += sums.gradient
    spilled[n_cells] += sums.hessian
    if layout != COUNTED:
        spilled[2 * n_cells] += sums.count
    words[0] = words[words_in(layout) - 1] = 0


cdef inline void add_spilled(double* spilled, Running out) noexcept nogil:
    """Empty cells' own sums into running ones."""
    cdef Py_ssize_t plane, i, n = out.n_cells // LANES
    cdef f64v carry
    for plane in range(out.n_planes):
        carry = splat(0)
        for i in range(plane * n, (plane + 1) * n):
            (<f64v*>out.cells)[i] += extend((<f64v*>spilled)[i], &carry)
            (<f64v*>spilled)[i] = splat(0)
