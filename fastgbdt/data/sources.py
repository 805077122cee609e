"""Open any kind of table, so that its columns can be read one at a time."""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt._cpu import map_in_threads
from fastgbdt.data import sparse
from fastgbdt.data.arrays import native, plain_numbers, read_array
from fastgbdt.data.cells import Cells
from fastgbdt.data.table import SparseMatrix, Table, is_stored

type Name = str | int

MAX_ROWS = MAX_COLUMNS = 2**31 - 1
_ROWS_WORTH_THREADS = 50_000


class Source(NamedTuple):
    """A table that has not been read yet."""

    n_rows: int
    n_columns: int
    column: Callable[[int], Any]  # from a position to an array, a list or a series
    names: tuple[Name, ...] | None = None
    matrix: NDArray[Any] | SparseMatrix | None = None  # the whole table, if kernels can read it as it is
    # The columns at some positions as arrays, if all are plain numbers: far quicker than reading each.
    numbers: Callable[[Sequence[int]], tuple[NDArray[Any], ...] | None] | None = None

    def label(self, position: int) -> str:
        return column_label(None if self.names is None else self.names[position], position)

    def read(self, position: int) -> Cells:
        return read_column(self.column(position), self.label(position))

    def map[T](self, work: Callable[[int], T], positions: Sequence[int], n_threads: int) -> list[T]:
        """Do ``work`` for each column. NumPy and the dataframe libraries release the GIL for most of it."""
        is_small = len(positions) < 2 or self.n_rows < _ROWS_WORTH_THREADS
        return map_in_threads(work, positions, 1 if is_small else n_threads)

    def table(self, parts: Sequence[int | NDArray[Any]]) -> Table:
        """The table whose columns are ``parts``: arrays, or the positions of columns to take as they are."""
        values: Any = self.matrix
        is_whole = len(parts) == self.n_columns and all(
            isinstance(part, int) and part == position for position, part in enumerate(parts)
        )
        if isinstance(values, SparseMatrix) and not is_whole:
            values = sparse.combine(values, (self.n_rows, self.n_columns), parts)
        elif values is None or not is_whole:
            values = tuple(self.column(part) if isinstance(part, int) else part for part in parts)
        return Table(values, self.n_rows, len(parts))


def column_label(name: Name | None, position: int) -> str:
    return f"Column {position if name is None else name!r}"


def read_column(values: Any, label: str) -> Cells:
    """Read a 1-D array, a list or any library's series. Errors call it ``label``."""
    if isinstance(values, np.ndarray):
        return read_array(values, label)
    if isinstance(values, Sequence):
        return read_array(np.fromiter(values, object, len(values)), label)
    from fastgbdt.data.frames import read_series

    return read_series(values, label)


def open_table(table: Table) -> Source:
    """Open a table that has been read already."""
    values, shape = table.values, table.shape
    if isinstance(values, SparseMatrix):
        return Source(*shape, lambda position: sparse.dense_column(values, shape[0], position), None, values)
    return Source(*shape, values.__getitem__) if isinstance(values, tuple) else _open_array(values)


def open_source(X: Any) -> Source:
    if isinstance(X, np.ndarray):
        return _open_array(X)
    if hasattr(X, "tocsr"):
        _check_shape(X.shape)
        return open_table(Table(sparse.read_sparse(X), *X.shape))
    if isinstance(X, Mapping):
        return _open_mapping(X)
    if isinstance(X, list | tuple):
        return _open_records(X) if X and isinstance(X[0], Mapping) else _open_rows(X)
    from fastgbdt.data.frames import open_frame, plain_columns

    X = X.to_native() if hasattr(type(X), "to_native") else X  # a frame that narwhals has wrapped
    frame = open_frame(X)
    if frame is None:
        if is_stored(X):
            raise TypeError("X is on disk, and this needs rows in memory. Pass open_files(X).read().")
        if (array := np.asarray(X)).ndim == 0 and array.dtype == object:
            raise ValueError(f"Expected a 2D array or a dataframe, got a {type(X).__name__}.")
        return _open_array(array)
    labels, n_rows, values = frame
    _check_shape((n_rows, len(labels)))
    names = read_names(labels)
    if isinstance(values, np.ndarray):
        return _open_array(values)._replace(names=names)
    return Source(n_rows, len(labels), values, names, numbers=functools.partial(plain_columns, X))


def read_names(labels: Iterable[Any]) -> tuple[Name, ...] | None:
    """Labels as text or integers, or ``None`` if they only count the columns."""
    names = tuple(labels)
    if set(map(type, names)) != {str}:
        names = tuple([int(label) if isinstance(label, (int, np.integer)) else str(label) for label in names])
    if len(set(names)) < len(names):
        repeated = next(name for name, count in Counter(names).items() if count > 1)
        raise ValueError(f"Column {repeated!r} is duplicated. Rename or drop one of them.")
    return None if names == tuple(range(len(names))) else names


def _check_shape(shape: tuple[int, ...]) -> None:
    if len(shape) != 2:
        raise ValueError(
            f"Expected a 2D array or a dataframe, got a {len(shape)}D array of shape {shape}. Reshape your "
            "data: array.reshape(-1, 1) makes one column, and array.reshape(1, -1) one row. For one row "
            "of a dataframe, pass frame.iloc[[row]] or a dict."
        )
    if shape[0] > MAX_ROWS or shape[1] > MAX_COLUMNS:
        raise ValueError(f"X has shape {shape}; the limits are {MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns.")


def _open_array(array: NDArray[Any]) -> Source:
    if array.dtype.names and array.ndim == 1:
        fields = array.dtype.names
        _check_shape((len(array), len(fields)))
        return Source(len(array), len(fields), lambda position: array[fields[position]], fields)
    _check_shape(array.shape)
    if type(array) is np.ndarray and array.dtype == object:
        numbers = plain_numbers(array.ravel())
        array = array if numbers is None else numbers.reshape(array.shape)
    elif type(array) is not np.ndarray:
        plain = np.asarray(array)
        array = np.ma.MaskedArray(plain, np.ma.getmask(array)) if np.ma.is_masked(array) else plain
    is_plain = type(array) is np.ndarray and array.dtype.kind in "biuf"
    array = native(array) if is_plain else array
    n_rows, n_columns = array.shape
    return Source(n_rows, n_columns, lambda position: array[:, position], None, array if is_plain else None)


def _open_rows(rows: Sequence[Any]) -> Source:
    """Rows that label their values, as named tuples and pandas series do, give the columns their names."""
    labels = _row_labels(rows[0]) if rows else None
    if labels is None:
        return _open_array(_stack_rows(rows))
    for number, row in enumerate(rows):
        if _row_labels(row) != labels:
            raise ValueError(f"Row {number} must have the labels of row 0, in the same order: {labels}.")
    return _open_array(_stack_rows([tuple(row) for row in rows]))._replace(names=read_names(labels))


def _row_labels(row: Any) -> tuple[Any, ...] | None:
    if hasattr(row, "keys"):
        return tuple(row.keys())
    if isinstance(row, np.void):
        return row.dtype.names
    fields = tuple(getattr(row, "_fields", ()))
    # A named tuple has _0, _1, ... in place of any name that is not an identifier, so those names are lost.
    return None if any(field.startswith("_") for field in fields) else fields or None


def _stack_rows(rows: Sequence[Any]) -> NDArray[Any]:
    """Rows as an array of objects: left to guess, NumPy turns numbers beside text into text."""
    if all(
        type(row) is np.ndarray and (row.dtype, row.shape) == (rows[0].dtype, rows[0].shape) for row in rows
    ):
        return np.array(rows)
    if not all(is_vector(row) for row in rows):
        return np.fromiter(rows, object, len(rows))
    for number, row in enumerate(rows):
        if len(row) != len(rows[0]):
            raise ValueError(f"Row {number} has {len(row)} values, but row 0 has {len(rows[0])}.")
    return np.fromiter(itertools.chain.from_iterable(rows), object).reshape(len(rows), len(rows[0]))


def is_vector(value: Any) -> bool:
    has_length = hasattr(value, "__len__") and getattr(value, "ndim", 1) > 0
    return has_length and not isinstance(value, str | bytes | Mapping | set | frozenset)


def _open_mapping(mapping: Mapping[Any, Any]) -> Source:
    """A dict of columns, or of one row's values."""
    columns = list(mapping.values())
    if not columns or not all(map(is_vector, columns)):
        return _open_records([mapping])
    for key, column in mapping.items():
        if len(column) != len(columns[0]):
            raise ValueError(f"Column {key!r} has {len(column)} values, but the first has {len(columns[0])}.")
    series = [(key, column) for key, column in mapping.items() if hasattr(column, "iloc")]
    for key, column in series[1:]:
        if is_reordered(column, series[0][1]):
            raise ValueError(
                f"The index of column {key!r} holds the labels of column {series[0][0]!r} in another order. "
                "Make a dataframe of them to match rows by label, or pass arrays to match them by position."
            )
    return Source(len(columns[0]), len(columns), columns.__getitem__, read_names(mapping))


def is_reordered(values: Any, other: Any) -> bool:
    """Whether both are of pandas, and their indexes hold the same labels in different orders."""
    if not (hasattr(values, "iloc") and hasattr(other, "iloc")) or values.index.equals(other.index):
        return False
    ours, theirs = values.index.to_flat_index(), other.index.to_flat_index()
    return bool(ours.isin(theirs).all() and theirs.isin(ours).all())


def _open_records(records: Sequence[Any]) -> Source:
    if not all(isinstance(record, Mapping) for record in records):
        raise TypeError("X mixes dicts with other kinds of row. Make every row a dict.")
    keys = list(dict.fromkeys(key for record in records for key in record))

    def column(position: int) -> list[Any]:
        key = keys[position]
        for number, record in enumerate(records):
            if key not in record:
                raise ValueError(f"Row {number} has no key {key!r}. Give None for a missing value.")
        return list(map(operator.itemgetter(key), records))

    return Source(len(records), len(keys), column, read_names(keys))
