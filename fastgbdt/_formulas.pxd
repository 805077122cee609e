"""Each loss's formula for a block of rows: one loop writes its derivatives, another adds its values."""

from libc.math cimport fabs

from fastgbdt._math cimport bounded_exp, clip, finish_exp, log, log1p, start_exp

ctypedef void (*Derivatives)(
    const double* y, const double* score, double parameter, double* gradient, double* hessian, Py_ssize_t n
) noexcept nogil
ctypedef void (*Values)(
    const double* y, const double* score, double parameter, double* total, Py_ssize_t n
) noexcept nogil


cdef inline void squared_derivatives(
    const double* y, const double* score, double _unused, double* gradient, double* hessian, Py_ssize_t n
) noexcept nogil:
    for i in range(n):
        gradient[i] = score[i] - y[i]
        hessian[i] = 1.0


cdef inline void squared_values(
    const double* y, const double* score, double _unused, double* total, Py_ssize_t n
) noexcept nogil:
    for i in range(n):
        total[i] += 0.5 * (score[i] - y[i]) * (score[i] - y[i])


cdef inline void pinball_derivatives(
    const double* y, const double* score, double quantile, double* gradient, double* hessian, Py_ssize_t n
) noexcept nogil:
    # A tie gets 0. Were it to count as a side, a target that is mostly its own minimum would never be split.
    for i in range(n):
        gradient[i] = (1.0 - quantile if score[i] > y[i] else 0.0) - (quantile if score[i] < y[i] else 0.0)
        hessian[i] = 1.0


cdef inline void pinball_values(
    const double* y, const double* score, double quantile, double* total, Py_ssize_t n
) noexcept nogil:
    for i in range(n):
        total[i] += (score[i] - y[i]) * (1.0 - quantile if score[i] > y[i] else -quantile)


cdef inline void absolute_derivatives(
    const double* y, const double* score, double _unused, double* gradient, double* hessian, Py_ssize_t n
) noexcept nogil:
    for i in range(n):
        gradient[i] = (1.0 if score[i] > y[i] else 0.0) - (1.0 if score[i] < y[i] else 0.0)
        hessian[i] = 1.0


cdef inline void absolute_values(
    const double* y, const double* score, double _unused, double* total, Py_ssize_t n
) noexcept nogil:
    for i in range(n):
        total[i] += fabs(score[i] - y[i])


cdef inline void huber_derivatives(
    const double* y, const double* score, double delta, double* gradient, double* hessian, Py_ssize_t n
) noexcept nogil:
    cdef double error
    for i in range(n):
        error = score[i] - y[i]
        gradient[i] = clip(error, -delta, delta)
        hessian[i] = 1.0 if fabs(error) <= delta else 0.0


cdef inline void huber_values(
    const double* y, const double* score, double delta, double* total, Py_ssize_t n
) noexcept nogil:
    cdef double size, inner
    for i in range(n):
        size = fabs(score[i] - y[i])
        inner = min(size, delta)
        total[i] += inner * (size - 0.5 * inner)


cdef inline void poisson_derivatives(
    const double* y, const double* score, double _unused, double* gradient, double* hessian, Py_ssize_t n
) noexcept nogil:
    cdef double above, below
    cdef Py_ssize_t i
    for i in range(n):
        start_exp(score[i], &gradient[i], &hessian[i])
    for i in range(n):
        above, below = gradient[i], hessian[i]
        finish_exp(&above, &below)
        gradient[i], hessian[i] = above / below - y[i], above / below


cdef inline void poisson_values(
    const double* y, const double* score, double _unused, double* total, Py_ssize_t n
) noexcept nogil:
    for i in range(n):
        total[i] += bounded_exp(score[i]) - y[i]
    for i in range(n):
        total[i] += y[i] * (log(y[i] if y[i] > 0.0 else 1.0) - score[i])


cdef inline void gamma_derivatives(
    const double* y, const double* score, double _unused, double* gradient, double* hessian, Py_ssize_t n
) noexcept nogil:
    cdef double ratio
    for i in range(n):
        ratio = y[i] * bounded_exp(-score[i])
        gradient[i] = 1.0 - ratio
        hessian[i] = ratio


cdef inline void gamma_values(
    const double* y, const double* score, double _unused, double* total, Py_ssize_t n
) noexcept nogil:
    cdef double ratio
    for i in range(n):
        ratio = y[i] * bounded_exp(-score[i])
        total[i] += (ratio - 1.0) - log(ratio)


cdef inline void tweedie_derivatives(
    const double* y, const double* score, double power, double* gradient, double* hessian, Py_ssize_t n
) noexcept nogil:
    for i in range(n):
        gradient[i] = bounded_exp((2.0 - power) * score[i])
    for i in range(n):
        hessian[i] = y[i] * bounded_exp((1.0 - power) * score[i])
    for i in range(n):
        gradient[i], hessian[i] = (
            gradient[i] - hessian[i], (2.0 - power) * gradient[i] + (power - 1.0) * hessian[i]
        )


cdef inline void tweedie_values(
    const double* y, const double* score, double power, double* total, Py_ssize_t n
) noexcept nogil:
    cdef double up = 1.0 / (2.0 - power), down = 1.0 / (power - 1.0)
    for i in range(n):
        total[i] += up * bounded_exp((2.0 - power) * score[i])
    for i in range(n):
        total[i] += down * y[i] * bounded_exp((1.0 - power) * score[i])
    for i in range(n):
        total[i] -= up * down * bounded_exp((2.0 - power) * log(y[i]))


cdef inline void logistic_derivatives(
    const double* y, const double* score, double _unused, double* gradient, double* hessian, Py_ssize_t n
) noexcept nogil:
    # Both probabilities come from the odds, since 1 - p would lose the smaller. One loop would chain so many
    # operations that the processor could not overlap its turns.
    cdef double inverse, negative, positive
    cdef Py_ssize_t i
    for i in range(n):
        start_exp(score[i], &gradient[i], &hessian[i])
    for i in range(n):
        finish_exp(&gradient[i], &hessian[i])
    for i in range(n):
        inverse = 1.0 / (gradient[i] + hessian[i])
        positive, negative = gradient[i] * inverse, hessian[i] * inverse
        gradient[i] = (1.0 - y[i]) * positive - y[i] * negative
        hessian[i] = positive * negative


cdef inline void logistic_values(
    const double* y, const double* score, double _unused, double* total, Py_ssize_t n
) noexcept nogil:
    cdef double linear
    for i in range(n):
        linear = ((1.0 if score[i] > 0.0 else 0.0) - y[i]) * score[i]
        total[i] += linear + log1p(bounded_exp(-fabs(score[i])))


cdef inline void exponential_derivatives(
    const double* y, const double* score, double _unused, double* gradient, double* hessian, Py_ssize_t n
) noexcept nogil:
    cdef double sign, value
    for i in range(n):
        sign = 1.0 - 2.0 * y[i]
        value = bounded_exp(sign * score[i])
        gradient[i] = sign * value
        hessian[i] = value


cdef inline void exponential_values(
    const double* y, const double* score, double _unused, double* total, Py_ssize_t n
) noexcept nogil:
    for i in range(n):
        total[i] += bounded_exp((1.0 - 2.0 * y[i]) * score[i])
