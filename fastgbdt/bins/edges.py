"""Decide each feature's bins: weighted quantiles, or one bin a value where values are few."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _binner, _random
from fastgbdt._cpu import map_in_threads
from fastgbdt.aliases import Floats
from fastgbdt.bins.sources import (
    Indices,
    Masses,
    RowSource,
    Tally,
    join_few,
    starts_of,
    tally,
)
from fastgbdt.data.schema import Schema
from fastgbdt.parallel.reducer import Reducer

SAMPLE_ROWS = 200_000
MOST_CATEGORIES_IN_SET = 255  # that a split has room for
ROWS_HASHED_AT_ONCE = 2**16
LEAST_SAMPLED_ROWS_IN_BIN = 8  # a sample cannot place finer quantiles


@dataclass(frozen=True, eq=False)
class Binning:
    """A value is in the first bin whose edge it does not exceed. NaN takes the bin after the last."""

    edges: Floats  # feature after feature, each ending with infinity
    edge_starts: NDArray[np.int64]
    is_categorical: NDArray[np.bool_]
    may_split: NDArray[np.bool_]

    @property
    def n_bins(self) -> NDArray[np.int64]:
        return np.diff(self.edge_starts)


@dataclass(frozen=True)
class _Sample:
    rows: Indices
    weights: Masses | None
    least_mass: float  # 0 if the sample is all the rows


def find_binning(
    source: RowSource,
    schema: Schema,
    weights: Floats | None,
    max_bins: int,
    least_count: int,
    key: int,
    reducer: Reducer,
) -> Binning:
    """The same bins on every shard. A split must leave ``least_count`` rows on each side."""
    n_categories = np.array([feature.n_categories for feature in schema.features])
    # Only a converted model has more. Its new trees cut the codes as numbers.
    n_categories[n_categories > MOST_CATEGORIES_IN_SET] = 0
    stored = reducer.sum(source.stored)
    may_split = stored >= least_count
    cuts = [np.arange(0.5, n - 1) if n else np.empty(0) for n in n_categories.tolist()]
    numeric = np.flatnonzero(may_split & (n_categories == 0)).astype(np.int32)
    many_valued = []
    # A sample can miss a rare value, which deserves its bin as much as any.
    for feature, *parts in zip(numeric, *reducer.gather(source.few_values(numeric, max_bins)), strict=True):
        if (values := join_few(parts, max_bins)) is None:
            many_valued.append(feature)
        else:
            cuts[feature] = _binner.cut_points(values, np.ones(len(values), np.int64), max_bins, 0)
    if many_valued:
        sample = _draw_sample(source.n_rows, weights, key, reducer)
        sampled = stored[many_valued].clip(max=SAMPLE_ROWS).mean()
        batch_size = int(max(reducer.gather(source.sampled_values)) / max(sampled, 1))
        for start in range(0, len(many_valued), batch_size):
            batch = np.array(many_valued[start : start + batch_size], np.int32)
            for feature, points in zip(
                batch, _cut_batch(source, batch, sample, max_bins, reducer), strict=True
            ):
                cuts[feature] = points
    edge_starts = starts_of([len(points) + 1 for points in cuts])
    edges = np.insert(np.concatenate(cuts), edge_starts[1:] - np.arange(1, len(cuts) + 1), np.inf)
    return Binning(edges, edge_starts, n_categories > 0, may_split)


def _draw_sample(n_rows: int, weights: Floats | None, key: int, reducer: Reducer) -> _Sample:
    first_row, n_global_rows = reducer.locate(n_rows)
    is_partial = n_global_rows > SAMPLE_ROWS
    rows = draw_positions(first_row, n_rows, SAMPLE_ROWS / n_global_rows, key)
    if weights is None:
        return _Sample(rows, None, is_partial * LEAST_SAMPLED_ROWS_IN_BIN)
    # Whole numbers, whose sums do not depend on order. Those of a whole sample fit in 63 bits.
    sampled = weights.take(rows)
    _, exponent = math.frexp(max(reducer.gather(sampled.max(initial=0))))
    masses = np.ceil(np.ldexp(sampled, 44 - exponent)).astype(np.int64).clip(min=1)
    lightest = min(reducer.gather(int(masses.min(initial=1 << 44))))
    return _Sample(rows, masses, is_partial * LEAST_SAMPLED_ROWS_IN_BIN * lightest)


def draw_positions(first_row: int, n_rows: int, share: float, key: int) -> Indices:
    """A random ``share`` of a shard's rows, chosen by their global numbers."""
    if share >= 1:
        return np.arange(n_rows, dtype=np.int32)
    positions = [np.empty(0, np.int32)]
    for start in range(0, n_rows, ROWS_HASHED_AT_ONCE):
        hashes = _random.row_hashes(key, first_row + start, min(ROWS_HASHED_AT_ONCE, n_rows - start))
        positions.append(np.flatnonzero(hashes < int(share * 2**32)).astype(np.int32) + start)
    return np.concatenate(positions)


def _cut_batch(
    source: RowSource, features: Indices, sample: _Sample, max_bins: int, reducer: Reducer
) -> list[Floats]:
    """Shards divide the features among them, since merging and cutting costs as much as the whole sample."""
    tallies = source.tallies(features, sample.rows, sample.weights)
    by_shard = reducer.gather(tallies if reducer.n_shards == 1 else [*map(_shrink, tallies)])
    own = [*map(_merge, [*zip(*by_shard, strict=True)][reducer.rank :: reducer.n_shards])]
    own_cuts = map_in_threads(
        lambda merged: _binner.cut_points(merged.values, merged.masses, max_bins, sample.least_mass),
        own,
        source.threads_for(sum(len(values) for values, _ in own) // 4),
    )
    cuts = reducer.gather(own_cuts)
    return [cuts[i % len(cuts)][i // len(cuts)] for i in range(len(features))]


def _shrink(part: Tally) -> Tally:
    """The same numbers in the smallest types that hold them, often 5 bytes a value instead of 16."""
    with np.errstate(over="ignore"):
        narrow: NDArray[Any] = part.values.astype(np.float32)
    values = narrow if np.array_equal(narrow, part.values) else part.values
    return Tally(values, part.masses.astype(np.min_scalar_type(-part.masses.max(initial=0) - 1)))


def _merge(parts: tuple[Tally, ...]) -> Tally:
    if len(parts) == 1:
        return parts[0]
    values, masses = zip(*parts, strict=True)
    return tally(np.concatenate(values, dtype=np.float64), np.concatenate(masses, dtype=np.int64))
