"""Combine a value across the workers of a fit, by recursive doubling."""

import asyncio
import contextlib
import queue
from collections.abc import Iterator, Sequence
from typing import Any

from distributed import Worker
from distributed.comm import Comm, connect
from distributed.core import Status

from fastgbdt import __version__
from fastgbdt.dask.links import POLL_SECONDS, Link, WorkerLostError, make_link
from fastgbdt.parallel.reducer import Elsewhere, Operation, accumulate

HANDLER = "fastgbdt_link"
REDIAL_SECONDS = 0.02

_networks: dict[tuple[str, str], Network] = {}  # by fit and worker, since workers may share a process


class AbandonedError(Exception):
    """The client no longer wants this fit."""


def find_partners(index: int, n_workers: int) -> tuple[int | None, list[int]]:
    """Whom a worker swaps values with.

    The first 2**k workers swap in k steps, each with those whose index differs in one bit. Every other worker
    is the guest of one of them, and hands its value over before those steps. This gives a worker's guest or
    host, if it has one, and its partners in the steps.
    """
    n_steps = n_workers.bit_length() - 1
    pair = index ^ 1 << n_steps
    partners = [] if pair < index else [index ^ 1 << n for n in range(n_steps)]
    return pair if pair < n_workers else None, partners


def install_handler(version: str, dask_worker: Worker) -> None:
    """Let the worker answer other workers' calls, on the port that it listens on anyway."""
    if version != __version__:
        raise RuntimeError(f"The client has fastgbdt {version}, but {dask_worker.address} has {__version__}.")

    async def answer(comm: Comm, fit: str, caller: int) -> None:
        network = _networks.get((fit, dask_worker.address))
        await comm.write(network is not None)
        if network:
            await network.keep(comm, caller)

    dask_worker.handlers[HANDLER] = answer


class Network(Elsewhere):
    """One worker's links for one fit."""

    def __init__(
        self, worker: Worker, task_key: str, fit: str, addresses: Sequence[str], n_shards: int
    ) -> None:
        self.n_shards = n_shards
        self._worker, self._task_key, self._fit, self._addresses = worker, task_key, fit, addresses
        self._index = addresses.index(worker.address)
        self._pair, self._partners = find_partners(self._index, len(addresses))
        self.neighbours = self._partners + ([] if self._pair is None else [self._pair])
        self._links: dict[int, Link] = {}
        self._arrivals: queue.SimpleQueue[tuple[int, OSError | None]] = queue.SimpleQueue()
        self._is_closed = False

    def combine(self, operation: Operation, value: Any) -> Any:
        self.check()
        if self._pair is not None and self._pair < self._index:
            self._swap(self._pair, value)
            return self._swap(self._pair, None)
        if self._pair is not None:
            value = accumulate(operation, value, self._swap(self._pair, None))
        for partner in self._partners:
            value = accumulate(operation, value, self._swap(partner, value))
        if self._pair is not None:
            self._swap(self._pair, value)
        return value

    def check(self) -> None:
        """Dask cannot stop a running task. It only marks it, when the client cancels it or goes away."""
        task = self._worker.state.tasks.get(self._task_key)
        if self._worker.status in (Status.closing, Status.closed, Status.failed):
            raise WorkerLostError(f"The worker {self._worker.address} was closed during the fit.")
        if task is None or task.state == "cancelled":
            raise AbandonedError

    def _swap(self, partner: int, value: Any) -> Any:
        with self._naming(partner):
            return self._links[partner].swap(value, self.check)

    @contextlib.contextmanager
    def _naming(self, partner: int) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            address, other = self._worker.address, self._addresses[partner]
            raise WorkerLostError(f"The worker {address} lost touch with {other}: {error!r}.") from error

    @contextlib.contextmanager
    def connected(self) -> Iterator[None]:
        """Link up with the partners. Leaving closes the links, which ends the fit on their side too."""
        _networks[self._fit, self._worker.address] = self
        try:
            for partner in self.neighbours:
                if partner < self._index:
                    self._worker.loop.add_callback(self._call, partner)
            for _ in self.neighbours:
                self._greet_next()
            yield
        finally:
            del _networks[self._fit, self._worker.address]
            self._is_closed = True
            for link in list(self._links.values()):
                link.close()

    def _greet_next(self) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                partner, error = self._arrivals.get(timeout=POLL_SECONDS)
                break
            self.check()
        with self._naming(partner):
            if error:
                raise error
            self._links[partner].greet(partner < self._index, self.check)

    async def _call(self, partner: int) -> None:
        try:
            comm = await connect(self._addresses[partner], **self._worker.connection_args)
            while not self._is_closed:
                await comm.write({"op": HANDLER, "fit": self._fit, "caller": self._index, "reply": False})
                if await comm.read():
                    return await self.keep(comm, partner)
                await asyncio.sleep(REDIAL_SECONDS)  # its task has not started yet
            await comm.close()
        except OSError as error:
            self._arrivals.put((partner, error))

    async def keep(self, comm: Comm, partner: int) -> None:
        self._links[partner] = link = make_link(comm)
        self._arrivals.put((partner, None))
        if self._is_closed:
            link.close()
        await link.serve()
