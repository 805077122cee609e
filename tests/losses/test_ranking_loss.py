import functools
import itertools

import numpy as np
import pytest
from loss_cases import derivatives, draw_case, every_result
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from scipy.special import expit
from sklearn.metrics import ndcg_score

from fastgbdt.losses import LambdaRank, Target
from fastgbdt.parallel.reducer import ALONE, run_shards


def weighted_pairs(target, score, ndcg_at):
    """Every pair's better row, worse row and weight, from swapping the two and measuring NDCG again."""
    pairs = []
    for query in np.unique(target.groups):
        rows = np.flatnonzero(target.groups == query)
        rows = rows[np.lexsort((target.y[rows], -score[rows]))]
        gains = 2 ** target.y[rows] - 1
        discounts = (np.arange(len(rows)) < ndcg_at) / np.log2(np.arange(len(rows)) + 2)
        found = []
        for i, j in itertools.permutations(range(len(rows)), 2):
            if gains[i] > gains[j]:
                swapped = gains.copy()
                swapped[[i, j]] = gains[[j, i]]
                change = abs((swapped - gains) @ discounts) / (np.sort(gains)[::-1] @ discounts)
                gap = 0.01 + abs(score[rows[i]] - score[rows[j]]) if np.ptp(score[rows]) else 1
                found.append((rows[i], rows[j], change / gap))
        pull = 2 * sum(weight * expit(score[worse] - score[better]) for better, worse, weight in found)
        pairs += [
            (*pair, weight * np.log2(1 + pull) / pull * target.weights[rows].mean())
            for *pair, weight in found
        ]
    return map(np.array, zip(*pairs, strict=True))


@pytest.mark.parametrize("ndcg_at", [1, 5, 1000])
@pytest.mark.parametrize("blur", [np.positive, np.round, np.zeros_like])
def test_derivatives_and_value_match_brute_force(ndcg_at, blur):
    case = draw_case("lambdarank", 300)
    target, score = case.target, blur(case.scores[0])
    target.groups[:135] = 40
    target.y[target.groups == 3] = 0
    bound = LambdaRank(ndcg_at).bind(target, ALONE, 1)

    better, worse, weights = weighted_pairs(target, score, ndcg_at)
    wrong = expit(score[worse] - score[better])
    add = functools.partial(np.bincount, minlength=len(score))
    gradients, hessians = derivatives(bound, score[None])
    pulls, curvatures = weights * wrong, weights * wrong * (1 - wrong)
    assert_allclose(gradients[0], add(worse, pulls) - add(better, pulls), atol=1e-12)
    assert_allclose(hessians[0], add(worse, curvatures) + add(better, curvatures), atol=1e-12)

    queries = [target.groups == query for query in np.unique(target.groups)]
    each = [
        ndcg_score([2 ** target.y[rows] - 1], [score[rows]], k=ndcg_at) if target.y[rows].any() else 1
        for rows in queries
    ]
    expected = np.average(each, weights=[target.weights[rows].mean() for rows in queries])
    assert 1 - bound.value(score[None]) == pytest.approx(expected)


def test_searches_minimise_the_loss_over_pairs():
    case = draw_case("lambdarank")
    better, worse, weights = weighted_pairs(case.target, case.scores[0], 5)

    def best_multiple(direction):
        def loss(step):
            score = case.scores[0] + step * direction
            return weights @ np.logaddexp(0, score[worse] - score[better])

        return minimize_scalar(loss).x

    bound = case.bind()
    assert bound.search_line(case.scores, 0, case.direction) == pytest.approx(
        best_multiple(case.direction), 1e-5
    )
    assert best_multiple(bound.search_leaves(case.scores, 0, case.leaves, 5)[case.leaves]) == pytest.approx(
        1, 1e-5
    )


def test_queries_may_be_interleaved_or_each_in_one_shard():
    case = draw_case("lambdarank")
    order = np.argsort(case.target.groups, kind="stable")
    cut = np.count_nonzero(case.target.groups < 6)
    results = run_shards(
        [functools.partial(every_result, case.take(rows)) for rows in np.split(order, [cut])]
    )
    by_row, together = every_result(case)
    assert_array_equal(np.concatenate([result[0] for result in results], axis=1), by_row[:, order])
    assert_array_equal(results[1][1], together)


def test_scores_that_are_not_finite_do_not_hang():
    case = draw_case("lambdarank")
    case.scores[0, ::3], case.scores[0, 1::7] = np.nan, np.inf
    assert 0 <= case.bind().value(case.scores) <= 1
    assert np.isnan(derivatives(case.bind(), case.scores)[0]).any()


def test_groups_are_required():
    with pytest.raises(ValueError, match="requires groups"):
        LambdaRank().check(Target(np.zeros(3)))


def test_a_query_with_too_many_pairs_is_refused():
    target = Target(np.arange(50_000) % 3.0, groups=np.zeros(50_000, np.int64))
    with pytest.raises(ValueError, match=r"on a query of 50,000 rows .* Lower it to 10000 or less"):
        LambdaRank(10**9).bind(target, ALONE, 1)


def test_queries_in_separate_batches_get_what_each_gets_alone():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(4), [5, 8200, 8200, 5])  # the third takes the pairs past one batch
    y, scores = rng.integers(3, size=len(groups)) * 1.0, rng.normal(size=(1, len(groups)))

    def gradients(rows):
        bound = LambdaRank(10**6).bind(Target(y[rows], groups=groups[rows]), ALONE, 1)
        return derivatives(bound, scores[:, rows])[0]

    assert_array_equal(gradients(groups >= 0), np.hstack([gradients(groups < 2), gradients(groups >= 2)]))


def test_only_the_queries_that_span_shards_are_shared():
    random = np.random.default_rng(0)
    target = Target(random.integers(0, 4, 200).astype(float), groups=np.arange(200, dtype=np.int32) // 10)
    scores = random.normal(size=(1, 200))

    def outcome(rows, reducer):
        bound = LambdaRank().bind(target.take(rows), reducer, 1)
        own, gradients = scores.take(rows, axis=1), np.empty((1, len(rows)))
        bound.fill_gradients(own, gradients, None)
        return gradients[0], bound.value(own), len(bound._whole(rows))

    parts = np.split(np.arange(200), [53, 120])
    gradients, values, n_ranked = zip(
        *run_shards([functools.partial(outcome, rows) for rows in parts]), strict=True
    )
    expected, value, _ = outcome(np.arange(200), ALONE)
    assert_array_equal(np.concatenate(gradients), expected)
    assert set(values) == {value}
    assert n_ranked == (60, 70, 90)
