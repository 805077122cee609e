"""Decide which worker holds which rows, and divide them into shards.

A shard is a run of neighbouring partitions on one worker. A worker may have several.
"""

import bisect
import contextlib
import itertools
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import dask
from dask.base import collections_to_expr
from distributed import Client, Future, futures_of

from fastgbdt.dask.links import WorkerLostError
from fastgbdt.model.lazy import align_rows


class Run(NamedTuple):
    worker: str
    partitions: range


class Placed(NamedTuple):
    """The training or the validation rows."""

    futures: dict[str, list[Future]]  # for each argument that is a collection, its partitions
    runs: list[Run]


class Plan(NamedTuple):
    """A shard's worker, and the partitions that it takes."""

    worker: str
    training: range
    validation: range


@contextlib.contextmanager
def place(client: Client, arguments: Mapping[str, Any], suffix: str, move_rows: bool) -> Iterator[Placed]:
    """Compute the collections among ``arguments``, and hold them on the cluster for the block."""
    collections = align_rows(arguments, suffix)
    is_lazy, threads = not _is_on_cluster(collections["X"]), client.nthreads()
    if not threads:
        raise RuntimeError("The cluster has no workers. Call client.wait_for_workers first.")
    # Arrays first. Dask returns a mixture grouped by kind, and old versions drop leading dataframes.
    names = sorted(collections, key=lambda name: hasattr(collections[name], "divisions"))
    with _steering(list(collections.values()), threads) if is_lazy else contextlib.nullcontext():
        # Together, so that what they share is computed once: a second shuffle could order the rows otherwise.
        persisted = client.persist([collections[name] for name in names])
    futures = {
        name: sorted(futures_of(each), key=lambda future: future.key[1])
        for name, each in zip(names, persisted, strict=True)
    }
    try:
        if len(set(map(len, futures.values()))) > 1:
            raise ValueError(
                f"X{suffix} and what goes with it must be partitioned alike. Persist them first."
            )
        X = futures["X"]
        homes = _share_out(len(X), threads) if is_lazy or move_rows else _find_homes(client, X)
        yield Placed(futures, _find_runs(homes))
    finally:
        for future in itertools.chain(*futures.values()):
            future.release()  # or a traceback would keep the rows in memory


def _is_on_cluster(X: Any) -> bool:
    """Whether ``X`` is made from anything that was persisted, scattered or submitted."""
    graph = dict(X.__dask_graph__())
    outside = (key not in graph for task in graph.values() for key in getattr(task, "dependencies", ()))
    return bool(futures_of(graph)) or any(outside)


def _steering(collections: list[Any], threads: Mapping[str, int]) -> contextlib.AbstractContextManager[Any]:
    """Within this, each partition is computed on the worker that will use it."""
    # The optimiser may merge partitions.
    keys = collections_to_expr(collections).optimize().__dask_keys__()[0]
    homes = _share_out(len(keys), threads)

    def choose(key: Any) -> list[str]:
        index = key[1] if isinstance(key, tuple) and len(key) > 1 else None  # in most, a partition's number
        return [homes[index]] if isinstance(index, int) and 0 <= index < len(homes) else []

    # Dataframes warn that their layers lose annotations, but these go straight to the scheduler.
    warnings.filterwarnings("ignore", f"Dask annotations .*{choose.__qualname__}")
    # Tasks are shared with other computations, which a strict rule would leave waiting for a dead worker.
    annotating: contextlib.AbstractContextManager[Any] = dask.annotate(
        workers=choose, allow_other_workers=True
    )
    return annotating


def _share_out(n_partitions: int, threads: Mapping[str, int]) -> list[str]:
    """A worker for each partition: one run each, in proportion to their threads."""
    workers = sorted(threads)
    ends = list(itertools.accumulate(threads[worker] for worker in workers))
    return [workers[bisect.bisect(ends, (n + 0.5) * ends[-1] / n_partitions)] for n in range(n_partitions)]


def _find_homes(client: Client, partitions: list[Future]) -> list[str]:
    for future in partitions:
        if error := future.exception():  # waits
            raise error
    holders, homes = client.who_has(partitions), [""]
    for future in partitions:
        if not (workers := holders[future.key]):
            raise WorkerLostError("A worker was lost, with its rows, as the fit began.")
        homes.append(homes[-1] if homes[-1] in workers else min(workers, key=homes.count))
    return homes[1:]


def _find_runs(homes: list[str]) -> list[Run]:
    runs, start = [], 0
    for worker, members in itertools.groupby(homes):
        runs.append(Run(worker, range(start, start := start + len(list(members)))))
    return runs


def plan_shards(training: list[Run], validation: list[Run]) -> list[Plan]:
    """Shards that have both kinds of row in order. Some may lack one kind."""
    plans, rank = [Plan(*run, range(0)) for run in training], 0
    for worker, partitions in validation:
        rank = next((later for later in range(rank, len(plans)) if plans[later].worker == worker), len(plans))
        if rank == len(plans):
            plans.append(Plan(worker, range(0), range(0)))
        plans[rank] = plans[rank]._replace(validation=partitions)
    return plans
