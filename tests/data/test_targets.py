import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from fastgbdt.data import targets
from fastgbdt.parallel.reducer import run_shards

X = np.zeros((3, 1))
VECTORS = [
    list,
    tuple,
    np.array,
    lambda values: np.array(values, object),
    pd.Series,
    pd.Index,
    pd.array,
    pd.Categorical,
    pl.Series,
    pa.array,
    lambda values: pa.chunked_array([values]),
]


@pytest.mark.parametrize("vector", VECTORS)
def test_numbers_are_read_from_any_container(vector):
    numbers = targets.read_numbers(vector([2, 0, 1]), X)
    assert numbers.dtype == np.float64
    assert_array_equal(numbers, [2, 0, 1])


@pytest.mark.parametrize(
    "table", [list, np.array, pd.DataFrame, lambda rows: pl.DataFrame(rows, orient="row")]
)
def test_several_targets_have_rows_last(table):
    numbers = targets.read_numbers(table([[1, 2], [3, 4], [5, 6]]), X)
    assert numbers.flags.c_contiguous
    assert_array_equal(numbers, [[1, 3, 5], [2, 4, 6]])


@pytest.mark.parametrize("vector", VECTORS)
@pytest.mark.parametrize(
    ("low", "high"), [("a", "b"), (-1, 7), (False, True), (1.0, 2.0), (2**60, 2**60 + 1)]
)
def test_labels_keep_their_type(vector, low, high):
    classes, codes = targets.read_labels(vector([high, low, high]), X)
    assert [(label, type(label)) for label in classes.tolist()] == [(low, type(low)), (high, type(high))]
    assert_array_equal(codes, [1, 0, 1])
    assert_array_equal(targets.read_labels(vector([high] * 3), X, classes=classes)[1], [1, 1, 1])


def test_dates_are_labels():
    days = np.array(["2020-01-02", "2020-01-01", "2020-01-02"], "M8[D]")
    classes, codes = targets.read_labels(days, X)
    assert_array_equal(classes[codes.astype(int)], days)


def test_indicator_columns_are_several_labels():
    classes, codes = targets.read_labels([[1, 0], [1, 1], [0, 0]], X)
    assert_array_equal(classes, [0, 1])
    assert_array_equal(codes, [[1, 1, 0], [0, 1, 0]])


@pytest.mark.parametrize("vector", VECTORS)
@pytest.mark.parametrize("read", [targets.read_numbers, targets.read_labels, targets.read_groups])
def test_missing_values_are_refused(vector, read):
    with pytest.raises(ValueError, match=r"Input z contains NaN .* row 1"):
        read(vector([1, None, 2]), X, "z")


@pytest.mark.parametrize(
    ("read", "values", "message"),
    [
        (targets.read_numbers, None, "requires y to be passed, but the target y is None"),
        (targets.read_numbers, [1, 2], "X has 3 rows, and y has 2"),
        (targets.read_numbers, [1, np.inf, 2], "Input y contains infinity, first in row 1"),
        (targets.read_numbers, ["1", "2", "3"], "y must hold numbers"),
        (targets.read_numbers, np.ones((3, 1, 1)), "y should be a 1d array"),
        (targets.read_numbers, 1.0, "y should be a 1d array"),
        (targets.read_numbers, {1, 2, 3}, "y should be a 1d array"),
        (targets.read_labels, [0.5, 1, 2], "Unknown label type: continuous"),
        (targets.read_labels, [np.inf, 1, 2], "Unknown label type: continuous"),
        (targets.read_labels, [[0, 1], [2, 0], [0, 0]], "only 0 and 1"),
        (targets.read_weights, [1, 1, -1], "Negative values .* sample_weight, first in row 2"),
        (targets.read_weights, np.ones((3, 2)), "must be 1D"),
        (targets.read_exposure, [1, 0, 1], "exposure must be above zero"),
        (targets.read_event, [0, 1, 2], "event must be true or false"),
        (targets.read_groups, np.ones((3, 2)), "one id a row"),
    ],
)
def test_bad_values_are_refused(read, values, message):
    with pytest.raises(ValueError, match=message):
        read(values, X)


def test_a_whole_numbered_continuous_target_is_not_a_host_of_classes():
    with pytest.raises(ValueError, match="continuous"):
        targets.read_labels(np.arange(500), np.zeros((500, 1)))
    with pytest.raises(ValueError, match="2,000 classes; the limit is"):
        targets.read_labels(np.arange(20_000) % 2000, np.zeros((20_000, 1)))


def test_labels_that_training_lacked_are_refused():
    for y in (["a", "c", "a"], [0, 1, 0]):
        with pytest.raises(ValueError, match="y_val holds a label that training did not have"):
            targets.read_labels(y, X, "y_val", classes=np.array(["a", "b"]))


def test_a_pandas_index_in_another_order_is_refused():
    frame = pd.DataFrame(X, index=[7, 8, 9])
    for index in ([7, 8, 9], [0, 1, 2]):
        assert_array_equal(targets.read_weights(pd.Series([1, 2, 3], index), frame), [1, 2, 3])
    for values in (pd.Series([1, 2, 3], [9, 8, 7]), pd.DataFrame({"y": [1, 2, 3]}, [9, 8, 7])):
        with pytest.raises(ValueError, match="another order"):
            targets.read_numbers(values, frame)


def test_one_number_stands_for_every_row():
    assert_array_equal(targets.read_exposure(2, {"a": 1}), [2])
    assert_array_equal(targets.read_offset(0.5, X), [[0.5] * 3])


def test_groups_and_classes_are_numbered_across_shards():
    def read(reducer):
        values = [["q", "z", "q"], ["a", "z", "z"]][reducer.rank]
        return targets.read_groups(values, X, reducer=reducer), targets.read_labels(values, X, "y", reducer)[
            1
        ]

    assert_array_equal(run_shards([read, read]), [[[1, 2, 1]] * 2, [[0, 2, 2]] * 2])


def test_ids_that_floats_may_have_merged_are_refused():
    ids = np.array([2**60, 2**60 + 1, 2**60])
    assert_array_equal(targets.read_groups(ids, X), [0, 1, 0])
    with pytest.raises(ValueError, match="may have merged"):
        targets.read_groups(ids.astype(float), X)
