"""Rounding gradients to integers costs no accuracy, whatever their range."""

import numpy as np
import oracle
import pytest
from fitting import as_classes, edges_of, fingerprint, fit, mixed_table, start
from numpy.testing import assert_allclose
from scipy import sparse

from fastgbdt.boosting import growth

N = 10_000  # rows to train on, enough for narrow words to be tried, and as many to test on


def plain_data(n=2 * N):
    random = np.random.default_rng(0)
    X = random.normal(size=(n, 4))
    signal = np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2]
    return random, X, signal, signal + 0.3 * random.normal(size=n)


def both_scores(X, y, n_classes=None, weights=None, rounds=40, rate=0.3, max_bins=63):
    """Our scores and the oracle's on the second half of the rows, from a fit to the first."""
    n = len(y) // 2
    weights = None if weights is None else weights[:n]
    least_hessian = (
        1e-3 if weights is None or not (weights % 1).any() else 1e-3 * np.exp(np.log(weights).mean())
    )
    options = {"max_iter": rounds, "learning_rate": rate, "max_leaf_nodes": 12, "max_bins": max_bins}
    model = fit(X[:n], y[:n], n_classes=n_classes, weights=weights, **options)
    rules, edges = (
        oracle.Rules(max_leaves=12, least_hessian=least_hessian),
        edges_of(X[:n], max_bins, weights),
    )
    expected = oracle.fit(
        X[:n],
        y[:n],
        X[n:],
        edges,
        n_classes=n_classes,
        weights=weights,
        rounds=rounds,
        rate=rate,
        rules=rules,
    )
    return model.decision_function(X[n:]), expected[0]


def assert_squared_error_holds(X, y, ordinary, weights=None, **options):
    ours, oracles = ((scores - y[N:]) ** 2 for scores in both_scores(X, y, weights=weights, **options))
    test_weights = None if weights is None else weights[N:]
    assert np.average(ours, weights=test_weights) <= 1.01 * np.average(oracles, weights=test_weights)
    assert ours[ordinary[N:]].mean() <= 1.01 * oracles[ordinary[N:]].mean()


def assert_log_loss_holds(X, y, **options):
    labels = y[len(y) // 2 :]
    ours, oracles = (np.logaddexp(0, (1 - 2 * labels) * scores) for scores in both_scores(X, y, 2, **options))
    assert ours.mean() <= 1.01 * oracles.mean()
    assert ours[labels == 0].mean() <= 1.01 * oracles[labels == 0].mean()


@pytest.mark.parametrize("weighted", [False, True])
def test_outliers_at_a_thousand_times_the_scale(weighted):
    random, X, _, y = plain_data()
    is_outlier = random.random(len(y)) < 0.02
    weights = random.uniform(0.5, 2, len(y)) if weighted else None
    assert_squared_error_holds(X, np.where(is_outlier, 1000 * y, y), ~is_outlier, weights)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("size", [1e3, 1e6])
def test_a_learnable_group_with_a_far_larger_target(size, weighted):
    random, X, _, y = plain_data()
    X[:, 3] = random.random(len(y)) < 0.02
    weights = random.uniform(0.5, 2, len(y)) if weighted else None
    assert_squared_error_holds(X, np.where(X[:, 3], size, y), X[:, 3] == 0, weights, rate=0.5)


def test_weights_spread_over_twelve_orders_of_magnitude():
    random, X, _, y = plain_data()
    weights = 10 ** random.uniform(-6, 6, len(y))
    assert_squared_error_holds(X, y, weights < 1, weights)


def test_a_few_rows_that_outweigh_the_rest_by_twelve_orders_of_magnitude():
    _, X, _, y = plain_data()
    X[:, 3], weights = 0, np.ones(len(y))
    X[::400], y[::400], weights[::400] = 9, 2, 1e12
    assert_squared_error_holds(X, y, weights == 1, weights)


def test_ordinary_classes():
    _, X, _, y = plain_data()
    assert_log_loss_holds(X, (y > 0).astype(int), rate=0.1)


def test_one_positive_in_ten_thousand():
    _, X, _, y = plain_data(120_000)
    assert_log_loss_holds(X, (y > np.quantile(y, 0.9999)).astype(int), rounds=15, rate=0.1)


def test_classes_that_separate_perfectly():
    _, X, _, _ = plain_data()
    X = X.round(1)
    assert_log_loss_holds(X, ((X[:, 0] > 0) ^ (X[:, 1] > 0.5)).astype(int), rounds=60, rate=0.5, max_bins=255)


def test_narrow_words_serve_an_ordinary_fit_and_give_way_in_a_hard_one():
    _, X, _, y = plain_data(N)
    heavy = np.where(np.arange(N) < 3, 1e12, 1.0)
    fits = [start(X, y > 0, n_classes=2, weights=weights, max_iter=3).run() for weights in (None, heavy)]
    assert [model.extras["wide_words"].tolist() for model in fits] == [[False], [True]]


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("factor", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e9), (1e-89, 0), (-1e89, 0)])
def test_predictions_move_with_the_target(factor, shift, weighted):
    random, X, _, y = plain_data(N)
    weights = random.uniform(0.5, 2, N) if weighted else None
    moved = fit(X, y * factor + shift, weights=weights, max_iter=20).predict(X)
    assert_allclose((moved - shift) / factor, fit(X, y, weights=weights, max_iter=20).predict(X), atol=1e-5)


@pytest.mark.parametrize("factor", [1e-12, 1e12])
def test_the_scale_of_the_weights_does_not_matter(factor):
    random, X, _, y = plain_data(3000)
    weights = random.uniform(0.5, 2, len(y))
    first, second = (fit(X, y > 0, n_classes=2, weights=weights * k, max_iter=20) for k in (1, factor))
    assert_allclose(first.decision_function(X), second.decision_function(X), atol=1e-8)


@pytest.mark.parametrize("n_classes", [None, 2])
def test_weights_count_as_repeated_rows(n_classes):
    random, X, _, y = plain_data(1000)
    y, repeats = y > 0 if n_classes else y, random.integers(1, 4, len(y))
    options = {"n_classes": n_classes, "max_iter": 10, "min_samples_leaf": 1, "min_child_weight": 1.0}
    weighted = fit(X, y, weights=repeats.astype(float), **options)
    repeated = fit(X.repeat(repeats, axis=0), y.repeat(repeats), **options)
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("n_rows", [500, N])
def test_rounding_error_is_never_taken_for_a_split(n_rows):
    random, X, _, _ = plain_data(n_rows)
    X[:, 0] = X[:, 0] > 0
    model = fit(X, 0.1 + X[:, 0] / 3, weights=random.uniform(0.5, 2, n_rows), max_iter=3)
    assert np.diff(model.forest.tree_starts).tolist() == [3, 3, 3]


@pytest.mark.parametrize("factor", [1e-300, 1e-100, 1e100, 1e305])
def test_sizes_whose_gains_float64_cannot_hold_are_refused(factor):
    _, X, _, y = plain_data(100)
    with pytest.raises(ValueError, match="largest magnitude in y"):
        fit(X, y * factor)
    with pytest.raises(ValueError, match="largest magnitude in sample_weight"):
        fit(X, y, weights=np.full(100, factor))


@pytest.mark.filterwarnings("ignore:overflow")
@pytest.mark.parametrize("max_iter", [2, 5])
def test_a_diverging_fit_names_the_learning_rate(max_iter):
    _, X, _, y = plain_data(100)
    with pytest.raises(ValueError, match="Lower learning_rate"):
        fit(X, y, learning_rate=1e200, max_iter=max_iter)


@pytest.mark.parametrize("storage", ["bytes", "shorts", "sparse"])
@pytest.mark.parametrize("n_threads", [1, 3])
@pytest.mark.parametrize("n_classes", [3, 7])
def test_roots_built_together_equal_roots_built_apart(storage, n_threads, n_classes, monkeypatch):
    X, y = mixed_table(3 * N)
    y = as_classes(y, n_classes)
    # One class has a single row, which takes its words from narrow to wide while the others' stay.
    y[np.flatnonzero(y == 1)[1:]] = 0
    if storage == "sparse":
        X = sparse.hstack(
            [np.nan_to_num(X), sparse.random_array((3 * N, 40), density=0.02, random_state=0)]
        ).tocsr()
    options = {"n_classes": n_classes, "max_iter": 4, "max_bins": 600 if storage == "shorts" else 255}
    together = fit(X, y, n_threads=n_threads, **options)
    monkeypatch.setattr(growth, "JOINT_TREES", 1)
    assert set(together.extras["wide_words"]) == {False, True}
    assert fingerprint(together) == fingerprint(fit(X, y, **options))
