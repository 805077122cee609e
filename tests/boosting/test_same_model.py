"""One seed gives one model, bit for bit."""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from fitting import as_classes, fingerprint, fit, fit_in_shards, mixed_table

from fastgbdt import _dispatch
from fastgbdt.bins import edges
from fastgbdt.losses.regression import QuantileLoss

CASES = {
    "squared error": {},
    "binary": {"n_classes": 2},
    "multiclass": {"n_classes": 3, "max_depth": 4},
    "weighted": {"weighted": True, "l2_regularization": 1.0, "l1_regularization": 0.5},
    "quantile": {"loss": QuantileLoss([0.2, 0.5]), "weighted": True},
    "sampled": {"n_classes": 2, "subsample": 0.3, "max_features": 0.6, "seed": 5},
    "drawn thresholds": {"max_thresholds": 5, "monotonic_cst": [0] * 5 + [1] + [0] * 9},
    "categories": {"categorical_features": [7], "step": "line_search", "ccp_alpha": 1e-3},
    "many bins": {"n_classes": 2, "max_bins": 700, "monotonic_cst": [0] * 5 + [1] + [0] * 9},
}


def case(name, n_rows=40_000):
    options = {"max_iter": 4, **CASES[name]}
    X, y = mixed_table(n_rows)
    if options.pop("weighted", False):
        random = np.random.default_rng(1)
        options["weights"] = random.lognormal(0, 4, n_rows) * (random.random(n_rows) < 0.9)
    return X, as_classes(y, options.get("n_classes")), options


def digest_of_all_cases():
    digest = hashlib.sha256()
    for name in CASES:
        X, y, options = case(name, 10_000)
        model = fit(X, y, n_threads=2, **options)
        digest.update(fingerprint(model) + model.decision_function(X).tobytes())
    return digest.hexdigest()


@pytest.mark.parametrize("name", CASES)
def test_threads(name):
    X, y, options = case(name)
    assert len({fingerprint(fit(X, y, n_threads=n, **options)) for n in (1, 2, 3, 8, 12)}) == 1


@pytest.mark.parametrize("name", CASES)
def test_shards(name, monkeypatch):
    monkeypatch.setattr(edges, "SAMPLE_ROWS", 5000)
    X, y, options = case(name, 15_000)
    expected = fingerprint(fit(X, y, **options))
    models = fit_in_shards(X, y, [6001], **options) + fit_in_shards(X, y, [1, 14_000], n_threads=2, **options)
    assert {fingerprint(model) for model in models} == {expected}


@pytest.mark.parametrize("n_classes", [None, 3])
def test_a_wide_table_whose_small_nodes_keep_no_histograms(n_classes):
    X, y = mixed_table(9000)
    X = np.column_stack([X, np.random.default_rng(0).normal(size=(9000, 130)) + y[:, None] / 10])
    y, options = as_classes(y, n_classes), {"max_iter": 3, "max_leaf_nodes": 35, "min_samples_leaf": 5}
    expected = fingerprint(fit_in_shards(X, y, [4000], **options)[0])  # shards keep them all
    assert {fingerprint(fit(X, y, n_threads=n, **options)) for n in (1, 3)} == {expected}


def test_shards_that_each_hold_one_class():
    X, y, options = case("binary", 6000)
    order = np.argsort(y)
    models = fit_in_shards(X[order], y[order], [3000], **options)
    assert fingerprint(models[1]) == fingerprint(fit(X[order], y[order], **options))


@pytest.mark.parametrize("instruction_set", _dispatch.available_instruction_sets())
def test_instruction_sets(instruction_set):
    paths = [Path(_dispatch.__file__).parents[1], Path(__file__).parents[1], Path(__file__).parent]
    environment = {
        **os.environ,
        "FASTGBDT_ISA": instruction_set,
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
    }
    code = "import test_same_model as t, fastgbdt._splitter as s; print(s.__file__, t.digest_of_all_cases())"
    output = subprocess.check_output([sys.executable, "-P", "-c", code], env=environment, text=True)
    path, digest = output.rsplit(maxsplit=1)
    assert Path(path).parent.name == instruction_set
    assert digest == digest_of_all_cases()


@pytest.mark.parametrize("name", CASES)
def test_a_continued_fit_is_an_unbroken_one(name):
    X, y, options = case(name, 10_000)
    halfway = fit(X, y, **{**options, "max_iter": 2})
    assert fingerprint(fit(X, y, init_model=halfway, **options)) == fingerprint(fit(X, y, **options))


@pytest.mark.parametrize("name", ["squared error", "binary", "sampled", "categories"])
def test_a_row_of_weight_zero_might_as_well_be_absent(name):
    X, y, options = case(name, 12_000)
    weights = (np.random.default_rng(0).random(len(y)) < 0.7).astype(float)
    X[weights == 0] = 1000 + np.abs(X[weights == 0].round())
    kept = weights > 0
    assert fingerprint(fit(X, y, weights=weights, **options)) == fingerprint(fit(X[kept], y[kept], **options))


def test_another_seed_gives_another_sample():
    X, y, options = case("sampled", 5000)
    assert fingerprint(fit(X, y, **options)) != fingerprint(fit(X, y, **{**options, "seed": 6}))
