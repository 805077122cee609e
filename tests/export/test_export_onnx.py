import sys

import numpy as np
import onnx
import pytest
from forests import random_forest, random_rows, random_schema
from numpy.testing import assert_allclose, assert_array_equal
from onnx_sessions import onnx_session

from fastgbdt.data.schema import Column, Feature, Schema
from fastgbdt.links import LINKS
from fastgbdt.model.model import Model


def assert_agrees(model, inputs, X=None):
    """onnxruntime, given ``inputs``, returns what the model does for ``X``, the same unless stated."""
    exported = model.to_onnx()
    onnx.checker.check_model(exported, full_check=True)
    session = onnx_session(exported)
    assert [each.name for each in session.get_inputs()] == list(inputs)
    outputs, X = session.run(None, inputs), inputs.get("X", inputs) if X is None else X
    if model.link.kind == "values":
        assert_allclose(outputs[0], model.predict(X), rtol=1e-12, atol=1e-13, strict=True)
    else:
        assert outputs[0].tolist() == model.predict(X).tolist()
        assert_allclose(outputs[1], model.predict_proba(X), rtol=1e-12, strict=True)
    return [each.name for each in session.get_outputs()]


def rows_around_thresholds(schema, forest):
    X = random_rows(schema, forest)
    extremes = np.full((2, X.shape[1]), np.inf) * [[1], [-1]]
    return np.vstack([X, np.nextafter(X, np.inf), np.nextafter(X, -np.inf), extremes])


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("layout", ["one output", "a tree an output", "vector leaves"])
def test_every_link(link, layout):
    n_outputs = 1 if layout == "one output" or link in ("logit", "half_logit") else 3
    schema = random_schema()
    forest = random_forest(schema, n_outputs=n_outputs, vector_leaves=layout == "vector leaves")
    model = Model(schema, forest, "custom", link)
    outputs = assert_agrees(model, {"X": rows_around_thresholds(schema, forest)})
    assert outputs == (["prediction"] if model.link.kind == "values" else ["label", "probabilities"])


@pytest.mark.parametrize("shape", [{"n_rounds": 0}, {"n_leaves": 1}, {"n_leaves": 300, "chain": True}])
def test_no_trees_lone_leaves_and_deep_trees(shape):
    schema = random_schema()
    forest = random_forest(schema, **shape)
    assert_agrees(Model(schema, forest, "custom", "identity"), {"X": rows_around_thresholds(schema, forest)})


def test_tiny_probabilities_keep_their_precision():
    schema = random_schema()
    forest = random_forest(schema)
    forest.values[:] *= 100
    assert_agrees(Model(schema, forest, "log_loss", "logit"), {"X": random_rows(schema, forest)})


@pytest.mark.parametrize(
    "classes",
    [
        ["non", "sí"],
        np.array(["a", "b"], object),
        np.array([4, 6], object),
        [False, True],
        [-1.0, 1.0],
        np.int8([3, 7]),
    ],
)
def test_labels_of_any_type(classes):
    schema = random_schema()
    model = Model(schema, random_forest(schema, seed=1), "log_loss", "logit", classes=np.asarray(classes))
    X = random_rows(schema, model.forest)
    assert len(set(model.predict(X))) == 2
    assert_agrees(model, {"X": X})


@pytest.mark.parametrize("n_categories", [1, 2, 31, 32, 33, 65, 300])
def test_category_sets_of_any_size(n_categories):
    schema = random_schema(3, {0: n_categories, 2: n_categories})
    forest = random_forest(schema, n_leaves=20)
    X = random_rows(schema, forest, 1000)
    X[:3, 0] = -1, n_categories, 0.5
    inputs = {f"x{column}": values.copy() for column, values in enumerate(X.T)}
    assert_agrees(Model(schema, forest, "custom", "identity"), inputs)


def test_columns_of_raw_codes_stay_in_the_matrix():
    schema = Schema((Column(), Column()), (Feature(0), Feature(1, 40)))
    forest = random_forest(schema, n_leaves=20)
    X = random_rows(schema, forest)
    X[:100, 1] = np.arange(-5, 95) * 0.75
    assert_agrees(Model(schema, forest, "custom", "identity"), {"X": X})


def test_named_inputs_with_text_lookups_times_and_clashing_names():
    rng, cities, ids = (
        np.random.default_rng(0),
        np.array(["Oslo", "東京", "a\nb"], object),
        2**60 + np.arange(4),
    )
    columns = (
        Column("label", "category", cities),
        Column("constant 0"),
        Column("id", "category", ids),
        Column("when", "timestamp"),
        Column("empty", "category", np.array([], object)),
    )
    features = (
        *(Feature(0, 3), Feature(1), Feature(2, 4), Feature(3), Feature(4, lookup=np.zeros(1))),
        *(Feature(0, lookup=rng.normal(size=4)), Feature(2, lookup=np.array([0.1, -1, 0.5, 1, np.nan]))),
    )
    schema = Schema(columns, features)
    model = Model(schema, random_forest(schema, n_leaves=30), "log_loss", "logit")
    X = {
        "label": rng.choice(np.array([*cities, "unseen", None], object), 500),
        "constant 0": rng.normal(size=500),
        "id": 2**60 + rng.integers(5, size=500),
        "when": rng.integers(-2, 3, 500).astype("datetime64[us]"),
        "empty": np.full(500, "text", object),
    }
    text = np.array([city or "" for city in X["label"]], object)
    outputs = assert_agrees(model, X | {"label": text, "when": X["when"].astype(np.float64)}, X)
    assert_array_equal(outputs, ["label_", "probabilities"])


def test_a_missing_extra_names_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    monkeypatch.delitem(sys.modules, "fastgbdt.export.onnx", raising=False)
    schema = random_schema()
    with pytest.raises(ImportError, match=r"pip install .*\[onnx\]"):
        Model(schema, random_forest(schema), "custom", "identity").to_onnx()
