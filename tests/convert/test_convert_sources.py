import pickle
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import GradientBoostingRegressor, HistGradientBoostingRegressor

from fastgbdt import GBDTRegressor, convert


@pytest.fixture(params=["txt", "json", "ubj"])
def saved(request, table, tmp_path):
    frame, y = table
    path = tmp_path / f"model.{request.param}"
    if request.param == "txt":
        parameters = {"num_leaves": 4, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}
        lightgbm.train(parameters, lightgbm.Dataset(frame, y), 3).save_model(path)
    else:
        xgboost.XGBRegressor(n_estimators=3, max_depth=2, enable_categorical=True, n_jobs=1).fit(
            frame, y
        ).save_model(path)
    return path


def test_every_truncated_file_is_refused(saved):
    content = saved.read_bytes().rstrip()
    ends = {*np.linspace(0, len(content) - 1, 100, dtype=int), content.find(b"\nparameters:") + 1}
    for end in {*ends, content.find(b"pandas_categorical") + 1}:
        saved.write_bytes(content[:end])
        with pytest.raises(ValueError, match=r"is damaged|is not a LightGBM"):
            convert(saved)


def test_an_altered_file_is_refused_or_gives_a_sound_model(saved):
    content, rng, n_refused = saved.read_bytes(), np.random.default_rng(0), 0
    length = content.find(b"end of trees") if saved.suffix == ".txt" else len(content)
    for _ in range(300):
        altered = bytearray(content)
        altered[rng.integers(length)] = rng.choice(list(b"-019 \x00\x7f\xff"))
        saved.write_bytes(altered)
        try:
            model = convert(saved)
        except ValueError:
            n_refused += 1
        else:
            row = {column.name: np.nan for column in model.schema.columns}
            assert np.isfinite(model.predict(row)).all()
    assert n_refused > 50


def test_a_file_converts_without_its_library(saved):
    code = "import sys, fastgbdt; fastgbdt.convert(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code, saved], text=True).split()
    assert not {"lightgbm", "xgboost", "sklearn"} & set(modules)


def test_a_pickle_is_never_loaded(tmp_path):
    class MakesAFile:
        def __reduce__(self):
            return (tmp_path / "made").touch, ()

    (tmp_path / "model.pkl").write_bytes(pickle.dumps(MakesAFile()))
    with pytest.raises(ValueError, match="pickle"):
        convert(tmp_path / "model.pkl")
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "estimator", [lightgbm.LGBMRegressor, xgboost.XGBClassifier, HistGradientBoostingRegressor]
)
def test_an_estimator_must_be_fitted(estimator):
    with pytest.raises(ValueError, match=f"{estimator.__name__} is not fitted"):
        convert(estimator())


def test_other_objects_are_refused():
    with pytest.raises(TypeError, match="not a GradientBoostingRegressor"):
        convert(GradientBoostingRegressor())


def test_training_continues_from_a_converted_model(saved, table):
    frame, y = table
    model = convert(saved)
    estimator = GBDTRegressor(max_iter=10, early_stopping=False, n_jobs=1).fit(frame, y, init_model=model)
    kept = estimator.model_.first_rounds(model.forest.n_rounds)
    assert_array_equal(kept.predict(frame), model.predict(frame))
    assert np.mean((estimator.predict(frame) - y) ** 2) < 0.6 * np.mean((model.predict(frame) - y) ** 2)


@pytest.mark.parametrize("n_categories", [255, 256, 2000])
@pytest.mark.parametrize("is_coded", [False, True])
def test_training_continues_on_more_categories_than_a_set_holds(n_categories, is_coded):
    codes = np.arange(30 * n_categories) % n_categories
    X, y = pd.DataFrame({"shop": codes if is_coded else pd.Categorical(codes)}), np.sin(codes / 40)
    settings = {"max_bin": 4000, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}
    model = convert(lightgbm.train(settings, lightgbm.Dataset(X, y, categorical_feature=[0]), 1))
    estimator = GBDTRegressor(max_iter=30, early_stopping=False, n_jobs=1).fit(X, y, init_model=model)
    assert np.mean((estimator.predict(X) - y) ** 2) < 0.02 * y.var()


@pytest.mark.parametrize("estimator", [lightgbm.LGBMRegressor(n_jobs=1), HistGradientBoostingRegressor()])
def test_categories_beyond_63_bits_stay_exact(estimator):
    codes = np.arange(600, dtype=np.uint64) % 6
    X = pd.DataFrame({"id": pd.Categorical(codes * 2**61 + 1)})
    assert_allclose(convert(estimator.fit(X, codes % 2)).predict(X), estimator.predict(X), atol=1e-12)
