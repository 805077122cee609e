"""The parts of Cox's partial likelihood and of concordance that run along time.

A row's period is the number of distinct event times at or before its own. It is at risk in periods 1 to that.
Sums over a risk set are kept relative to exp of the set's top score, so no spread of scores can swamp one.
"""

import numpy as np

from libc.math cimport INFINITY
from libc.stdint cimport int32_t

from fastgbdt._math cimport bounded_exp


def top_scores(const double[::1] scores, const int32_t[::1] periods, Py_ssize_t n_periods):
    """The top score among the rows at risk in each period."""
    result = np.full(n_periods, -INFINITY)
    cdef double[::1] tops = result
    cdef Py_ssize_t row, period
    with nogil:
        for row in range(scores.shape[0]):
            tops[periods[row]] = max(tops[periods[row]], scores[row])
        for period in range(n_periods - 2, -1, -1):
            tops[period] = max(tops[period], tops[period + 1])
    return result


def relative_risks(
    const double[::1] scores, const double[::1] weights, const int32_t[::1] periods, const double[::1] tops
):
    """Each row's weight times exp(score - top of its last period)."""
    result = np.empty(scores.shape[0])
    cdef double[::1] risks = result
    cdef Py_ssize_t row
    with nogil:
        for row in range(scores.shape[0]):
            risks[row] = scores[row] - tops[periods[row]]
        for row in range(scores.shape[0]):
            risks[row] = weights[row] * bounded_exp(risks[row])
    return result


def accumulate(const double[::1] leaving, const double[::1] events, const double[::1] tops):
    """Each period's total risk over exp(top), and Breslow's cumulative hazard times exp(top).

    `leaving` sums the relative risks of the rows whose last period each is, and `events` their events.
    """
    cdef Py_ssize_t period, n = tops.shape[0]
    result = np.zeros((3, n))
    cdef double[::1] at_risk = result[0], hazards = result[1], falls = result[2]
    cdef double running = 0.0
    with nogil:
        for period in range(1, n):
            falls[period] = bounded_exp(tops[period] - tops[period - 1])
        for period in range(n - 1, 0, -1):
            at_risk[period] = running + leaving[period]
            running = at_risk[period] * falls[period]
        running = 0.0
        for period in range(1, n):
            running *= falls[period]
            running += events[period] / at_risk[period] if at_risk[period] > 0.0 else 0.0
            hazards[period] = running
    return result[0], result[1]


def count_concordant(
    const double[::1] times, const unsigned char[::1] events, const double[::1] weights,
    const int32_t[::1] ranks, Py_ssize_t n_ranks,
):
    """The weight of the comparable pairs whose earlier event ranks higher (half for a tie), and of them all.

    Rows come latest first, and censored first within a time. A Fenwick tree holds the later rows by rank.
    """
    cdef double[::1] tree = np.zeros(n_ranks + 1), tied = np.zeros(n_ranks)
    cdef double concordant = 0.0, comparable = 0.0, later = 0.0, lower
    cdef Py_ssize_t row, node, added = 0
    with nogil:
        for row in range(times.shape[0]):
            if not events[row]:
                continue
            while added < row and (times[added] > times[row] or not events[added]):
                later += weights[added]
                tied[ranks[added]] += weights[added]
                node = ranks[added] + 1
                while node <= n_ranks:
                    tree[node] += weights[added]
                    node += node & -node
                added += 1
            lower, node = 0.5 * tied[ranks[row]], ranks[row]
            while node > 0:
                lower += tree[node]
                node -= node & -node
            concordant += weights[row] * lower
            comparable += weights[row] * later
    return concordant, comparable
