"""The client's part in a fit: place the rows, start a task on each worker, and watch them."""

import contextlib
import math
import time
import uuid
import warnings
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from typing import Any

from distributed import Client, Future, get_client

from fastgbdt import __version__
from fastgbdt.callbacks import Callback, Checkpoint
from fastgbdt.dask.hosting import Job, no_rows
from fastgbdt.dask.links import POLL_SECONDS, WorkerLostError
from fastgbdt.dask.network import install_handler
from fastgbdt.dask.news import Inbox, RelayedCheckpoint, Report
from fastgbdt.dask.placement import Placed, Plan, place, plan_shards
from fastgbdt.estimators.base import BaseGBDT, InitModel, read_callbacks
from fastgbdt.estimators.inputs import Inputs, check_twins
from fastgbdt.estimators.rules import read_parameters
from fastgbdt.model import load

# After a worker has lost touch with another, how long to wait for the error that may have caused it.
GRACE_SECONDS = 5.0
MANY_SHARDS = 16  # on one worker


def fit[Estimator: BaseGBDT](
    estimator: Estimator,
    X: Any,
    y: Any,
    client: Client | None = None,
    *,
    callbacks: Iterable[Callback] | None = None,
    init_model: InitModel = None,
    move_rows: bool = False,
    **arguments: Any,
) -> Estimator:
    """Fit ``estimator`` on a cluster, and return it. If this fails or is interrupted, it stays as it was.

    Parameters
    ----------
    X : Dask array or dataframe
    y : Dask collection that is partitioned like ``X``, or the name of a column of ``X``
        So too for the other arguments with a value for each row. A named column is not a feature.
    client : distributed.Client, optional
        By default, the current one.
    callbacks, init_model
        As for the estimator's ``fit``. Checkpoints and paths are on the client's disk.
    move_rows : bool
        Whether partitions that are on the cluster already may move, so that each worker has one run of them.
    **arguments
        The other arguments of the estimator's ``fit``, such as ``sample_weight`` and ``X_val``.
    """
    if not isinstance(estimator, BaseGBDT):
        raise TypeError(f"estimator must be one of fastgbdt's, such as GBDTRegressor(), not {estimator!r}.")
    verbose, client = read_parameters(estimator)["verbose"], client or get_client()
    if client.asynchronous:
        raise TypeError("fit needs a client that is not asynchronous.")
    given, watchers = _read_arguments({"X": X, "y": y} | arguments), read_callbacks(callbacks)
    relayed, start, name = _relay(watchers), _load_start(init_model), f"fastgbdt-{uuid.uuid4().hex}"
    with contextlib.ExitStack() as stack:
        placed = [
            stack.enter_context(place(client, inputs._asdict(), suffix, move_rows))
            if inputs.X is not None or not suffix
            else Placed({}, [])
            for inputs, suffix in zip(given, ("", "_val"), strict=True)
        ]
        plans = plan_shards(placed[0].runs, placed[1].runs)
        _warn_of_many_shards(plans)
        inbox = stack.enter_context(contextlib.closing(Inbox(client, name, watchers, verbose)))
        constants = [
            inputs._replace(**dict.fromkeys(rows.futures)) for inputs, rows in zip(given, placed, strict=True)
        ]
        job = Job(name, estimator, plans, constants, relayed, start, inbox.shows_progress)
        reports = _watch(client, _launch(client, job, placed, stack), inbox)
    for warning in {repr(each): each for report in reports for each in report.warnings}.values():
        warnings.warn(warning, stacklevel=2)
    estimator._record(next(report.outcome for report in reports if report.outcome))
    return estimator


def _read_arguments(arguments: Mapping[str, Any]) -> tuple[Inputs, Inputs]:
    names = [name + suffix for suffix in ("", "_val") for name in Inputs._fields]
    if unknown := [name for name in arguments if name not in names]:
        raise TypeError(f"fit() got an unexpected keyword argument {unknown[0]!r}.")
    values, n_fields = list(map(arguments.get, names)), len(Inputs._fields)
    inputs, twins = Inputs(*values[:n_fields]), Inputs(*values[n_fields:])
    check_twins(inputs, twins)
    return inputs, twins


def _relay(callbacks: Sequence[Callback]) -> list[Callback]:
    relayed = list(callbacks)
    for position, callback in enumerate(callbacks):
        if type(callback) is Checkpoint:
            callback.check_folder()
            relayed[position] = RelayedCheckpoint(callback, position)
    return relayed


def _load_start(init_model: InitModel) -> InitModel:
    if isinstance(init_model, Checkpoint):
        return RelayedCheckpoint(init_model, saved=init_model.load())
    return load(init_model) if isinstance(init_model, str | PathLike) else init_model


def _warn_of_many_shards(plans: Sequence[Plan]) -> None:
    if len(plans) > MANY_SHARDS * len({plan.worker for plan in plans}):
        warnings.warn(
            f"The partitions lie on the workers in {len(plans)} runs, and each run slows every tree. Pass "
            "move_rows=True, or persist fewer and larger partitions.",
            stacklevel=3,
        )


def _launch(
    client: Client, job: Job, placed: Sequence[Placed], stack: contextlib.ExitStack
) -> dict[str, Future]:
    """Start each worker's task. Closing ``stack`` releases them, which stops any that still runs."""

    def submit(*call: Any, **options: Any) -> Future:
        future = client.submit(*call, pure=False, **options)
        stack.callback(future.release)
        return future

    def select(rows: Placed, partitions: range) -> dict[str, list[Future]]:
        return {
            name: futures[partitions.start : partitions.stop] or [submit(no_rows, futures[0])]
            for name, futures in rows.futures.items()
        }

    client.run(install_handler, __version__, workers=job.workers)
    shards: dict[str, dict[int, Any]] = {worker: {} for worker in job.workers}
    for rank, plan in enumerate(job.plans):
        shards[plan.worker][rank] = list(map(select, placed, (plan.training, plan.validation), strict=True))
    return {
        worker: submit(job.host, shards[worker], key=f"{job.name}-{index}", workers=[worker])
        for index, worker in enumerate(job.workers)
    }


def _watch(client: Client, tasks: Mapping[str, Future], inbox: Inbox) -> list[Report]:
    """Pass news on until every worker has reported, or raise the error that ended the fit."""
    reports, give_up = inbox.reports, math.inf
    while len(reports) < len(tasks) and time.monotonic() < give_up:
        awaited = next(task for worker, task in tasks.items() if worker not in reports)
        with contextlib.suppress(TimeoutError):
            awaited.exception(POLL_SECONDS)
        present, ended = client.nthreads(), {worker for worker, task in tasks.items() if task.done()}
        inbox.read()
        # Dask would wait for ever for the worker that a task is bound to.
        if lost := sorted(tasks.keys() - reports.keys() - present.keys()):
            raise WorkerLostError(f"The worker {lost[0]} left the cluster during the fit.")
        for worker in ended - reports.keys():
            raise tasks[worker].exception() or WorkerLostError(f"Dask cancelled the fit's task on {worker}.")
        if any(report.loss_of_touch for report in reports.values()):
            give_up = min(give_up, time.monotonic() + GRACE_SECONDS)
    for report in reports.values():
        if report.loss_of_touch:
            raise report.loss_of_touch
    return list(reports.values())
