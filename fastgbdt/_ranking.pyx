"""Discounted gain, and LambdaMART's gradients for it.

With the gain cut off at rank k, only pairs with a row among the top k count. So a query needs no full sort,
and each of its top rows meets all the others in one vector loop.
"""

import numpy as np

from cpython.exc cimport PyErr_CheckSignals
from cython.parallel cimport prange, threadid
from libc.stdint cimport int32_t, int64_t

from fastgbdt._math cimport bounded_exp, log1p
from fastgbdt._platform cimport useful_threads
from fastgbdt._simd cimport LANES, choose, f64v, i64v, is_below, lane_bits, lane_max, running_sum, splat

cdef enum:
    WIDTH = 8  # partial sums, the same number on every instruction set so that they round alike
    ROWS_PER_THREAD = 1024
    PAIRS_PER_BATCH = 1 << 27  # for each thread, between two looks for Ctrl-C

cdef struct Query:
    # One query's rows side by side, padded to a multiple of WIDTH.
    double* anchor  # the scores that set the ranks
    double* strength  # exp(score - top score)
    double* gain
    double* discount
    double* gradient
    double* hessian
    int32_t* top
    Py_ssize_t n, n_padded, n_top


cdef class Queries:
    """Query q holds the rows `order[starts[q]:starts[q + 1]]`, and `gains` is in that order too.

    Of two rows with one score, the earlier in `order` ranks higher. `discounts` has one for each top rank.
    """

    cdef const int32_t[::1] order
    cdef const int64_t[::1] starts
    cdef const double[::1] gains, discounts
    cdef double[:, :, ::1] room
    cdef int32_t[:, ::1] tops
    cdef list batches
    cdef Py_ssize_t n_queries
    cdef int n_threads

    def __init__(self, order, starts, gains, discounts, int n_threads):
        self.order, self.starts, self.gains, self.discounts = order, starts, gains, discounts
        self.n_queries = len(starts) - 1
        self.n_threads = useful_threads(len(order) // ROWS_PER_THREAD, n_threads)
        sizes = np.diff(starts)
        pairs = np.cumsum(sizes * np.minimum(sizes, len(discounts)))
        cuts = (np.flatnonzero(np.diff(pairs // PAIRS_PER_BATCH // self.n_threads)) + 1).tolist()
        self.batches = list(zip([0, *cuts], [*cuts, self.n_queries]))
        self.room = np.zeros((self.n_threads, 6, sizes.max(initial=0) + 2 * WIDTH))
        self.tops = np.zeros((self.n_threads, len(discounts) + 32), np.int32)

    def discounted_gains(self, const double[::1] scores):
        """Each query's discounted gain. Rows with one score share their ranks equally."""
        self.require_rows(scores)
        result = np.empty(self.n_queries)
        cdef double[::1] totals = result
        cdef Py_ssize_t number, first, last
        for first, last in self.batches:
            PyErr_CheckSignals()
            for number in prange(first, last, nogil=True, num_threads=self.n_threads, schedule="guided"):
                totals[number] = discounted_gain(self.rank(number, &scores[0], threadid()), &self.discounts[0])
        return result

    def fill_gradients(
        self, const double[::1] anchors, const double[::1] scores, const double[::1] weights,
        double[::1] dampers, double[::1] gradients, double[::1] hessians,
    ):
        """Derivatives at `scores` of the logistic loss over pairs, each weighted as ranked by `anchors`.

        `weights` and `dampers` have one entry a query. With no `scores`, the anchors serve as them and
        `dampers` is written, for later calls to read.
        """
        cdef bint is_frozen = scores is not None
        if not is_frozen:
            scores = anchors
        self.require_rows(anchors)
        self.require_rows(scores)
        self.require_rows(gradients)
        self.require_rows(hessians)
        cdef Py_ssize_t number, first, last
        for first, last in self.batches:
            PyErr_CheckSignals()
            for number in prange(first, last, nogil=True, num_threads=self.n_threads, schedule="guided"):
                self.derive(
                    number, &anchors[0], &scores[0], weights[number], &dampers[number], is_frozen,
                    &gradients[0], &hessians[0], threadid(),
                )

    cdef require_rows(self, const double[::1] values):
        if values.shape[0] != self.order.shape[0]:
            raise ValueError("There must be one score for each row of the queries.")

    cdef Query rank(self, Py_ssize_t number, const double* anchors, int thread) noexcept nogil:
        """Copy a query into the thread's room, and find its top rows."""
        cdef Py_ssize_t i, start = self.starts[number], n = self.starts[number + 1] - start
        cdef Query query = Query(
            &self.room[thread, 0, 0], &self.room[thread, 1, 0], &self.room[thread, 2, 0],
            &self.room[thread, 3, 0], &self.room[thread, 4, 0], &self.room[thread, 5, 0],
            &self.tops[thread, 0], n, (n + WIDTH - 1) // WIDTH * WIDTH, min(n, self.discounts.shape[0]),
        )
        for i in range(n):
            query.anchor[i], query.gain[i] = anchors[self.order[start + i]], self.gains[start + i]
        if n <= 16 * LANES:
            count_top(&query)
        else:
            insert_top(&query)
        return query

    cdef void derive(
        self, Py_ssize_t number, const double* anchors, const double* scores, double weight, double* damper,
        bint is_frozen, double* gradients, double* hessians, int thread,
    ) noexcept nogil:
        cdef const int32_t* rows = &self.order[self.starts[number]]
        cdef Py_ssize_t i, start = self.starts[number], end = self.starts[number + 1]
        if self.gains[start] == self.gains[end - 1]:
            for i in range(end - start):
                gradients[rows[i]] = hessians[rows[i]] = 0.0
            return
        cdef Query query = self.rank(number, anchors, thread)
        cdef double pull, top_score = scores[rows[0]]
        for i in range(query.n):
            query.strength[i] = scores[rows[i]]
            top_score = max(top_score, query.strength[i])
        pull = add_pairs(&query, top_score, &self.discounts[0])
        if not is_frozen:
            # A query's total pull grows only as its logarithm, so a few long queries cannot rule a tree.
            damper[0] = log1p(pull) * 1.4426950408889634 / pull if pull > 0.0 else 1.0
        weight *= damper[0]
        for i in range(query.n):
            gradients[rows[i]], hessians[rows[i]] = weight * query.gradient[i], weight * query.hessian[i]


cdef inline void count_top(Query* query) noexcept nogil:
    """Rank each row by counting those ahead of it. In a short query, that beats any sort's branches."""
    cdef int64_t ranks[WIDTH]
    cdef Py_ssize_t block, row, other
    cdef i64v ahead, is_earlier
    cdef f64v own, anchor, rows
    for row in range(query.n_top):
        query.top[row] = 0  # NaN leaves ranks unfilled
    for block in range((query.n + LANES - 1) // LANES):
        own, ahead = (<f64v*>query.anchor)[block], lane_bits(splat(0.0))
        rows = running_sum(splat(1.0)) + splat(block * LANES - 1.0)
        for other in range(query.n):
            anchor, is_earlier = splat(query.anchor[other]), is_below(splat(other), rows)
            ahead -= is_below(own, anchor) | (is_earlier & ~is_below(anchor, own))
        (<i64v*>ranks)[0] = ahead
        for row in range(block * LANES, min((block + 1) * LANES, query.n)):
            query.top[min(ranks[row - block * LANES], query.n_top)] = <int32_t>row


cdef inline void insert_top(Query* query) noexcept nogil:
    """Insert rows from the last, the most relevant, so that under a good model most stay where they land."""
    cdef Py_ssize_t row, place, n_found = 0
    for row in range(query.n - 1, -1, -1):
        place = n_found
        while place > 0 and query.anchor[row] >= query.anchor[query.top[place - 1]]:
            query.top[place] = query.top[place - 1]
            place -= 1
        query.top[place] = <int32_t>row
        n_found += n_found < query.n_top


cdef double discounted_gain(Query query, const double* discounts) noexcept nogil:
    cdef double score, gain, discount, total = 0.0
    cdef Py_ssize_t row, n_tied, place = 0
    while place < query.n_top:
        score, gain, discount, n_tied = query.anchor[query.top[place]], 0.0, 0.0, 0
        while n_tied == 0 or (place < query.n_top and query.anchor[query.top[place]] == score):
            gain += query.gain[query.top[place]]
            discount += discounts[place]
            place, n_tied = place + 1, n_tied + 1
        if place == query.n_top:  # the tie may run past the cut
            for row in range(query.top[place - 1] + 1, query.n):
                if query.anchor[row] == score:
                    gain, n_tied = gain + query.gain[row], n_tied + 1
        total += gain / n_tied * discount
    return total


cdef inline double sum_of_parts(const f64v* parts) noexcept nogil:
    cdef const double* x = <const double*>parts
    return ((x[0] + x[4]) + (x[2] + x[6])) + ((x[1] + x[5]) + (x[3] + x[7]))


cdef double add_pairs(Query* query, double top_score, const double* discounts) noexcept nogil:
    """Turn the scores in `strength` into the query's derivatives. Returns the sum of |pull| on its rows."""
    cdef f64v pulls[WIDTH]
    cdef Py_ssize_t i, n_apart = 0
    for i in range(query.n):
        query.discount[i] = 0.0
        n_apart += query.anchor[i] != query.anchor[0]
    for i in range(WIDTH):
        # Padding has a discount above any rank's, which gives its pairs no weight.
        query.discount[query.n + i], query.anchor[query.n + i], query.strength[query.n + i] = 2.0, 0.0, 0.0
    for i in range(query.n_padded):
        query.strength[i] = bounded_exp(min(query.strength[i] - top_score, 0.0))
        query.gradient[i] = query.hessian[i] = 0.0
    for i in range(query.n_top):
        query.discount[query.top[i]] = discounts[i]
    for i in range(WIDTH // LANES):
        pulls[i] = splat(0.0)
    for i in range(query.n_top):
        add_pairs_of(query, query.top[i], 0.01 if n_apart else 1.0, pulls)
    return 2.0 * sum_of_parts(pulls)


cdef inline void add_pairs_of(Query* query, Py_ssize_t row, double least_gap, f64v* pulls) noexcept nogil:
    """Pair a row with all that rank below it.

    A pair's weight is the change in NDCG from swapping it, over the gap between its scores: the pairs that a
    small step can swap matter most.
    """
    cdef f64v gradients[WIDTH]
    cdef f64v hessians[WIDTH]
    cdef f64v zero = splat(0.0), anchor = splat(query.anchor[row]), strength = splat(query.strength[row])
    cdef f64v gain = splat(query.gain[row]), discount = splat(query.discount[row])
    cdef f64v change, gap, other, inverse, pull, curvature
    cdef i64v is_worse
    cdef Py_ssize_t block, part, at
    for part in range(WIDTH // LANES):
        gradients[part] = hessians[part] = zero
    for block in range(query.n_padded // WIDTH):
        for part in range(WIDTH // LANES):
            at = block * (WIDTH // LANES) + part
            change = lane_max(discount - (<f64v*>query.discount)[at], zero) * ((<f64v*>query.gain)[at] - gain)
            is_worse, other = is_below(zero, change), (<f64v*>query.strength)[at]
            gap = splat(least_gap) + lane_max(anchor - (<f64v*>query.anchor)[at], zero)
            inverse = splat(1.0) / ((strength + other) * gap)
            pull = change * (choose(is_worse, strength, other) * inverse)
            (<f64v*>query.gradient)[at] -= pull
            gradients[part] += pull
            pull = lane_max(pull, -pull)
            pulls[part] += pull
            curvature = pull * (choose(is_worse, other, strength) * inverse * gap)
            (<f64v*>query.hessian)[at] += curvature
            hessians[part] += curvature
    query.gradient[row] += sum_of_parts(gradients)
    query.hessian[row] += sum_of_parts(hessians)
