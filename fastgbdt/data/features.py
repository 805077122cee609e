"""Choose the features that the trees see for each column."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _random
from fastgbdt.aliases import Floats
from fastgbdt.data.calendar import CYCLES, DAY, calendar_part
from fastgbdt.data.categories import Codebook, distinct_values
from fastgbdt.data.cells import Cells
from fastgbdt.data.schema import TIMESTAMPS, Column, Feature, Pair, Schema, pair_keys
from fastgbdt.data.sources import open_table
from fastgbdt.data.statistics import Codes, Encoding, FoldedColumn, assign_folds
from fastgbdt.data.table import Table
from fastgbdt.parallel.reducer import Reducer

# In a small table, a column of ids has few categories too, and sets of them would memorise the target.
_ALWAYS_FEW = 16
_LEAST_ROWS_A_CATEGORY = 5


class Wishes(NamedTuple):
    """Which features to derive."""

    largest_set: int = 255  # a column of more categories becomes statistics
    most_pairs: int = 0  # of such columns, to look at
    calendar: bool = False
    monotonic: Set[int] = frozenset()  # columns that get no derived features
    may_pair: Callable[[int, int], bool] = lambda first, second: True

    @staticmethod
    def like(schema: Schema, largest_set: int) -> Wishes:
        """The wishes under which the rows that ``schema`` came from would give it again."""
        pairs = {(pair.first, pair.second) for pair in schema.pairs}
        undated = set(range(len(schema.columns))) - {each.column for each in schema.features if each.calendar}
        return Wishes(largest_set, len(pairs), True, undated, lambda *pair: pair in pairs)


def derive_features(
    columns: Sequence[Column],
    table: Table,
    rows: NDArray[np.int32] | None,
    signal: Callable[[], tuple[Floats, Floats]],
    wishes: Wishes,
    groups: Codes | None,
    key: int,
    reducer: Reducer,
    n_threads: int,
) -> tuple[Schema, Table]:
    """The schema, and its features for every row of ``table``. Only ``rows`` shape them.

    ``signal`` gives the weighted gradients and hessians at the first score, each of shape (outputs, rows).
    It and ``groups`` cover ``rows`` alone.
    """
    builder = _Builder(list(columns), table, rows, functools.cache(signal), groups, key, reducer, n_threads)
    n_rows = reducer.count(builder.n_rows)
    for position, column in enumerate(columns):
        size = 0 if column.categories is None else len(column.categories)
        if column.categories is None or _are_few(size, wishes.largest_set, n_rows, column.is_marked):
            builder.add(Feature(position, size), position)
        else:
            builder.add_statistics(position)
        if wishes.calendar and column.kind in TIMESTAMPS and position not in wishes.monotonic:
            builder.add_calendar(position)
    allowed = (pair for pair in builder.candidate_pairs() if wishes.may_pair(*pair))
    for first, second in itertools.islice(allowed, wishes.most_pairs):
        builder.add_pair(first, second)
    return builder.finish()


def _are_few(n_categories: int, largest_set: int, n_rows: int, is_marked: bool) -> bool:
    """Whether splits should choose sets of the categories, rather than thresholds on their statistics."""
    is_supported = n_categories <= max(_ALWAYS_FEW, n_rows // _LEAST_ROWS_A_CATEGORY)
    return n_categories <= largest_set and (is_supported or is_marked)


@dataclasses.dataclass
class _Builder:
    """Collects features, each with its values."""

    columns: list[Column]
    table: Table
    rows: NDArray[np.int32] | None
    signal: Callable[[], tuple[Floats, Floats]]
    groups: Codes | None
    key: int
    reducer: Reducer
    n_threads: int

    def __post_init__(self) -> None:
        self.n_rows = self.table.n_rows if self.rows is None else len(self.rows)
        self._source = open_table(self.table)
        self._features: list[Feature] = []
        self._parts: list[int | NDArray[Any]] = []
        self._pairs: list[Pair] = []
        self._evidence: dict[int, float] = {}  # of each column that became statistics

    def finish(self) -> tuple[Schema, Table]:
        schema = Schema(tuple(self.columns), tuple(self._features), pairs=tuple(self._pairs))
        return schema, self._source.table(self._parts)

    def add(self, feature: Feature, part: int | NDArray[Any]) -> None:
        self._features.append(feature)
        self._parts.append(part)

    def add_calendar(self, position: int) -> None:
        """The parts that vary and come round again. Any other would only repeat the timestamp's order."""
        times = self._source.column(position)
        span = self._span(times)
        for part, days in CYCLES.items():
            if span > days * DAY and self._span(values := calendar_part(part, times)) > 0:
                self.add(Feature(position, calendar=part), self.table.keep(values))

    def add_statistics(self, position: int) -> None:
        codes, size = self._codes(position)
        folded = self._fold(codes, size, position)
        if not folded.has_repeats:
            self.columns[position] = dataclasses.replace(
                self.columns[position], categories=self._categories(position)[:0].copy()
            )
            self.add(Feature(position), np.broadcast_to(np.float32(np.nan), self.table.n_rows))
            return
        self._evidence[position] = self._add_encodings(position, folded.encode_target(*self.signal()), codes)
        self._add_encodings(position, iter([folded.encode_counts()]), codes)

    def candidate_pairs(self) -> Iterator[tuple[int, int]]:
        """Pairs of the columns that became statistics, those of the most telling columns first."""
        ranked = sorted(self._evidence, key=lambda position: -self._evidence[position])
        for rank, position in enumerate(ranked):
            yield from ((min(position, other), max(position, other)) for other in ranked[:rank])

    def add_pair(self, first: int, second: int) -> None:
        """Treat two columns as one, unless one implies the other, or the target ignores the two."""
        (first_codes, n_first), (second_codes, n_second) = self._codes(first), self._codes(second)
        cells = Cells("number", pair_keys(first_codes, n_first, second_codes, n_second))
        keys = distinct_values(Cells("number", self.reducer.concatenate(distinct_values(cells, self.rows))))
        if len(keys) <= max(n_first, n_second) + 1:
            return
        codes = Codebook(keys).encode(cells, np.arange(len(keys) + 1, dtype=np.int32))
        folded, index = self._fold(codes, len(keys), first, second), len(self.columns) + len(self._pairs)
        if folded.has_repeats and self._add_encodings(index, folded.encode_target(*self.signal()), codes):
            self._add_encodings(index, iter([folded.encode_counts()]), codes)
            self._pairs.append(Pair(first, second, keys))

    def _add_encodings(self, index: int, encodings: Iterator[Encoding], codes: Codes) -> float:
        """Returns the strongest evidence among them."""
        evidence = 0.0
        for encoding in encodings:
            values = encoding.training_values
            if self.rows is not None:
                values = encoding.lookup.take(codes)
                values[self.rows] = encoding.training_values
            self.add(Feature(index, lookup=encoding.lookup), self.table.keep(values))
            evidence = max(evidence, encoding.evidence)
        return evidence

    def _categories(self, position: int) -> NDArray[Any]:
        categories = self.columns[position].categories
        assert categories is not None
        return categories

    def _codes(self, position: int) -> tuple[Codes, int]:
        """Each row's code, and the number of categories, which is also the code for missing."""
        size = len(self._categories(position))
        return np.fmin(self._source.column(position), size).astype(np.int32), size

    def _fold(self, codes: Codes, size: int, *positions: int) -> FoldedColumn:
        folds = assign_folds(self.n_rows, self.groups, _random.derive_key(self.key, *positions), self.reducer)
        return FoldedColumn(self._trained(codes), size + 1, folds, self.reducer, self.n_threads)

    def _span(self, values: Floats) -> float:
        """From the least to the greatest of the training rows' values, in all shards."""
        trained = self._trained(values)
        ends = np.fmax.reduce(trained, initial=-np.inf), -np.fmin.reduce(trained, initial=np.inf)
        return float(self.reducer.maximum(np.array(ends)).sum())

    def _trained(self, values: NDArray[Any]) -> NDArray[Any]:
        return values if self.rows is None else values.take(self.rows)
