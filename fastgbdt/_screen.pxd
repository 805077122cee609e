"""Bound the gains of candidate splits in float32, so that few need working out exactly.

A child's descent is at most slope^2 / (2 curvature). With curvatures a and b that add up to C, the children's
bounds sum to (excess + C t^2 / (a b)) / 2, where t = G + tilt * H + shift, of the left child's sums. A
candidate's height is t^2 / (a b). Every rounding is allowed for, so the screen never changes which split wins.
"""

from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t

from fastgbdt._math cimport power_of_two
from fastgbdt._objective cimport Rules, leaf_cost, sign_of
from fastgbdt._rounding cimport COUNT_BITS, MOST_ROWS_IN_CELL, NARROW, WIDE
from fastgbdt._running_sums cimport FLOATS, HESSIAN_MASK, Lanes, Running, gradient_shift, lanes_at
from fastgbdt._simd cimport LANES, bits_of, f64v, i64v, shift_down
from fastgbdt._tree cimport Node, Sums


cdef extern from "_floats.h" nogil:
    enum: FLOAT_LANES
    ctypedef float f32v

    f32v as_floats(f64v a, f64v b)
    f32v low_halves(i64v a, i64v b, int32_t mask)
    f32v high_halves(i64v a, i64v b)  # signed
    f32v float_splat(float x)
    float float_lane(f32v v, int index)
    f32v float_max(f32v a, f32v b)
    f32v if_between(f32v low, f32v x, f32v high, f32v v)  # or else 0
    bint any_at_least(f32v v, float x)


cdef struct Screen:
    # In the units of `Rough`: t = gradient + tilt * hessian + shift, a >= left + hessian, and b >= right - hessian.
    float tilt
    float shift
    float left
    float right
    float error  # with an error of e in t, the true t^2 is at most (t^2 + 256 e^2) (1 + 1 / 256)
    float fewest_rows
    float most_rows
    int hessian_shift  # that leaves 30 bits of WIDE words' second plane
    double excess
    double height_of_gain  # of 1, past the excess


cdef struct Rough:
    # The leading digits of running sums.
    f32v gradient
    f32v hessian
    f32v count


cdef inline Screen screen_for(int form, Sums extra, const Node* node, const Rules* rules) noexcept nogil:
    """For running sums of `form`, each of which sends left `extra` as well."""
    cdef Screen screen
    screen.hessian_shift = max(<int>(bits_of(node.sums.hessian) >> 52) - 1023 - 29, 0) if form == WIDE else 0
    cdef double gradient_scale = 1 if form == FLOATS else power_of_two(gradient_shift(form) - 32)
    cdef double hessian_scale = power_of_two(-screen.hessian_shift)
    cdef double units = gradient_scale * power_of_two(screen.hessian_shift)
    cdef double curvature = node.sums.hessian + 2 * rules.l2, pull = rules.l1 * sign_of(node.value)
    cdef double inverse = 1 / curvature, slopes = node.sums.gradient + curvature * node.value + 2 * pull
    cdef double tilt = node.value - slopes * inverse
    cdef double shift = extra.gradient + pull + tilt * (extra.hessian + rules.l2)
    cdef double size = fabs(node.sums.gradient) + fabs(curvature * node.value) + fabs(extra.gradient) + rules.l1
    # From float32, from the exact gains' own rounding, and from the digits that are dropped or the field below.
    cdef double error = (5e-7 * (fabs(shift) + fabs(tilt) * curvature) + 4e-12 * size + 1) * gradient_scale + 1
    cdef double margin = 3e-7 * curvature
    screen.tilt, screen.shift, screen.error = 0, 0, INFINITY
    if error < 1e11:  # so t^2 cannot overflow
        screen.tilt, screen.shift = <float>(tilt * units), <float>(shift * gradient_scale)
        screen.error = <float>(256 * error * error)
    screen.left = <float>min((extra.hessian + rules.l2 - margin) * hessian_scale, 1e18)
    screen.right = <float>min((node.sums.hessian - extra.hessian + rules.l2 - margin) * hessian_scale, 1e18)
    screen.fewest_rows = <float>(rules.least_count - extra.count)
    screen.most_rows = <float>(node.sums.count - rules.least_count - extra.count)
    screen.excess, screen.height_of_gain = slopes * slopes * inverse, inverse * (units * units * 0.996)
    return screen


cdef inline float bar_for(double gain, const Screen* screen, const Node* node, const Rules* rules) noexcept nogil:
    """The height that a candidate needs if it is to reach `gain`."""
    cdef double needed = 2 * (gain + leaf_cost(node, rules)) * (1 - 4e-6) - screen.excess
    return <float>min(max(needed * screen.height_of_gain, 0.0), 1e38)


cdef inline Rough rough_at(
    int form, const Running* sums, Py_ssize_t i, Py_ssize_t j, const Screen* screen
) noexcept nogil:
    """Vectors `i` and `j` of the sums, as one."""
    cdef const i64v* words = <const i64v*>sums.cells
    cdef int shift = COUNT_BITS if form == NARROW else screen.hessian_shift
    cdef Lanes first, second
    cdef Rough rough
    if form == FLOATS:
        first, second = lanes_at(FLOATS, sums, i), lanes_at(FLOATS, sums, j)
        rough.gradient = as_floats(first.gradient, second.gradient)
        rough.hessian, rough.count = as_floats(first.hessian, second.hessian), as_floats(first.count, second.count)
        return rough
    rough.gradient = high_halves(words[i], words[j])
    rough.hessian = rough.count = low_halves(words[i], words[j], MOST_ROWS_IN_CELL)
    if form == NARROW:
        rough.hessian = low_halves(shift_down(words[i], shift), shift_down(words[j], shift), HESSIAN_MASK)
    elif form == WIDE:
        words = <const i64v*>(sums.cells + sums.n_cells)
        rough.hessian = low_halves(shift_down(words[i], shift), shift_down(words[j], shift), -1)
    return rough


cdef inline f32v highest(
    int form, const Running* sums, Py_ssize_t start, Py_ssize_t stop, const Screen* screen, bint checks_rows
) noexcept nogil:
    """Lanes whose largest is the greatest height in these vectors."""
    cdef f32v t, curvatures, height, top = float_splat(0)
    cdef Rough left
    while start < stop:
        # Cells come in eights, so only longer vectors can run out, and then the last counts twice.
        left = rough_at(form, sums, start, start + (FLOAT_LANES > 1 and (LANES < 8 or start + 1 < stop)), screen)
        start += FLOAT_LANES // LANES
        t = left.gradient + (left.hessian * screen.tilt + screen.shift)
        curvatures = (left.hessian + screen.left) * (screen.right - left.hessian)
        height = (t * t + screen.error) / float_max(curvatures, float_splat(<float>1e-20))
        if checks_rows:
            height = if_between(float_splat(screen.fewest_rows), left.count, float_splat(screen.most_rows), height)
        top = float_max(height, top)
    return top


cdef inline float largest_float(f32v values) noexcept nogil:
    cdef float largest = float_lane(values, 0)
    cdef int i
    for i in range(1, FLOAT_LANES):
        largest = max(largest, float_lane(values, i))
    return largest
