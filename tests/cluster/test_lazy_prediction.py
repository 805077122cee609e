import functools

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastgbdt import GBDTClassifier, GBDTRegressor, GBDTSurvival

X = np.random.default_rng(0).normal(size=(200, 3))
FRAME = pd.DataFrame(X, columns=list("abc")).assign(kind=list("wxyz") * 50)
POSITIVE = np.exp(X[:, 0])
SMALL = {"max_iter": 3, "early_stopping": True}


def as_lazy(table):
    """With an empty partition."""
    if isinstance(table, np.ndarray):
        return da.from_array(table, ((80, 0, 120), 2)[: table.ndim])
    return dd.from_map(lambda rows: table[rows], [slice(80), slice(0), slice(80, None)])


def assert_lazily_equal(method, table, *arguments, **per_row):
    def refuse(*arguments, **options):
        raise AssertionError("Something was computed.")

    rows, lazy_per_row = as_lazy(table), {name: as_lazy(values) for name, values in per_row.items()}
    with dask.config.set(scheduler=refuse):
        result = method(rows, *arguments, **lazy_per_row)
    expected = method(table, *arguments, **per_row)
    assert (result.shape[1:], result.dtype) == (expected.shape[1:], expected.dtype)
    assert_array_equal(result.compute(scheduler="sync"), expected)


@pytest.mark.parametrize("table", [X, FRAME], ids=["array", "frame"])
@pytest.mark.parametrize(
    ("estimator", "arguments", "methods"),
    [
        (GBDTClassifier, {"y": np.array(["a", "bb", "c"])[np.digitize(X[:, 0], [0, 1])]},
         {"predict": (), "predict_proba": (), "decision_function": (), "apply": (), "shap_values": ()}),
        (GBDTRegressor, {"y": X[:, 0]},
         {"predict": (), "predict_interval": (0.8,), "shap_interaction_values": ()}),
        (GBDTSurvival, {"y": POSITIVE, "event": True}, {"predict_survival": ([1, 2],)}),
    ],
)  # fmt: skip
def test_every_method_stays_lazy(table, estimator, arguments, methods):
    fitted = estimator(**SMALL).fit(table, **arguments)
    for name, more in methods.items():
        assert_lazily_equal(getattr(fitted, name), table, *more)


@pytest.mark.parametrize("table", [X, FRAME], ids=["array", "frame"])
@pytest.mark.parametrize("exposure", [POSITIVE, pd.Series(POSITIVE)], ids=["array", "series"])
def test_exposure_and_offset(table, exposure):
    predict = GBDTRegressor(loss="poisson", **SMALL).fit(table, POSITIVE).predict
    assert_lazily_equal(functools.partial(predict, offset=0.5), table, exposure=exposure)


def test_a_named_offset_and_predictions_as_a_new_column():
    fitted, rows = GBDTRegressor(**SMALL).fit(FRAME[["a", "kind"]], POSITIVE), as_lazy(FRAME)
    result = rows.assign(guess=fitted.predict(rows, offset="c")).compute(scheduler="sync")
    assert_array_equal(result["guess"], fitted.predict(FRAME, offset=FRAME["c"]))


def test_wrong_columns_are_refused_at_once():
    with pytest.raises(ValueError, match="kind"):
        GBDTRegressor(**SMALL).fit(FRAME, POSITIVE).predict(as_lazy(FRAME[["a", "b", "c"]]))


@pytest.mark.parametrize("table", [X, FRAME], ids=["array", "frame"])
def test_an_ordinary_fit_does_not_fetch_the_rows(table):
    with pytest.raises(TypeError, match=r"fastgbdt\.dask\.fit"):
        GBDTRegressor().fit(as_lazy(table), POSITIVE)
    with pytest.raises(TypeError, match="score the lazy predictions"):
        GBDTRegressor(max_iter=1, early_stopping=False).fit(table, POSITIVE).score(as_lazy(table), POSITIVE)
    with pytest.raises(TypeError, match=r"Pass X\.compute"):
        GBDTRegressor(**SMALL).fit(table, POSITIVE).partial_dependence(as_lazy(table), 0)
