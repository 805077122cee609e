import numpy as np
import pytest
from sklearn.metrics import mean_pinball_loss, r2_score
from tasks import task


def test_score_takes_the_exposure_that_fit_did():
    regressor, arguments = task("poisson")
    exposure = 1.0 + np.arange(400) % 9
    X, y = arguments["X"], arguments["y"] * exposure
    regressor.fit(X, y, exposure=exposure)
    expected = r2_score(y, regressor.predict(X) * exposure)
    assert regressor.score(X, y, exposure=exposure) == pytest.approx(expected)
    assert regressor.score(X, y, offset=np.log(exposure)) == pytest.approx(expected)
    with pytest.warns(UserWarning, match="fit had an exposure"):
        bare = regressor.score(X, y)
    assert regressor.score(X, y, exposure=1) == bare


@pytest.mark.parametrize("levels", [[0.3], [0.2, 0.7]])
def test_a_list_of_quantiles_has_a_column_for_each_and_a_score(levels):
    regressor, arguments = task("quantiles", quantile=levels, early_stopping=True, scoring=None)
    X, y = arguments["X"], arguments["y"]
    columns = regressor.fit(X, y).predict(X).T
    assert columns.shape == (len(levels), 400)
    shares = [
        mean_pinball_loss(y, column, alpha=level)
        / mean_pinball_loss(y, np.full(400, np.quantile(y, level)), alpha=level)
        for level, column in zip(levels, columns, strict=True)
    ]
    assert regressor.score(X, y) == pytest.approx(1 - np.mean(shares), abs=1e-3)
    assert regressor.validation_score_[-1] > regressor.validation_score_[0]


def test_a_list_of_one_quantile_has_the_intervals_of_that_quantile():
    intervals = []
    for quantile in (0.3, [0.3]):
        regressor, arguments = task("quantile", quantile=quantile, early_stopping=True)
        intervals.append(regressor.fit(**arguments).predict_interval(arguments["X"]))
    assert np.array_equal(*intervals)
