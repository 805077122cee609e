"""Partial dependence: the mean raw score of some rows, with chosen columns set to each value of a grid."""

import operator
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.schema import Column, Schema
from fastgbdt.data.sources import open_table
from fastgbdt.data.table import Table
from fastgbdt.explain.labels import feature_numbers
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
    forest: Forest, schema: Schema, table: Table, grids: Mapping[int, NDArray[np.float64]], n_threads: int
) -> NDArray[np.float64]:
    """``grids`` are by column. The result has one axis a grid, then the outputs."""
    predictor, source, axes = Predictor(forest, len(schema.features)), open_table(table), list(grids)
    settings = [
        (index, axes.index(feature.column), feature_numbers(feature, grids[feature.column]))
        for index, feature in enumerate(schema.features)
        if feature.column in grids
    ]
    parts: list[int | NDArray[Any]] = list(range(table.n_features))
    average = np.empty((*map(len, grids.values()), forest.n_outputs))
    for point in np.ndindex(average.shape[:-1]):
        for index, axis, numbers in settings:
            parts[index] = np.broadcast_to(numbers[point[axis]], table.n_rows)
        scores = np.zeros((forest.n_outputs, table.n_rows))
        predictor.add(source.table(parts), scores, n_threads)
        average[point] = forest.baseline + scores.mean(axis=1)
    return average
