"""Choose the features that the trees see for each column."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _random
from fastgbdt.data.schema import Column, Feature, Schema
from fastgbdt.data.sources import open_table
from fastgbdt.data.statistics import Floats, draw_folds, encode_counts, encode_target
from fastgbdt.data.table import Table
from fastgbdt.parallel.reducer import Reducer

MAX_SUBSET_CATEGORIES = 255


def derive_features(
    columns: Sequence[Column],
    table: Table,
    rows: NDArray[np.int32] | None,
    signal: Callable[[], tuple[Floats, Floats]],
    weights: Floats | None,
    groups: NDArray[np.int32] | None,
    key: int,
    reducer: Reducer,
    n_threads: int,
) -> tuple[Schema, Table]:
    """The schema, and its features for every row of ``table``. Only ``rows`` shape them.

    ``signal`` gives the weighted gradients and hessians at the first score, each of shape (outputs, rows).
    It and ``groups`` cover ``rows`` alone.
    """
    sizes = [0 if column.categories is None else len(column.categories) for column in columns]
    if max(sizes) <= MAX_SUBSET_CATEGORIES:
        return Schema(tuple(columns), tuple(map(Feature, range(len(sizes)), sizes))), table
    source, first_round = open_table(table), signal()
    training = slice(None) if rows is None else rows
    features: list[Feature] = []
    parts: list[int | NDArray[Any]] = []
    for position, size in enumerate(sizes):
        if size <= MAX_SUBSET_CATEGORIES:
            features.append(Feature(position, size))
            parts.append(position)
            continue
        codes = np.fmin(source.column(position), size).astype(np.int32)
        training_codes = codes[training]
        folds = draw_folds(len(training_codes), groups, _random.derive_key(key, position), reducer)
        encodings = encode_target(training_codes, size + 1, folds, first_round, reducer, n_threads)
        for lookup, values in [*encodings, encode_counts(training_codes, size + 1, reducer)]:
            features.append(Feature(position, lookup=lookup))
            part = values
            if rows is not None:
                part = lookup.take(codes)
                part[rows] = values
            parts.append(part)
    return Schema(tuple(columns), tuple(features)), source.table(parts)
