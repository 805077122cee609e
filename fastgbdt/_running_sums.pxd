"""A feature's histogram: planes of float64 running sums, which hold whole numbers and so subtract exactly."""

from libc.stdint cimport int64_t

from fastgbdt._platform cimport prefetch
from fastgbdt._rounding cimport COUNT_BITS, COUNTED, MOST_ROWS_IN_CELL, NARROW, NARROW_GRADIENT_SHIFT, WIDE, Layout
from fastgbdt._simd cimport (
    LANES,
    choose,
    even_lanes,
    f64v,
    i64v,
    is_below,
    lane_bits,
    lane_doubles,
    lane_numbers,
    last_lane,
    odd_lanes,
    running_sum,
    running_total,
    shift_down,
    splat,
)
from fastgbdt._tree cimport Feature, Sums

cdef enum:
    HEAVY = 1024  # rows, from which a cell is spilled


cdef inline f64v as_doubles(i64v field, double bias) noexcept nogil:
    """`field` - `bias`, for fields below 2^52: they are the low bits of 2^52 + `field`."""
    return lane_doubles(field | <int64_t>0x4330000000000000ULL) - (4503599627370496.0 + bias)


cdef inline f64v extend(f64v values, f64v* carry) noexcept nogil:
    values = running_sum(values)
    values, carry[0] = values + carry[0], carry[0] + last_lane(values)
    return values


cdef inline i64v extend_words(i64v words, i64v* carry) noexcept nogil:
    words = running_total(words)
    words, carry[0] = words + carry[0], carry[0] + lane_bits(last_lane(lane_doubles(words)))
    return words


cdef inline void unpack_as(
    Layout layout, bint is_small, i64v* cells, Py_ssize_t n, f64v* out, const f64v* upcoming
) noexcept nogil:
    """Empty `n` vectors of packed cells into planes of running sums, and prefetch the next feature's.

    A small node's rows would fit in one cell, so its words are summed before their fields are parted.
    """
    cdef int shift = NARROW_GRADIENT_SHIFT if layout == NARROW else COUNT_BITS
    cdef int64_t hessian_mask = (1LL << (NARROW_GRADIENT_SHIFT - COUNT_BITS)) - 1
    cdef f64v gradient, hessian, count, gradient_carry = splat(0), hessian_carry = splat(0), count_carry = splat(0)
    cdef i64v word, second, zero = lane_bits(splat(0)), word_carry = zero, second_carry = zero
    cdef Py_ssize_t i, n_planes = 2 if layout == COUNTED else 3
    for i in range(n):
        prefetch(upcoming + n_planes * i)
        prefetch(upcoming + n_planes * i + n_planes - 1)
        if layout == WIDE:
            word, second = even_lanes(cells[2 * i], cells[2 * i + 1]), odd_lanes(cells[2 * i], cells[2 * i + 1])
            cells[2 * i], cells[2 * i + 1] = zero, zero
        else:
            word, second = cells[i], zero
            cells[i] = zero
        if is_small:
            word, second = extend_words(word, &word_carry), extend_words(second, &second_carry)
        if layout == NARROW:
            second = shift_down(word, COUNT_BITS) & hessian_mask
        # Flipping the sign bit biases the gradient, so that it needs no signed shift, which AVX2 lacks.
        gradient = as_doubles(shift_down(word ^ <int64_t>0x8000000000000000ULL, shift), 1LL << (63 - shift))
        hessian, count = as_doubles(second, 0), as_doubles(word & <int64_t>MOST_ROWS_IN_CELL, 0)
        out[i] = gradient if is_small else extend(gradient, &gradient_carry)
        if layout != COUNTED:
            out[n + i] = hessian if is_small else extend(hessian, &hessian_carry)
        out[(n_planes - 1) * n + i] = count if is_small else extend(count, &count_carry)


cdef inline void unpack_with(
    Layout layout, bint is_small, i64v* cells, Py_ssize_t n, f64v* out, const f64v* upcoming
) noexcept nogil:
    if is_small:
        unpack_as(layout, True, cells, n, out, upcoming)
    else:
        unpack_as(layout, False, cells, n, out, upcoming)


cdef inline void unpack(
    Layout layout, bint is_small, int64_t* cells, Py_ssize_t n_cells, double* out, const double* upcoming
) noexcept nogil:
    if layout == COUNTED:
        unpack_with(COUNTED, is_small, <i64v*>cells, n_cells // LANES, <f64v*>out, <const f64v*>upcoming)
    elif layout == NARROW:
        unpack_with(NARROW, is_small, <i64v*>cells, n_cells // LANES, <f64v*>out, <const f64v*>upcoming)
    else:
        unpack_with(WIDE, is_small, <i64v*>cells, n_cells // LANES, <f64v*>out, <const f64v*>upcoming)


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


cdef inline void spill_cell(Layout layout, int64_t* words, double* sums, Py_ssize_t n_cells) noexcept nogil:
    """Empty one packed cell into its sums, which lie in planes of `n_cells`."""
    sums[0] += words[0] >> (NARROW_GRADIENT_SHIFT if layout == NARROW else COUNT_BITS)
    if layout == NARROW:
        sums[n_cells] += (words[0] & (1LL << NARROW_GRADIENT_SHIFT) - 1) >> COUNT_BITS
    elif layout == WIDE:
        sums[n_cells] += words[1]
        words[1] = 0
    sums[(1 if layout == COUNTED else 2) * n_cells] += words[0] & MOST_ROWS_IN_CELL
    words[0] = 0


cdef inline void add_spilled(double* spilled, Py_ssize_t n_cells, int n_planes, double* out) noexcept nogil:
    """Empty cells' own sums into running ones."""
    cdef Py_ssize_t plane, i, n = n_cells // LANES
    cdef f64v carry
    for plane in range(n_planes):
        carry = splat(0)
        for i in range(plane * n, (plane + 1) * n):
            (<f64v*>out)[i] += extend((<f64v*>spilled)[i], &carry)
            (<f64v*>spilled)[i] = splat(0)


cdef inline void restore_zero_bin(
    const Feature* feature, const double* cells, int n_planes, const Sums* total, double* out
) noexcept nogil:
    """Copy a feature's running sums, giving the zero bin the rows of the node that no cell has."""
    cdef Py_ssize_t plane, i, n = feature.n_cells
    cdef double rests[3]
    cdef i64v is_before
    rests[0], rests[1], rests[n_planes - 1] = total.gradient, total.hessian, total.count
    for plane in range(n_planes):
        rests[plane] -= cells[plane * n + n - 1]
    for i in range(n // LANES):
        is_before = is_below(as_doubles(lane_numbers(), -i * LANES), splat(feature.zero_bin))
        for plane in range(n_planes):
            (<f64v*>(out + plane * n))[i] = (
                (<const f64v*>(cells + plane * n))[i] + choose(is_before, splat(0), splat(rests[plane]))
            )


cdef inline void subtract(double* cells, const double* sibling, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    for i in range(n // LANES):
        (<f64v*>cells)[i] -= (<const f64v*>sibling)[i]
