"""Choose the features that the trees see for each column."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _random
from fastgbdt.data.schema import Column, Feature, Schema
from fastgbdt.data.sources import open_table
from fastgbdt.data.statistics import Codes, Encoding, Floats, FoldedColumn, draw_folds
from fastgbdt.data.table import Table
from fastgbdt.parallel.reducer import Reducer

# In a small table, a column of ids has few categories too, and sets of them would memorise the target.
_ALWAYS_FEW = 16
_LEAST_ROWS_A_CATEGORY = 5


def derive_features(
    columns: Sequence[Column],
    table: Table,
    rows: NDArray[np.int32] | None,
    signal: Callable[[], tuple[Floats, Floats]],
    largest_set: int,
    groups: Codes | None,
    key: int,
    reducer: Reducer,
    n_threads: int,
) -> tuple[Schema, Table]:
    """The schema, and its features for every row of ``table``. Only ``rows`` shape them.

    ``signal`` gives the weighted gradients and hessians at the first score, each of shape (outputs, rows).
    It and ``groups`` cover ``rows`` alone. A column of over ``largest_set`` categories becomes statistics.
    """
    columns, source, signal = list(columns), open_table(table), functools.cache(signal)
    n_rows = table.n_rows if rows is None else len(rows)
    n_rows_in_all_shards = reducer.locate(n_rows)[1]
    features: list[Feature] = []
    parts: list[int | NDArray[Any]] = []
    for position, column in enumerate(columns):
        size = 0 if column.categories is None else len(column.categories)
        if column.categories is None or _are_few(size, largest_set, n_rows_in_all_shards, column.is_marked):
            features.append(Feature(position, size))
            parts.append(position)
            continue
        codes = np.fmin(source.column(position), size).astype(np.int32)
        folds = draw_folds(n_rows, groups, _random.derive_key(key, position), reducer)
        folded = FoldedColumn(codes if rows is None else codes[rows], size + 1, folds, reducer, n_threads)
        if not folded.has_repeats:
            columns[position] = dataclasses.replace(column, categories=column.categories[:0].copy())
            features.append(Feature(position))
            parts.append(np.broadcast_to(np.float32(np.nan), table.n_rows))
            continue
        for encoding in [*folded.encode_target(*signal()), folded.encode_counts()]:
            features.append(Feature(position, lookup=encoding.lookup))
            parts.append(_for_every_row(encoding, codes, rows))
    return Schema(tuple(columns), tuple(features)), source.table(parts)


def _are_few(n_categories: int, largest_set: int, n_rows: int, is_marked: bool) -> bool:
    """Whether splits should choose sets of the categories, rather than thresholds on their statistics."""
    is_supported = n_categories <= max(_ALWAYS_FEW, n_rows // _LEAST_ROWS_A_CATEGORY)
    return n_categories <= largest_set and (is_supported or is_marked)


def _for_every_row(encoding: Encoding, codes: Codes, rows: NDArray[np.int32] | None) -> Floats:
    if rows is None:
        return encoding.training_values
    values = encoding.lookup.take(codes)
    values[rows] = encoding.training_values
    return values
