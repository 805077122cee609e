"""Explanations of the user's own rows."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.reading import Reader
from fastgbdt.data.references import find_columns
from fastgbdt.data.schema import Column, Feature, Schema
from fastgbdt.data.sources import is_vector, open_table
from fastgbdt.data.sparse import as_scipy, to_dense
from fastgbdt.data.table import SparseMatrix, Table
from fastgbdt.explain import labels
from fastgbdt.explain.dependence import average_scores, choose_grid
from fastgbdt.explain.shapley import TreeShap
from fastgbdt.extras import needs_extra
from fastgbdt.parallel.threads import count_threads


class PartialDependence(NamedTuple):
    grids: tuple[NDArray[Any], ...]  # one a column
    average: NDArray[np.float64]  # one axis a column, then the outputs if there are several


class Explainer:
    """Explains one model. Results have an axis of outputs only if it has several. Threads can share one."""

    def __init__(self, model: labels.Fitted) -> None:
        self.forest, self.schema = model.forest, model.schema
        self.column_names, self.output_names = labels.column_names(model.schema), labels.output_names(model)
        self.score_names = labels.score_names(model)
        self._reader = Reader(model.schema)
        self._outputs = 0 if self.forest.n_outputs == 1 else slice(None)

    @cached_property
    def _shap(self) -> TreeShap:
        return TreeShap(self.forest, self.schema)

    @cached_property
    def _column_reader(self) -> Reader:
        return _plain_reader(self.schema.columns, self.schema.absent_is_missing)

    @property
    def expected_value(self) -> float | NDArray[np.float64]:
        expected = self._shap.expected_value
        return float(expected[0]) if len(expected) == 1 else expected.copy()

    def shap_values(self, X: Any, n_jobs: int | None = None) -> NDArray[np.float64]:
        n_threads = count_threads(n_jobs)
        return self._shap.values(self._reader.read(X, n_threads), n_threads)[..., self._outputs]

    def interaction_values(self, X: Any, n_jobs: int | None = None) -> NDArray[np.float64]:
        n_threads = count_threads(n_jobs)
        return self._shap.interactions(self._reader.read(X, n_threads), n_threads)[..., self._outputs]

    def read_columns(self, X: Any, n_jobs: int | None = None) -> Table:
        """One number a cell of ``X``: its value, its category's code, or its time in microseconds."""
        return self._column_reader.read(X, count_threads(n_jobs))

    def find_columns(self, columns: Sequence[str | int]) -> list[int]:
        """Positions, from positions or names."""
        return find_columns(columns, self.column_names, "column")

    def explanation(self, X: Any, n_jobs: int | None = None) -> Any:
        """A ``shap.Explanation``: ``data`` holds numbers to plot by, and ``display_data`` what to print."""
        with needs_extra("shap"):
            import shap
        values, data = self.shap_values(X, n_jobs), _as_matrix(self.read_columns(X, n_jobs))
        others = {i: column for i, column in enumerate(self.schema.columns) if column.kind != "number"}
        display = data.astype(object) if others else None
        for position, column in others.items():
            assert display is not None
            data[:, position], display[:, position] = _for_shap_plots(column, data[:, position])
        return shap.Explanation(
            values,
            base_values=np.full((len(values), *values.shape[2:]), self.expected_value),
            data=data,
            display_data=display,
            feature_names=list(self.column_names),
            output_names=list(self.output_names) if values.ndim == 3 else None,
        )

    def partial_dependence(
        self, X: Any, columns: Any, grid_size: int = 50, n_jobs: int | None = None
    ) -> PartialDependence:
        """``columns`` is one column, several, or a mapping from each to its grid."""
        grids, average = self.dependence_in_numbers(X, columns, grid_size, n_jobs)
        values = (labels.user_values(self.schema.columns[position], grid) for position, grid in grids.items())
        return PartialDependence(tuple(values), average[..., self._outputs])

    def dependence_in_numbers(
        self, X: Any, columns: Any, grid_size: int, n_jobs: int | None
    ) -> tuple[dict[int, NDArray[np.float64]], NDArray[np.float64]]:
        """Each column's grid, as ``read_columns`` would give it, and the mean scores on those grids."""
        given = isinstance(columns, Mapping)
        positions = self.find_columns(list(columns) if given or is_vector(columns) else [columns])
        if not positions or len(set(positions)) < len(positions):
            raise ValueError("Partial dependence needs at least one column, and no column twice.")
        n_threads = count_threads(n_jobs)
        table = self._reader.read(X, n_threads)
        if table.n_rows == 0:
            raise ValueError("Partial dependence needs at least one row to average over.")
        chosen = [self.schema.columns[position] for position in positions]
        cells = open_table(self.read_columns(X, n_jobs))
        if given:
            grids = list(map(_read_grid, chosen, columns.values(), strict=True))
        else:
            grids = [
                choose_grid(c, cells.column(p), grid_size) for c, p in zip(chosen, positions, strict=True)
            ]
        by_position = dict(zip(positions, grids, strict=True))
        average = average_scores(self.forest, self._reader, table, cells.column, by_position, n_threads)
        return by_position, average


def _plain_reader(columns: tuple[Column, ...], absent_is_missing: bool = False) -> Reader:
    return Reader(Schema(columns, tuple(map(Feature, range(len(columns)))), absent_is_missing))


def _read_grid(column: Column, values: Any) -> NDArray[np.float64]:
    if not is_vector(values):
        raise ValueError(f"A grid must be a sequence of values, not {values!r}.")
    table = _plain_reader((column,)).read({0 if column.name is None else column.name: values})
    return _as_matrix(table)[:, 0]


def _as_matrix(table: Table) -> NDArray[np.float64]:
    """A new float64 array."""
    if isinstance(table.values, SparseMatrix):
        return to_dense(as_scipy(table.values, table.shape), table.values.absent_is_missing)
    matrix = np.array(table.values, np.float64)
    return matrix.T if isinstance(table.values, tuple) else matrix


def _for_shap_plots(column: Column, numbers: NDArray[np.float64]) -> tuple[NDArray[Any], NDArray[Any]]:
    """Where shap should plot a column's cells, and how it should print them."""
    if column.categories is not None and column.categories.dtype != object:
        values = labels.user_values(column, numbers)
        values[np.isnan(numbers)] = np.nan
        return values, values
    distinct, inverse = np.unique(numbers, return_inverse=True)
    texts = np.array(labels.value_texts(column, distinct), object)[inverse]
    # Every text gets a tick on shap's axes, so a missing category needs a place too.
    return (numbers if column.categories is None else np.fmin(numbers, len(column.categories))), texts
