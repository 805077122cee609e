import inspect

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn._loss import loss as their_losses
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks
from tasks import ESTIMATORS, table, task

from fastgbdt import GBDTClassifier, GBDTRegressor

X, y = table()
PAIRS = [
    (GBDTRegressor, ensemble.HistGradientBoostingRegressor),
    (GBDTClassifier, ensemble.HistGradientBoostingClassifier),
]


@estimator_checks.parametrize_with_checks([GBDTRegressor(), GBDTClassifier()])
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS[2:])
def test_the_checks_that_need_no_groups_or_event(estimator):
    for check in ("no_attributes_set_in_init", "parameters_default_constructible", "set_params"):
        getattr(estimator_checks, f"check_{check}")(estimator.__name__, estimator())


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
def test_every_public_name_and_argument_exists(ours, theirs):
    ours, theirs = (kind(max_iter=1).fit(X, y > 0) for kind in (ours, theirs))
    assert {name for name in dir(theirs) if not name.startswith("_")} <= set(dir(ours))
    for method in ("__init__", "fit", "predict", "score", "staged_predict"):
        own, other = (inspect.signature(getattr(each, method)).parameters for each in (ours, theirs))
        assert all(own[name].kind == other[name].kind for name in other)
        assert next(iter(own)) == next(iter(other))


@pytest.mark.parametrize(("ours", "theirs"), PAIRS)
@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"l2_regularization": 30.0, "learning_rate": 0.3, "max_depth": 3},
        {"max_leaf_nodes": 5, "min_samples_leaf": 35},
        {"interaction_cst": [{0, 2}]},
        {"interaction_cst": "pairwise"},
    ],
)
def test_parameters_mean_what_they_mean_there(ours, theirs, parameters):
    # With few values a column and uneven weights, neither bins nor ties can differ.
    rows, weights = X.round(1), np.random.default_rng(0).uniform(1, 2, 400)
    target, method = (y, "predict") if ours is GBDTRegressor else (y > 0, "predict_proba")
    fits = [
        kind(max_iter=5, early_stopping=False, **parameters).fit(rows, target, weights)
        for kind in (ours, theirs)
    ]
    assert_allclose(*(getattr(fit, method)(rows) for fit in fits), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "loss"),
    [
        ("poisson", their_losses.HalfPoissonLoss()),
        ("binary", their_losses.HalfBinomialLoss()),
        ("multiclass", their_losses.HalfMultinomialLoss(n_classes=3)),
    ],
)
def test_their_loss_objects(name, loss):
    estimator, arguments = task(name, max_iter=3)
    arguments["sample_weight"] = np.random.default_rng(0).uniform(1, 2, 400)
    fits = [each.fit(**arguments) for each in (estimator, clone(estimator).set_params(loss=loss))]
    assert_allclose(*(getattr(fit, "predict_proba", fit.predict)(X) for fit in fits), atol=1e-4)


def test_their_loss_object_without_curvature():
    regressor = GBDTRegressor(their_losses.PinballLoss(quantile=0.8), early_stopping=False).fit(X, y)
    assert (y <= regressor.predict(X)).mean() == pytest.approx(0.8, abs=0.05)
    assert regressor.score(X, y) > 0.5


def test_a_search_over_a_pipeline_in_two_processes():
    pipeline = make_pipeline(StandardScaler(), GBDTRegressor(early_stopping=False))
    grid = {"gbdtregressor__max_iter": [1, 20]}
    searches = [GridSearchCV(pipeline, grid, cv=2, n_jobs=n_jobs).fit(X, y) for n_jobs in (2, 1)]
    assert searches[0].best_params_ == {"gbdtregressor__max_iter": 20}
    assert_array_equal(*(search.cv_results_["mean_test_score"] for search in searches))


def test_calibration():
    calibrated = CalibratedClassifierCV(GBDTClassifier(max_iter=20), cv=2).fit(X, y > 0)
    assert calibrated.predict_proba(X)[:, 1].mean() == pytest.approx((y > 0).mean(), abs=0.03)
    assert calibrated.score(X, y > 0) > 0.75


def test_partial_dependence():
    regressor = GBDTRegressor(max_iter=10).fit(X, y)
    result = partial_dependence(regressor, X, [0], grid_resolution=3)
    expected = [regressor.predict(np.c_[np.full(400, x), X[:, 1:]]).mean() for x in result["grid_values"][0]]
    assert_allclose(result["average"][0], expected)


@sklearn.config_context(enable_metadata_routing=True)
def test_validation_rows_and_exposure_are_routed_through_a_pipeline():
    regressor, arguments = task("poisson", early_stopping=True)
    counts, exposure = arguments["y"], np.linspace(1, 2, 400)
    routed = {"exposure": exposure, "X_val": X[:50], "y_val": counts[:50], "exposure_val": exposure[:50]}
    direct = clone(regressor).fit(X, counts, **routed)
    regressor.set_fit_request(**dict.fromkeys(routed, True)).set_predict_request(exposure=True)
    pipeline = make_pipeline(StandardScaler(), regressor, transform_input=["X_val"]).fit(X, counts, **routed)
    assert_allclose(regressor.validation_score_, direct.validation_score_)
    assert_allclose(pipeline.predict(X, exposure=exposure), direct.predict(X, exposure=exposure))


@sklearn.config_context(enable_metadata_routing=True)
def test_groups_are_routed_to_the_ranker():
    ranker, arguments = task("lambdarank")
    ranker.set_fit_request(groups=True).set_score_request(groups=True)
    result = cross_validate(
        ranker, X, arguments["y"], cv=GroupKFold(2), params={"groups": arguments["groups"]}
    )
    assert (result["test_score"] > 0.8).all()
