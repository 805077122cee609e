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


@pytest.fixture(scope="module")
def small_fit():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=200), "b": random.integers(0, 4, 200)})
    y = frame["a"] + frame["b"] ** 2
    return frame, y, GBDTRegressor(**PLAIN, categorical_features=["b"], n_jobs=1).fit(frame, y)


@pytest.mark.parametrize(
    "rows_of",
    [
        lambda frame: frame.itertuples(),
        lambda frame: (row for _, row in frame.iterrows()),
        lambda frame: frame.to_records(),
    ],
)
def test_rows_that_label_their_values_match_by_name(small_fit, rows_of):
    frame, _, regressor = small_fit
    rows = list(rows_of(frame[["b", "a"]]))
    assert_array_equal(regressor.predict(rows), regressor.predict(frame))
    assert_array_equal(regressor.predict(rows[:1]), regressor.predict(frame[:1]))
    with pytest.raises(ValueError, match="Row 200 must have the labels of row 0"):
        regressor.predict([*rows, *rows_of(frame)])


def test_named_tuples_that_lost_a_name_match_by_position(small_fit):
    frame, y, _ = small_fit
    renamed = frame.rename(columns={"a": "unit price"})
    regressor = GBDTRegressor(**PLAIN, n_jobs=1).fit(renamed, y)
    assert_array_equal(regressor.predict(list(renamed.itertuples(index=False))), regressor.predict(renamed))


def test_an_integer_name_matches_its_text(small_fit):
    frame, y, _ = small_fit
    frame = frame.set_axis([10, 20], axis=1)
    regressor = GBDTRegressor(**PLAIN, n_jobs=1).fit(frame, y)
    assert_array_equal(regressor.predict(pa.table(frame[[20, 10]])), regressor.predict(frame))


def test_series_in_another_order_are_refused_in_a_dict_and_in_scoring(small_fit):
    frame, y, regressor = small_fit
    with pytest.raises(ValueError, match="column 'b' holds the labels of column 'a' in another order"):
        regressor.predict({"a": frame["a"], "b": frame["b"][::-1]})
    with pytest.raises(ValueError, match="index of sample_weight"):
        regressor.score(frame, y, frame["b"][::-1])
    with pytest.raises(ValueError, match="index of y"):
        GBDTClassifier(**PLAIN, n_jobs=1).fit(frame, y > 2).score(frame, (y > 2)[::-1])


def test_one_row_in_any_form_predicts_as_in_a_batch(small_fit):
    _, _, regressor = small_fit
    rows = np.array([[0.5, 3], [-1, np.nan], [np.nan, 7], [0.25, 2.5], [1, -0.0]])
    for row, expected in zip(rows[:, None], regressor.predict(rows), strict=True):
        for form in (row, row.astype(np.float32), row.astype(object), row.tolist()):
            assert regressor.predict(form).tolist() == [expected]
    with pytest.raises(TypeError, match="'b' holds text"):
        regressor.predict([[0.5, "3"]])
    with pytest.raises(ValueError, match="X has 3 features"):
        regressor.predict([[0.5, 3, 1]])


@pytest.mark.parametrize("library", [pl.DataFrame, pa.table, pa.record_batch])
def test_numeric_columns_with_nulls_predict_as_an_array_does(small_fit, library):
    frame, y, _ = small_fit
    regressor = GBDTRegressor(**PLAIN, n_jobs=1).fit(frame.mask(y > 8, axis=0), y)
    rows = {"b": [None, 2, 0], "extra": ["x"] * 3, "a": [0.5, None, -1.0]}
    expected = regressor.predict(np.array([[0.5, np.nan], [np.nan, 2], [-1, 0]]))
    assert_array_equal(regressor.predict(library(rows)), expected)
    with pytest.raises(TypeError, match="'b' holds text"):
        regressor.predict(library(rows | {"b": ["1"] * 3}))


@pytest.mark.parametrize(
    "labels_of",
    [
        lambda codes: pd.cut(codes, 3),
        lambda codes: pd.to_datetime(codes, unit="D", utc=True),
        lambda codes: (codes > 1).astype(object),
    ],
)
def test_any_labels_that_fit_can_be_scored(small_fit, labels_of):
    frame = small_fit[0]
    classifier = GBDTClassifier(**PLAIN, n_jobs=1).fit(frame, labels_of(frame["b"]))
    assert classifier.score(frame, labels_of(frame["b"])) == 1
    assert classifier.score(frame, labels_of(3 - frame["b"])) == 0
