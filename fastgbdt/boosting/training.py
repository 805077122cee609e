"""The round loop."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._team import Team
from fastgbdt.bins.edges import find_binning
from fastgbdt.bins.sources import open_rows
from fastgbdt.bins.table import bin_table
from fastgbdt.boosting.assembly import ForestBuilder
from fastgbdt.boosting.constraints import read_constraints
from fastgbdt.boosting.growth import TreeGrower, count_nodes
from fastgbdt.boosting.preparation import Dataset, Part, first_scores, prepare
from fastgbdt.boosting.settings import Purpose, Settings
from fastgbdt.boosting.shard import Shard
from fastgbdt.boosting.steps import leaf_values, prune, watching_descent
from fastgbdt.data.space import Space
from fastgbdt.losses import Loss
from fastgbdt.model import Model
from fastgbdt.parallel.reducer import ALONE, Reducer


class Callback:
    """Watches a fit, and may stop it. Override what you need."""

    def on_start(self, training: Training) -> bool | None:
        """Called before the first round. Return True to stop."""

    def on_round(self, training: Training) -> bool | None:
        """Called after every round. Return True to stop."""

    def on_end(self, training: Training) -> None:
        """Called when the rounds end, for whatever reason."""


class Training:
    """One fit, as one shard sees it. Every shard runs the same code and ends with the same model."""

    def __init__(
        self,
        data: Dataset,
        loss: Loss,
        settings: Settings,
        *,
        validation: Dataset | None = None,
        init_model: Model | None = None,
        classes: NDArray[Any] | None = None,
        parameters: Mapping[str, Any] | None = None,
        reducer: Reducer = ALONE,
        n_threads: int = 1,
    ) -> None:
        """``classes`` and ``parameters`` are only recorded in the model."""
        start, training, held_out = prepare(data, validation, loss, settings, init_model, reducer, n_threads)
        self.settings, self.reducer = settings, reducer
        self.n_rounds = start.forest.n_rounds  # so far, those of `init_model` included
        self.start = dataclasses.replace(start, classes=classes, parameters=parameters or {})
        self.history: dict[str, list[float]] = {}  # filled by callbacks, and kept in the model
        self.constraints = read_constraints(settings, start.schema, loss)

        source = open_rows(training.table, training.rows, n_threads)
        binning = find_binning(
            source,
            start.schema,
            training.loss.weights,
            settings.max_bins,
            settings.min_samples_leaf,
            settings.key(Purpose.BINNING),
            reducer,
        )
        most_nodes, team = count_nodes(settings, training.loss.n_all_rows), Team(n_threads, reducer)
        space = Space(settings.memory_limit)

        def make_shard(part: Part) -> Shard:
            rows = source if part is training else open_rows(part.table, part.rows, n_threads)
            binned = bin_table(rows, binning, space, n_threads, bundle=part is training)
            return Shard(binned, part.loss, first_scores(part, start, n_threads), most_nodes, team)

        self.shard = make_shard(training)
        self.validation_shard = None if held_out is None else make_shard(held_out)
        self._forest = ForestBuilder(start.forest, binning)
        self._grower = TreeGrower(self.shard, settings, self.constraints, start.extras)

    @property
    def least_hessian(self) -> float:
        """The ``min_child_weight`` in force."""
        return self._grower.least_hessian

    def run(self, callbacks: Sequence[Callback] = ()) -> Model:
        """Boost, once only, to ``max_iter`` rounds or until a callback on any shard asks to stop."""
        try:
            wishes = [callback.on_start(self) for callback in callbacks]
            with watching_descent(self.shard, self.settings):
                while self.n_rounds < self.settings.max_iter and not any(self.reducer.gather(any(wishes))):
                    self._boost_once()
                    wishes = [callback.on_round(self) for callback in callbacks]
        finally:
            for callback in callbacks:
                callback.on_end(self)
        self._grower.release()
        return self.model()

    def _boost_once(self) -> None:
        shard, settings = self.shard, self.settings
        self._grower.update_gradients()
        for output in range(len(shard.scores)):
            tree = self._grower.grow(self.n_rounds, output)
            if settings.ccp_alpha:
                tree = prune(tree, shard, settings.ccp_alpha * shard.loss.total_weight)
            values = self._grower.snap(leaf_values(tree, shard, output, settings, self.constraints))
            shard.add(values, output)
            if self.validation_shard:
                self.validation_shard.add_tree(tree, values, output)
            self._forest.append(tree, values)
        self.n_rounds += 1

    def model(self) -> Model:
        """The model so far."""
        extras = self._grower.extras() | self.shard.loss.extras(self.shard.scores)
        extras |= {name: np.array(scores, np.float64) for name, scores in self.history.items()}
        return dataclasses.replace(self.start, forest=self._forest.forest(), extras=extras)
