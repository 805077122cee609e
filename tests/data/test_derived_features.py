import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from tables import as_matrix, prepare

from fastgbdt.data.reading import Reader
from fastgbdt.data.statistics import MAX_STATISTICS
from fastgbdt.parallel.reducer import run_shards

N_ROWS = 6000


@pytest.fixture
def random():
    return np.random.default_rng(0)


def informative(random, n_categories=600, noise=1.0):
    codes = random.integers(0, n_categories, N_ROWS)
    effects = random.normal(size=n_categories)[codes]
    return np.c_[random.normal(size=N_ROWS), codes], effects, effects + noise * random.normal(size=N_ROWS)


def test_few_categories_are_split_as_sets_and_need_no_gradients():
    schema, features = prepare(np.arange(255)[:, None] * 2, y=None, marked=[0])
    assert [(feature.n_categories, feature.lookup) for feature in schema.features] == [(255, None)]
    assert_array_equal(features[:, 0], np.arange(255))


def test_statistics_recover_effects_without_leaking_noise(random):
    X, effects, y = informative(random)
    statistic = prepare(X, y, [1])[1][:, 1]
    assert np.corrcoef(statistic, effects)[0, 1] > 0.9
    assert abs(np.corrcoef(statistic, y - effects)[0, 1]) < 0.04


def test_the_lookup_is_a_weighted_mean_shrunk_by_one_prior(random):
    X, _, y = informative(random, n_categories=300)
    weights = random.uniform(0.5, 2, N_ROWS)
    lookup = prepare(X, y, [1], weights=weights)[0].features[1].lookup
    codes = np.unique(X[:, 1], return_inverse=True)[1]
    priors = np.bincount(codes, weights * y) / lookup[:-1] - np.bincount(codes, weights)
    assert priors[0] > 0
    assert_allclose(priors, priors[0])
    assert lookup[-1] == 0
    assert_allclose(prepare(X, y * 1e-9, [1], weights=weights * 1e12)[0].features[1].lookup, lookup * 1e-9)


def test_a_row_never_sees_its_own_target(random):
    X, _, y = informative(random)
    changed = y + (np.arange(N_ROWS) == 17)
    before, after = prepare(X, y, [1])[1], prepare(X, changed, [1])[1]
    assert_allclose(before[17], after[17], rtol=1e-12)
    assert not np.allclose(before, after)


@pytest.mark.parametrize("n_categories", [300, 3000, 10**9])
def test_noise_and_unique_ids_get_no_statistic(random, n_categories):
    X = random.integers(0, n_categories, (N_ROWS, 1))
    fits = [prepare(X, y - y.mean(), [0]) for y in random.normal(size=(50, N_ROWS))]
    assert sum(len(schema.features) > 1 for schema, _ in fits) <= 2


@pytest.mark.parametrize("n_rows", [40, 2000])
def test_ids_are_forgotten_even_when_their_gaps_tell_of_the_target(n_rows):
    # New ids count as missing, so they would inherit whatever was learnt about the gaps.
    has_id = np.arange(n_rows) % 4 > 0
    X = {"id": [f"row {row}" if has_id[row] else None for row in range(n_rows)]}
    schema, features = prepare(X, has_id - 0.75)
    assert len(schema.columns[0].categories) == 0
    assert np.isnan(features).all()
    assert np.isnan(as_matrix(Reader(schema).read(X))).all()


def test_rows_whose_category_is_alone_look_like_unseen_ones(random):
    X, _, y = informative(random)
    X[:1000, 1] = -1 - np.arange(1000)
    y[:1000] += 3
    schema, features = prepare(X, y, [1])
    unseen = as_matrix(Reader(schema).read([[0, 0.5]]))[0]
    assert unseen[1] > 2.5
    assert_allclose(features[:1000, 1:], np.tile(unseen[1:], (1000, 1)), atol=0.1)


def test_one_telling_category_among_many_is_found(random):
    X = random.integers(0, 300, (N_ROWS, 1))
    y = random.normal(size=N_ROWS) + 10 * (X[:, 0] == 7)
    assert prepare(X, y - y.mean(), [0])[0].features[0].lookup[7] > 5


def test_a_category_that_only_names_a_group_gets_no_statistic(random):
    X, _, y = informative(random)
    groups = X[:, 1].astype(np.int32)
    assert_array_equal(prepare(X, y, [1], groups=groups)[1], prepare(X, -y, [1], groups=groups)[1])


def test_other_rows_are_read_as_new_ones_and_shape_nothing(random):
    X, _, y = informative(random)
    X[::50, 1] = np.nan
    is_training = random.random(N_ROWS) < 0.7
    schema, features = prepare(X, y[is_training], [1], rows=np.flatnonzero(is_training).astype(np.int32))
    assert_array_equal(features[is_training], prepare(X[is_training], y[is_training], [1])[1])
    held_out = X[~is_training]
    for form in (held_out, sparse.csr_array(held_out), [dict(enumerate(row)) for row in held_out]):
        assert_array_equal(as_matrix(Reader(schema).read(form)), features[~is_training])


def test_many_outputs_keep_the_statistics_that_tell_most(random):
    X, effects, _ = informative(random)
    y = (
        random.normal(size=(30, N_ROWS))
        + effects * np.linspace(0, 1, 30)[:, None] * (-1) ** np.arange(30)[:, None]
    )
    features = prepare(X, y, [1])[1]
    assert features.shape[1] <= MAX_STATISTICS + 2
    assert np.abs(np.corrcoef(features[:, 1:MAX_STATISTICS].T, effects)[-1]).min() > 0.85


def test_features_are_the_same_on_any_threads_shards_and_storage(random):
    X, _, y = informative(random)
    X, y = np.tile(X[:, [0, 1, 1]], (10, 1)), np.tile(y, 10)
    expected = prepare(X, y, [1, 2])[1]
    assert_array_equal(prepare(X, y, [1, 2], n_threads=2)[1], expected)
    assert_array_equal(prepare(sparse.csc_array(X), y, [1, 2])[1], expected)
    parts = [slice(0, 100), slice(100, None)]
    jobs = [
        lambda reducer, part=part: prepare(X[part], y[part], [1, 2], reducer=reducer)[1] for part in parts
    ]
    assert_array_equal(np.vstack(run_shards(jobs)), expected)
