"""Splits that try only a few thresholds, drawn at random."""

import numpy as np
import pytest
import scipy.sparse
from fitting import fingerprint, fit, mixed_table
from numpy.testing import assert_allclose, assert_array_equal

STUMP = {"max_iter": 1, "learning_rate": 1.0, "max_leaf_nodes": 2}
x = np.arange(100.0)


def stumps(X, y, **options):
    return [fit(X[:, None], y, seed=seed, **STUMP | options) for seed in range(200)]


def thresholds(models):
    return np.array([model.forest.nodes["threshold"][0] for model in models])


def test_one_threshold_is_any_that_leaves_enough_rows():
    drawn = thresholds(stumps(x, x, max_thresholds=1, min_samples_leaf=45))
    assert_array_equal(np.unique(drawn), np.arange(44.5, 55))


def test_several_are_evenly_spread_and_the_best_is_taken():
    drawn = thresholds(stumps(x, x > 30, max_thresholds=9, min_samples_leaf=1))
    assert abs(drawn - 30.5).max() < 11
    assert len(set(drawn)) == 11


@pytest.mark.parametrize("max_thresholds", [1, 7, 8])
def test_missing_values_can_always_be_parted_from_the_others(max_thresholds):
    gappy = np.where(x % 4 == 0, np.nan, x)
    for model in stumps(gappy, np.isnan(gappy), max_thresholds=max_thresholds)[:10]:
        assert_allclose(model.predict(gappy[:, None]), np.isnan(gappy), atol=1e-6)


def test_enough_thresholds_are_all_of_them():
    X, y = mixed_table(500)
    options = {"max_iter": 3, "max_bins": 60}
    assert fingerprint(fit(X, y, max_thresholds=59, **options)) == fingerprint(fit(X, y, **options))
    # Of a hundred bins, 21 leave enough rows.
    assert set(thresholds(stumps(x, x > 43, max_thresholds=21, min_samples_leaf=40))) == {43.5}


@pytest.mark.parametrize(("max_thresholds", "max_bins"), [(1, 255), (7, 255), (255, 1000)])
def test_each_leaf_is_the_mean_of_the_rows_that_reach_it(max_thresholds, max_bins):
    X, y = mixed_table(3000)
    options = STUMP | {"max_leaf_nodes": 60, "max_thresholds": max_thresholds, "max_bins": max_bins}
    model = fit(X, y, **options)
    leaves = np.unique(model.apply(X).ravel(), return_inverse=True)[1]
    assert np.bincount(leaves).min() >= 20
    assert_allclose(model.predict(X), (np.bincount(leaves, y) / np.bincount(leaves))[leaves], atol=1e-5)
    assert fingerprint(fit(scipy.sparse.csr_array(X), y, **options)) == fingerprint(model)
