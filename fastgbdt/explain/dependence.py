"""Partial dependence: the mean raw score of some rows, with chosen columns set to each value of a grid."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.reading import Reader
from fastgbdt.data.schema import Column
from fastgbdt.data.sources import open_table
from fastgbdt.data.table import Table
from fastgbdt.trees.forest import Forest
from fastgbdt.trees.predictor import Predictor


def choose_grid(column: Column, cells: NDArray[Any], size: int) -> NDArray[np.float64]:
    """Up to ``size`` of a column's values, in rising order: quantiles, or the commonest categories."""
    if operator.index(size) < 1:
        raise ValueError(f"grid_size must be at least 1, not {size}.")
    present = cells[np.isfinite(cells)].astype(np.float64)
    distinct, counts = np.unique(present, return_counts=True)
    if len(distinct) <= size:
        return distinct if len(distinct) else np.array([np.nan])
    if column.categories is not None:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:size]])
    return np.unique(np.quantile(present, (np.arange(size) + 0.5) / size, method="inverted_cdf"))


def average_scores(
    forest: Forest,
    reader: Reader,
    table: Table,
    cells: Callable[[int], NDArray[Any]],
    grids: Mapping[int, NDArray[np.float64]],
    n_threads: int,
) -> NDArray[np.float64]:
    """``grids`` and the rows' own ``cells`` are by column. The result has one axis a grid, then outputs."""
    schema, source = reader.schema, open_table(table)
    predictor = Predictor(forest, len(schema.features))
    moved = {i: each for i, each in enumerate(schema.features) if grids.keys() & schema.columns_of(each)}
    partners = {column for feature in moved.values() for column in schema.columns_of(feature)} - grids.keys()
    values = {column: _coded(schema.columns[column], cells(column)) for column in partners}
    parts: list[int | NDArray[Any]] = list(range(table.n_features))
    average = np.empty((*map(len, grids.values()), forest.n_outputs))
    for point in np.ndindex(average.shape[:-1]):
        for (column, grid), step in zip(grids.items(), point, strict=True):
            values[column] = _coded(schema.columns[column], grid[step : step + 1])
        for index, numbers in zip(moved, reader.derive(moved.values(), values), strict=True):
            parts[index] = np.broadcast_to(numbers, table.n_rows)
        scores = np.zeros((forest.n_outputs, table.n_rows))
        predictor.add(source.table(parts), scores, n_threads)
        average[point] = forest.baseline + scores.mean(axis=1)
    return average


def _coded(column: Column, numbers: NDArray[Any]) -> NDArray[Any]:
    return numbers if column.categories is None else np.fmax(numbers, -1).astype(np.int32)
