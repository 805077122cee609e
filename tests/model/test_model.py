import dataclasses
import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from forests import random_forest, random_rows, random_schema, reference_leaves, reference_scores
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import fastgbdt
from fastgbdt import Model

SCHEMA = random_schema(4)


def model_and_rows(link="identity", n_outputs=1, n_rows=50, schema=SCHEMA, **options):
    forest = random_forest(schema, n_outputs=n_outputs)
    return Model(schema, forest, "some_loss", link, **options), random_rows(schema, forest, n_rows)


@pytest.mark.parametrize("schema", [SCHEMA, random_schema(4, {2: 40})], ids=["numbers", "mixed"])
def test_every_form_of_input_gives_the_same_bits(schema):
    model, X = model_and_rows(n_rows=3000, schema=schema)
    expected, frame = reference_scores(model.forest, X)[0], pd.DataFrame(X).add_prefix("x")
    for form in (X, X.tolist(), frame, frame.iloc[:, ::-1], frame.to_dict("list"), sparse.csr_array(X)):
        assert_array_equal(model.predict(form), expected)
    records = frame.to_dict("records")
    for row in range(30):
        for form in (X[row : row + 1], X[row : row + 1].astype(">f8"), records[row], [records[row]]):
            assert_array_equal(model.predict(form), expected[row : row + 1], strict=True)


@pytest.mark.parametrize(
    ("link", "n_outputs", "inverse"),
    [("identity", 2, lambda raw: raw), ("log", 1, np.exp), ("sort", 3, np.sort)],
)
def test_values(link, n_outputs, inverse):
    model, X = model_and_rows(link, n_outputs)
    raw = reference_scores(model.forest, X).T
    assert_array_equal(model.decision_function(X), raw.squeeze(), strict=True)
    assert_allclose(model.predict(X), inverse(raw).squeeze(), rtol=1e-14)
    with pytest.raises(TypeError, match="no classes"):
        model.predict_proba(X)


@pytest.mark.parametrize(
    ("link", "n_outputs", "n_classes"), [("logit", 1, 2), *[("softmax", n, n) for n in (1, 3)]]
)
def test_classes(link, n_outputs, n_classes):
    classes = np.array(["a", "b", "c"][:n_classes])
    model, X = model_and_rows(link, n_outputs, 300, classes=classes)
    raw = reference_scores(model.forest, X).T
    expected = special.softmax(np.hstack([0 * raw, raw]) if link == "logit" else raw, axis=1)
    assert_allclose(model.predict_proba(X), expected, rtol=1e-13)
    assert_array_equal(model.predict(X), classes[expected.argmax(axis=1)], strict=True)
    assert model.predict_proba(X[:0]).shape == (0, n_classes)
    assert model.predictions_from(np.zeros((1, n_outputs))) == ["a"]


def test_several_labels():
    model, X = model_and_rows("independent_logits", 3, classes=np.arange(3))
    assert_array_equal(model.predict(X), model.predict_proba(X) > 0.5)


def test_offset_and_exposure():
    model, X = model_and_rows("log")
    exposure = np.linspace(0.5, 2, len(X))
    assert_allclose(model.predict(X, exposure=exposure), model.predict(X) * exposure)
    assert_allclose(model.predict(X, exposure=2, offset=np.log(exposure)), model.predict(X) * 2 * exposure)
    assert_allclose(model.decision_function(X[:1], offset=3), model.decision_function(X[:1]) + 3)
    with pytest.raises(ValueError, match="log link"):
        model_and_rows()[0].predict(X, exposure=exposure)
    with pytest.raises(ValueError, match="inconsistent numbers"):
        model.predict(X, offset=exposure[1:])
    with pytest.raises(ValueError, match="3 column"):
        model_and_rows("softmax", 3)[0].predict(X, offset=exposure)


def test_stages_end_at_the_full_model():
    model, X = model_and_rows("softmax", 3)
    offset = np.random.default_rng(0).normal(size=(len(X), 3))
    stages = list(model.staged_scores(X, offset=offset))
    assert len(stages) == 5
    for n_rounds, scores in enumerate(stages, 1):
        assert_array_equal(scores, model.first_rounds(n_rounds).decision_function(X, offset=offset))
    assert_array_equal(stages[-1].T, model.raw_scores(model.reader.read(X), 1, offset.T))
    with pytest.raises(ValueError, match="from 0 to 5"):
        model.first_rounds(6)


@pytest.mark.parametrize(
    ("link", "n_outputs", "shape"),
    [("log", 1, (50, 5)), ("logit", 1, (50, 5, 1)), ("softmax", 3, (50, 5, 3))],
)
def test_apply(link, n_outputs, shape):
    model, X = model_and_rows(link, n_outputs)
    assert_array_equal(model.apply(X), reference_leaves(model.forest, X).reshape(shape), strict=True)


def test_survival_curves():
    model, X = model_and_rows("log", extras={"residual_scale": np.array([0.5])})
    model = dataclasses.replace(model, loss_name="aft")
    assert_allclose(model.predict_survival(X, model.predict(X)).diagonal(), 0.5)


@pytest.mark.parametrize("n_rows", [1, 1000])
def test_bad_arguments_are_refused_on_every_path(n_rows):
    model, X = model_and_rows(n_rows=n_rows)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(X[:, :3])
    with pytest.raises(ValueError, match="n_jobs"):
        model.predict(X, n_jobs=0)
    with pytest.raises(TypeError):
        model.predict(X, n_jobs=1.5)


def test_a_model_cannot_be_changed():
    model, _ = model_and_rows("logit", classes=np.arange(2), extras={"x": np.zeros(1)})
    with pytest.raises(AttributeError):
        model.link_name = "log"
    with pytest.raises(TypeError):
        model.parameters["x"] = 1
    for array in (model.forest.nodes, model.forest.values, model.classes, model.extras["x"]):
        assert not array.flags.writeable


def run_python(code, *arguments):
    return subprocess.run(
        [sys.executable, "-c", code, *arguments], check=True, text=True, capture_output=True
    )


def test_serving_imports_only_numpy_and_small_calls_start_no_threads(tmp_path):
    model_and_rows(schema=random_schema(2, {1: 3}))[0].save(tmp_path / "model.gbdt")
    code = """
import os, sys, numpy
count_threads = lambda: len(os.listdir("/proc/self/task")) if sys.platform == "linux" else 0
modules, n_threads = set(sys.modules), count_threads()
import fastgbdt
model = fastgbdt.load(sys.argv[1])
model.predict({"x0": 0.5, "x1": 2}), model.predict(numpy.zeros((100, 2)))
print(*{name.partition(".")[0] for name in set(sys.modules) - modules} - sys.stdlib_module_names)
assert count_threads() == n_threads
assert not {"fastgbdt.losses", "fastgbdt.data.targets", "concurrent.futures"} & sys.modules.keys() - modules
"""
    imported = run_python(code, os.fspath(tmp_path / "model.gbdt")).stdout.split()
    assert {name for name in imported if not name.startswith(("cy", "_cy"))} <= {"fastgbdt", "numpy"}


def test_public_names():
    assert all(callable(getattr(fastgbdt, name)) and name in dir(fastgbdt) for name in fastgbdt.__all__)
    with pytest.raises(AttributeError, match="no attribute"):
        _ = fastgbdt.nothing
    run_python("import fastgbdt.convert.sources; from fastgbdt import convert; assert callable(convert)")
