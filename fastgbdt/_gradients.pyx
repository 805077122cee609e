"""Values and derivatives of the losses in which a row's loss depends on that row alone.

Rows go in blocks that stay in the first cache from one vectorised loop to the next.
"""

from cython.parallel cimport prange

from fastgbdt cimport _formulas
from fastgbdt._formulas cimport Derivatives, Values
from fastgbdt._math cimport bounded_exp, log1p

cdef enum:
    BLOCK = 512
    CELLS_PER_THREAD = 16384


cdef class Formula:
    """The compiled part of a loss that treats each output alike. Arrays are shaped (outputs, rows).

    Each output has one of `parameters`. One row of `y` serves every output.
    """

    cdef Derivatives derivatives
    cdef Values values

    def fill_gradients(
        self, const double[:, ::1] y, const double[::1] weights, const double[::1] parameters,
        const double[:, ::1] scores, double[:, ::1] gradients, double[:, ::1] hessians, int n_threads,
    ):
        cdef Rows rows = describe(y, weights, scores)
        cdef double* gradient = matching(gradients, scores)
        cdef double* hessian = matching(hessians, scores)
        cdef Py_ssize_t block
        require(parameters.shape[0] == rows.n_outputs and gradients is not None)
        for block in prange(rows.n_blocks, nogil=True, num_threads=useful_threads(&rows, n_threads)):
            derive_block(&rows, block * BLOCK, self.derivatives, &parameters[0], gradient, hessian)

    def fill_values(
        self, const double[:, ::1] y, const double[::1] weights, const double[::1] parameters,
        const double[:, ::1] scores, double[::1] values, int n_threads,
    ):
        """Each row's weighted loss, summed over the outputs."""
        cdef Rows rows = describe(y, weights, scores)
        cdef Py_ssize_t block
        require(parameters.shape[0] == rows.n_outputs and values.shape[0] == rows.n)
        for block in prange(rows.n_blocks, nogil=True, num_threads=useful_threads(&rows, n_threads)):
            evaluate_block(&rows, block * BLOCK, self.values, &parameters[0], &values[block * BLOCK])


cdef Formula formula(Derivatives derivatives, Values values):
    cdef Formula result = Formula()
    result.derivatives, result.values = derivatives, values
    return result


FORMULAS = {
    "squared": formula(_formulas.squared_derivatives, _formulas.squared_values),
    "pinball": formula(_formulas.pinball_derivatives, _formulas.pinball_values),
    "absolute": formula(_formulas.absolute_derivatives, _formulas.absolute_values),
    "huber": formula(_formulas.huber_derivatives, _formulas.huber_values),
    "poisson": formula(_formulas.poisson_derivatives, _formulas.poisson_values),
    "gamma": formula(_formulas.gamma_derivatives, _formulas.gamma_values),
    "tweedie": formula(_formulas.tweedie_derivatives, _formulas.tweedie_values),
    "logistic": formula(_formulas.logistic_derivatives, _formulas.logistic_values),
    "exponential": formula(_formulas.exponential_derivatives, _formulas.exponential_values),
}


cdef struct Rows:
    const double* y
    const double* weights
    const double* scores
    Py_ssize_t n, n_blocks, n_outputs, y_stride


cdef int require(bint condition) except -1:
    if not condition:
        raise ValueError("The shapes of a loss's arrays do not agree.")
    return 0


cdef Rows describe(const double[:, ::1] y, const double[::1] weights, const double[:, ::1] scores) except *:
    cdef Py_ssize_t n_outputs = scores.shape[0], n = scores.shape[1]
    require(y.shape[1] == n and y.shape[0] in (1, n_outputs) and (weights is None or weights.shape[0] == n))
    cdef Rows rows = Rows(NULL, NULL, NULL, n, (n + BLOCK - 1) // BLOCK, n_outputs, n * (y.shape[0] > 1))
    if n > 0:
        rows.y, rows.scores = &y[0, 0], &scores[0, 0]
        if weights is not None:
            rows.weights = &weights[0]
    return rows


cdef double* matching(double[:, ::1] out, const double[:, ::1] scores) except? NULL:
    if out is None:
        return NULL
    require(out.shape[0] == scores.shape[0] and out.shape[1] == scores.shape[1])
    return &out[0, 0] if out.shape[1] else NULL


cdef inline int useful_threads(const Rows* rows, int n_threads) noexcept nogil:
    return <int>max(1, min(n_threads, rows.n * rows.n_outputs // CELLS_PER_THREAD))


cdef inline void weigh(const Rows* rows, Py_ssize_t start, double* values, Py_ssize_t n) noexcept nogil:
    cdef const double* weights = rows.weights
    cdef Py_ssize_t i
    if weights != NULL:
        for i in range(n):
            values[i] *= weights[start + i]


cdef void derive_block(
    const Rows* rows, Py_ssize_t start, Derivatives derivatives, const double* parameters,
    double* gradients, double* hessians,
) noexcept nogil:
    cdef double unwanted[BLOCK]
    cdef Py_ssize_t output, at, n = min(BLOCK, rows.n - start)
    for output in range(rows.n_outputs):
        at = output * rows.n + start
        derivatives(
            rows.y + output * rows.y_stride + start, rows.scores + at, parameters[output],
            gradients + at, hessians + at if hessians != NULL else &unwanted[0], n,
        )
        weigh(rows, start, gradients + at, n)
        if hessians != NULL:
            weigh(rows, start, hessians + at, n)


cdef void evaluate_block(
    const Rows* rows, Py_ssize_t start, Values values, const double* parameters, double* total
) noexcept nogil:
    cdef Py_ssize_t i, output, n = min(BLOCK, rows.n - start)
    for i in range(n):
        total[i] = 0.0
    for output in range(rows.n_outputs):
        values(
            rows.y + output * rows.y_stride + start, rows.scores + output * rows.n + start,
            parameters[output], total, n,
        )
    weigh(rows, start, total, n)


def fill_softmax_gradients(
    const double[:, ::1] y, const double[::1] weights, const double[:, ::1] scores,
    double[:, ::1] gradients not None, double[:, ::1] hessians, int n_threads,
):
    """Multiclass log loss, where `y` is one row of class numbers. The hessian is the diagonal, p (1 - p)."""
    cdef Rows rows = describe(y, weights, scores)
    cdef double* gradient = matching(gradients, scores)
    cdef double* hessian = matching(hessians, scores)
    cdef Py_ssize_t block
    for block in prange(rows.n_blocks, nogil=True, num_threads=useful_threads(&rows, n_threads)):
        derive_softmax_block(&rows, block * BLOCK, gradient, hessian)


def fill_softmax_values(
    const double[:, ::1] y, const double[::1] weights, const double[:, ::1] scores, double[::1] values,
    int n_threads,
):
    cdef Rows rows = describe(y, weights, scores)
    cdef Py_ssize_t block
    require(values.shape[0] == rows.n)
    for block in prange(rows.n_blocks, nogil=True, num_threads=useful_threads(&rows, n_threads)):
        evaluate_softmax_block(&rows, block * BLOCK, &values[block * BLOCK])


cdef struct Softmax:
    # For each row of a block: the top score, the first class to reach it, and the sum of exp(score - top)
    # over the other classes. That sum is kept apart from the leader's 1, which would swamp it.
    double top[BLOCK]
    double leader[BLOCK]
    double others[BLOCK]


cdef void summarise(const Rows* rows, Py_ssize_t start, Softmax* softmax, double* terms) noexcept nogil:
    """Fill `softmax`. If there are `terms`, laid out as the scores, set them to exp(score - top)."""
    cdef double unwanted[BLOCK]
    cdef Py_ssize_t i, output, n = min(BLOCK, rows.n - start)
    cdef const double* score = rows.scores + start
    cdef double* term
    cdef double number, top, leader
    for i in range(n):
        softmax.top[i], softmax.leader[i], softmax.others[i] = score[i], 0.0, 0.0
    for output in range(1, rows.n_outputs):
        score, number = rows.scores + output * rows.n + start, output
        for i in range(n):
            top, leader = softmax.top[i], softmax.leader[i]
            softmax.leader[i] = max(leader, number if score[i] > top else 0.0)
            softmax.top[i] = max(top, score[i])
    for output in range(rows.n_outputs):
        score, number = rows.scores + output * rows.n + start, output
        term = terms + output * rows.n + start if terms != NULL else &unwanted[0]
        for i in range(n):
            term[i] = bounded_exp(score[i] - softmax.top[i])
            softmax.others[i] += 0.0 if softmax.leader[i] == number else term[i]


cdef void derive_softmax_block(
    const Rows* rows, Py_ssize_t start, double* gradients, double* hessians
) noexcept nogil:
    cdef Softmax softmax
    cdef double unwanted[BLOCK]
    cdef double inverse[BLOCK]
    cdef Py_ssize_t i, output, n = min(BLOCK, rows.n - start)
    cdef const double* y = rows.y + start
    cdef double* gradient
    cdef double* hessian
    cdef double number, own, rest
    summarise(rows, start, &softmax, gradients)
    for i in range(n):
        inverse[i] = 1.0 / (1.0 + softmax.others[i])
    for output in range(rows.n_outputs):
        gradient, number = gradients + output * rows.n + start, output
        hessian = hessians + output * rows.n + start if hessians != NULL else &unwanted[0]
        for i in range(n):
            own = gradient[i] * inverse[i]
            rest = ((1.0 - gradient[i]) + softmax.others[i]) * inverse[i]
            gradient[i] = -rest if y[i] == number else own
            hessian[i] = own * rest
        weigh(rows, start, gradient, n)
        weigh(rows, start, hessian, n)


cdef void evaluate_softmax_block(const Rows* rows, Py_ssize_t start, double* total) noexcept nogil:
    cdef Softmax softmax
    cdef Py_ssize_t i, own, n = min(BLOCK, rows.n - start)
    summarise(rows, start, &softmax, NULL)
    for i in range(n):
        own = <Py_ssize_t>min(rows.y[start + i], rows.n_outputs - 1.0) if rows.y[start + i] > 0.0 else 0
        total[i] = softmax.top[i] - rows.scores[own * rows.n + start + i]
    for i in range(n):
        total[i] += log1p(softmax.others[i])
    weigh(rows, start, total, n)
