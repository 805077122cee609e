import copy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from tables import as_matrix, prepare, reread

from fastgbdt.data import inference
from fastgbdt.data.inference import read_training
from fastgbdt.data.table import SparseMatrix
from fastgbdt.parallel.reducer import run_shards

FRAME = pd.DataFrame({"n": [5, 3, 5], "c": pd.Categorical([7, 9, 9]), "s": ["x", "y", "x"]})


@pytest.mark.parametrize(
    ("marked", "expected"),
    [
        ("from_dtype", "cs"),
        (None, "s"),
        ([], "s"),
        ([0], "ns"),
        (np.array([1, 0]), "ncs"),
        (["n"], "ns"),
        (pd.Index(["c"]), "cs"),
        ([True, False, False], "ns"),
        (np.array([False, True, True]), "cs"),
    ],
)
def test_categorical_features_marks_numbers_and_text_is_always_a_category(marked, expected):
    columns, table = read_training(FRAME, marked)
    assert "".join(column.name for column in columns if column.kind == "category") == expected
    assert_array_equal(as_matrix(table)[:, 1], [0, 1, 1] if "c" in expected else [7, 9, 9])


@pytest.mark.parametrize("marked", [[3], [-1], ["z"], [True], [0.5], "n", 0, [[0]], [True, 1]])
def test_bad_categorical_features_are_refused(marked):
    with pytest.raises(ValueError, match="categorical_features"):
        read_training(FRAME, marked)


def test_an_integer_is_a_position_even_among_integer_names():
    columns, _ = read_training(pd.DataFrame([[1, 2]], columns=[1, 7]), [1])
    assert [column.kind for column in columns] == ["number", "category"]


def test_categories_come_from_the_training_rows_alone():
    columns, table = read_training(FRAME, "from_dtype", np.array([1], np.int32))
    assert [column.categories.tolist() for column in columns[1:]] == [[9], ["y"]]
    assert_array_equal(as_matrix(table), [[5, np.nan, np.nan], [3, 0, 0], [5, 0, np.nan]])


def test_empty_tables_and_too_many_categories_are_refused(monkeypatch):
    with pytest.raises(
        ValueError, match=r"0 feature\(s\) \(shape=\(3, 0\)\) while a minimum of 1 is required"
    ):
        read_training(np.ones((3, 0)))
    with pytest.raises(ValueError, match=r"0 sample\(s\)"):
        read_training(FRAME[:0])
    monkeypatch.setattr(inference, "MAX_CATEGORIES", 1)
    with pytest.raises(ValueError, match="Column 'c' has 2 categories; the limit is 1"):
        read_training(FRAME)


def test_shards_agree_even_if_one_has_no_values_or_no_rows():
    rows = [[None, None, 1], ["b", 2**60 + 1, None], ["a", 3, 2.5], ["b", 2.0, 1]]
    whole, table = read_training(np.array(rows, object), [1, 2])
    shards = np.split(np.array(rows, object), [1, 1, 3])
    results = run_shards([lambda reducer, X=X: read_training(X, [1, 2], None, reducer) for X in shards])
    for columns, _ in results:
        for column, expected in zip(columns, whole, strict=True):
            assert column.categories.dtype == expected.categories.dtype
            assert_array_equal(column.categories, expected.categories)
    assert_array_equal(np.vstack([as_matrix(part) for _, part in results]), as_matrix(table))


@pytest.mark.parametrize("other", [{"a": ["x"]}, {"b": [1]}])
def test_shards_that_disagree_are_refused(other):
    with pytest.raises((TypeError, ValueError), match="shard"):
        run_shards([lambda reducer, X=X: read_training(X, None, None, reducer) for X in ({"a": [1]}, other)])


@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok", "bsr"])
@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("marked", [None, [1, 3]])
def test_sparse_reads_as_dense_does(layout, container, marked):
    random = np.random.default_rng(0)
    dense = random.integers(-2, 3, (30, 5)) * (random.random((30, 5)) < 0.3) * 1.0
    dense[4, :2] = np.nan
    matrix = container(dense).asformat(layout)
    assert isinstance(read_training(matrix, marked)[1].values, SparseMatrix)
    expected = prepare(dense, marked=marked)[1]
    assert_array_equal(prepare(matrix, marked=marked)[1], expected)
    assert_array_equal(reread(dense, matrix, marked), expected)


def test_unsorted_and_repeated_sparse_entries_are_summed_in_a_copy():
    matrix = sparse.csr_array(([1.0, 2.0, 4.0], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    before = copy.deepcopy(matrix)
    values = read_training(matrix)[1].values
    assert (values.data.tolist(), values.indices.tolist(), values.starts.tolist()) == (
        [2, 5],
        [0, 2],
        [0, 2, 2],
    )
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(matrix, part), getattr(before, part))


@pytest.mark.parametrize(("part", "value"), [("indices", 3), ("indices", -1), ("indptr", 9), ("indptr", -1)])
def test_a_corrupt_sparse_matrix_is_refused(part, value):
    matrix = sparse.csr_array(np.eye(3))
    getattr(matrix, part)[1] = value
    with pytest.raises(ValueError, match="ind"):
        read_training(matrix)
