"""Send the rows of a table through a forest."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _predictor
from fastgbdt._columns import Columns
from fastgbdt.data.table import SparseMatrix, Table
from fastgbdt.trees.forest import Forest
from fastgbdt.trees.validation import check_forest


class Predictor:
    """A forest, checked and laid out for prediction. Threads can share one."""

    def __init__(self, forest: Forest, n_features: int) -> None:
        check_forest(forest, n_features)
        self._forest, self._n_features = forest, n_features

    def add(self, table: Table, scores: NDArray[np.float64], n_threads: int) -> None:
        """Add the trees' values, in order, to ``scores`` of shape (outputs, rows)."""
        for _ in self.add_by_round(table, scores, n_threads):
            pass

    def add_by_round(self, table: Table, scores: NDArray[np.float64], n_threads: int) -> Iterator[None]:
        """As ``add``, pausing after each round."""
        forest = self._forest
        for tree, leaves in enumerate(self._walk(table)):
            values = forest.values[forest.tree_starts[tree] + leaves].T
            scores[forest.tree_outputs[tree] :][: len(values)] += values
            if (tree + 1) % forest.trees_per_round == 0:
                yield

    def leaves(self, table: Table, n_threads: int) -> NDArray[np.int32]:
        """The node that each row reaches in each tree, counted from its root: (rows, trees)."""
        return np.array(list(self._walk(table)), np.int32).reshape(self._forest.n_trees, table.n_rows).T

    def _walk(self, table: Table) -> Iterator[NDArray[np.int32]]:
        values: Any = table.values
        if isinstance(values, SparseMatrix):
            major = np.repeat(np.arange(len(values.starts) - 1), np.diff(values.starts))
            dense = np.zeros((table.n_rows, table.n_features))
            dense[(major, values.indices) if values.by_row else (values.indices, major)] = values.data
            values = dense
        forest, columns = self._forest, Columns(values)
        if columns.n_columns != self._n_features:
            raise ValueError(f"The trees need {self._n_features} features, not {columns.n_columns}.")
        for start, end in zip(forest.tree_starts, forest.tree_starts[1:], strict=False):
            yield _predictor.walk(forest.nodes[start:end], forest.category_words, columns)
