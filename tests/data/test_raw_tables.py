"""Raw tables through the estimators."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from fastgbdt import GBDTClassifier, GBDTRegressor, load

PLAIN = {"learning_rate": 0.1, "max_iter": 30, "max_features": 1.0, "subsample": 1.0, "early_stopping": False}


def customers(n_rows, seed=0):
    random = np.random.default_rng(seed)
    shop, plan = random.integers(0, 400, n_rows), random.integers(0, 3, n_rows)
    days = random.integers(0, 1000, n_rows)
    frame = pd.DataFrame(
        {
            "shop": [f"shop {number}" for number in shop],
            "plan": pd.Categorical.from_codes(plan - 1, ["gold", "basic"]),
            "joined at": pd.Timestamp("2020-01-01", tz="UTC") + pd.to_timedelta(days, "D"),
            "visits": pd.Series(random.poisson(3, n_rows), dtype="Int64").mask(random.random(n_rows) < 0.1),
        }
    )
    return frame, np.sin(shop) + plan % 2 + (days > 500) + 0.5 * random.normal(size=n_rows)


def test_one_model_and_one_prediction_from_every_library(tmp_path):
    frame, y = customers(4000)
    labels = np.array(["low", "middle", "high"])[np.digitize(y, [0.3, 1.3])]
    before, table = frame.copy(), pa.table(frame)
    forms = [table, pl.from_arrow(table), frame.to_dict("records"), frame.astype(object).to_numpy()]
    classifier = GBDTClassifier(**PLAIN).fit(frame, labels)
    expected = classifier.predict_proba(frame)
    assert classifier.score(frame, labels) > 0.7
    classifier.save(tmp_path / "model.gbdt")
    model = load(tmp_path / "model.gbdt")
    for X in forms:
        assert_array_equal(GBDTClassifier(**PLAIN).fit(X, labels).model_.predict_proba(frame), expected)
        assert_array_equal(model.predict_proba(X), expected)
    assert_array_equal(model.predict_proba(forms[2][5]), expected[5:6])
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize("n_categories", [1000, 10**9])
def test_ids_and_noise_do_not_hurt(n_categories):
    frame, y = customers(10_000)
    junk = np.random.default_rng(1).integers(0, n_categories, len(y)).astype(str)

    def error(X):
        return np.mean((GBDTRegressor(**PLAIN).fit(X[:6000], y[:6000]).predict(X[6000:]) - y[6000:]) ** 2)

    assert error(frame.assign(junk=junk)) < 1.01 * error(frame)


def test_an_unseen_category_is_predicted_as_a_missing_one():
    frame, y = customers(3000)
    regressor = GBDTRegressor(**PLAIN).fit(frame, y)
    unseen, missing = (frame[:50].assign(shop=value, plan=value) for value in ("new", None))
    assert_array_equal(regressor.predict(unseen), regressor.predict(missing))


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix])
@pytest.mark.parametrize("marked", [None, [0]])
def test_sparse_and_dense_give_the_same_model(layout, marked):
    random = np.random.default_rng(0)
    X = random.integers(-3, 9, (2000, 40)) * (random.random((2000, 40)) < 0.1)
    y = X[:, 0] % 2 + X[:, 1:].sum(axis=1) + random.normal(size=2000)
    regressor = GBDTRegressor(categorical_features=marked, **PLAIN)
    expected = regressor.fit(X, y).predict(X)
    assert_array_equal(regressor.fit(layout(X), y).predict(layout(X)), expected)
