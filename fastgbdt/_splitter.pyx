"""Find the best split of a node from the running sums of its histogram.

`_objective.pxd` defines the gain. Ties go to the lowest feature, then the lowest bin.
"""

from libc.math cimport INFINITY, fabs, rint
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from fastgbdt._objective cimport Rules, descent, leaf_cost, leaf_value, magnitude, sign_of
from fastgbdt._platform cimport prefetch
from fastgbdt._random cimport mix
from fastgbdt._simd cimport (
    LANES,
    any_lane,
    bits_of,
    choose,
    f64v,
    from_bits,
    i64v,
    is_below,
    lane,
    lane_bits,
    lane_doubles,
    lane_max,
    lane_min,
    lane_numbers,
    splat,
)
from fastgbdt._thresholds cimport draw_bins
from fastgbdt._tree cimport NONE, Feature, Node, Split, Sums

cdef enum:
    # A gain's lowest bits give way to its position, so that one maximum finds both. Gains that agree in
    # the remaining 28 bits tie, which keeps the last rounding error from choosing among equal splits.
    POSITION_MASK = 0xFFFFFF
    STRETCH = 32 // LANES  # vectors of candidates that are screened together
    MOST_CATEGORIES = 256
    MOST_DRAWN = 256
    FEW_CATEGORIES = 12  # these have too few subsets to overfit by
    MOST_PRIOR_ROWS = 200


cdef struct Candidates:
    # Candidate i sends left the rows in these running sums at i, and those in `extra`.
    const double* gradient
    const double* hessian
    const double* count
    Py_ssize_t n_cells
    Sums extra
    const double* upcoming  # sums to prefetch


cdef struct Screen:
    # A child's descent is at most slope^2 / (2 curvature). With left curvature a and the two adding up to C,
    # those bounds sum to (excess + C t^2 / (a (C - a))) / 2, where t = G + tilt * H + shift, of the running sums.
    double curvature  # C
    double tilt
    double shift
    double excess
    double error  # allows for rounding in t^2


cdef struct Category:
    double ratio
    int bin


cdef inline double largest_lane(f64v values) noexcept nogil:
    cdef double largest = lane(values, 0)
    cdef int i
    for i in range(1, LANES):
        largest = max(largest, lane(values, i))
    return largest


cdef inline f64v row_slack(f64v count, const Candidates* bins, const Node* node, const Rules* rules) noexcept nogil:
    """Positive where both children would have enough rows."""
    cdef double half = 0.5 * node.sums.count
    return (half - rules.least_count + 0.25) - magnitude(count - (half - bins.extra.count))


cdef inline Screen screen_for(const Candidates* bins, const Node* node, const Rules* rules) noexcept nogil:
    cdef double curvature = node.sums.hessian + 2 * rules.l2, pull = rules.l1 * sign_of(node.value)
    cdef double slopes = node.sums.gradient + curvature * node.value + 2 * pull
    cdef double size = fabs(node.sums.gradient) + fabs(curvature * node.value) + fabs(bins.extra.gradient) + rules.l1
    cdef double tilt = node.value - slopes / curvature
    cdef double shift = bins.extra.gradient + pull + tilt * (bins.extra.hessian + rules.l2)
    return Screen(curvature, tilt, shift, slopes * slopes / curvature, 1e-23 * size * size)


cdef inline double bar_for(double gain, const Screen* screen, const Node* node, const Rules* rules) noexcept nogil:
    """What t^2 / (a (C - a)) must exceed if a candidate is to reach `gain`."""
    return (2 * (gain + leaf_cost(node, rules)) * (1 - 4e-6) - screen.excess) / screen.curvature


cdef inline bint may_reach(
    const Candidates* bins, Py_ssize_t start, Py_ssize_t stop, const Node* node, const Rules* rules,
    const Screen* screen, double bar, bint checks_rows,
) noexcept nogil:
    """False if no candidate in these vectors clears `bar`. Unlike their gains, this needs no division.

    With u = a - C / 2, clearing it is t^2 + bar u^2 > bar C^2 / 4, which takes the fewest additions.
    """
    cdef f64v hessian, t, u, height, highest = splat(-INFINITY)
    cdef double half = 0.5 * screen.curvature
    cdef double needed = bar * half * half - (screen.error + 1e-14 * fabs(bar) * half * half)
    cdef Py_ssize_t i
    for i in range(start, stop):
        hessian = (<const f64v*>bins.hessian)[i]
        t = ((<const f64v*>bins.gradient)[i] + screen.shift) + hessian * screen.tilt
        u = hessian + (bins.extra.hessian - 0.5 * node.sums.hessian)
        height = t * t + (u * bar) * u
        if checks_rows:
            height = lane_min(height - needed, row_slack((<const f64v*>bins.count)[i], bins, node, rules))
        highest = lane_max(height, highest)
    return any_lane(is_below(splat(0 if checks_rows else needed), highest))


cdef double best_gain(
    const Candidates* bins, Py_ssize_t start, Py_ssize_t stop, const Node* node, const Rules* rules, int sign
) noexcept nogil:
    """The best gain among allowed candidates in these vectors, with its position in its lowest bits, or 0."""
    cdef f64v gradient, hessian, right_gradient, right_hessian, left, right, gain, best = splat(0)
    cdef i64v refused, position = <int64_t>(POSITION_MASK - start * LANES) - lane_numbers()
    cdef Py_ssize_t i
    for i in range(start, stop):
        gradient = (<const f64v*>bins.gradient)[i] + bins.extra.gradient
        hessian = (<const f64v*>bins.hessian)[i] + bins.extra.hessian
        right_gradient = node.sums.gradient - gradient
        right_hessian = node.sums.hessian - hessian
        left = leaf_value(gradient, hessian + rules.l2, node, rules)
        right = leaf_value(right_gradient, right_hessian + rules.l2, node, rules)
        gain = (
            descent(gradient, hessian + rules.l2, left, node, rules)
            + descent(right_gradient, right_hessian + rules.l2, right, node, rules)
            - leaf_cost(node, rules)
        )
        refused = is_below(
            lane_min(
                lane_min(row_slack((<const f64v*>bins.count)[i], bins, node, rules), (right - left) * <double>sign),
                lane_min(hessian, right_hessian) - rules.least_hessian,
            ),
            splat(0),
        )
        gain = lane_doubles(lane_bits(gain) & ~<int64_t>POSITION_MASK | position)
        best = lane_max(choose(refused, splat(0), gain), best)
        position = position - <int64_t>LANES
    return largest_lane(best)


cdef double scan(const Candidates* bins, const Node* node, const Rules* rules, int sign, double gain) noexcept nogil:
    """The `best_gain` of all the candidates, unless it is below `gain`."""
    cdef Screen screen = screen_for(bins, node, rules)
    cdef double rows, best = 0, bar = bar_for(gain, &screen, node, rules)
    cdef bint is_hopeful
    cdef double most = node.sums.count - rules.least_count - bins.extra.count
    cdef Py_ssize_t i, start = 0, stop, n = bins.n_cells // LANES
    if node.sums.count < 8 * rules.least_count:  # many stretches then leave too few rows on one side
        for i in range((n - 1) // STRETCH, 0, -1):
            rows = bins.count[i * STRETCH * LANES - 1] + bins.extra.count
            start += STRETCH * (rows < rules.least_count)
            n = i * STRETCH if rows > node.sums.count - rules.least_count else n
    while start < n:
        stop = min(start + STRETCH, n)
        for i in range(3 * STRETCH * LANES // 8):
            prefetch(bins.upcoming + 3 * LANES * start + 8 * i)
        if start and bins.count[start * LANES - 1] >= rules.least_count and bins.count[stop * LANES - 1] <= most:
            is_hopeful = may_reach(bins, start, stop, node, rules, &screen, bar, False)
        else:
            is_hopeful = may_reach(bins, start, stop, node, rules, &screen, bar, True)
        if is_hopeful:
            best = max(best, best_gain(bins, start, stop, node, rules, sign))
            bar = bar_for(max(gain, best), &screen, node, rules)
        start = stop
    return best


cdef bint is_better(const Split* split, const Split* best) noexcept nogil:
    if split.gain != best.gain:
        return split.gain > best.gain
    if split.feature != best.feature:
        return split.feature < best.feature
    return split.feature != NONE and split.bin < best.bin


cdef inline Candidates candidates_in(const double* cells, Py_ssize_t n_cells, int n_planes) noexcept nogil:
    cdef Candidates bins
    bins.gradient, bins.hessian, bins.count = cells, cells + n_cells, cells + (n_planes - 1) * n_cells
    bins.n_cells, bins.upcoming = n_cells, cells
    bins.extra = Sums(-0.0, -0.0, -0.0)  # adding this changes nothing, so the compiler drops it
    return bins


cdef inline Sums sums_at(const Candidates* bins, Py_ssize_t i) noexcept nogil:
    return Sums(
        bins.gradient[i] + bins.extra.gradient, bins.hessian[i] + bins.extra.hessian, bins.count[i] + bins.extra.count
    )


cdef inline Sums sums_in(const Candidates* bins, Py_ssize_t i) noexcept nogil:
    """One bin's own sums."""
    if i == 0:
        return sums_at(bins, 0)
    return Sums(
        bins.gradient[i] - bins.gradient[i - 1],
        bins.hessian[i] - bins.hessian[i - 1],
        bins.count[i] - bins.count[i - 1],
    )


cdef inline bint improve(
    const Candidates* bins, const Node* node, const Rules* rules, int number, int sign, Split* best
) noexcept nogil:
    """Put the best of the candidates in `best` if it is better. Missing values go to the larger child."""
    cdef int64_t found = bits_of(scan(bins, node, rules, sign, best.gain))
    if not found:
        return False
    cdef Split split
    memset(&split, 0, sizeof(Split))
    split.gain = from_bits(found & ~<int64_t>POSITION_MASK)
    split.feature = number
    split.bin = POSITION_MASK - (found & POSITION_MASK)
    if split.gain <= 0 or not is_better(&split, best):
        return False
    split.left = sums_at(bins, split.bin)
    split.missing_left = 2 * split.left.count > node.sums.count
    best[0] = split
    return True


cdef int compare_categories(const void* first, const void* second) noexcept nogil:
    cdef const Category* a = <const Category*>first
    cdef const Category* b = <const Category*>second
    return a.bin - b.bin if a.ratio == b.ratio else 1 if a.ratio > b.ratio else -1


cdef double least_support(const Candidates* bins, const Rules* rules, int n_bins) noexcept nogil:
    """The rows that a category needs in a node to be placed on its own: rarer ones mostly fit noise.

    It is at most half the average category's, so that many small ones of like size are still told apart.
    """
    cdef double rows = 0, n_present = 0
    cdef int bin
    if n_bins <= FEW_CATEGORIES:
        return 1
    for bin in range(n_bins + 1):
        rows += sums_in(bins, bin).count
        n_present += sums_in(bins, bin).count > 0
    return max(1.0, min(5 * (rules.least_count - 1), 0.5 * rows / n_present))


cdef inline bint improve_with_prior(
    Candidates bins, Node node, Rules rules, double prior, int number, Split* best
) noexcept nogil:
    """As `improve`, with `prior` more hessian in each child that pulls it toward the node's value."""
    cdef Candidates padded = bins
    padded.extra = Sums(-prior * node.value, prior, 0)
    node.sums.gradient += 2 * padded.extra.gradient
    node.sums.hessian += 2 * prior
    rules.least_hessian += prior
    if not improve(&padded, &node, &rules, number, 0, best):
        return False
    best.left = sums_at(&bins, best.bin)
    return True


cdef void search_categories(
    const Candidates* bins, const Node* node, const Rules* rules, int n_bins, int number, Split* best
) noexcept nogil:
    """Order the categories by G / H: the best subset is then a prefix (Fisher, 1958)."""
    cdef Category order[MOST_CATEGORIES]
    cdef double running[3][MOST_CATEGORIES]
    cdef Sums own, total = Sums(0, 0, 0), rest = Sums(0, 0, 0)
    cdef double support = least_support(bins, rules, n_bins)
    # The best of many subsets fits noise, so each category and child is drawn toward the node by this much hessian.
    # It is whole, as the sums are, so that adding it and taking it away is exact.
    cdef double prior_rows = min(10 * (rules.least_count - 1), MOST_PRIOR_ROWS) * (n_bins > FEW_CATEGORIES)
    cdef double prior = rint(prior_rows * node.sums.hessian / node.sums.count)
    cdef double mean = node.sums.gradient / node.sums.hessian
    cdef int bin, i, n = 0
    for bin in range(n_bins + 1):
        own = sums_in(bins, bin)
        if own.count < support or bin == n_bins:
            rest = Sums(rest.gradient + own.gradient, rest.hessian + own.hessian, rest.count + own.count)
            own = rest if bin == n_bins else Sums(0, 0, 0)
        if own.count > 0:
            order[n] = Category((own.gradient + prior * mean) / (max(own.hessian, 0.5) + prior), bin)
            n += 1
    qsort(order, n, sizeof(Category), compare_categories)
    cdef Candidates ordered = candidates_in(&running[0][0], MOST_CATEGORIES, 3)
    ordered.n_cells = (n + 7) // 8 * 8
    for i in range(ordered.n_cells):
        if i < n:
            own = rest if order[i].bin == n_bins else sums_in(bins, order[i].bin)
            total = Sums(total.gradient + own.gradient, total.hessian + own.hessian, total.count + own.count)
        running[0][i], running[1][i], running[2][i] = total.gradient, total.hessian, total.count
    if not improve_with_prior(ordered, node[0], rules[0], prior, number, best):
        return
    best.is_categorical = True
    for i in range(n):
        if order[i].bin == n_bins:
            best.missing_left = i <= best.bin
    # A category that is rare in the node, or absent, goes with the missing values.
    for bin in range(n_bins):
        if best.missing_left and sums_in(bins, bin).count < support:
            best.categories[bin >> 5] |= 1U << (bin & 31)
    for i in range(best.bin + 1):
        bin = order[i].bin
        if bin < n_bins:
            best.categories[bin >> 5] |= 1U << (bin & 31)


cdef inline bint search_thresholds(
    Candidates bins, Sums missing, const Node* node, const Rules* rules, int number, int sign, Split* best
) noexcept nogil:
    """Try each candidate with the missing values on the right, then on the left. True if `best` changed."""
    cdef bint is_improved = improve(&bins, node, rules, number, sign, best)
    if missing.count == 0:
        return is_improved
    if is_improved:
        best.missing_left = False
    bins.extra = missing
    if improve(&bins, node, rules, number, sign, best):
        best.missing_left = is_improved = True
    return is_improved


cdef void search_drawn(
    const Candidates* bins, const Node* node, const Rules* rules, int n_bins, int number, int sign, uint64_t key,
    Split* best,
) noexcept nogil:
    """Try a few random thresholds, and the one that parts the missing values from the others."""
    cdef int i, n_drawn = rules.most_thresholds
    cdef int drawn[MOST_DRAWN]
    cdef double running[3][MOST_DRAWN]
    cdef Sums missing = sums_in(bins, n_bins)
    cdef Candidates few = candidates_in(&running[0][0], MOST_DRAWN, 3)
    few.n_cells = (n_drawn + 8) // 8 * 8
    draw_bins(bins.count, n_bins, max(rules.least_count - missing.count, 1.0), mix(key, number), n_drawn, drawn)
    for i in range(few.n_cells):
        if i >= n_drawn:
            drawn[i] = n_bins - 1
        running[0][i] = bins.gradient[drawn[i]]
        running[1][i] = bins.hessian[drawn[i]]
        running[2][i] = bins.count[drawn[i]]
    if search_thresholds(few, missing, node, rules, number, sign, best):
        best.bin = drawn[best.bin]


cdef void search_feature(
    const Node* node,
    const Rules* rules,
    const Feature* feature,
    int number,
    int sign,
    uint64_t key,
    const double* cells,
    const double* upcoming,
    int n_planes,
    Split* best,
) noexcept nogil:
    """Replace `best` by feature `number`'s best split, if that is better. `sign` is its constraint.

    `key` is the node's, for drawing thresholds.
    """
    cdef Candidates bins = candidates_in(cells, feature.n_cells, n_planes)
    if feature.is_categorical:
        search_categories(&bins, node, rules, feature.n_bins, number, best)
    elif 0 < rules.most_thresholds < min(feature.n_bins - 1, MOST_DRAWN):
        search_drawn(&bins, node, rules, feature.n_bins, number, sign, key, best)
    else:
        bins.upcoming = upcoming
        search_thresholds(bins, sums_in(&bins, feature.n_bins), node, rules, number, sign, best)
