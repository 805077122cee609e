from libc.stdint cimport int32_t, int64_t, uint64_t


cdef extern from "_simd.h" nogil:
    enum: LANES
    ctypedef double f64v
    ctypedef int64_t i64v  # as a mask, a lane is all ones or all zeros
    ctypedef struct pair:  # two int64, added in one instruction
        pass
    ctypedef struct quad:  # four
        pass

    int64_t bits_of(double x)
    double from_bits(int64_t bits)
    void add_pair(pair* to, pair addend)
    void add_quad(quad* to, quad addend)

    i64v lane_bits(f64v v)
    f64v lane_doubles(i64v v)
    double lane(f64v v, int index)
    f64v splat(double x)
    i64v lane_numbers()
    i64v is_below(f64v a, f64v b)
    bint any_lane(i64v mask)
    f64v choose(i64v mask, f64v a, f64v b)
    f64v lane_max(f64v a, f64v b)  # b where either is NaN
    f64v lane_min(f64v a, f64v b)
    i64v shift_down(i64v v, int n)  # fills with zeros
    f64v running_sum(f64v v)
    i64v running_total(i64v v)
    f64v last_lane(f64v v)
    i64v even_lanes(i64v a, i64v b)
    i64v odd_lanes(i64v a, i64v b)


cdef inline int64_t nearest(double x) noexcept nogil:
    """Round |x| < 2^51 to an integer. Unlike a cast, this vectorises without AVX-512."""
    return bits_of(x + 6755399441055744.0) - <int64_t>0x4338000000000000ULL


cdef inline int64_t magnitude_bits(double x) noexcept nogil:
    """An integer that orders as |x| does, with NaN above infinity."""
    return bits_of(x) & <int64_t>0x7FFFFFFFFFFFFFFFULL


cdef inline int64_t largest_bits(const double* values, Py_ssize_t n) noexcept nogil:
    cdef int64_t largest = 0
    cdef Py_ssize_t i
    for i in range(n):
        largest = max(largest, magnitude_bits(values[i]))
    return largest


cdef inline int64_t bound_bits(const double* values, Py_ssize_t n) noexcept nogil:
    """The bits of the largest magnitude, rounded up to 20 of its digits: AVX2 has a maximum of 32 bits only."""
    cdef int32_t largest = 0
    cdef Py_ssize_t i
    for i in range(n):
        largest = max(largest, <int32_t>(<uint64_t>magnitude_bits(values[i]) >> 32))
    return <int64_t>largest << 32 | 0xFFFFFFFFLL
