"""The chosen rows of a dense, streamed or sparse table, behind the few questions that binning asks."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _binner, _census
from fastgbdt._columns import Columns
from fastgbdt._cpu import map_in_threads
from fastgbdt.aliases import Floats
from fastgbdt.data.sparse import as_scipy
from fastgbdt.data.table import SparseMatrix, Table

Indices = NDArray[np.int32]
Masses = NDArray[np.int64]

VALUES_PER_THREAD = 50_000  # fewer are not worth a thread
SAMPLED_VALUES_PER_THREAD = 400_000
VALUES_BETWEEN_INTERRUPTS = 50_000_000
# A sparse table's column with at least this share of stored entries is quicker, and no larger, when dense.
DENSE_SHARE = 0.15


class Tally(NamedTuple):
    """A column's distinct values in order, NaN aside, with the weight of each."""

    values: Floats
    masses: Masses


class Entries(NamedTuple):
    """The stored entries of sparse features."""

    starts: NDArray[np.int64]
    rows: Indices
    bins: NDArray[np.uint16]


def tally(
    values: Floats, weights: Masses | None, room: Masses | None = None, fits_float32: bool = False
) -> Tally:
    """The result lies in ``values``, and in ``room`` if that is given."""
    if weights is None and fits_float32 and room is not None:
        narrow = room.view(np.float32)[: len(values)]  # which sorts twice as fast
        narrow[:] = values
        narrow.sort()
        values[:] = narrow
    elif weights is None:
        values.sort()
    else:
        order = np.argsort(values)
        values[:], weights = values[order], weights[order]
    return Tally(*_binner.tally(values, weights, np.empty(len(values), np.int64) if room is None else room))


def join_few(parts: Sequence[Floats | None], limit: int) -> Floats | None:
    """What ``few_values`` would give for the parts' rows together."""
    known = [part for part in parts if part is not None]
    if len(known) < len(parts):
        return None
    values = np.unique(np.concatenate(known)) if len(known) > 1 else known[0]
    return values if len(values) <= limit else None


def starts_of(sizes: Sequence[int] | NDArray[Any]) -> NDArray[np.int64]:
    """Where each of a series of runs starts, then where the last ends."""
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=starts[1:])
    return starts


def _useful_threads(n_values: int, n_threads: int) -> int:
    return n_threads if n_values >= 2 * VALUES_PER_THREAD else 1


class DenseSource:
    def __init__(self, table: Table, rows: Indices | None, n_threads: int) -> None:
        self.table, self.rows, self.n_threads = table, rows, n_threads
        self.n_rows = table.n_rows if rows is None else len(rows)
        self.stored = np.full(table.n_features, self.n_rows)
        self.is_dense = np.ones(table.n_features, bool)

    @property
    def sampled_values(self) -> int:
        """How many to tally at once."""
        return SAMPLED_VALUES_PER_THREAD * max(2, min(self.n_threads, 8))

    @functools.cached_property
    def columns(self) -> Columns:
        assert not isinstance(self.table.values, SparseMatrix)
        return Columns(self.table.values)

    def threads_for(self, n_values: int) -> int:
        return _useful_threads(n_values, self.n_threads)

    def tallies(self, features: Indices, sample: Indices, weights: Masses | None) -> list[Tally]:
        """Tally each feature in the rows at positions ``sample``, which have the given weights."""
        n_threads = self.threads_for(len(features) * len(sample))
        # One block, which later arrays can reuse: malloc keeps what a worker thread frees for that thread.
        values, room = np.empty((2, len(features), len(sample)))
        self.gather(features, sample if self.rows is None else self.rows.take(sample), values)
        return map_in_threads(
            lambda i: tally(values[i], weights, room[i].view(np.int64), self._fits_float32(features[i])),
            range(len(features)),
            n_threads,
        )

    def _fits_float32(self, feature: int) -> bool:
        values = self.table.values
        if self.table.is_streamed or isinstance(values, SparseMatrix):
            return False
        return np.can_cast((values if isinstance(values, np.ndarray) else values[feature]).dtype, np.float32)

    def gather(self, features: Indices, rows: Indices, out: Floats) -> None:
        """Write the values in some of the table's rows to ``out``, shaped (features, rows)."""
        _binner.gather(self.columns, features, rows, self.threads_for(out.size), out)

    def few_values(self, features: Indices, limit: int) -> list[Floats | None]:
        """Each feature's distinct numbers in order, or None if it has more than ``limit``."""
        n_threads = self.threads_for(len(features) * self.n_rows)
        return _census.few_values(self.columns, features, self.rows, limit, n_threads)

    def fill(self, features: Indices, edges: Floats, edge_starts: Masses, out: NDArray[Any]) -> None:
        """Write the features' bins to ``out``, shaped (features, rows)."""
        step = max(1024, VALUES_BETWEEN_INTERRUPTS // max(len(features), 1))
        ranker = _binner.Ranker(self.columns, features, self.rows, edges, edge_starts)
        for start in range(0, self.n_rows, step):
            _binner.fill_bins(ranker, out, start, min(self.n_rows, start + step), self.threads_for(out.size))


class StreamedSource(DenseSource):
    """Puts each question to one batch after another, in one pass over the columns that it concerns."""

    sampled_values = 16_000_000  # each lot is a pass, which opens every file

    def _batches(self, features: Indices, rows: Indices | None) -> Iterator[tuple[slice, DenseSource]]:
        """Each batch that has some of the table's ``rows``, after their place among those."""
        for run, batch in self.table.batches(features.tolist()):
            if rows is None:
                yield run, DenseSource(batch, None, self.n_threads)
                continue
            place = slice(*rows.searchsorted(np.array([run.start, run.stop], np.int32)))
            if place.stop > place.start:
                yield place, DenseSource(batch, rows[place] - run.start, self.n_threads)

    def gather(self, features: Indices, rows: Indices, out: Floats) -> None:
        for place, batch in self._batches(features, rows):
            assert batch.rows is not None
            values = np.empty((len(features), batch.n_rows))
            batch.gather(features, batch.rows, values)
            out[:, place] = values

    def few_values(self, features: Indices, limit: int) -> list[Floats | None]:
        known: list[Floats | None] = [np.empty(0)] * len(features)
        # The first rows rule most columns out, and only the rest need a pass.
        for n_rows in (4 * limit, self.n_rows):
            few = [i for i, values in enumerate(known) if values is not None]
            for place, batch in self._batches(features[few], self.rows) if few else ():
                for i, values in zip(few, batch.few_values(features[few], limit), strict=True):
                    known[i] = join_few([known[i], values], limit)
                if place.stop > n_rows:
                    break
        return known

    def fill(self, features: Indices, edges: Floats, edge_starts: Masses, out: NDArray[Any]) -> None:
        for place, batch in self._batches(features, self.rows):
            bins = np.empty((len(features), batch.n_rows), out.dtype)
            batch.fill(features, edges, edge_starts, bins)
            out[:, place] = bins


class SparseSource:
    sampled_values = 4 * SAMPLED_VALUES_PER_THREAD

    def __init__(self, table: Table, rows: Indices | None, n_threads: int) -> None:
        assert isinstance(table.values, SparseMatrix)
        self.n_threads = n_threads
        matrix = as_scipy(table.values, (table.n_rows, table.n_features), table.values.data.dtype)
        # From compressed rows, SciPy would select by an int32 index, which can crash when memory runs out.
        self.matrix = matrix.tocsc() if rows is None else matrix.tocsc()[rows.astype(np.intp)]
        self.n_rows: int = self.matrix.shape[0]
        self.stored = np.diff(self.matrix.indptr).astype(np.int64)
        self.is_dense = self.stored >= DENSE_SHARE * self.n_rows

    def threads_for(self, n_values: int) -> int:
        return 1  # a column's few entries take less time than the interpreter does

    def entries(self, feature: int) -> tuple[Indices, Floats]:
        run = slice(*self.matrix.indptr[feature : feature + 2].tolist())
        return self.matrix.indices[run], self.matrix.data[run].astype(np.float64)

    def tallies(self, features: Indices, sample: Indices, weights: Masses | None) -> list[Tally]:
        row_weights = np.zeros(self.n_rows, np.int64)
        row_weights[sample] = 1 if weights is None else weights
        total = row_weights.sum()

        def tally_with_zeros(feature: int) -> Tally:
            rows, values = self.entries(feature)
            masses = row_weights.take(rows)
            values, masses = tally(np.append(values, 0.0), np.append(masses, total - masses.sum()))
            return Tally(values[masses > 0], masses[masses > 0])

        return [tally_with_zeros(feature) for feature in features.tolist()]

    def few_values(self, features: Indices, limit: int) -> list[Floats | None]:
        def of_feature(feature: int) -> Floats | None:
            values = np.append(self.entries(feature)[1], [0.0][: self.n_rows - self.stored[feature]])
            return distinct if len(distinct := tally(values, None).values) <= limit else None

        return [of_feature(feature) for feature in features.tolist()]

    def bin_entries(self, is_wanted: NDArray[np.bool_], edges: Floats, edge_starts: Masses) -> Entries:
        """The stored entries of some features."""
        matrix, starts = self.matrix, starts_of(self.stored * is_wanted)
        n_threads = _useful_threads(starts[-1], self.n_threads)
        firsts = matrix.indptr[:-1].astype(np.int64)
        bins = _binner.bin_entries(
            Columns(matrix.data[:, None]), firsts, starts, edges, edge_starts, n_threads
        )
        rows = matrix.indices[np.repeat(is_wanted, self.stored)]
        return Entries(starts, rows.astype(np.int32, copy=False), bins)

    def fill(self, features: Indices, edges: Floats, edge_starts: Masses, out: NDArray[Any]) -> None:
        if len(features) == 0:
            return
        is_wanted = np.zeros(len(self.stored), bool)
        is_wanted[features] = True
        starts, rows, bins = self.bin_entries(is_wanted, edges, edge_starts)
        for feature, column in zip(features.tolist(), out, strict=True):
            run = slice(starts[feature], starts[feature + 1])
            column[:] = edges[edge_starts[feature] : edge_starts[feature + 1]].searchsorted(0.0)
            column[rows[run]] = bins[run]


RowSource = DenseSource | SparseSource


def open_rows(table: Table, rows: Indices | None, n_threads: int) -> RowSource:
    """The given ``rows`` of a table, or with None, all of them."""
    if isinstance(table.values, SparseMatrix):
        return SparseSource(table, rows, n_threads)
    return (StreamedSource if table.is_streamed else DenseSource)(table, rows, n_threads)
