"""Find the best split of a node from the running sums of its histogram.

`_objective.pxd` defines the gain. Ties go to the lowest feature, then the lowest bin.
"""

from libc.math cimport rint
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memset

from fastgbdt._objective cimport Rules, descent, leaf_cost, leaf_value, magnitude
from fastgbdt._platform cimport prefetch
from fastgbdt._random cimport mix
from fastgbdt._rounding cimport COUNTED, NARROW, WIDE
from fastgbdt._running_sums cimport FLOATS, Lanes, Running, lanes_at, sums_at
from fastgbdt._screen cimport (
    Screen,
    any_at_least,
    bar_for,
    f32v,
    float_max,
    float_splat,
    highest,
    largest_float,
    screen_for,
)
from fastgbdt._simd cimport (
    LANES,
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
from fastgbdt._tree cimport NONE, Feature, Node, Split, Sums, joined, rest_of


cdef extern from "_inline.h":
    pass


cdef enum:
    # A gain's lowest bits give way to its position, so that one maximum finds both. Gains that agree in
    # the remaining 28 bits tie, which keeps the last rounding error from choosing among equal splits.
    POSITION_MASK = 0xFFFFFF
    STRETCH = 32 // LANES  # vectors of candidates that are screened together
    MOST_STRETCHES = 8  # that are compared before any is worked out exactly
    FEW_CELLS = 8  # the fewest there can be, which cost less to work out than to screen
    MOST_CATEGORIES = 256
    MOST_DRAWN = 256
    FEW_CATEGORIES = 12  # these have too few subsets to overfit by
    MOST_PRIOR_ROWS = 200


cdef struct Candidates:
    # Candidate i sends left the rows in these running sums at i, and those in `extra`.
    Running sums
    Sums extra
    const double* upcoming  # sums to prefetch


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


cdef inline double best_gain(
    int form, const Candidates* bins, Py_ssize_t start, Py_ssize_t stop, const Node* node, const Rules* rules, int sign
) noexcept nogil:
    """The best gain among allowed candidates in these vectors, with its position in its lowest bits, or 0."""
    cdef f64v gradient, hessian, right_gradient, right_hessian, left, right, gain, best = splat(0)
    cdef i64v refused, position = <int64_t>(POSITION_MASK - start * LANES) - lane_numbers()
    cdef Lanes sums
    cdef Py_ssize_t i
    for i in range(start, stop):
        sums = lanes_at(form, &bins.sums, i)
        gradient, hessian = sums.gradient + bins.extra.gradient, sums.hessian + bins.extra.hessian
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
                lane_min(row_slack(sums.count, bins, node, rules), (right - left) * <double>sign),
                lane_min(hessian, right_hessian) - rules.least_hessian,
            ),
            splat(0),
        )
        gain = lane_doubles(lane_bits(gain) & ~<int64_t>POSITION_MASK | position)
        best = lane_max(choose(refused, splat(0), gain), best)
        position = position - <int64_t>LANES
    return largest_lane(best)


cdef inline double scan_stretches(
    int form, const Candidates* bins, Py_ssize_t start, Py_ssize_t stop, const Screen* screen, const Node* node,
    const Rules* rules, int sign, double gain,
) noexcept nogil:
    """As `scan`, for vectors of which only the first and last stretches may leave too few rows on a side."""
    cdef f32v heights[MOST_STRETCHES]
    cdef f32v top = float_splat(0)
    cdef int n_planes = 3 if form == FLOATS else 1 + (form == WIDE)
    cdef Py_ssize_t i, turn, line, first, n = (stop - start + STRETCH - 1) // STRETCH
    for i in range(n):
        first = start + i * STRETCH
        for line in range(n_planes * STRETCH * LANES // 8):
            prefetch(bins.upcoming + n_planes * LANES * first + 8 * line)
        if 0 < i < n - 1:
            heights[i] = highest(form, &bins.sums, first, first + STRETCH, screen, False)
        else:
            heights[i] = highest(form, &bins.sums, first, min(first + STRETCH, stop), screen, True)
        top = float_max(heights[i], top)
    if not any_at_least(top, bar_for(gain, screen, node, rules)):
        return 0
    # The highest goes first, since its gain usually rules out the others.
    cdef float peak = largest_float(top)
    cdef Py_ssize_t leader = 0
    cdef double best = 0
    for i in range(n):
        leader = i if any_at_least(heights[i], peak) else leader
    for turn in range(leader, leader + n):
        i = turn - n * (turn >= n)
        if any_at_least(heights[i], bar_for(max(gain, best), screen, node, rules)):
            first = start + i * STRETCH
            best = max(best, best_gain(form, bins, first, min(first + STRETCH, stop), node, rules, sign))
    return best


cdef inline double scan_as(
    int form, const Candidates* bins, const Node* node, const Rules* rules, int sign, double gain
) noexcept nogil:
    cdef Screen screen = screen_for(form, bins.extra, node, rules)
    cdef double rows, best = 0
    cdef Py_ssize_t i, end, start = 0, stop = bins.sums.n_cells // LANES
    for i in range((stop - 1) // STRETCH, 0, -1):
        rows = sums_at(form, &bins.sums, i * STRETCH * LANES - 1).count + bins.extra.count
        start += STRETCH * (rows < rules.least_count)
        stop = i * STRETCH if rows > node.sums.count - rules.least_count else stop
    while start < stop:
        end = min(start + MOST_STRETCHES * STRETCH, stop)
        best = max(best, scan_stretches(form, bins, start, end, &screen, node, rules, sign, max(gain, best)))
        start = end
    return best


cdef double scan(const Candidates* bins, const Node* node, const Rules* rules, int sign, double gain) noexcept nogil:
    """The `best_gain` of all the candidates, unless it is below `gain`."""
    if bins.sums.n_cells <= FEW_CELLS:
        return best_gain(bins.sums.form, bins, 0, FEW_CELLS // LANES, node, rules, sign)
    if bins.sums.form == FLOATS:
        return scan_as(FLOATS, bins, node, rules, sign, gain)
    if bins.sums.form == COUNTED:
        return scan_as(COUNTED, bins, node, rules, sign, gain)
    if bins.sums.form == NARROW:
        return scan_as(NARROW, bins, node, rules, sign, gain)
    return scan_as(WIDE, bins, node, rules, sign, gain)


cdef bint is_better(const Split* split, const Split* best) noexcept nogil:
    if split.gain != best.gain:
        return split.gain > best.gain
    if split.feature != best.feature:
        return split.feature < best.feature
    return split.feature != NONE and split.bin < best.bin


cdef inline Candidates candidates_in(Running sums) noexcept nogil:
    return Candidates(sums, Sums(0, 0, 0), sums.cells)


cdef inline void put_sums(const Running* floats, Py_ssize_t i, Sums sums) noexcept nogil:
    cdef double* cell = floats.cells + i
    cell[0], cell[floats.n_cells], cell[2 * floats.n_cells] = sums.gradient, sums.hessian, sums.count


cdef inline Sums left_sums(const Candidates* bins, Py_ssize_t i) noexcept nogil:
    return joined(sums_at(bins.sums.form, &bins.sums, i), bins.extra)


cdef inline Sums sums_in(const Candidates* bins, Py_ssize_t i) noexcept nogil:
    """One bin's own sums."""
    cdef Sums sums = sums_at(bins.sums.form, &bins.sums, i)
    return rest_of(sums, sums_at(bins.sums.form, &bins.sums, i - 1)) if i else sums


cdef bint improve(
    const Candidates* bins, const Node* node, const Rules* rules, int number, int sign, Split* best
) noexcept nogil:
    """Put the best of the candidates in `best` if it is better. Missing values go to the larger child."""
    cdef int64_t found = bits_of(scan(bins, node, rules, sign, best.gain))
    cdef double gain = from_bits(found & ~<int64_t>POSITION_MASK)
    if gain < best.gain or gain <= 0:
        return False
    cdef Split split
    memset(&split, 0, sizeof(Split))
    split.gain, split.feature, split.bin = gain, number, POSITION_MASK - (found & POSITION_MASK)
    if not is_better(&split, best):
        return False
    split.left = left_sums(bins, split.bin)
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
    best.left = left_sums(&bins, best.bin)
    return True


cdef void search_categories(
    const Candidates* bins, const Node* node, const Rules* rules, int n_bins, int number, Split* best
) noexcept nogil:
    """Order the categories by G / H: the best subset is then a prefix (Fisher, 1958)."""
    cdef Category order[MOST_CATEGORIES]
    cdef double running[3 * MOST_CATEGORIES]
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
            rest = joined(rest, own)
            own = rest if bin == n_bins else Sums(0, 0, 0)
        if own.count > 0:
            order[n] = Category((own.gradient + prior * mean) / (max(own.hessian, 0.5) + prior), bin)
            n += 1
    qsort(order, n, sizeof(Category), compare_categories)
    cdef Candidates ordered = candidates_in(Running(FLOATS, 3, (n + 7) // 8 * 8, &running[0]))
    for i in range(ordered.sums.n_cells):
        if i < n:
            total = joined(total, rest if order[i].bin == n_bins else sums_in(bins, order[i].bin))
        put_sums(&ordered.sums, i, total)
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
    cdef double running[3 * MOST_DRAWN]
    cdef Sums missing = sums_in(bins, n_bins)
    cdef Candidates few = candidates_in(Running(FLOATS, 3, (n_drawn + 8) // 8 * 8, &running[0]))
    cdef double least_count = max(rules.least_count - missing.count, 1.0)
    draw_bins(bins.sums.form, &bins.sums, n_bins, least_count, mix(key, number), n_drawn, drawn)
    for i in range(few.sums.n_cells):
        if i >= n_drawn:
            drawn[i] = n_bins - 1
        put_sums(&few.sums, i, sums_at(bins.sums.form, &bins.sums, drawn[i]))
    if search_thresholds(few, missing, node, rules, number, sign, best):
        best.bin = drawn[best.bin]


cdef void search_feature(
    const Node* node,
    const Rules* rules,
    const Feature* feature,
    int number,
    int sign,
    uint64_t key,
    const Running* sums,
    const double* upcoming,
    Split* best,
) noexcept nogil:
    """Replace `best` by feature `number`'s best split, if that is better. `sign` is its constraint.

    `key` is the node's, for drawing thresholds.
    """
    cdef Candidates bins = candidates_in(sums[0])
    if feature.is_categorical:
        search_categories(&bins, node, rules, feature.n_bins, number, best)
    elif 0 < rules.most_thresholds < min(feature.n_bins - 1, MOST_DRAWN):
        search_drawn(&bins, node, rules, feature.n_bins, number, sign, key, best)
    else:
        bins.upcoming = upcoming
        search_thresholds(bins, sums_in(&bins, feature.n_bins), node, rules, number, sign, best)
