"""The seam between shards.

Every shard runs the same training code on its own rows, and calls its ``Reducer`` wherever a quantity is
global. All shards must make the same calls in the same order. One process alone uses ``ALONE``.
"""

import functools
import math
import operator
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _sums

type Operation = Callable[[Any, Any], Any]  # whose result depends on neither order nor grouping


class Reducer:
    """Combines values across shards. This base class serves a lone shard; a subclass overrides ``gather``."""

    rank = 0
    n_shards = 1

    def gather[T](self, value: T) -> list[T]:
        """Every shard's ``value``, in the order of their rows. No caller may change them afterwards."""
        return [value]

    def sum[A: np.generic](self, whole_numbers: NDArray[A]) -> NDArray[A]:
        """The sum of every shard's array. Whole numbers add exactly, so the order does not matter."""
        return self.reduce(np.add, whole_numbers)

    def maximum[A: np.generic](self, values: NDArray[A]) -> NDArray[A]:
        """The largest of every shard's array, entry by entry."""
        return self.reduce(np.maximum, values)

    def reduce[A: np.generic](self, operation: np.ufunc, values: NDArray[A]) -> NDArray[A]:
        """Every shard's array combined, in any order."""
        if self.n_shards > 1:
            self.reduce_in_place(operation, values := values.copy())
        return values

    def reduce_in_place[A: np.generic](self, operation: np.ufunc, values: NDArray[A]) -> None:
        """As ``reduce``, for a contiguous array. A subclass may do better than to gather them all."""
        values[...] = functools.reduce(operation, self.gather(values.copy()))

    def any(self, condition: bool | np.bool_) -> bool:
        """Whether the condition holds on any shard."""
        return any(self.gather(bool(condition)))

    def count(self, n_rows: int) -> int:
        """The number of rows in all shards."""
        return sum(self.gather(n_rows))

    def concatenate[A: np.generic](self, values: NDArray[A], axis: int = 0) -> NDArray[A]:
        """Every shard's array, end to end."""
        return values if self.n_shards == 1 else np.concatenate(self.gather(values), axis=axis)

    def locate(self, n_rows: int) -> tuple[int, int]:
        """The global number of this shard's first row, and the number of rows in all shards."""
        sizes = self.gather(n_rows)
        return sum(sizes[: self.rank]), sum(sizes)

    def totals(
        self,
        values: NDArray[np.float64],
        labels: NDArray[np.int32] | None,
        n_labels: int,
        n_threads: int = 1,
    ) -> NDArray[np.float64]:
        """For each label, the sum of its ``values`` in all shards, the same however rows are divided.

        Each term keeps 62 bits below the largest. If any is not finite, every sum is NaN.
        """
        values = np.ascontiguousarray(values)
        magnitudes = self.gather(_sums.largest_magnitude(values, n_threads))
        if not all(map(math.isfinite, magnitudes)):
            return np.full(n_labels, np.nan)
        exponent = min(31 - math.frexp(max(magnitudes))[1], 1000)
        words = self.sum(_sums.fixed_sums(values, 2.0**exponent, labels, n_labels, n_threads))
        return join_words(words) * 2.0**-exponent

    def total(self, values: NDArray[np.float64], n_threads: int = 1) -> float:
        """The sum of ``values`` in all shards, as ``totals`` takes it."""
        return float(self.totals(values, None, 1, n_threads)[0])


ALONE = Reducer()


def join_words(words: NDArray[np.int64]) -> NDArray[np.float64]:
    """Fixed-point sums as floats. The last axis holds the whole part, then the fraction in units of 2^-31."""
    return words[..., 0] + words[..., 1] * 2.0**-31


def accumulate(operation: Operation, total: Any, value: Any) -> Any:
    """In place for arrays: under Dask's malloc settings, a new histogram costs more than sending one."""
    return operation(total, value, out=total) if isinstance(operation, np.ufunc) else operation(total, value)


class Elsewhere:
    """The shards that other processes hold. This base class stands for none."""

    n_shards = 0

    def combine(self, operation: Operation, value: Any) -> Any:
        """``value`` combined with that of every other process. An array lasts only until the next call."""
        return value


class _Meeting:
    """Where the shards of one process combine their values, so that it sends one message for them all."""

    def __init__(self, n_shards: int, elsewhere: Elsewhere, n_at_once: int) -> None:
        self.n_all_shards = n_shards + elsewhere.n_shards
        self.turns = threading.Semaphore(n_at_once)
        self.barrier = threading.Barrier(n_shards, self._combine)
        self._elsewhere = elsewhere
        self._offers: list[tuple[Operation | None, Any]] = []
        self._result: Any = None

    def attend(self, operation: Operation | None, value: Any) -> Any:
        """``value`` combined with every other shard's. A shard that has finished brings no operation."""
        self._offers.append((operation, value))
        self.turns.release()
        try:
            self.barrier.wait()
        finally:
            self.turns.acquire()
        return self._result

    def _combine(self) -> None:
        (operation, *others), values = zip(*self._offers, strict=True)
        self._offers.clear()
        if any(other is not operation for other in others):
            raise RuntimeError("The shards are out of step: each must make the same calls to its Reducer.")
        if operation is None:
            return
        own_total = functools.reduce(functools.partial(accumulate, operation), values)
        self._result = self._elsewhere.combine(operation, own_total)
        for value in values if isinstance(operation, np.ufunc) else ():
            value[...] = self._result


class _ThreadReducer(Reducer):
    def __init__(self, rank: int, meeting: _Meeting) -> None:
        self.rank, self.n_shards, self._meeting = rank, meeting.n_all_shards, meeting

    def gather[T](self, value: T) -> list[T]:
        by_rank = self._meeting.attend(operator.or_, {self.rank: value})
        return [by_rank[rank] for rank in range(self.n_shards)]

    def reduce_in_place[A: np.generic](self, operation: np.ufunc, values: NDArray[A]) -> None:
        self._meeting.attend(operation, values)


def run_shards[T](
    jobs: Sequence[Callable[[Reducer], T]],
    ranks: Sequence[int] | None = None,
    elsewhere: Elsewhere | None = None,
    n_at_once: int | None = None,
) -> list[T]:
    """Run one job a shard in this process, each on its own thread with a ``Reducer`` that joins them.

    If there are shards ``elsewhere``, ``ranks`` says where these ones come among them all.
    """
    meeting = _Meeting(len(jobs), elsewhere or Elsewhere(), n_at_once or len(jobs))
    failures: list[BaseException] = []

    def run(job: Callable[[Reducer], T], rank: int) -> T:
        with meeting.turns:
            try:
                result = job(_ThreadReducer(rank, meeting))
                meeting.attend(None, None)
            except BaseException as failure:
                failures.append(failure)
                meeting.barrier.abort()
                raise
        return result

    with ThreadPoolExecutor(len(jobs)) as pool:
        futures = [pool.submit(run, *pair) for pair in zip(jobs, ranks or range(len(jobs)), strict=True)]
    if failures:
        raise min(failures, key=lambda failure: isinstance(failure, threading.BrokenBarrierError))
    return [future.result() for future in futures]
