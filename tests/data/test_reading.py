import subprocess
import sys
from collections import OrderedDict, defaultdict
from types import MappingProxyType

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from tables import as_matrix, prepare, reread

from fastgbdt.data.inference import read_training
from fastgbdt.data.reading import Reader
from fastgbdt.data.schema import Column, Feature, Schema

COLUMNS = {"unit price": [1.5, 2.5], "名前": ["b", "a"], "a.b[0]<": [7, 8]}
FEATURES = [[1.5, 1, 7], [2.5, 0, 8]]
LIBRARIES = [pd.DataFrame, pl.DataFrame, pa.table, pa.record_batch, dict]


@pytest.mark.parametrize("trained", LIBRARIES)
@pytest.mark.parametrize("given", LIBRARIES)
def test_columns_match_by_name_and_extra_ones_are_ignored(trained, given):
    shuffled = {"extra": [[1], [2]], **dict(reversed(COLUMNS.items()))}
    assert_array_equal(reread(trained(COLUMNS), given(shuffled)), FEATURES)


@pytest.mark.parametrize("given", LIBRARIES)
def test_an_absent_column_is_named(given):
    with pytest.raises(ValueError, match=r"lacks the columns \['名前'\]"):
        reread(COLUMNS, given({"unit price": [1.0], "other": ["a"], "a.b[0]<": [1]}))


@pytest.mark.parametrize("labels", [[10, 5], ["a", 0], [("a", 1), ("a", 2)], [0.5, 1.5], [1, 0]])
def test_any_labels_are_names(labels):
    frame = pd.DataFrame([[1, 2]], columns=labels)
    wider = frame.iloc[:, ::-1].copy()
    wider[type(labels[0])("z") * 2 if isinstance(labels[0], tuple) else "z"] = 3
    assert_array_equal(reread(frame, wider), [[1, 2]])
    assert_array_equal(reread(frame, wider.to_dict("records")), [[1, 2]])


def test_columns_match_by_position_unless_both_sides_have_names():
    rows = [[1.5, "b", 7], [2.5, "a", 8]]
    for trained, given in [(COLUMNS, rows), (COLUMNS, pd.DataFrame(rows)), (rows, pl.DataFrame(COLUMNS))]:
        assert_array_equal(reread(trained, given), FEATURES)
    with pytest.raises(ValueError, match="X has 2 features, but Model is expecting 3 features as input"):
        reread(COLUMNS, np.ones((1, 2)))


def test_counting_labels_out_of_order_get_a_warning():
    frame = pd.DataFrame([[1, 2]])
    for trained, given in [(frame, frame[[1, 0]]), (frame[[1, 0]], frame)]:
        with pytest.warns(UserWarning, match="by position"):
            reread(trained, given)


def test_duplicated_columns_are_refused():
    for frame in (pd.DataFrame([[1, 2]], columns=["a", "a"]), pa.table([[1], [2]], names=["a", "a"])):
        with pytest.raises(ValueError, match="Column 'a' is duplicated"):
            prepare(frame)
        with pytest.raises(ValueError, match="Column 'a' is duplicated"):
            reread({"a": [1]}, frame)


@pytest.mark.parametrize("mapping", [dict, OrderedDict, MappingProxyType, lambda row: defaultdict(int, row)])
def test_dicts_are_rows(mapping):
    rows = pd.DataFrame(COLUMNS).to_dict("records")
    assert_array_equal(reread(COLUMNS, mapping(rows[1] | {"extra": [1]})), FEATURES[1:])
    assert_array_equal(reread(COLUMNS, list(map(mapping, rows))), FEATURES)
    del rows[1]["名前"]
    for X in (mapping(rows[1]), list(map(mapping, rows))):
        with pytest.raises(ValueError, match="名前"):
            reread(COLUMNS, X)


def test_a_dict_is_never_matched_by_the_order_of_its_keys():
    assert_array_equal(reread(np.ones((1, 2)), {1: 5, 0: 4}), [[4, 5]])
    with pytest.raises(ValueError, match="lacks the columns"):
        reread(np.ones((1, 2)), {"a": 4, "b": 5})


def test_read_row_declines_what_is_not_one_row():
    reader = Reader(prepare(COLUMNS)[0])
    assert_array_equal(
        reader.read_row({"unit price": None, "名前": "new", "a.b[0]<": True}), [[np.nan] * 2 + [1]]
    )
    assert reader.read_row(COLUMNS) is None
    assert reader.read_row([1.5, "b", 7]) is None


def test_numeric_columns_are_not_copied():
    array = np.arange(12, dtype=np.float32).reshape(4, 3)[::-1, ::2]
    array.flags.writeable = False
    reader = Reader(prepare(array)[0])
    assert reader.read(array).values is array
    frame = pd.DataFrame({"a": np.arange(2e6), "b": np.arange(2_000_000)})
    for column, name in zip(reader.read(frame).values, frame, strict=True):
        assert np.shares_memory(column, frame[name].to_numpy())


def test_converted_schemas_keep_raw_codes_and_underscored_names():
    columns = (Column("unit_price"), Column("code"), Column("kind", "category", np.array([9, 4], np.int32)))
    features = (Feature(0), Feature(1, 3), Feature(2, lookup=np.array([0.5, np.nan, 7.0])))
    reader = Reader(Schema(columns, features))
    frame = pd.DataFrame({"kind": [9, 4, 5], "unit price": [1, 2, 3], "code": [-1, 2.5, 99]})
    for X in (frame, frame.to_dict("records")):
        assert_array_equal(as_matrix(reader.read(X)), [[1, -1, 0.5], [2, 2.5, np.nan], [3, 99, 7]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (np.ones(3), "Reshape your data"),
        ([1, 2, 3], "Reshape your data"),
        (pd.Series([1, 2]), "Reshape your data"),
        (np.ones((2, 2, 2)), "Expected a 2D array"),
        (None, "Expected a 2D array"),
        ([[1, 2], [3]], "Row 1 has 1 values"),
        ({"a": [1, 2], "b": [3]}, "Column 'b' has 1 values"),
        ([{"a": 1}, [1]], "Make every row a dict"),
        (pl.LazyFrame({"a": [1]}), "Collect it first"),
        (iter([[1]]), "got a list_iterator"),
        (np.ones((2, 2), complex), "Complex data not supported"),
        (np.broadcast_to(0, (2**31, 2)), "the limits are"),
    ],
)
def test_what_is_not_a_table_is_refused(X, message):
    with pytest.raises((TypeError, ValueError), match=message):
        read_training(X)
    with pytest.raises((TypeError, ValueError), match=message):
        Reader(prepare(np.ones((1, 2)))[0]).read(X)


def test_arrays_and_dicts_need_only_numpy():
    script = """
import sys
import numpy as np
from fastgbdt.data.inference import read_training
from fastgbdt.data.reading import Reader
from fastgbdt.data.schema import Column, Feature, Schema
columns = (Column("a"), Column("b", "category", np.array(["x"], object)))
reader = Reader(Schema(columns, (Feature(0), Feature(1, 1))))
for X in ({"a": 1, "b": "x"}, {"a": [1], "b": ["x"]}, [[1, "x"]], np.array([[1, "x"]], object)):
    assert reader.read(X).n_rows == 1
assert not {"narwhals", "pandas", "scipy", "sklearn"} & set(sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize(
    "form",
    [lambda table: table, lambda table: table.combine_chunks().to_batches()[0], pl.from_arrow],
    ids=["chunked table", "record batch", "polars"],
)
def test_plain_numbers_with_gaps_are_read_beside_columns_of_other_types(form):
    reader = Reader(prepare(pd.DataFrame({"a": [1.0, 2.0], "b": [3.0, 4.0]}))[0])
    part = pa.table({"extra": [[1], []], "b": pa.array([None, 2**24 + 1], "int32"), "a": np.float32([1, 2])})
    table = pa.concat_tables([part, part]).slice(1)
    expected = [[2, 2**24 + 1], [1, np.nan], [2, 2**24 + 1]]
    assert_array_equal(as_matrix(reader.read(form(table))), expected)
    with pytest.raises(TypeError, match="'a' holds durations"):
        reader.read(form(table.set_column(2, "a", pa.array([1, 2, 3], pa.duration("ms")))))
