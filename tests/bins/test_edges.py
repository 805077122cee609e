import numpy as np
import oracle
import pytest
from fitting import edges_of, fit
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from fastgbdt.bins import edges


@pytest.mark.parametrize("max_bins", [2, 17, 255, 1000])
@pytest.mark.parametrize("weighted", [False, True])
def test_edges_are_the_oracles_quantiles(max_bins, weighted):
    random = np.random.default_rng(0)
    X = np.column_stack([random.normal(size=5003), random.lognormal(size=5003), random.integers(0, 2, 5003)])
    X[:500, 1] = np.nan
    weights = random.uniform(0.5, 1.5, len(X)) if weighted else None
    for found, column in zip(edges_of(X, max_bins, weights), X.T, strict=True):
        assert_array_equal(found, oracle.quantile_edges(column, max_bins, weights))


def test_weights_count_as_repeated_rows():
    random = np.random.default_rng(0)
    X, repeats = random.normal(size=(2000, 1)).round(2), random.integers(1, 30, 2000)
    assert_array_equal(edges_of(X, 50, repeats.astype(float)), edges_of(X.repeat(repeats, axis=0), 50))


def test_a_common_value_has_one_bin_and_leaves_the_rest_to_the_others():
    random = np.random.default_rng(0)
    X = (random.normal(size=20_000) * (random.random(20_000) < 0.1))[:, None]
    (cuts,) = edges_of(X)
    bins = np.searchsorted(cuts, X[:, 0])
    assert len(cuts) >= 250
    assert not X[bins == np.searchsorted(cuts, 0)].any()


def test_a_few_huge_weights_do_not_take_all_the_bins(monkeypatch):
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 5000)
    X, weights = np.arange(10_000.0)[:, None], np.ones(10_000)
    weights[::1000] = 1e12
    assert len(edges_of(X, weights=weights)[0]) >= 240


def test_a_value_that_the_sample_misses_still_has_its_bin(monkeypatch):
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 100)
    X = np.zeros((20_000, 3))
    X[[5, 7000, 19_999], 0] = [1, 2, 3]
    X[:, 1], X[123, 1] = np.nan, 4
    found = edges_of(X)
    assert [cuts.tolist() for cuts in found] == [[0.5, 1.5, 2.5], [], []]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.lists(st.floats(), min_size=1, max_size=60), st.integers(2, 70))
def test_any_values_get_rising_edges_that_part_them_if_they_fit(values, max_bins):
    values = np.array(values)
    (cuts,) = edges_of(values[:, None], max_bins)
    distinct = np.unique(values[~np.isnan(values)])
    bins = np.searchsorted(cuts, distinct)
    assert len(cuts) < max_bins
    assert len(distinct) == 0 or set(bins) == set(range(len(cuts) + 1))
    assert len(distinct) > max_bins or len(set(bins)) == len(distinct)


@pytest.mark.parametrize(
    "values",
    [
        np.arange(2**53 - 7, 2**53 + 1),
        np.arange(-(2**53), -(2**53) + 8),
        1_700_000_000_000_000 + np.arange(8),
        np.array([-np.inf, -1e308, -5e-324, 0, 5e-324, 1e308, np.finfo(float).max, np.inf, np.nan]),
        1 + np.arange(8) * 2.0**-52,
    ],
)
def test_neighbouring_and_extreme_values_stay_apart(values):
    y = np.arange(len(values)) % 3
    model = fit(values[:, None], y, max_iter=1, learning_rate=1.0, min_samples_leaf=1)
    assert_allclose(model.predict(values[:, None]), y, atol=1e-12)


NUMBER_TYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "g", ">f4", ">i8"]


@pytest.mark.parametrize("dtype", NUMBER_TYPES)
def test_every_number_type_order_and_stride_gives_the_same_model(dtype):
    random = np.random.default_rng(0)
    X = (random.normal(size=(700, 3)) * 30).clip(0 if "u" in dtype else -99, 99).astype(dtype)
    y = X.astype(float).sum(axis=1) + random.normal(size=700)
    expected = fit(X.astype(float), y, max_iter=3).predict(X.astype(float))
    frozen = X.copy()
    frozen.flags.writeable = False
    unaligned = np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)
    for view in (frozen, unaligned, np.asfortranarray(X), X[::-1].copy()[::-1], X.repeat(2, axis=1)[:, ::2]):
        assert_array_equal(fit(view, y, max_iter=3).predict(view), expected)
