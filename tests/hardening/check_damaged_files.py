"""A file with one part changed is refused with a ValueError, or gives a model that can do everything.

The quick tests change bytes and predict. These change whole values, of trained models, and use every method.
"""

import contextlib
import json
import re

import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from limits import address_space
from sklearn.base import clone

from fastgbdt import GBDTClassifier, GBDTRegressor, GBDTSurvival, Model, convert
from fastgbdt.trees import file

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")

N_CHANGES = 600
MOST_BYTES = 200 << 20  # of address space, which is ample for files of some kilobytes
NUMBERS = [-(2**31), -2, -1, 0, 1, 2, 3, 31, 32, 256, 2**24 - 1, 2**31 - 1, 2**32, 2**70, 0.5, 1e308, np.nan]
OTHERS = [None, True, "", "size", "softmax", [], [[]], [1, 2], {}]
SMALL = {"max_iter": 2, "max_leaf_nodes": 4, "min_samples_leaf": 5, "early_stopping": True, "n_jobs": 1}

_random = np.random.default_rng(0)
_town, _shop = _random.integers(6, size=(2, 400))
FRAME = pd.DataFrame(
    {
        "size": _random.normal(size=400),
        "town": pd.Categorical.from_codes(_town, list("abcdef")),
        "shop": pd.Categorical(10 * _shop),
    }
)
DATED = FRAME.assign(when=_random.integers(10**9, size=400).astype("M8[s]"))
Y = FRAME["size"].to_numpy() + 2 * np.sin(3 * _town) + 2 * np.cos(_shop * _town)
CLASSES = np.digitize(Y, [0, 2])


def pick(random, choices):
    return choices[random.integers(len(choices))]


def changed(value, random):
    """A copy of nested values in which one is replaced, removed or repeated."""
    if isinstance(value, np.ndarray):
        return changed_array(value, random)
    if isinstance(value, dict | list) and value and random.random() < 0.93:
        copy, key = value.copy(), pick(random, list(value) if isinstance(value, dict) else range(len(value)))
        # Descend by size, so that trees are changed more often than the settings beside them.
        if isinstance(value, dict) and random.random() < 0.5:
            key = max(value, key=lambda name: len(str(value[name])))
        copy[key] = changed(value[key], random)
        return copy
    if isinstance(value, dict | list) and value and random.random() < 0.7:
        gone = pick(random, range(len(value)))
        items = list(value.items() if isinstance(value, dict) else value)
        return type(value)(items[:gone] + items[gone : gone + 1] * pick(random, [0, 2]) + items[gone + 1 :])
    if random.random() < 0.2:
        return pick(random, OTHERS)
    return str(pick(random, NUMBERS)) if isinstance(value, str) else pick(random, NUMBERS)


def changed_array(array, random):
    if random.random() < 0.3 or not array.size or array.dtype == object:
        numbers = np.ones(array.shape, pick(random, ["u1", "i8", "f4", "U1", "M8[s]"]))
        return pick(random, [array.ravel()[1:], array.ravel()[:0], array[None], numbers, np.array(1.0)])
    copy = array.copy()
    part = copy[pick(random, copy.dtype.names)] if copy.dtype.names else copy
    part.flat[random.integers(part.size)] = np.array(pick(random, NUMBERS), float).astype(part.dtype)
    return copy


def use(model, X, train_further):
    """A method may still refuse, since the columns may have changed and extras are checked on first use."""
    assert Model.from_bytes(model.to_bytes()).to_bytes() == model.to_bytes()
    assert "<" in model._repr_html_() + repr(model)
    for method in (
        lambda: model.predict(X),
        lambda: model.predict(X.iloc[0].to_dict()),
        lambda: model.apply(X),
        lambda: list(model.staged_scores(X)),
        lambda: model.shap_interaction_values(X[:9]),
        lambda: model.predict_interval(X),
        lambda: model.predict_survival(X, [1, 2]),
        lambda: (model.feature_importances_, model.trees_table()),
        model.to_onnx,
        train_further,
    ):
        with contextlib.suppress(ValueError, TypeError):
            method()


def count_refusals(open_changed, X, train_further):
    n_refused = 0
    with address_space(MOST_BYTES):
        for seed in range(N_CHANGES):
            try:
                model = open_changed(np.random.default_rng(seed))
            except ValueError:
                n_refused += 1
            else:
                use(model, X, lambda model=model: train_further(model))
    return n_refused


@pytest.mark.parametrize(
    ("estimator", "targets"),
    [
        (GBDTRegressor(max_category_set=1, max_category_pairs=1, calendar_features=True, **SMALL), {"y": Y}),
        (GBDTClassifier(**SMALL), {"y": CLASSES}),
        (GBDTSurvival("cox", **SMALL), {"y": np.exp(Y), "event": CLASSES > 0}),
        (GBDTSurvival("aft", **SMALL), {"y": np.exp(Y), "event": CLASSES > 0}),
    ],
)
def test_our_files(estimator, targets):
    description, arrays = file.unpack(clone(estimator).fit(DATED, **targets).model_.to_bytes())

    def open_changed(random):
        if random.random() < 0.4:
            return Model.from_bytes(file.pack(changed(description, random), arrays))
        name = pick(random, [*arrays, "nodes", "nodes", "nodes"])
        return Model.from_bytes(file.pack(description, arrays | {name: changed(arrays[name], random)}))

    def train_further(model):
        clone(estimator).set_params(max_iter=3).fit(DATED, **targets, init_model=model)

    assert 0 < count_refusals(open_changed, DATED, train_further) < 0.8 * N_CHANGES


def train_converted(model):
    GBDTRegressor(**SMALL | {"max_iter": 3}).fit(FRAME, Y, init_model=model)


@pytest.mark.parametrize("is_coded", [False, True])
def test_lightgbm_files(tmp_path, is_coded):
    X = FRAME.assign(town=_town, shop=_shop) if is_coded else FRAME
    settings = {"num_leaves": 4, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}
    text = lightgbm.train(settings, lightgbm.Dataset(X, Y, categorical_feature=[1, 2]), 2).model_to_string()
    words = re.split(r"([\s=:,\[\]]+)", re.sub(r"\n\[(?!categorical_feature).*\]", "", text))

    def open_changed(random):
        place, copy = random.integers(len(words)), words.copy()
        copy[place] = pick(random, ["", 2 * words[place], pick(random, words), *map(str, NUMBERS)])
        (tmp_path / "model").write_text("".join(copy))
        return convert(tmp_path / "model")

    assert 0 < count_refusals(open_changed, X, train_converted) < 0.8 * N_CHANGES


@pytest.mark.parametrize(
    ("X", "y", "settings"),
    [
        (FRAME, Y, {"enable_categorical": True, "booster": "dart"}),
        (pd.DataFrame({0: Y}), np.column_stack([Y, -Y]), {"multi_strategy": "multi_output_tree"}),
    ],
)
def test_xgboost_files(tmp_path, X, y, settings):
    regressor = xgboost.XGBRegressor(n_estimators=2, max_depth=2, n_jobs=1, **settings)
    document = json.loads(regressor.fit(X if X is FRAME else X.to_numpy(), y).get_booster().save_raw("json"))

    def open_changed(random):
        (tmp_path / "model").write_text(json.dumps(changed(document, random)))
        return convert(tmp_path / "model")

    assert 0 < count_refusals(open_changed, X, train_converted) < 0.8 * N_CHANGES
