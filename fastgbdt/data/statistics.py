"""Numbers that stand in for a column of many categories: its counts, and statistics of the target."""

import heapq
import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _random
from fastgbdt.parallel.reducer import ALONE, Reducer

Floats = NDArray[np.float64]

N_FOLDS = 5
MAX_STATISTICS = 8
# How many average rows' worth of hessian pulls a category toward zero.
_PRIORS = (1.0, 4.0, 16.0, 64.0, 256.0)
# Standard errors by which a statistic must help on held-out folds.
_LEAST_EVIDENCE = 3.0


class Encoding(NamedTuple):
    """A number for each category, the last being for missing values."""

    lookup: Floats
    training_values: Floats  # one a training row, computed without that row


def draw_folds(
    n_rows: int, groups: NDArray[np.int32] | None, key: int, reducer: Reducer
) -> NDArray[np.int32]:
    """A fold for each training row, shared by the rows of a group."""
    if groups is None:
        hashes = _random.row_hashes(key, reducer.locate(n_rows)[0], n_rows)
    else:
        hashes = _random.row_hashes(key, 0, int(groups.max(initial=0)) + 1)[groups]
    return (hashes % N_FOLDS).astype(np.int32)


def encode_counts(codes: NDArray[np.int32], n_codes: int, reducer: Reducer) -> Encoding:
    """How many other training rows share a row's category."""
    counts = reducer.sum(np.bincount(codes, minlength=n_codes)).astype(np.float64)
    return Encoding(counts, (counts - 1).take(codes))


def encode_target(
    codes: NDArray[np.int32],
    n_codes: int,
    folds: NDArray[np.int32],
    signal: tuple[Floats, Floats],
    reducer: Reducer,
    n_threads: int,
) -> list[Encoding]:
    """For the outputs that the categories tell most about, each one's Newton step: -G / (H + prior)."""
    cells = folds * np.int32(n_codes) + codes
    n_rows = reducer.locate(len(codes))[1]

    def sums(values: Floats) -> Floats:
        return reducer.totals(values, cells, N_FOLDS * n_codes, n_threads).reshape(N_FOLDS, n_codes)

    fits = (
        _fit(sums(gradients), sums(hessians), n_rows) for gradients, hessians in zip(*signal, strict=True)
    )
    best = heapq.nlargest(MAX_STATISTICS, filter(None, fits), key=lambda fit: fit.evidence)
    return [Encoding(fit.lookup, fit.out_of_fold.take(cells)) for fit in best]


class _Fit(NamedTuple):
    evidence: float
    lookup: Floats
    out_of_fold: Floats


def _fit(gradients: Floats, hessians: Floats, n_rows: int) -> _Fit | None:
    """Shrink by the prior that does best on held-out folds. The sums have shape (folds, categories)."""
    # Python's sum adds fold after fold, the same on any instruction set.
    total_gradients, total_hessians = sum(gradients[1:], gradients[0]), sum(hessians[1:], hessians[0])
    other_gradients, other_hessians = total_gradients - gradients, total_hessians - hessians
    row_hessian = ALONE.total(total_hessians) / n_rows
    tested = np.flatnonzero((hessians > 0) & (other_hessians > 0))
    if not len(tested):
        return None
    held_g, held_h, other_g, other_h = (
        sums.take(tested) for sums in (gradients, hessians, other_gradients, other_hessians)
    )

    def held_out_loss(prior: float) -> float:
        steps = -other_g / (other_h + prior)
        return ALONE.total(steps * (held_g + 0.5 * held_h * steps))

    prior = min((rows * row_hessian for rows in _PRIORS), key=held_out_loss)
    agreements = held_g * (other_g / (other_h + prior))
    # Each pair of folds is counted from both sides, which doubles the variance.
    spread = math.sqrt(2 * ALONE.total(agreements * agreements))
    evidence = ALONE.total(agreements) / spread if spread else 0.0
    if not evidence > _LEAST_EVIDENCE:
        return None
    return _Fit(
        evidence, -total_gradients / (total_hessians + prior), -other_gradients / (other_hessians + prior)
    )
