"""Importances, the table of nodes, and the summaries."""

import dataclasses
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import polars as pl
import pytest
from forests import random_forest

from fastgbdt.data.schema import Column, Feature, Schema
from fastgbdt.explain.labels import printable, value_texts
from fastgbdt.model import Model


def test_importances_are_by_column(model, frame):
    by_column = pd.DataFrame(model.trees_table()).groupby("column")["gain"]
    gains = by_column.sum().reindex(frame.columns, fill_value=0)
    np.testing.assert_allclose(model.feature_importances_, gains / gains.sum())
    np.testing.assert_array_equal(model.split_counts_, by_column.count().reindex(frame.columns, fill_value=0))
    assert model.split_counts_[2] == np.isin(model.forest.nodes["feature"], [2, 3]).sum()


@pytest.mark.parametrize("shape", [{"n_leaves": 1}, {"n_rounds": 0}], ids=str)
def test_no_splits(make_model, shape):
    model = make_model(**shape)
    np.testing.assert_array_equal(model.feature_importances_, np.zeros(7), strict=True)
    assert len(pd.DataFrame(model.trees_table())) == model.forest.n_trees
    assert "0 used" in repr(model)


def follow_table(table, row):
    """Predict from the table alone."""
    total = 0
    for root in np.flatnonzero(table["node"] == 0):
        at, depth = root, 0
        while table["left"][at] >= 0:
            cell = row[table["column"][at]]
            if pd.isna(cell):
                left = table["missing_left"][at]
            elif table["categories"][at] is not None:
                left = cell in table["categories"][at].tolist()
            else:
                left = (cell.value / 1000 if hasattr(cell, "value") else cell) <= table["threshold"][at]
            at, depth = root + table["left" if left else "right"][at], depth + 1
        assert table["depth"][at] == depth
        total += table["value"][at]
    return total


@pytest.mark.parametrize("shape", [{}, {"n_leaves": 40, "chain": True}], ids=str)
def test_the_table_is_enough_to_predict(make_model, frame, shape):
    model = make_model(**shape)
    table = model.trees_table()
    scores = [model.forest.baseline[0] + follow_table(table, row) for row in frame.to_dict("records")]
    np.testing.assert_allclose(scores, model.decision_function(frame))


def test_the_table_of_a_converted_models_categories():
    columns = Column("codes"), Column("recoded", "category", np.array([*"abcd"], object)), Column("x")
    lookup = np.array([2, np.nan, 0, 1, 1])
    schema = Schema(columns, (Feature(0, 40), Feature(1, 3, lookup), Feature(2)))
    model, rng = Model(schema, random_forest(schema), "squared_error", "identity"), np.random.default_rng(0)
    frame = pd.DataFrame({"codes": np.arange(80), "recoded": rng.choice([*"abcd", None], 80), "x": 0.0})
    table = model.trees_table()
    scores = [model.forest.baseline[0] + follow_table(table, row) for row in frame.to_dict("records")]
    np.testing.assert_allclose(scores, model.decision_function(frame))


def test_dataframes_take_the_table(make_model):
    table = make_model(n_outputs=2, vector_leaves=True).trees_table()
    assert pl.DataFrame(table).shape == pd.DataFrame(table).shape == (5 * 23, 16)
    assert list(table)[-2:] == ["value_0", "value_1"]


def test_summary_cannot_act_on_a_terminal(make_model):
    text = repr(dataclasses.replace(make_model(8), loss_name="mine\x07", loss_parameters={"\r": "\u202e"}))
    assert all(line.isprintable() for line in text.split("\n"))
    for part in [r"plan\x1b[2J\n", "class 5 and 2 more", "40 (8 a round), of 12 leaves", "category: 3"]:
        assert part in text


def test_notebook_summary_keeps_names_as_text(make_model):
    parser, tags, texts = HTMLParser(), set(), []
    parser.handle_starttag, parser.handle_data = lambda tag, _: tags.add(tag), texts.append
    parser.feed(dataclasses.replace(make_model(3), loss_name="<img src=x>")._repr_html_())
    assert tags == {"div", "b", "table", "tr", "th", "td", "span"}
    assert {r"cost $\bad{$ <script>", r"$\bad{$, <b>, class 2", "<img src=x>"} <= set(texts)


def test_long_names_are_cut():
    assert [printable("é" * length, 6) for length in (6, 7, 10**6)] == ["éééééé", "ééé...", "ééé..."]


@pytest.mark.parametrize(
    ("kind", "number", "text"),
    [
        ("number", 1234567.5, "1234568"),
        ("number", 1 / 3, "0.333333"),
        ("number", np.nan, "(missing)"),
        ("timestamp", 86_400e6, "1970-01-02"),
        ("timestamp", -0.5, "1969-12-31 23:59:59.999999"),
        ("zoned timestamp", 3_600e6, "1970-01-01 01:00 UTC"),
        ("duration", -1e6, "-0:00:01"),
        ("duration", np.nan, "(missing)"),
    ],
)
def test_value_texts(kind, number, text):
    assert value_texts(Column("a", kind), np.array([number])) == [text]
