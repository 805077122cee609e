"""However bins are stored, the model is the same."""

import tracemalloc

import numpy as np
import pytest
from fitting import as_classes, fingerprint, fit, fit_in_shards, mixed_table, start
from scipy import sparse

from fastgbdt.bins import edges, table


def sparse_table(n_rows):
    random = np.random.default_rng(0)
    shares = np.geomspace(0.0005, 0.6, 60)
    X = random.normal(size=(n_rows, 60)) * (random.random((n_rows, 60)) < shares)
    X[:, ::3] = X[:, ::3].round()
    y = np.tanh(X).sum(axis=1) + random.normal(size=n_rows)
    X[random.random(X.shape) < 0.002] = np.nan
    return X, y


@pytest.mark.parametrize("n_classes", [None, 2])
def test_bundles_change_nothing(monkeypatch, n_classes):
    X, y = mixed_table(20_000)
    y = as_classes(y, n_classes)
    bundled = start(X, y, n_classes=n_classes, max_iter=5, n_threads=2)
    monkeypatch.setattr(table, "ROWS_PER_CODE", 10**9)
    plain = start(X, y, n_classes=n_classes, max_iter=5)
    assert [len(each.shard.partition.binned.columns) for each in (bundled, plain)] == [7, 15]
    assert fingerprint(bundled.run()) == fingerprint(plain.run())


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_array])
@pytest.mark.parametrize(
    "options",
    [{}, {"n_classes": 2, "n_threads": 3}, {"subsample": 0.4, "max_features": 0.5}, {"max_bins": 400}],
    ids=str,
)
def test_sparse_gives_the_dense_model(layout, options):
    X, y = sparse_table(12_000)
    y = as_classes(y, options.get("n_classes"))
    assert fingerprint(fit(layout(X), y, max_iter=4, **options)) == fingerprint(
        fit(X, y, max_iter=4, **options)
    )


def test_sparse_gives_the_dense_model_with_weights_a_sample_and_shards(monkeypatch):
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 3000)
    X, y = sparse_table(9000)
    weights = np.random.default_rng(0).integers(0, 4, len(y)).astype(float)
    expected = fingerprint(fit(X, y, weights=weights, max_iter=4))
    for model in fit_in_shards(sparse.csr_array(X), y, [700], weights=weights, max_iter=4):
        assert fingerprint(model) == expected


def test_a_sparse_value_shared_by_more_rows_than_a_cell_holds():
    random = np.random.default_rng(0)
    X = (random.random((60_000, 3)) < 0.12).astype(float)
    y = X @ [1, 2, 3] + random.normal(size=len(X))
    assert fingerprint(fit(sparse.csr_array(X), y, max_iter=2)) == fingerprint(fit(X, y, max_iter=2))


def test_a_table_is_not_copied_to_float64():
    X = np.random.default_rng(0).integers(0, 200, (300_000, 64), np.uint8)
    y = X[:, 0].astype(float)
    tracemalloc.start()
    fit(X, y, max_iter=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5 * X.size


def test_sparse_columns_divide_tiny_nodes_as_dense_ones_do():
    X, y = sparse_table(6000)
    options = {"max_iter": 1, "max_leaf_nodes": None, "min_samples_leaf": 1}
    assert fingerprint(fit(sparse.csr_array(X), y, **options)) == fingerprint(fit(X, y, **options))


def test_constant_columns_fill_bundles_of_bounded_size():
    X = np.zeros((2000, 700), np.uint8)
    X[::2, 650] = 1
    training = start(X, X[:, 650], max_iter=1)
    assert [len(bundle.features) for bundle in training.shard.partition.binned.bundles] == [256, 256, 188]
    assert training.run().forest.nodes["feature"][0] == 650


@pytest.mark.parametrize("memory_limit", [0, 350_000])
@pytest.mark.parametrize("max_bins", [255, 400])
def test_mapped_bins_give_the_same_model(memory_limit, max_bins):
    X, y = mixed_table(20_000)
    mapped = start(X, y, max_iter=5, max_bins=max_bins, memory_limit=memory_limit, n_threads=2)
    assert not mapped.shard.partition.binned.columns.base.flags.owndata
    assert fingerprint(mapped.run()) == fingerprint(fit(X, y, max_iter=5, max_bins=max_bins))
