import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from threadpoolctl import threadpool_limits

from fastgbdt import convert

SMALL = {"max_iter": 6, "max_leaf_nodes": 12, "min_samples_leaf": 5, "random_state": 0}


@pytest.fixture(autouse=True)
def one_thread():
    with threadpool_limits(1, "openmp"):
        yield


@pytest.mark.parametrize("loss", ["squared_error", "absolute_error", "poisson", "gamma", "quantile"])
def test_regression_at_thresholds_and_gaps(numbers, around_thresholds, loss):
    X, y = numbers
    estimator = HistGradientBoostingRegressor(loss=loss, quantile=0.3, **SMALL).fit(X, np.exp(y / 4))
    model = convert(estimator)
    rows = around_thresholds(model, X, odd=(np.nan, np.inf, -np.inf))
    assert_allclose(model.predict(rows), estimator.predict(rows), rtol=1e-12)


@pytest.mark.parametrize("labels", [["no", "yes"], [5, 7, 9]])
def test_classifiers_with_categories_after_numbers(table, labels):
    frame, y = table
    y = np.array(labels)[pd.qcut(y, len(labels), labels=False)]
    estimator = HistGradientBoostingClassifier(early_stopping=True, **SMALL).fit(frame, y)
    model = convert(estimator)
    frame["city"] = frame["city"].cat.rename_categories({"Oslo": "unseen"})
    assert_allclose(model.predict_proba(frame), estimator.predict_proba(frame), rtol=1e-12)
    assert_allclose(model.decision_function(frame), estimator.decision_function(frame), atol=1e-12)
    assert_array_equal(model.predict(frame), estimator.predict(frame))


def test_categories_in_an_array_known_unseen_and_negative(numbers):
    X, y = numbers
    X[:, 2] = 3 * X[:, 2] - 6
    estimator = HistGradientBoostingRegressor(categorical_features=[2], **SMALL).fit(X, y)
    X[:, 2] = np.resize([*range(-9, 130), np.nan, 3.5], len(X))
    assert_allclose(convert(estimator).predict(X), estimator.predict(X), atol=1e-12)


def test_shap_values_land_in_the_users_columns(table):
    frame, _ = table
    estimator = HistGradientBoostingRegressor(**SMALL).fit(frame, frame["code"] == 70)
    model = convert(estimator)
    values = model.shap_values(frame)
    assert np.abs(values).mean(axis=0).argmax() == frame.columns.get_loc("code")
    assert_allclose(values.sum(axis=1) + model.expected_value_, estimator.predict(frame), atol=1e-12)
    assert_allclose(model.expected_value_, estimator.predict(frame).mean())


def test_splits_hold_the_mean_of_their_leaves(numbers):
    X, y = numbers
    estimator = HistGradientBoostingRegressor(loss="absolute_error", **SMALL).fit(X, y)
    forest = convert(estimator).forest
    assert_allclose(
        forest.baseline + forest.values[forest.tree_starts[:-1]].sum(), estimator.predict(X).mean()
    )


def test_none_as_a_category_is_refused():
    X = np.array([["a"], [None], ["b"]] * 20, object)
    estimator = HistGradientBoostingRegressor(categorical_features=[0], **SMALL).fit(X, np.arange(60) % 3)
    with pytest.raises(ValueError, match="treats None in column 0 as a category"):
        convert(estimator)
