"""Work out what each column of a training table is, and read it."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.categories import MAX_CATEGORIES, Codebook, code_values, distinct_values, merge_categories
from fastgbdt.data.cells import CellKind, Cells, no_values
from fastgbdt.data.references import marked_categorical
from fastgbdt.data.schema import Column
from fastgbdt.data.sources import Name, Source, open_source
from fastgbdt.data.space import ALWAYS_FITS, Space
from fastgbdt.data.stored import StoredTable
from fastgbdt.data.table import SparseMatrix, Table, Unread
from fastgbdt.parallel.reducer import ALONE, Reducer


class _Finding(NamedTuple):
    """What one shard holds in one column."""

    kind: CellKind | None = "number"  # None if every value is missing
    categories: NDArray[Any] | None = None


def read_training(
    X: Any,
    categorical_features: Any = "from_dtype",
    rows: NDArray[np.int32] | None = None,
    reducer: Reducer = ALONE,
    n_threads: int = 1,
) -> tuple[tuple[Column, ...], Table]:
    """The columns of ``X``, and all its rows as a table in which categories are codes.

    Categories come from ``rows`` alone, and are sorted, so that no order of rows or shards changes a code.
    """
    if isinstance(X, StoredTable):
        unread = X.plain_columns(marked_categorical(categorical_features, X.names) or ())
        # One column at a time, since each is in memory until it is kept.
        keep = Space(ALWAYS_FITS).keep
        return _read(X.source(unread), unread, keep, categorical_features, rows, reducer, 1)
    return _read(open_source(X), {}, np.asarray, categorical_features, rows, reducer, n_threads)


def _read(
    source: Source,
    unread: dict[int, Unread],
    keep: Callable[[NDArray[Any]], NDArray[Any]],
    categorical_features: Any,
    rows: NDArray[np.int32] | None,
    reducer: Reducer,
    n_threads: int,
) -> tuple[tuple[Column, ...], Table]:
    names = _agreed_names(source, reducer)
    marked = marked_categorical(categorical_features, names)

    def survey(position: int) -> tuple[Cells, _Finding]:
        cells = source.read(position)
        if cells.is_all_missing():
            return no_values(source.n_rows), _Finding(None)
        is_marked = cells.is_categorical and cells.kind == "number" if marked is None else position in marked
        if is_marked and cells.kind not in ("number", "text"):
            raise TypeError(f"{source.label(position)} holds times. Take it out of categorical_features.")
        is_category = is_marked or cells.kind == "text"
        if cells.codes is None:
            cells = cells._replace(values=keep(cells.values))
        else:
            cells = cells._replace(codes=keep(cells.codes))
        return cells, _Finding(cells.kind, distinct_values(cells, rows) if is_category else None)

    unsure = sorted(set().union(*reducer.gather(_unsure_columns(source) - unread.keys() | (marked or set()))))
    surveyed = dict(zip(unsure, source.map(survey, unsure, n_threads), strict=True))
    findings = reducer.gather([finding for _, finding in surveyed.values()])
    columns = [Column(name) for name in names] if source.names else [Column()] * len(names)
    for position, shards in zip(unsure, zip(*findings, strict=True), strict=True):
        is_marked = position in (marked or ())
        columns[position] = _agreed_column(names[position], shards, is_marked, source.label(position))

    def encode(position: int) -> int | NDArray[Any]:
        cells, categories = surveyed.pop(position)[0], columns[position].categories
        if categories is not None:
            return keep(Codebook(categories).encode(cells, code_values(len(categories))))
        return keep(cells.numbers()) if source.matrix is None else position

    parts: dict[int, Any] = unread | dict(zip(unsure, source.map(encode, unsure, n_threads), strict=True))
    table = source.table([parts.get(position, position) for position in range(len(names))])
    return tuple(columns), dataclasses.replace(table, keep=keep)


def _agreed_names(source: Source, reducer: Reducer) -> Sequence[Name | None]:
    shape = (reducer.locate(source.n_rows)[1], source.n_columns)
    if 0 in shape:
        raise ValueError(
            f"Found array with 0 {'feature' if shape[0] else 'sample'}(s) (shape={shape}) while a minimum "
            "of 1 is required."
        )
    if len(set(reducer.gather((source.n_columns, source.names)))) > 1:
        raise ValueError("Every shard must have the same columns, in the same order.")
    return source.names or [None] * source.n_columns


def _unsure_columns(source: Source) -> set[int]:
    """The columns that may be anything but plain numbers."""
    if isinstance(source.matrix, SparseMatrix):
        return set()
    if source.matrix is None:
        return set(range(source.n_columns))
    is_missing = np.isnan(source.matrix[:64])
    return set(np.flatnonzero(is_missing.all(axis=0)).tolist())


def _agreed_column(name: Name | None, shards: Sequence[_Finding], is_marked: bool, label: str) -> Column:
    shards = [shard for shard in shards if shard.kind]
    if len({(shard.kind, shard.categories is None) for shard in shards}) > 1:
        raise TypeError(f"{label} has different types in different shards. Give it one type.")
    kind = shards[0].kind if shards else None
    if kind is None:
        return Column(name, all_missing=True)
    if kind != "text" and shards[0].categories is None:
        return Column(name, kind)
    categories = merge_categories([shard.categories for shard in shards if shard.categories is not None])
    if len(categories) > MAX_CATEGORIES:
        raise ValueError(
            f"{label} has {len(categories):,} categories; the limit is {MAX_CATEGORIES:,}. Drop it, or merge "
            "its rare values."
        )
    return Column(name, "category", categories, is_marked=is_marked)
