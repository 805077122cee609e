"""A feature's histogram: running sums over its bins, which are whole numbers and so subtract exactly.

A large node's are planes of float64, one for each of gradients, hessians and rows. A small node's rows would
all fit in one packed cell, so its sums stay packed: a plane of words, and for WIDE ones a second.
"""

from libc.stdint cimport int64_t

from fastgbdt._rounding cimport COUNT_BITS, COUNTED, MOST_ROWS_IN_CELL, NARROW, NARROW_GRADIENT_SHIFT, WIDE
from fastgbdt._simd cimport (
    LANES,
    bits_of,
    choose,
    f64v,
    i64v,
    is_below,
    lane_bits,
    lane_doubles,
    lane_numbers,
    shift_down,
    splat,
)
from fastgbdt._tree cimport Feature, Sums, rest_of

cdef enum:
    FLOATS = -1  # a form; the others are the layouts of words
    HESSIAN_MASK = (1 << (NARROW_GRADIENT_SHIFT - COUNT_BITS)) - 1


cdef struct Running:
    int form
    int n_planes  # as floats, for which a packed form is given the room too
    Py_ssize_t n_cells
    double* cells


cdef struct Lanes:
    f64v gradient
    f64v hessian
    f64v count


cdef inline int gradient_shift(int layout) noexcept nogil:
    return NARROW_GRADIENT_SHIFT if layout == NARROW else COUNT_BITS


cdef inline f64v as_doubles(i64v field, int shift, int64_t bias) noexcept nogil:
    """A field that starts at bit `shift`, as the low bits of a power of two. `bias` is the sign bit, if any.

    Flipping that bit spares a signed shift and a conversion, both of which AVX2 lacks.
    """
    cdef int64_t power = <int64_t>(1023 + 52 - shift) << 52
    return lane_doubles(field ^ (power | bias)) - <double>(((1LL << 52) + bias) >> shift)


cdef inline i64v as_integers(f64v whole) noexcept nogil:
    return lane_bits(whole + 6755399441055744.0) - <int64_t>0x4338000000000000ULL


cdef inline Lanes fields_of(int layout, i64v word, i64v second) noexcept nogil:
    cdef Lanes lanes
    lanes.gradient = as_doubles(shift_down(word, gradient_shift(layout)), 0, 1LL << (63 - gradient_shift(layout)))
    lanes.hessian = lanes.count = as_doubles(word & <int64_t>MOST_ROWS_IN_CELL, 0, 0)
    if layout == NARROW:
        lanes.hessian = as_doubles(word & (<int64_t>HESSIAN_MASK << COUNT_BITS), COUNT_BITS, 0)
    elif layout == WIDE:
        lanes.hessian = as_doubles(second, 0, 0)
    return lanes


cdef inline Sums sums_of(int layout, int64_t word, int64_t second) noexcept nogil:
    cdef int64_t count = word & MOST_ROWS_IN_CELL
    cdef int64_t hessian = second if layout == WIDE else count
    if layout == NARROW:
        hessian = word >> COUNT_BITS & HESSIAN_MASK
    return Sums(word >> gradient_shift(layout), hessian, count)


cdef inline Lanes lanes_at(int form, const Running* sums, Py_ssize_t i) noexcept nogil:
    """The `i`th vector. `form` is that of `sums`, and a loop is quicker for knowing it as a constant."""
    cdef const double* cells = sums.cells + i * LANES
    cdef Lanes lanes
    if form != FLOATS:
        return fields_of(form, (<const i64v*>cells)[0], (<const i64v*>(cells + sums.n_cells * (form == WIDE)))[0])
    lanes.gradient, lanes.hessian = (<const f64v*>cells)[0], (<const f64v*>(cells + sums.n_cells))[0]
    lanes.count = (<const f64v*>(cells + (sums.n_planes - 1) * sums.n_cells))[0]
    return lanes


cdef inline Sums sums_at(int form, const Running* sums, Py_ssize_t i) noexcept nogil:
    cdef const double* cell = sums.cells + i
    if form != FLOATS:
        return sums_of(form, bits_of(cell[0]), bits_of(cell[sums.n_cells * (form == WIDE)]))
    return Sums(cell[0], cell[sums.n_cells], cell[(sums.n_planes - 1) * sums.n_cells])


cdef inline double rows_stored(const Running* sums) noexcept nogil:
    return sums_at(sums.form, sums, sums.n_cells - 1).count


cdef inline void store_no_rows(const Running* sums) noexcept nogil:
    """Zero what `rows_stored` reads, and nothing else."""
    sums.cells[sums.n_cells * (sums.n_planes if sums.form == FLOATS else 1) - 1] = 0


cdef inline void store_floats(const Running* sums, Py_ssize_t i, Lanes lanes) noexcept nogil:
    cdef double* cells = sums.cells + i * LANES
    (<f64v*>cells)[0] = lanes.gradient
    if sums.n_planes == 3:
        (<f64v*>(cells + sums.n_cells))[0] = lanes.hessian
    (<f64v*>(cells + (sums.n_planes - 1) * sums.n_cells))[0] = lanes.count


cdef inline void store_words(int layout, const Running* sums, Py_ssize_t i, Lanes lanes) noexcept nogil:
    cdef i64v word = (as_integers(lanes.gradient) << gradient_shift(layout)) + as_integers(lanes.count)
    if layout == NARROW:
        word = word + (as_integers(lanes.hessian) << <int>COUNT_BITS)
    elif layout == WIDE:
        (<i64v*>(sums.cells + sums.n_cells))[i] = as_integers(lanes.hessian)
    (<i64v*>sums.cells)[i] = word


cdef inline void restore_zero_bin(
    const Feature* feature, Running sums, Sums total, Running out
) noexcept nogil:
    """Copy a feature's running sums as floats, giving the zero bin the rows of the node that no cell has."""
    cdef Sums rest = rest_of(total, sums_at(sums.form, &sums, sums.n_cells - 1))
    cdef Lanes lanes
    cdef i64v is_before
    cdef Py_ssize_t i
    for i in range(sums.n_cells // LANES):
        is_before = is_below(as_doubles(lane_numbers() + <int64_t>(i * LANES), 0, 0), splat(feature.zero_bin))
        lanes = lanes_at(sums.form, &sums, i)
        lanes.gradient += choose(is_before, splat(0), splat(rest.gradient))
        lanes.hessian += choose(is_before, splat(0), splat(rest.hessian))
        lanes.count += choose(is_before, splat(0), splat(rest.count))
        store_floats(&out, i, lanes)


cdef inline void subtract_fields(int layout, Running parent, Running child, bint packs) noexcept nogil:
    cdef Lanes lanes, taken
    cdef Py_ssize_t i
    for i in range(parent.n_cells // LANES):
        lanes, taken = lanes_at(FLOATS, &parent, i), lanes_at(layout, &child, i)
        lanes.gradient -= taken.gradient
        lanes.hessian -= taken.hessian
        lanes.count -= taken.count
        if packs:
            store_words(layout, &parent, i, lanes)
        else:
            store_floats(&parent, i, lanes)


cdef inline void subtract(Running parent, Running child, int form) noexcept nogil:
    """Leave the other child's sums, in `form`, where the parent's were. It is the larger child."""
    cdef Py_ssize_t i, n = parent.n_cells // LANES
    if child.form == FLOATS:
        for i in range(parent.n_planes * n):
            (<f64v*>parent.cells)[i] -= (<const f64v*>child.cells)[i]
    elif parent.form != FLOATS:
        for i in range(n * (1 + (form == WIDE))):
            (<i64v*>parent.cells)[i] -= (<const i64v*>child.cells)[i]
    elif child.form == COUNTED:
        subtract_fields(COUNTED, parent, child, form != FLOATS)
    elif child.form == NARROW:
        subtract_fields(NARROW, parent, child, form != FLOATS)
    else:
        subtract_fields(WIDE, parent, child, form != FLOATS)
