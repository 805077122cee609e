import dataclasses
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal

from fastgbdt import GBDTClassifier, GBDTRegressor, load
from fastgbdt.boosting.preparation import Dataset
from fastgbdt.boosting.settings import Settings
from fastgbdt.boosting.training import Training
from fastgbdt.estimators import calibration
from fastgbdt.losses import SquaredError, Target
from fastgbdt.model.intervals import ERROR_MODEL, ERROR_RATIOS, find_multiple


def draw(n_rows, seed):
    """The noise is five times larger where the last column is positive, which says nothing of the mean."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(n_rows, 3))
    return X, X[:, 0] * X[:, 1] + np.where(X[:, 2] > 0, 1.5, 0.3) * random.normal(size=n_rows)


def covered(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


X, y = draw(600, 0)
X_new, y_new = draw(4000, 100)


@pytest.mark.parametrize("options", [{"max_iter": 60}, {"early_stopping": True, "validation_fraction": 0.4}])
def test_coverage_is_nominal_and_widths_follow_the_noise(options):
    fits = [GBDTRegressor(**options).fit(*draw(3000, seed)) for seed in range(5)]
    for coverage in (0.8, 0.9, 0.95):
        shares = [covered(fit.predict_interval(X_new, coverage), y_new).mean() for fit in fits]
        assert np.mean(shares) == pytest.approx(coverage, abs=0.02)
    widths = np.diff(fits[0].predict_interval(X_new))
    assert widths[X_new[:, 2] > 0].mean() > 2 * widths[X_new[:, 2] < 0].mean()


def test_errors_come_from_before_the_refit():
    options = {"max_leaf_nodes": 200, "min_samples_leaf": 1, "learning_rate": 0.5}
    regressor = GBDTRegressor(**options).fit(X, X[:, 0] * X[:, 1] * X[:, 2])
    assert covered(regressor.predict_interval(X_new), X_new.prod(axis=1)).mean() > 0.85


def test_optimism_compares_errors_on_own_and_held_out_rows():
    def optimism(**settings):
        data, held = Dataset(X, Target(y)), Dataset(X_new, Target(y_new))
        training = Training(data, SquaredError(), Settings(**settings), validation=held)
        model = training.run()
        ratio = abs(y - model.predict(X)).mean() / abs(y_new - model.predict(X_new)).mean()
        assert calibration.measure_optimism(training) == pytest.approx(max(1 - ratio, 0))
        return calibration.measure_optimism(training)

    assert optimism(max_iter=1) < 0.1 < 0.5 < optimism(min_samples_leaf=1)


def test_validation_rows_calibrate():
    X_val, y_val = draw(10_000, 1)
    regressor = GBDTRegressor(max_iter=30).fit(X, y, X_val=X_val, y_val=y_val)
    assert covered(regressor.predict_interval(X_new), y_new).mean() == pytest.approx(0.9, abs=0.02)


def test_counts_with_exposure():
    random = np.random.default_rng(0)
    exposure = random.uniform(0.5, 2, 4000)
    counts = random.poisson(exposure * np.exp(X_new[:, 0]))
    regressor = GBDTRegressor("poisson", max_iter=50).fit(
        X_new[:2000], counts[:2000], exposure=exposure[:2000]
    )
    bounds = regressor.predict_interval(X_new[2000:], exposure=exposure[2000:])
    assert bounds.min() == 0
    assert covered(bounds, counts[2000:]).mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_widths_follow_the_exposure(loss, tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(X_new, columns=["a", "b", "c"]).assign(years=np.exp(random.uniform(0, 6, 4000)))
    mean = frame.years * np.exp(frame.a / 2)
    amounts = random.poisson(mean) if loss == "poisson" else random.gamma(4, mean / 4)
    regressor = GBDTRegressor(loss, max_iter=50)
    regressor.fit(frame.iloc[:2000, :3], amounts[:2000], exposure=frame.years[:2000])
    bounds = regressor.predict_interval(frame, exposure=frame.years)
    for rows in (frame.years < 4, frame.years > 100):
        assert 0.75 < covered(bounds, amounts)[rows & (frame.index >= 2000)].mean() < 0.98
    assert_allclose(regressor.predict_interval(frame, offset=np.log(frame.years)), bounds)
    frame.to_parquet(tmp_path / "rows.parquet")
    assert_array_equal(regressor.predict_interval(tmp_path / "rows.parquet", exposure="years"), bounds)


def test_files_pickles_dicts_and_sparse_rows_agree(tmp_path):
    frame = pd.DataFrame(X, columns=["a", "b", "c"]).assign(many=(X[:, 2] * 9).round().astype(str))
    regressor = GBDTRegressor(max_iter=20).fit(frame, y)
    bounds = regressor.predict_interval(frame, 0.8)
    assert_allclose(bounds.mean(axis=1), regressor.predict(frame))
    regressor.save(tmp_path / "model.gbdt")
    for other in (load(tmp_path / "model.gbdt"), pickle.loads(pickle.dumps(regressor))):
        assert_array_equal(other.predict_interval(frame, 0.8), bounds)
        assert_array_equal(other.predict_interval(frame.iloc[0].to_dict(), 0.8), bounds[:1])
    dense, sparse = (GBDTRegressor(max_iter=5).fit(rows, y) for rows in (X, scipy.sparse.csr_array(X)))
    assert_allclose(dense.predict_interval(X), sparse.predict_interval(X))


def test_a_list_of_one_quantile_has_one_pair_of_bounds():
    assert GBDTRegressor("quantile", quantile=[0.5], max_iter=5).fit(X, y).predict_interval(X).shape == (
        600,
        2,
    )


def test_a_constant_target_has_no_width():
    assert_array_equal(
        GBDTRegressor().fit(X, np.full(600, 3.0)).predict_interval(X[:2]), np.full((2, 2), 3.0)
    )


def test_without_held_out_errors_it_says_what_to_set():
    first = GBDTRegressor(max_iter=5).fit(X, y).model_
    models = [
        GBDTRegressor(max_iter=5, early_stopping=False).fit(X, y),
        GBDTRegressor(max_iter=5).fit(X[:30], y[:30]),
        GBDTRegressor(max_iter=5).fit(X, X),
        GBDTClassifier(max_iter=5).fit(X, y > 0).model_,
        first.first_rounds(2),
        # These hold out rows that the first model has learnt.
        GBDTRegressor().fit(X, y, init_model=first),
        GBDTRegressor(max_iter=9).fit(X, y, init_model=first),
        GBDTRegressor(early_stopping=True).fit(X, y, init_model=first),
    ]
    for model in models:
        with pytest.raises(ValueError, match="early_stopping='auto'"):
            model.predict_interval(X)


def test_the_multiple_is_the_conformal_order_statistic():
    ratios = np.arange(1.0, 20.0)
    assert [find_multiple(ratios, coverage) for coverage in (0.01, 0.5, 0.9, 0.95)] == [1, 10, 18, 19]
    with pytest.warns(UserWarning, match="19 calibration rows are too few"):
        assert find_multiple(ratios, 0.96) == np.inf
    for coverage in (0, 1, 90, np.nan, "0.9", None, True):
        with pytest.raises(ValueError, match="coverage must be"):
            find_multiple(ratios, coverage)


@pytest.mark.parametrize("name", [ERROR_MODEL, ERROR_RATIOS])
def test_damaged_extras_are_refused(name):
    model = GBDTRegressor(max_iter=2).fit(X, y).model_
    damaged = dataclasses.replace(model, extras={**model.extras, name: model.extras[name][::-1]})
    with pytest.raises(ValueError, match=r"model|file"):
        damaged.predict_interval(X)
