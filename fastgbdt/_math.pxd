"""exp and log from additions, products and one division, which round alike on every instruction set.

They have no branches, so a loop that calls them vectorises. Each is within 3 units in the last place.
"""

from libc.math cimport INFINITY, NAN, copysign, fabs
from libc.stdint cimport int64_t, uint64_t

from fastgbdt._simd cimport bits_of, from_bits


cdef inline double clip(double x, double low, double high) noexcept nogil:
    """NaN stays NaN."""
    x = low if x < low else x
    return high if x > high else x


cdef inline double rounded(double x) noexcept nogil:
    return (x + 6755399441055744.0) - 6755399441055744.0


cdef inline double power_of_two(double whole) noexcept nogil:
    return from_bits(<uint64_t>bits_of(whole + (6755399441055744.0 + 1023.0)) << 52)


cdef inline double less_ln2s(double x, double k) noexcept nogil:
    """x - k ln 2. The constant comes in two parts, the first so short that its product with k is exact."""
    return (x - k * 0.6931471803691238) - k * 1.9082149292705877e-10


cdef inline void pade(double r, double* above, double* below) noexcept nogil:
    """exp(r) as a fraction, for |r| up to ln 2 / 2: the Pade approximant of degree 6."""
    cdef double z = r * r
    cdef double even = 665280.0 + z * (75600.0 + z * (840.0 + z))
    cdef double odd = r * (332640.0 + z * (10080.0 + z * 42.0))
    above[0], below[0] = even + odd, even - odd


cdef inline void start_exp(double x, double* rest, double* power) noexcept nogil:
    """The first half of `bounded_exp`. With the halves in two loops, turns overlap, which saves a quarter."""
    x = copysign(600.0 if fabs(x) > 600.0 else fabs(x), x)  # with two constant ends, GCC would blend three results
    cdef double k = rounded(x * 1.4426950408889634)
    rest[0], power[0] = less_ln2s(x, k), power_of_two(k)


cdef inline void finish_exp(double* rest, double* power) noexcept nogil:
    """Replace what `start_exp` wrote by a numerator and a denominator, for a formula to divide once."""
    cdef double above, below
    pade(rest[0], &above, &below)
    rest[0], power[0] = above * power[0], below


cdef inline double bounded_exp(double x) noexcept nogil:
    """exp of x clipped to [-600, 600]: never zero, and far enough from overflow to be weighted and summed."""
    cdef double above, below
    start_exp(x, &above, &below)
    finish_exp(&above, &below)
    return above / below


cdef inline double exp(double x) noexcept nogil:
    x = clip(x, -746.0, 710.0)
    cdef double above, below, k = rounded(x * 1.4426950408889634), half = rounded(0.5 * k)
    pade(less_ln2s(x, k), &above, &below)
    return above / below * power_of_two(half) * power_of_two(k - half)


cdef inline double log_over_power(double x, double shift) noexcept nogil:
    """log(x / 2^shift) for a normal x = m 2^k with m near 1, from log m = 2 atanh((m - 1) / (m + 1))."""
    cdef uint64_t biased = <uint64_t>(bits_of(x) + 0x00095F619980C433LL) >> 52  # 1023 + k, carrying at sqrt 2
    cdef double f = from_bits(bits_of(x) - <int64_t>((biased - 1023) << 52)) - 1.0
    cdef double k = from_bits(biased | 0x4330000000000000ULL) - (4503599627370496.0 + 1023.0 + shift)
    cdef double s = f / (2.0 + f), z = s * s, z2 = z * z, z4 = z2 * z2
    cdef double low = (2.0 / 3 + z * (2.0 / 5)) + z2 * (2.0 / 7 + z * (2.0 / 9))
    cdef double high = (2.0 / 11 + z * (2.0 / 13)) + z2 * (2.0 / 15 + z * (2.0 / 17))
    cdef double series = z * (low + z4 * (high + z4 * (2.0 / 19)))
    return k * 0.6931471803691238 + (f - (s * (f - series) - k * 1.9082149292705877e-10))


cdef inline double log(double x) noexcept nogil:
    cdef double lift = 18014398509481984.0 if x < 1e-300 else 1.0  # 2^54 makes any number normal
    cdef double result = log_over_power(x * lift, 54.0 if x < 1e-300 else 0.0)
    result = result if x < INFINITY else x
    result = -INFINITY if x == 0.0 else result
    return NAN if x < 0.0 else result


cdef inline double log1p(double x) noexcept nogil:
    """log(1 + x) for finite x > -1. The second term restores what rounding 1 + x loses."""
    cdef double total = 1.0 + x
    return log_over_power(total, 0.0) + (x - (total - 1.0)) / total
