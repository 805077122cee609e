"""A loss's values and derivatives, a run of rows at a time.

Where a row's loss depends on that row alone, derivatives are worked out each time they are wanted. That is
quicker than a trip to memory, and saves 16 bytes for each row and output.
"""

from cython.parallel cimport prange
from libc.stdint cimport int32_t
from libc.string cimport memcpy

from fastgbdt cimport _formulas
from fastgbdt._formulas cimport Derivatives, Values
from fastgbdt._math cimport finish_exp, log1p, start_exp
from fastgbdt._memory cimport Memory
from fastgbdt._platform cimport useful_threads

cdef enum:
    CELLS_PER_THREAD = 16384


cdef struct Rows:
    const double* y
    const double* weights
    const double* scores
    Py_ssize_t n, n_outputs, y_stride


cdef int require(bint condition) except -1:
    if not condition:
        raise ValueError("The shapes of a loss's arrays do not agree.")
    return 0


cdef Rows describe(const double[:, ::1] y, const double[::1] weights, const double[:, ::1] scores) except *:
    cdef Py_ssize_t n_outputs = scores.shape[0], n = scores.shape[1]
    require(y.shape[1] == n and y.shape[0] in (1, n_outputs) and (weights is None or weights.shape[0] == n))
    cdef Rows rows = Rows(NULL, NULL, NULL, n, n_outputs, n * (y.shape[0] > 1))
    if n > 0:
        rows.y, rows.scores = &y[0, 0], &scores[0, 0]
        if weights is not None:
            rows.weights = &weights[0]
    return rows


cdef inline void weigh(const Rows* rows, Py_ssize_t start, double* values, Py_ssize_t n) noexcept nogil:
    cdef const double* weights = rows.weights
    cdef Py_ssize_t i
    if weights != NULL:
        for i in range(n):
            values[i] *= weights[start + i]


cdef inline void weigh_both(
    const Rows* rows, Py_ssize_t start, double* gradient, double* hessian, Py_ssize_t n
) noexcept nogil:
    if rows.weights != NULL:
        fetch_later_run(rows.weights + start, 8)
        weigh(rows, start, gradient, n)
        weigh(rows, start, hessian, n)


cdef class Gradients:
    """The weighted loss's derivatives for each output and row, at the scores of the last `refresh`.

    An output's hold until its own scores change. Without `has_hessians`, a row's hessian is its weight.
    """

    def refresh(self, int n_threads):
        pass

    def write(self, Py_ssize_t first_output, double[:, ::1] gradients not None, double[:, ::1] hessians, int n_threads):
        """Fill arrays shaped (outputs, rows) with the outputs from `first_output` on."""
        cdef Py_ssize_t run, output, n_outputs = gradients.shape[0]
        cdef bint wants_hessians = hessians is not None
        require(0 <= first_output <= self.n_outputs - n_outputs and gradients.shape[1] == self.n_rows)
        require(not wants_hessians or (hessians.shape[0] == n_outputs and hessians.shape[1] == self.n_rows))
        n_threads = useful_threads(n_outputs * self.n_rows // CELLS_PER_THREAD, n_threads)
        for run in prange((self.n_rows + RUN - 1) // RUN, nogil=True, num_threads=n_threads):
            for output in range(n_outputs):
                write_run(
                    self, first_output + output, run * RUN, &gradients[output, run * RUN],
                    &hessians[output, run * RUN] if wants_hessians else NULL,
                )

    cdef void fill(
        self, Py_ssize_t output, Py_ssize_t start, Py_ssize_t n, double* gradient, double* hessian
    ) noexcept nogil:
        """Write the derivatives of at most RUN rows. `hessian` may be overwritten even if there are none."""
        pass


cdef void write_run(
    Gradients source, Py_ssize_t output, Py_ssize_t start, double* gradient, double* hessian
) noexcept nogil:
    cdef double unwanted[RUN]
    source.fill(output, start, min(RUN, source.n_rows - start), gradient, hessian if hessian else &unwanted[0])


cdef class StoredGradients(Gradients):
    """Derivatives in arrays shaped (outputs, rows), which any `update` fills again."""

    cdef const double[:, ::1] gradients, hessians
    cdef object update

    def __cinit__(self, const double[:, ::1] gradients not None, const double[:, ::1] hessians, update=None):
        self.gradients, self.hessians, self.update = gradients, hessians, update
        self.n_outputs, self.n_rows, self.has_hessians = gradients.shape[0], gradients.shape[1], hessians is not None
        require(hessians is None or (hessians.shape[0] == self.n_outputs and hessians.shape[1] == self.n_rows))

    def refresh(self, int n_threads):
        self.update()

    cdef void fill(
        self, Py_ssize_t output, Py_ssize_t start, Py_ssize_t n, double* gradient, double* hessian
    ) noexcept nogil:
        memcpy(gradient, &self.gradients[output, start], n * sizeof(double))
        if self.has_hessians:
            memcpy(hessian, &self.hessians[output, start], n * sizeof(double))


cdef class RowGradients(Gradients):
    """Derivatives that come from each row's own target and scores. One row of `y` may serve every output."""

    cdef Rows rows
    cdef Memory memory

    def __cinit__(self, y, weights, scores, bint has_hessians, *_others):
        self.rows, self.memory = describe(y, weights, scores), Memory()
        self.memory.arrays += [y, weights, scores]
        self.n_outputs, self.n_rows, self.has_hessians = self.rows.n_outputs, self.rows.n, has_hessians


cdef class Formula:
    """The compiled part of a loss that treats each output alike, but for one of `parameters`."""

    cdef Derivatives derivatives
    cdef Values values

    def fill_values(
        self, const double[:, ::1] y, const double[::1] weights, const double[::1] parameters,
        const double[:, ::1] scores, double[::1] values, int n_threads,
    ):
        """Each row's weighted loss, summed over the outputs."""
        cdef Rows rows = describe(y, weights, scores)
        cdef Py_ssize_t run
        require(parameters.shape[0] == rows.n_outputs and values.shape[0] == rows.n)
        n_threads = useful_threads(rows.n * rows.n_outputs // CELLS_PER_THREAD, n_threads)
        for run in prange((rows.n + RUN - 1) // RUN, nogil=True, num_threads=n_threads):
            evaluate_run(&rows, run * RUN, self.values, &parameters[0], &values[run * RUN])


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


cdef void evaluate_run(
    const Rows* rows, Py_ssize_t start, Values values, const double* parameters, double* total
) noexcept nogil:
    cdef Py_ssize_t i, output, n = min(RUN, rows.n - start)
    for i in range(n):
        total[i] = 0.0
    for output in range(rows.n_outputs):
        values(
            rows.y + output * rows.y_stride + start, rows.scores + output * rows.n + start,
            parameters[output], total, n,
        )
    weigh(rows, start, total, n)


cdef class FormulaGradients(RowGradients):
    cdef Derivatives derivatives
    cdef const double[::1] parameters

    def __cinit__(self, _y, _weights, _scores, _has_hessians, Formula formula not None, parameters, *_others):
        self.derivatives, self.parameters = formula.derivatives, parameters
        require(self.parameters.shape[0] == self.n_outputs)

    cdef void fill(
        self, Py_ssize_t output, Py_ssize_t start, Py_ssize_t n, double* gradient, double* hessian
    ) noexcept nogil:
        cdef const double* y = self.rows.y + output * self.rows.y_stride + start
        cdef const double* score = self.rows.scores + output * self.n_rows + start
        fetch_later_run(y, 8)
        fetch_later_run(score, 8)
        self.derivatives(y, score, self.parameters[output], gradient, hessian, n)
        weigh_both(&self.rows, start, gradient, hessian, n)


cdef class MovedGradients(FormulaGradients):
    """One output's derivatives with respect to a step: the step of each row's leaf, or the only one along `unit`.

    They follow `steps` as it changes.
    """

    cdef const double[::1] steps, unit
    cdef const int32_t[::1] leaves

    def __cinit__(self, _y, _weights, _scores, _has_hessians, _formula, _parameters, steps, leaves, unit):
        self.steps, self.leaves, self.unit = steps, leaves, unit
        require(self.n_outputs == 1 and len(unit if leaves is None else leaves) == self.n_rows)

    cdef void fill(
        self, Py_ssize_t _output, Py_ssize_t start, Py_ssize_t n, double* gradient, double* hessian
    ) noexcept nogil:
        cdef const double* score = self.rows.scores + start
        cdef const double* steps = &self.steps[0]
        cdef const int32_t* leaves = NULL
        cdef const double* unit = NULL
        cdef double moved[RUN]
        cdef Py_ssize_t i
        if self.leaves is None:
            unit = &self.unit[start]
        else:
            leaves = &self.leaves[start]
        fetch_later_run(self.rows.y + start, 8)
        fetch_later_run(score, 8)
        for i in range(n):
            moved[i] = score[i] + (steps[leaves[i]] if leaves else steps[0] * unit[i])
        self.derivatives(self.rows.y + start, moved, self.parameters[0], gradient, hessian, n)
        weigh_both(&self.rows, start, gradient, hessian, n)
        for i in range(n if unit else 0):
            gradient[i], hessian[i] = gradient[i] * unit[i], hessian[i] * (unit[i] * unit[i])


cdef void summarise(const Rows* rows, Py_ssize_t start, double* top, double* others) noexcept nogil:
    """For each row of a run, the top score, and the sum of exp(score - top) over all classes but one leader.

    That sum is kept apart from the leader's 1, which would swamp it.
    """
    cdef double terms[RUN]
    cdef double powers[RUN]
    cdef double ties[RUN]
    cdef Py_ssize_t i, output, n = min(RUN, rows.n - start)
    cdef const double* score = rows.scores + start
    for i in range(n):
        top[i], others[i], ties[i] = score[i], 0.0, -1.0
    for output in range(1, rows.n_outputs):
        score = rows.scores + output * rows.n + start
        for i in range(n):
            top[i] = max(top[i], score[i])
    for output in range(rows.n_outputs):
        score = rows.scores + output * rows.n + start
        fetch_later_run(score, 8)
        for i in range(n):
            start_exp(score[i] - top[i], &terms[i], &powers[i])
        for i in range(n):
            finish_exp(&terms[i], &powers[i])
            terms[i] /= powers[i]
        for i in range(n):
            ties[i] += 1.0 if terms[i] == 1.0 else 0.0
            others[i] += terms[i] - (1.0 if terms[i] == 1.0 else 0.0)
    for i in range(n):
        others[i] += ties[i]


cdef class SoftmaxGradients(RowGradients):
    """Multiclass log loss, where `y` is one row of class numbers. The hessian is the diagonal, p (1 - p)."""

    cdef double* top
    cdef double* others

    def __cinit__(self, *_arguments):
        self.top = <double*>self.memory.zeros(self.n_rows, sizeof(double))
        self.others = <double*>self.memory.zeros(self.n_rows, sizeof(double))

    def refresh(self, int n_threads):
        cdef Py_ssize_t run
        n_threads = useful_threads(self.n_rows * self.n_outputs // CELLS_PER_THREAD, n_threads)
        for run in prange((self.n_rows + RUN - 1) // RUN, nogil=True, num_threads=n_threads):
            summarise(&self.rows, run * RUN, self.top + run * RUN, self.others + run * RUN)

    cdef void fill(
        self, Py_ssize_t output, Py_ssize_t start, Py_ssize_t n, double* gradient, double* hessian
    ) noexcept nogil:
        cdef const double* y = self.rows.y + start
        cdef const double* score = self.rows.scores + output * self.n_rows + start
        cdef const double* top = self.top + start
        cdef const double* others = self.others + start
        cdef double above, below, inverse, own, rest, number = output
        cdef Py_ssize_t i
        fetch_later_run(score, 8)
        fetch_later_run(top, 8)
        for i in range(n):
            start_exp(score[i] - top[i], gradient + i, hessian + i)
        fetch_later_run(y, 8)
        for i in range(n):
            finish_exp(gradient + i, hessian + i)
        fetch_later_run(others, 8)
        for i in range(n):
            above, below = gradient[i], hessian[i]
            inverse = 1.0 / (below + below * others[i])
            own, rest = above * inverse, ((below - above) + below * others[i]) * inverse
            gradient[i] = -rest if y[i] == number else own
            hessian[i] = own * rest
        weigh_both(&self.rows, start, gradient, hessian, n)


def fill_softmax_values(
    const double[:, ::1] y, const double[::1] weights, const double[:, ::1] scores, double[::1] values,
    int n_threads,
):
    cdef Rows rows = describe(y, weights, scores)
    cdef Py_ssize_t run
    require(values.shape[0] == rows.n)
    n_threads = useful_threads(rows.n * rows.n_outputs // CELLS_PER_THREAD, n_threads)
    for run in prange((rows.n + RUN - 1) // RUN, nogil=True, num_threads=n_threads):
        evaluate_softmax_run(&rows, run * RUN, &values[run * RUN])


cdef void evaluate_softmax_run(const Rows* rows, Py_ssize_t start, double* total) noexcept nogil:
    cdef double others[RUN]
    cdef Py_ssize_t i, own, n = min(RUN, rows.n - start)
    summarise(rows, start, total, others)
    for i in range(n):
        own = <Py_ssize_t>min(rows.y[start + i], rows.n_outputs - 1.0) if rows.y[start + i] > 0.0 else 0
        total[i] -= rows.scores[own * rows.n + start + i]
    for i in range(n):
        total[i] += log1p(others[i])
    weigh(rows, start, total, n)
