"""Explanations of trained models, through the estimators."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import inspection

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from fastgbdt.explain import plots
from fastgbdt.losses import LOSS_NAMES

QUICK = {"max_iter": 8, "early_stopping": False}
N_ROWS = 1200


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    shop, plan, age = rng.integers(400, size=N_ROWS), rng.integers(3, size=N_ROWS), rng.normal(size=N_ROWS)
    X = pd.DataFrame(
        {
            "constant": 1.0,
            "shop": [f"shop {code}" for code in shop],
            "age": np.where(rng.random(N_ROWS) < 0.1, np.nan, age),
            "plan": np.array(["basic", "plus", "pro"])[plan],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=N_ROWS), "D"),
        }
    )
    return X, np.exp(0.5 * age * (plan == 1) + shop % 2 + rng.normal(size=N_ROWS) / 5)


def fits(y):
    grades, rows = np.digitize(y, [1, 2.5]), np.arange(N_ROWS)
    for loss in LOSS_NAMES["regression"]:
        yield GBDTRegressor(loss=loss, quantile=0.3 if loss == "quantile" else None), y, {}
    for loss in LOSS_NAMES["classification"]:
        yield GBDTClassifier(loss=loss), y > 2, {}
    for loss in LOSS_NAMES["survival"]:
        yield GBDTSurvival(loss=loss), y, {"event": rows % 4 > 0}
    yield GBDTRegressor(loss="quantile", quantile=[0.1, 0.5, 0.9]), y, {}
    yield GBDTRegressor(), np.column_stack([y, -y]), {}
    yield GBDTClassifier(), grades, {}
    yield GBDTClassifier(), np.column_stack([y > 1, y > 3]), {}
    yield GBDTRanker(), grades, {"groups": rows // 20}


def test_values_add_up_for_every_loss(data):
    X, y = data
    for estimator, target, arguments in fits(y):
        estimator.set_params(**QUICK).fit(X, target, **arguments)
        values, scores = estimator.shap_values(X), estimator.model_.decision_function(X)
        np.testing.assert_allclose(values.sum(axis=1) + estimator.expected_value_, scores, atol=1e-12)
        assert not values[:, 0].any()
        assert values[:, 1].any()
        assert estimator.feature_importances_.sum() == pytest.approx(1)
        assert f"Loss     {estimator.model_.loss_name}" in repr(estimator.model_)


def test_expected_value_is_the_weighted_training_mean(data):
    X, weights = data[0].drop(columns="shop"), np.arange(N_ROWS) % 5
    estimator = GBDTRegressor(subsample=0.5, **QUICK).fit(X, data[1], sample_weight=weights)
    assert estimator.expected_value_ == pytest.approx(np.average(estimator.predict(X), weights=weights))


def test_columns_kept_apart_do_not_interact(data):
    X, y = data
    pairs = GBDTRegressor(interaction_cst=[[1, 2], [3, 4]], **QUICK).fit(X, y).shap_interaction_values(X)
    assert pairs[:, 1, 2].any()
    assert not pairs[:, 1:3, 3:].any()


def test_partial_dependence_is_scikit_learns(data):
    X, y = data
    estimator = GBDTRegressor(**QUICK).fit(X, y)
    (ages, plans), average = estimator.partial_dependence(X, ["age", "plan"], grid_size=4)
    theirs = inspection.partial_dependence(
        estimator,
        X,
        ["age", "plan"],
        custom_values={"age": ages, "plan": plans},
        categorical_features=["plan"],
        method="brute",
    )
    np.testing.assert_allclose(average, theirs["average"][0])


@pytest.mark.usefixtures("pyplot")
def test_an_estimator_plots_and_still_pickles(data):
    X, y = data
    estimator = GBDTClassifier(max_iter=10, early_stopping=True).fit(X, np.where(y > 2, "gone", "here"))
    np.testing.assert_array_equal(
        plots.learning_curve(estimator).lines[1].get_ydata(), -estimator.validation_score_
    )
    assert plots.waterfall(estimator, X[:1]).get_xlabel() == "log odds of here"
    np.testing.assert_array_equal(
        pickle.loads(pickle.dumps(estimator)).shap_values(X), estimator.shap_values(X)
    )
