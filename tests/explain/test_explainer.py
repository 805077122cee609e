"""Explanations through ``Model``, from the user's own tables."""

import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from forests import random_forest, random_rows, random_schema
from scipy import sparse

from fastgbdt.model import Model


@pytest.mark.parametrize("shape", [{}, {"n_classes": 3}, {"n_outputs": 2, "vector_leaves": True}], ids=str)
def test_values_add_up_to_the_raw_score(make_model, frame, shape):
    model = make_model(**shape)
    values, scores = model.shap_values(frame), model.decision_function(frame)
    assert values.shape == frame.shape + scores.shape[1:]
    assert np.shape(model.expected_value_) == scores.shape[1:]
    np.testing.assert_allclose(values.sum(axis=1) + model.expected_value_, scores, atol=1e-13)
    np.testing.assert_allclose(model.shap_interaction_values(frame).sum(axis=2), values, atol=1e-13)


def test_columns_are_in_training_order_for_any_table(model, frame):
    values = model.shap_values(frame)
    np.testing.assert_array_equal(model.shap_values(frame.iloc[:, ::-1].assign(extra=1)), values)
    np.testing.assert_array_equal(model.shap_values(pl.from_pandas(frame)), values)
    np.testing.assert_array_equal(model.shap_values(frame.iloc[:1].to_dict("records")[0]), values[:1])


def test_expected_value_cannot_be_changed(make_model):
    model = make_model(3)
    model.expected_value_[:] = np.nan
    assert np.isfinite(model.expected_value_).all()


def test_explanation_holds_the_users_values(model, frame):
    explanation, rows = model.explain(frame), frame.dropna()
    np.testing.assert_array_equal(explanation.values, model.shap_values(frame))
    assert list(explanation.feature_names) == list(frame)
    np.testing.assert_array_equal(explanation.data[:, 0], frame.iloc[:, 0])
    assert list(explanation[:, "town"].display_data) == list(frame["town"].fillna("(missing)"))
    shown = explanation.display_data[rows.index]
    assert list(shown[:, 3]) == list(rows["zip"])
    assert list(map(pd.Timestamp, shown[:, 4])) == list(rows["joined"])
    assert list(shown[:, 5]) == list(rows["seen"].dt.tz_convert("UTC").dt.strftime("%Y-%m-%d UTC"))


@pytest.mark.parametrize("n_rows", [1, 3, 7, 20])
def test_explanation_of_classes_slices_by_name(make_model, frame, n_rows):
    model = make_model(3)
    part = model.explain(frame[:n_rows])[:, :, "class 2"]
    np.testing.assert_array_equal(part.values, model.shap_values(frame[:n_rows])[..., 2])
    assert part[0].base_values == model.expected_value_[2]
    assert part[0].display_data[2] == frame["town"].fillna("(missing)")[0]


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_shap_draws_an_explanation(model, frame, pyplot):
    import shap

    explanation = model.explain(frame[:30])[:, 2:]
    for plot, part in [
        (shap.plots.beeswarm, explanation),
        (shap.plots.bar, explanation),
        (shap.plots.bar, explanation[0]),
        (shap.plots.waterfall, explanation[0]),
        (shap.plots.heatmap, explanation),
        (shap.plots.scatter, explanation[:, "town"]),
        (shap.plots.scatter, explanation[:, "zip"]),
        (shap.plots.scatter, explanation[:, "joined"]),
    ]:
        plot(part, show=False)
        assert any(ax.has_data() for ax in pyplot.gcf().axes)
        pyplot.close("all")


def test_a_missing_extra_names_its_install_command(model, frame, monkeypatch):
    monkeypatch.setitem(sys.modules, "shap", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[shap\]"'):
        model.explain(frame)


def average_with(model, frame, settings):
    return model.decision_function(frame.assign(**settings)).mean(axis=0)


@pytest.mark.parametrize("position", range(7))
def test_partial_dependence_is_the_mean_score(make_model, frame, position):
    model, name = make_model(3), frame.columns[position]
    (grid,), average = model.partial_dependence(frame, position, grid_size=4)
    grid = pd.to_datetime(grid, utc=True) if name == "seen" else grid
    assert len(grid) == min(4, frame[name].nunique())
    assert set(pd.Series(list(grid))) <= set(frame[name].dropna())
    np.testing.assert_allclose(average, [average_with(model, frame, {name: value}) for value in grid])


def test_partial_dependence_on_two_given_grids(model, frame):
    towns, waits = ["town 7", None, "town 250"], pd.to_timedelta([-50, 60], "D")
    grids, average = model.partial_dependence(frame, {"town": towns, "wait": waits})
    assert (list(grids[0]), list(grids[1])) == (towns, list(waits))
    expected = [
        [average_with(model, frame, {"town": town, "wait": wait}) for wait in waits] for town in towns
    ]
    np.testing.assert_allclose(average, expected)


def test_grid_of_categories_is_the_commonest(model, frame):
    rows = frame[:7].assign(town=["town 9", "town 5", "town 9", "town 1", "town 5", None, None])
    assert list(model.partial_dependence(rows, "town", grid_size=2).grids[0]) == ["town 5", "town 9"]


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ("nowhere", {}, "nowhere"),
        (7, {}, "7"),
        ([], {}, "at least one column"),
        (["town", 2], {}, "twice"),
        ({"town": "town 1"}, {}, "sequence"),
        (0, {"grid_size": 0}, "grid_size"),
    ],
)
def test_bad_partial_dependence_is_refused(model, frame, columns, options, message):
    with pytest.raises(ValueError, match=message):
        model.partial_dependence(frame, columns, **options)


@pytest.mark.parametrize("layout", [sparse.csr_array, sparse.csc_matrix])
def test_sparse_is_as_dense(layout):
    schema = random_schema(6, {2: 4})
    forest = random_forest(schema)
    model, X = Model(schema, forest, "squared_error", "identity"), random_rows(schema, forest, 50)
    X[np.random.default_rng(0).random(X.shape) < 0.6] = 0
    np.testing.assert_array_equal(model.shap_values(layout(X)), model.shap_values(X))
    np.testing.assert_array_equal(model.explain(layout(X)).data, model.explain(X).data)
    np.testing.assert_array_equal(
        *(model.partial_dependence(x, [0, 2], grid_size=3)[1] for x in (layout(X), X))
    )
