"""Histograms, splits, trees and fits against the float64 oracle."""

import numpy as np
import oracle
import pytest
from fitting import as_classes, edges_of, fit, mixed_table, start
from numpy.testing import assert_allclose
from scipy import sparse

from fastgbdt.boosting import growth


def first_trees(X, y, rules, weights=None, n_threads=1, max_bins=255):
    """Our first tree, as a model, and the oracle's."""
    model = fit(
        X,
        y,
        weights=weights,
        n_threads=n_threads,
        max_iter=1,
        learning_rate=1.0,
        max_bins=max_bins,
        max_leaf_nodes=rules.max_leaves,
        max_depth=rules.max_depth,
        min_samples_leaf=rules.least_count,
        min_child_weight=rules.least_hessian,
        l1_regularization=rules.l1,
        l2_regularization=rules.l2,
        categorical_features=list(rules.categorical),
    )
    edges = edges_of(X, max_bins, weights)
    hessians = np.ones(len(y)) if weights is None else weights
    gradients = hessians * (np.average(y, weights=weights) - y)
    bins = oracle.to_bins(X, edges)
    tree = oracle.grow(bins, [len(cuts) + 1 for cuts in edges], gradients, hessians, rules)
    return model, tree, np.average(y, weights=weights) + tree.predict(bins)


def split_gains(model):
    nodes = model.forest.nodes
    return np.sort(nodes["gain"][nodes["feature"] >= 0])


@pytest.mark.parametrize(
    "rules",
    [
        oracle.Rules(),
        oracle.Rules(max_leaves=2),
        oracle.Rules(max_leaves=None, max_depth=4),
        oracle.Rules(max_leaves=None, least_count=60),
        oracle.Rules(max_leaves=300, least_count=3),
        oracle.Rules(l2=25.0),
        oracle.Rules(l1=8.0, l2=2.0),
        oracle.Rules(least_count=1, least_hessian=90.0),
    ],
    ids=repr,
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_tree_reaches_the_oracles_gains_and_values(rules, weighted):
    X, y = mixed_table(3000)
    weights = np.random.default_rng(1).uniform(0.2, 3, len(y)) if weighted else None
    model, tree, expected = first_trees(X, y, rules, weights)
    assert_allclose(split_gains(model), np.sort(tree.gains()), rtol=1e-7)
    assert_allclose(model.predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("seed", range(40))
def test_the_screen_hides_no_best_split_at_any_scale(seed):
    """Near-copies of a feature make near ties, and a far group leaves both children a large offset."""
    random = np.random.default_rng(seed)
    n_rows, scale = random.choice([300, 3000, 9000]), 10 ** random.uniform(-8, 8)
    X = random.normal(size=(n_rows, 1)) + 10 ** random.uniform(-3, 0) * random.normal(size=(n_rows, 6))
    X[:, 0] = random.random(n_rows) < 0.5
    X[random.random(n_rows) < 0.1, 2] = np.nan
    y = scale * (10 ** random.uniform(0, 4) * X[:, 0] + np.tanh(X[:, 1]) + random.normal(size=n_rows))
    weights = random.lognormal(0, random.uniform(0, 3), n_rows) if seed % 2 and n_rows < 4096 else None
    rules = oracle.Rules(
        max_leaves=8,
        least_count=random.choice([1, 20]),
        l1=scale * 10 ** random.uniform(-3, 1) * (seed % 3 == 0),
        l2=10 ** random.uniform(-6, 2) * (seed % 4 < 2),
    )
    model, tree, _ = first_trees(X, y, rules, weights)
    assert_allclose(split_gains(model), np.sort(tree.gains()), rtol=1e-6)


@pytest.mark.parametrize("n_smaller", [1, 2000, 4094, 4095, 4096])
@pytest.mark.parametrize("n_larger", [4095, 4096, 4097])
@pytest.mark.parametrize(("form", "n_classes"), [(np.asarray, None), (np.asarray, 2), (sparse.csr_array, 2)])
def test_children_on_either_side_of_a_full_packed_cell(n_smaller, n_larger, form, n_classes):
    random = np.random.default_rng(0)
    X = random.integers(1, 60, (n_smaller + n_larger, 3)) * (random.random((n_smaller + n_larger, 3)) < 0.2)
    X[:, 0] = np.arange(len(X)) < n_smaller
    y = X[:, 1] / 20 + (X[:, 2] > 30) + random.normal(size=len(X))
    y = (y > 1.5) ^ X[:, 0] if n_classes else y + 100 * X[:, 0]
    model = fit(form(X * 1.0), y, n_classes=n_classes, max_iter=2, max_leaf_nodes=5, min_samples_leaf=1)
    rules = oracle.Rules(max_leaves=5, least_count=1)
    expected = oracle.fit(X, y, X, edges_of(X * 1.0), n_classes=n_classes, rounds=2, rules=rules)
    assert_allclose(model.decision_function(X), expected[0], atol=1e-8)


@pytest.mark.parametrize(("max_bins", "n_threads"), [(255, 1), (255, 3), (7, 2), (600, 2)])
def test_every_features_histogram_gives_the_oracles_sums(max_bins, n_threads):
    """Cells overflow many times over at this size, and a tree on one feature reads all of its histogram."""
    X, y = mixed_table(40_000)
    rules = oracle.Rules(max_leaves=12)
    for features in [[0], [4], [5], [6, 7], list(range(8, 15)), list(range(15))]:
        model, tree, expected = first_trees(X[:, features], y, rules, None, n_threads, max_bins)
        assert_allclose(split_gains(model), np.sort(tree.gains()), rtol=1e-7)
        assert_allclose(model.predict(X[:, features]), expected, atol=1e-9)
        nodes = model.forest.nodes
        assert sorted(nodes["count"][nodes["feature"] < 0]) == sorted(
            len(leaf.rows) for leaf in tree.leaves()
        )


@pytest.mark.parametrize("n_classes", [None, 2, 5])
@pytest.mark.parametrize("is_wide", [False, True])
@pytest.mark.parametrize(("form", "n_threads"), [(np.asarray, 1), (np.asarray, 3), (sparse.csr_array, 2)])
def test_crowded_cells_lose_nothing_in_any_kind_of_word(n_classes, is_wide, form, n_threads, monkeypatch):
    random = np.random.default_rng(0)
    X = random.choice(6, (50_000, 5), p=[0.1, 0.6, 0.15, 0.1, 0.04, 0.01]).astype(float)
    X[:, 4] *= random.random(len(X)) < 0.2
    y = as_classes(np.sin(X) @ [1.0, 0.8, 0.6, 0.5, 1.3] + 0.3 * random.normal(size=len(X)), n_classes)
    if is_wide:
        monkeypatch.setattr(growth, "_carry_over", lambda extras, name, fresh: fresh + (fresh.dtype == bool))
    model = fit(form(X), y, n_classes=n_classes, max_iter=2, max_leaf_nodes=6, n_threads=n_threads)
    rules = oracle.Rules(max_leaves=6)
    expected = oracle.fit(X, y, X[:500], edges_of(X, 255), n_classes=n_classes, rounds=2, rules=rules)
    assert_allclose(model.decision_function(X[:500]), expected.T.squeeze(), atol=1e-8)


@pytest.mark.parametrize("n_rows", [4400, 5200, 9000])
def test_two_threads_cells_are_merged_without_overflow(n_rows):
    """Each thread's part fits in a cell, and both together do not. A busy machine shares few rounds."""
    random = np.random.default_rng(0)
    X = random.integers(1, 200, (n_rows, 30)) * (random.random((n_rows, 30)) < 0.03)
    y = as_classes(X.sum(axis=1) + 100 * random.normal(size=n_rows), 2)
    one, two = (
        fit(X.astype(float), y, n_classes=2, max_iter=100, max_leaf_nodes=8, n_threads=n) for n in (1, 2)
    )
    assert one.forest.nodes.tobytes() == two.forest.nodes.tobytes()


@pytest.mark.parametrize("n_features", [1, 7, 16, 31, 32, 33, 70])
def test_every_column_of_every_tile_is_searched(n_features):
    X = np.random.default_rng(0).normal(size=(600, n_features))
    for feature in range(n_features):
        model = fit(X, X[:, feature], max_iter=1, max_leaf_nodes=2, n_threads=2)
        assert model.forest.nodes["feature"][0] == feature


@pytest.mark.parametrize("seed", range(5))
def test_a_subset_of_categories_is_the_best_of_all_subsets(seed):
    random = np.random.default_rng(seed)
    codes = random.integers(0, 9, (2000, 2))
    y = random.normal(size=9)[codes[:, 0]] * random.normal(size=9)[codes[:, 1]] + random.normal(size=2000)
    X = np.where(codes == 8, np.nan, codes)
    model, tree, expected = first_trees(X, y, oracle.Rules(max_leaves=8, least_count=1, categorical=(0, 1)))
    assert_allclose(split_gains(model), np.sort(tree.gains()), rtol=1e-7)
    assert_allclose(model.predict(X), expected, atol=1e-9)


@pytest.mark.parametrize(("effect", "least_count", "winner"), [(1.0, 1, 0), (1.0, 20, 1), (2.0, 20, 0)])
def test_a_few_rows_among_many_categories_must_gain_more_than_a_threshold(effect, least_count, winner):
    """An effect of 1 gains 47.5, or 17.7 once 190 average rows join each side. The threshold gains 40."""
    rows = np.arange(2000)
    X = np.column_stack([rows // 100, rows % 2]).astype(float)
    y = effect * (X[:, 0] == 7) + 0.4 * X[:, 1]
    model = fit(X, y, max_iter=1, max_leaf_nodes=2, min_samples_leaf=least_count, categorical_features=[0])
    assert model.forest.nodes["feature"][0] == winner
    assert model.forest.nodes["gain"][0] == pytest.approx([47.5 * effect**2, 40.0][winner])


def test_a_large_min_samples_leaf_does_not_hide_a_strong_category():
    rows = np.arange(4200)
    X = np.column_stack([rows // 300, rows % 2]).astype(float)
    y = X[:, 0] % 2 + 0.8 * X[:, 1]
    model = fit(X, y, max_iter=1, max_leaf_nodes=2, min_samples_leaf=500, categorical_features=[0])
    assert model.forest.nodes["feature"][0] == 0


@pytest.mark.parametrize("sign", [1, -1])
def test_a_set_of_categories_may_weigh_exactly_min_child_weight(sign):
    X = np.repeat(np.arange(20.0), 30)[:, None]
    y = sign * (X[:, 0] == 0)
    for seed in range(20):
        weights = np.where(y != 0, 1.0, np.random.default_rng(seed).integers(1, 5, len(y)))
        options = {"min_samples_leaf": 3, "min_child_weight": 30, "categorical_features": [0]}
        model = fit(X, y, weights=weights, max_iter=1, max_leaf_nodes=2, learning_rate=1.0, **options)
        assert_allclose(model.predict(X), y, atol=1e-9)


def test_a_pool_too_small_for_the_waiting_leaves_changes_nothing(monkeypatch):
    X, y = mixed_table(3000)
    monkeypatch.setattr(growth, "POOL_BYTES", 0)
    model, _, expected = first_trees(X, y, oracle.Rules(max_leaves=60))
    assert_allclose(model.predict(X), expected, atol=1e-9)


@pytest.mark.parametrize("n_classes", [None, 2, 3])
def test_a_whole_fit_gives_the_oracles_scores(n_classes):
    X, y = mixed_table(1500)
    y, X_test = as_classes(y, n_classes), X[::3]
    model = fit(X, y, n_classes=n_classes, max_iter=12, max_leaf_nodes=8, max_bins=32, l2_regularization=0.1)
    rules = oracle.Rules(max_leaves=8, l2=0.1)
    expected = oracle.fit(X, y, X_test, edges_of(X, 32), n_classes=n_classes, rounds=12, rules=rules)
    assert_allclose(model.decision_function(X_test), expected.T.squeeze(), atol=1e-8)


@pytest.mark.parametrize("options", [{}, {"subsample": 0.3}, {"subsample": 0.5, "sampling": "uniform"}])
def test_leaves_come_from_the_unrounded_gradients_of_all_rows(options):
    X, y = mixed_table(9000)
    y, weights = as_classes(y, 2), np.random.default_rng(0).uniform(0.5, 2, len(y))
    training = start(X, y, n_classes=2, weights=weights, max_iter=3, **options)
    model = training.run()
    assert np.array_equal(model.decision_function(X), training.shard.scores[0])
    chances = model.first_rounds(2).predict_proba(X)[:, 1]
    leaves = training.shard.leaves
    sums = [
        np.bincount(leaves, each) for each in (weights * (y - chances), weights * chances * (1 - chances))
    ]
    used, last = np.unique(leaves), slice(model.forest.tree_starts[2], None)
    assert_allclose(model.forest.values[last, 0][used], 0.1 * sums[0][used] / sums[1][used], rtol=1e-10)
    assert_allclose(model.forest.nodes["cover"][last][used], np.bincount(leaves, weights)[used], rtol=1e-10)
    assert np.array_equal(model.forest.nodes["count"][last][used], np.bincount(leaves)[used])
