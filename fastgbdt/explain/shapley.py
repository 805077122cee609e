"""SHAP values of a forest. ``_shap`` describes the algorithm.

The players are the user's columns and the schema's pairs. A pair's value is shared equally by its columns.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fastgbdt._columns import Columns
from fastgbdt._shap import Splits
from fastgbdt.data.schema import Schema
from fastgbdt.data.sparse import as_scipy, to_dense
from fastgbdt.data.table import SparseMatrix, Table
from fastgbdt.explain.structure import share_pairs
from fastgbdt.trees.forest import LEAF, Forest
from fastgbdt.trees.validation import check_forest

# A step is one split at one quadrature point for one row, and takes under a nanosecond.
_STEPS_PER_CALL = 2**27  # for each thread: between calls, Python can be interrupted
_STEPS_PER_THREAD = 2**18  # fewer do not repay waking one
_MOST_DENSE_NUMBERS = 2**21  # of a sparse matrix, or of values with pairs, at one time
_ROWS_PER_THREAD = 8  # a vector holds up to this many


class TreeShap:
    """A forest, checked and laid out for SHAP. Threads can share one."""

    def __init__(self, forest: Forest, schema: Schema) -> None:
        check_forest(forest, len(schema.features))
        features: NDArray[np.int32] = forest.nodes["feature"]
        split_features = features[features != LEAF]
        covers = forest.nodes["cover"]
        if len(split_features) and not (covers.min() >= 0 and 0 < covers.max() < 1e300):
            raise ValueError("SHAP values need each node's cover, and this model's are absent or invalid.")
        self._n_features, self._n_columns = len(schema.features), len(schema.columns)
        self._n_outputs, self._pairs = forest.n_outputs, schema.pairs

        # Only what the trees use gets a number, so that unused columns cost nothing but zeros in the result.
        self._features = np.flatnonzero(np.bincount(split_features)).astype(np.int64)
        feature_columns = np.array([schema.features[index].column for index in self._features], np.int64)
        inputs, players = np.zeros((2, self._n_features), np.int32)
        inputs[self._features] = np.arange(len(self._features))
        columns, players[self._features] = np.unique(feature_columns, return_inverse=True)
        self._splits = Splits(forest, inputs, players, columns)
        self._rules = _quadrature(self._splits.depths)

        n_splits, width = np.diff(forest.tree_starts) // 2, forest.values.shape[1]
        n_points = np.diff(self._rules[2])[:, 0]
        self._steps = width * int(n_splits @ n_points)
        self.expected_value = _expected_value(forest, self._splits.leaf_chances())

    def values(self, table: Table, n_threads: int) -> NDArray[np.float64]:
        """Shape (rows, columns, outputs)."""
        return self._explain(table, False, n_threads)[:, 0]

    def interactions(self, table: Table, n_threads: int) -> NDArray[np.float64]:
        """Shape (rows, columns, columns, outputs): symmetric, and summing to ``values`` along either axis."""
        return self._explain(table, True, n_threads)

    def _explain(self, table: Table, pairs: bool, n_threads: int) -> NDArray[np.float64]:
        if table.n_features != self._n_features:
            raise ValueError(f"The trees need {self._n_features} features, not {table.n_features}.")
        out = np.zeros((table.n_rows, self._n_columns if pairs else 1, self._n_columns, self._n_outputs))
        if out.size == 0 or self._steps == 0:
            return out
        steps = self._steps * (int(self._splits.depths.max()) if pairs else 1)
        n_threads = max(1, min(n_threads, steps * table.n_rows // _STEPS_PER_THREAD))
        size = max(1, _STEPS_PER_CALL // (steps * _ROWS_PER_THREAD)) * _ROWS_PER_THREAD * n_threads
        n_players = self._n_columns + len(self._pairs)
        shape = (n_players if pairs else 1, n_players, self._n_outputs)
        if self._pairs:
            size = min(size, max(_ROWS_PER_THREAD * n_threads, _MOST_DENSE_NUMBERS // math.prod(shape)))
        for rows, source, features, start in self._batches(table, size):
            values = np.zeros((len(out[rows]), *shape)) if self._pairs else out[rows]
            self._splits.explain(source, features, start, self._rules, values, pairs, n_threads)
            if self._pairs:
                values = share_pairs(values, self._pairs, 2)
                out[rows] = share_pairs(values, self._pairs, 1) if pairs else values
        return out

    def _batches(self, table: Table, size: int) -> Iterator[tuple[slice, Columns, NDArray[np.int64], int]]:
        """Each batch's rows, then where to read them: the source, its columns in use, and its first row."""
        if not isinstance(table.values, SparseMatrix):
            source = Columns(table.values)
            if (source.n_rows, source.n_columns) != table.shape:
                raise ValueError("The table's values do not have the shape that it states.")
            for start in range(0, table.n_rows, size):
                yield slice(start, start + size), source, self._features, start
            return
        used = as_scipy(table.values, table.shape)[:, self._features].tocsr()
        size = min(size, max(_ROWS_PER_THREAD, _MOST_DENSE_NUMBERS // len(self._features)))
        for start in range(0, table.n_rows, size):
            rows = slice(start, start + size)
            block = to_dense(used[rows], table.values.absent_is_missing)
            yield rows, Columns(block), np.arange(len(self._features), dtype=np.int64), 0


def _quadrature(
    depths: NDArray[np.int32],
) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]]:
    """Gauss-Legendre points and weights on [0, 1], and the start and end of each tree's."""
    # With d players on a path the integrand's degree is below d, so d / 2 points are exact. Its factors are
    # at most |t| + |1 - t| on any ellipse about [0, 1], which bounds the error of n points by a small
    # multiple of exp(-2 n^2 / d). So beyond d = 80, fewer points than d / 2 leave it below rounding.
    exact, enough = depths / 2, np.sqrt(20.0 * depths)
    counts = np.ceil(np.minimum(exact, enough)).astype(np.int64)
    sizes, rule = np.unique(counts, return_inverse=True)
    rules = [np.polynomial.legendre.leggauss(size) for size in sizes if size]
    points, weights = np.concatenate([np.empty((2, 0)), *rules], axis=1)
    ends = np.cumsum(sizes)[rule]
    return (points + 1) / 2, weights / 2, np.column_stack([ends - counts, ends])


def _expected_value(forest: Forest, leaf_chances: NDArray[np.float64]) -> NDArray[np.float64]:
    leaves = np.flatnonzero(leaf_chances)
    outputs = np.repeat(forest.tree_outputs, np.diff(forest.tree_starts))[leaves]
    expected = forest.baseline.copy()
    for column, values in enumerate(forest.values[leaves].T):
        expected += np.bincount(outputs + column, values * leaf_chances[leaves], forest.n_outputs)
    return expected
