"""The model that training, loading and converting all produce."""

from collections.abc import Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastgbdt.data.reading import Reader
from fastgbdt.data.schema import Schema
from fastgbdt.data.table import Table
from fastgbdt.losses.links import Link, get_link
from fastgbdt.parallel.threads import count_threads
from fastgbdt.trees.forest import Forest
from fastgbdt.trees.predictor import Predictor

Scores = NDArray[np.float64]


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    """Fitted trees, with all that is needed to use them. It is immutable, and threads can share it."""

    schema: Schema
    forest: Forest
    loss_name: str
    link_name: str
    _: KW_ONLY
    classes: NDArray[Any] | None = None
    loss_parameters: Mapping[str, Any] = field(default_factory=dict)
    parameters: Mapping[str, Any] = field(default_factory=dict)
    extras: Mapping[str, NDArray[Any]] = field(default_factory=dict)

    @cached_property
    def link(self) -> Link:
        return get_link(self.link_name)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.schema)

    @cached_property
    def _predictor(self) -> Predictor:
        return Predictor(self.forest, len(self.schema.features))

    def predict(
        self,
        X: Any,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> NDArray[Any]:
        return self.predictions_from(self._scores(X, offset, exposure, n_jobs))

    def predict_proba(self, X: Any, *, offset: ArrayLike | None = None, n_jobs: int | None = None) -> Scores:
        return self.probabilities_from(self._scores(X, offset, None, n_jobs))

    def decision_function(
        self,
        X: Any,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> Scores:
        return self.decisions_from(self._scores(X, offset, exposure, n_jobs))

    def apply(self, X: Any, *, n_jobs: int | None = None) -> NDArray[np.int32]:
        n_threads, forest = count_threads(n_jobs), self.forest
        leaves = self._predictor.leaves(self.reader.read(X, n_threads), n_threads)
        if self.link.kind == "values" and forest.trees_per_round == 1:
            return leaves
        return leaves.reshape(len(leaves), forest.n_rounds, forest.trees_per_round)

    def staged_scores(
        self,
        X: Any,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
        n_jobs: int | None = None,
    ) -> Iterator[Scores]:
        n_threads = count_threads(n_jobs)
        table = self.reader.read(X, n_threads)
        scores = self._first_scores(table.n_rows, offset, exposure)
        return (scores.copy() for _ in self._predictor.add_by_round(table, scores.T, n_threads))

    def predictions_from(self, scores: Scores) -> NDArray[Any]:
        link = self.link
        if link.kind == "values":
            return self.decisions_from(link.apply(scores))
        if link.kind == "labels":
            codes = (scores > 0).astype(np.intp)
        else:
            codes = scores.argmax(1) if link.name == "softmax" else (scores[:, 0] > 0).astype(np.intp)
        return codes if self.classes is None else self.classes[codes]

    def probabilities_from(self, scores: Scores) -> Scores:
        if self.link.kind == "values":
            raise TypeError(f"A model with the loss {self.loss_name!r} gives no probabilities.")
        return self.link.apply(scores)

    @staticmethod
    def decisions_from(scores: Scores) -> Scores:
        return scores.ravel() if scores.shape[1] == 1 else scores

    def raw_scores(self, table: Table, n_threads: int, offset: Scores | None = None) -> Scores:
        scores = np.repeat(self.forest.baseline[:, None], table.n_rows, axis=1)
        if offset is not None:
            scores += offset
        self._predictor.add(table, scores, n_threads)
        return scores

    def first_rounds(self, n_rounds: int) -> "Model":
        return replace(self, forest=self.forest.first_rounds(n_rounds), extras={})

    def _scores(self, X: Any, offset: Any, exposure: Any, n_jobs: int | None) -> Scores:
        n_threads = count_threads(n_jobs)
        table = self.reader.read(X, n_threads)
        scores = self._first_scores(table.n_rows, offset, exposure)
        self._predictor.add(table, scores.T, n_threads)
        return scores

    def _first_scores(self, n_rows: int, offset: Any, exposure: Any) -> Scores:
        scores = np.tile(self.forest.baseline, (n_rows, 1))
        if offset is not None:
            scores += np.reshape(offset, (n_rows, -1))
        if exposure is not None:
            scores += np.log(np.reshape(exposure, (n_rows, -1)))
        return scores
