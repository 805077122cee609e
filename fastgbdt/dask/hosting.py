"""A worker's part in a fit: one task, which runs the estimator's own procedure on each of its shards."""

import copy
import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array
import numpy as np
from distributed import get_worker, secede

from fastgbdt.callbacks import Callback
from fastgbdt.dask import news
from fastgbdt.dask.links import WorkerLostError
from fastgbdt.dask.network import AbandonedError, Network
from fastgbdt.dask.placement import Plan
from fastgbdt.estimators.base import BaseGBDT, InitModel
from fastgbdt.estimators.inputs import Inputs
from fastgbdt.estimators.procedure import Outcome
from fastgbdt.model.lazy import are_names, take_named
from fastgbdt.parallel.reducer import Reducer, run_shards
from fastgbdt.parallel.threads import count_threads

type Partitions = Mapping[str, Sequence[Any]]  # by the name of the argument


@dataclasses.dataclass
class Job:
    """What is the same for every worker."""

    name: str
    estimator: BaseGBDT
    plans: list[Plan]
    constants: list[Inputs]  # the training and validation arguments that are not collections
    callbacks: list[Callback]
    init_model: InitModel
    shows_progress: bool

    @property
    def workers(self) -> list[str]:
        return list(dict.fromkeys(plan.worker for plan in self.plans))

    def host(self, shards: Mapping[int, Sequence[Partitions]]) -> None:
        """Fit on this worker's shards, given by rank, each as its training and validation partitions."""
        worker, caught = get_worker(), list[Warning]()
        n_elsewhere = len(self.plans) - len(shards)
        network = Network(worker, worker.get_current_task(), self.name, self.workers, n_elsewhere)
        secede()  # otherwise two fits could each hold a thread that the other waits for
        n_jobs = self.estimator.n_jobs
        n_threads = count_threads(worker.state.nthreads if n_jobs is None else n_jobs)
        sizes = {rank: sum(part.shape[0] for part in shard[0]["X"]) for rank, shard in shards.items()}
        threads_a_row = n_threads / max(sum(sizes.values()), 1)
        post = functools.partial(news.post, worker, self.name)

        def run(reducer: Reducer) -> Outcome:
            with news.catching_warnings(caught):
                own_threads = max(1, round(threads_a_row * sizes[reducer.rank]))
                return self._fit_shard(shards[reducer.rank], reducer, own_threads, post)

        try:
            with network.connected():
                outcomes = run_shards([run] * len(shards), list(shards), network, n_threads)
            report = news.Report(outcomes[0] if 0 in shards else None, caught)
        except WorkerLostError as error:
            report = news.Report(loss_of_touch=error)
        except AbandonedError:
            return
        # Not as the task's result: if the worker then died, Dask would wait for it to compute that again.
        post("file_report", worker.address, report)

    def _fit_shard(
        self, shard: Sequence[Partitions], reducer: Reducer, n_threads: int, post: news.Post
    ) -> Outcome:
        estimator, callbacks = copy.copy(self.estimator), copy.deepcopy(self.callbacks)
        estimator.n_jobs = n_threads
        for callback in callbacks:
            if isinstance(callback, news.RelayedCheckpoint):
                callback.post = post

        def progress(title: str, *_: Any) -> list[Callback]:
            return [news.RelayedProgress(title, post)] if self.shows_progress else []

        inputs, twins = map(_assemble, self.constants, shard, strict=True)
        try:
            return estimator._fit(inputs, twins, callbacks, self.init_model, reducer, progress)
        except ValueError as error:
            plan, message = self.plans[reducer.rank], str(error)
            partitions = plan.validation if re.search(r"_val\b|validation rows", message) else plan.training
            if re.search(r"row \d", message):
                error.add_note(f"The row's number counts from the start of partition {partitions.start}.")
            raise


def _assemble(constants: Inputs, partitions: Partitions) -> Inputs:
    """A shard's inputs. The columns that arguments name are taken out of the features."""
    for name, parts in partitions.items():
        for part, rows in zip(parts, partitions["X"], strict=True):
            _check_aligned(name, part, rows)
    X, *others = constants._replace(**{name: _join(parts) for name, parts in partitions.items()})
    inputs = Inputs(X, *(take_named(X, values) for values in others))
    named = [name for values in others if are_names(values) for name in np.ravel(values).tolist()]
    return inputs._replace(X=X.drop(columns=named)) if named else inputs


def _check_aligned(name: str, part: Any, rows: Any) -> None:
    """Indexes must be equal, since no shard can tell whether the labels are only in another order."""
    if part.shape[0] != rows.shape[0]:
        raise ValueError(
            f"A partition of {name} has {part.shape[0]} rows where the table's has {rows.shape[0]}. They "
            "must be partitioned alike."
        )
    if hasattr(part, "iloc") and hasattr(rows, "iloc") and not part.index.equals(rows.index):
        raise ValueError(
            f"A partition of {name} has another index than the table's. Make it a column of the table to "
            f"match rows by label, or pass {name}.values to match them by position."
        )


def _join(parts: Sequence[Any]) -> Any:
    parts = [part for part in parts if part.shape[0]] or parts[:1]  # an empty one may have vaguer types
    if len(parts) == 1:
        return parts[0]
    if hasattr(parts[0], "iloc"):
        from dask.dataframe.dispatch import concat

        return concat(parts, uniform=True)  # unlike pandas's, it merges categories
    return dask.array.core.concatenate_lookup.dispatch(type(parts[0]))(parts)


def no_rows(partition: Any) -> Any:
    """What a shard gets in place of the training or validation rows that it lacks."""
    if hasattr(partition, "iloc"):
        return partition.iloc[:0].copy()
    return (partition.tocsr() if hasattr(partition, "tocsr") else partition)[:0].copy()
