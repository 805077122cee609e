import lightgbm
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from onnx_sessions import onnx_session

from fastgbdt import GBDTClassifier, GBDTRanker, GBDTRegressor, convert

SMALL = {"max_iter": 8, "min_samples_leaf": 5, "early_stopping": False, "n_jobs": 1}


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    shop = rng.integers(600, size=3000)
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(3000) < 0.2, np.nan, rng.normal(size=3000)),
            "plan": rng.choice(np.array(["basic", "plus", "pro", None]), 3000),
            "shop": [f"shop{number}" for number in shop],
            "zone": pd.Categorical(rng.choice([10, 20, 30], 3000)),
        }
    )
    y = frame["size"].fillna(2) + 2 * (frame["plan"] == "plus") + 2 * np.sin(shop) + (frame["zone"] == 20)
    return frame, y.to_numpy()


def run(exported, frame):
    session = onnx_session(exported)
    inputs = {
        each.name: frame[each.name].astype(object).fillna("").to_numpy()
        if each.type == "tensor(string)"
        else frame[each.name].to_numpy(np.float64)
        for each in session.get_inputs()
    }
    return session.run(None, inputs)


@pytest.mark.parametrize(
    "parameters",
    [
        {},
        {"loss": "poisson"},
        *({"loss": "quantile", "quantile": levels} for levels in ([0.4], [0.4, 0.5, 0.6])),
    ],
)
def test_regressor(table, parameters):
    frame, y = table
    estimator = GBDTRegressor(**SMALL, **parameters).fit(frame, np.abs(y))
    frame.loc[:20, ["plan", "shop"]] = "unseen"
    assert_allclose(run(estimator.to_onnx(), frame)[0], estimator.predict(frame), rtol=1e-12, strict=True)


@pytest.mark.parametrize("cuts", [[1], [0, 2]])
def test_classifier(table, cuts):
    frame, y = table
    estimator = GBDTClassifier(**SMALL).fit(frame, np.array(["low", "middle", "high"])[np.digitize(y, cuts)])
    label, probabilities = run(estimator.to_onnx(), frame)
    assert_array_equal(label, estimator.predict(frame))
    assert_allclose(probabilities, estimator.predict_proba(frame), rtol=1e-12, strict=True)


def test_ranker(table):
    frame, y = table
    estimator = GBDTRanker(**SMALL).fit(frame, np.digitize(y, [0, 2]), groups=np.arange(len(y)) // 20)
    assert_allclose(run(estimator.to_onnx(), frame)[0], estimator.predict(frame), rtol=1e-12, strict=True)


def test_a_converted_model(table):
    frame, y = table
    frame = frame.astype({"plan": "category", "shop": "category"})
    original = lightgbm.LGBMRegressor(n_estimators=8, n_jobs=1, verbose=-1).fit(frame, y)
    assert_allclose(run(convert(original).to_onnx(), frame)[0], original.predict(frame), atol=1e-12)
