"""Numbers that stand in for a column of many categories: its counts, and statistics of the target.

A training row must look as a new row will, so its numbers come from the other folds. If those lack its
category, it is what an unseen value is later: missing.
"""

import heapq
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _random, _sums
from fastgbdt.aliases import Floats
from fastgbdt.parallel.reducer import ALONE, Reducer

type Codes = NDArray[np.int32]

N_FOLDS = 5
MAX_STATISTICS = 8
# How many average rows' worth of hessian pulls a category toward zero.
_PRIORS = (1.0, 4.0, 16.0, 64.0)
# Standard errors by which folds must agree. Trees ignore scale, so shrinking cannot silence mere noise.
_LEAST_EVIDENCE = 3.0


class Encoding(NamedTuple):
    """A number for each category, the last being for missing values."""

    lookup: Floats
    training_values: Floats
    evidence: float = 0.0  # the standard errors by which the folds agree


class _Fit(NamedTuple):
    evidence: float
    lookup: Floats
    out_of_fold: Floats  # (folds, codes)


def assign_folds(n_rows: int, groups: Codes | None, key: int, reducer: Reducer) -> Codes:
    """A fold for each training row, shared by the rows of a group."""
    if groups is None:
        hashes = _random.row_hashes(key, reducer.locate(n_rows)[0], n_rows)
    else:
        hashes = _random.row_hashes(key, 0, int(groups.max(initial=0)) + 1).take(groups)
    return (hashes % N_FOLDS).astype(np.int32)


class FoldedColumn:
    """The training rows of one column, by fold and category. The last of ``n_codes`` is for missing."""

    def __init__(self, codes: Codes, n_codes: int, folds: Codes, reducer: Reducer, n_threads: int) -> None:
        self._reducer, self._n_threads, self._shape = reducer, n_threads, (N_FOLDS, n_codes)
        self._cells = folds * np.int32(n_codes) + codes
        counts = reducer.sum(np.bincount(self._cells, minlength=N_FOLDS * n_codes)).reshape(self._shape)
        self._counts = counts.sum(axis=0)
        is_unknown = counts == self._counts
        is_unknown[:, -1] = True
        # Whether any category is in two folds. If not, they name rows or groups, and new rows have new ones.
        self.has_repeats = bool(counts[~is_unknown].any())
        self._unknown_rows = np.flatnonzero(is_unknown.take(self._cells))
        self._unknown_folds = folds[self._unknown_rows]

    def encode_counts(self) -> Encoding:
        """How many other training rows share a row's category."""
        values = np.tile(self._counts - 1.0, N_FOLDS).take(self._cells)
        values[self._unknown_rows] = 0
        return Encoding(np.append(self._counts[:-1], 0).astype(np.float64), values)

    def encode_target(self, gradients: Floats, hessians: Floats) -> Iterator[Encoding]:
        """For the outputs that the categories tell most about, each one's Newton step: -G / (H + prior)."""
        fits = map(self._fit_output, gradients, hessians, strict=True)
        for fit in heapq.nlargest(MAX_STATISTICS, filter(None, fits), key=lambda fit: fit.evidence):
            values = fit.out_of_fold.take(self._cells)
            values[self._unknown_rows] = fit.out_of_fold[:, -1].take(self._unknown_folds)
            yield Encoding(fit.lookup, values, fit.evidence)

    def _fit_output(self, gradients: Floats, hessians: Floats) -> _Fit | None:
        gradients = np.ascontiguousarray(gradients)
        # In units of the largest gradient, so that no scale of the target overflows a product of squares.
        unit = max(self._reducer.gather(_sums.largest_magnitude(gradients, self._n_threads))) or 1.0
        scaled = gradients / unit
        n_rows = int(self._counts.sum())
        fit = _fit(self._totals(scaled), self._totals(scaled * scaled), self._totals(hessians), n_rows)
        return fit and _Fit(fit.evidence, fit.lookup * unit, fit.out_of_fold * unit)

    def _totals(self, values: Floats) -> Floats:
        totals = self._reducer.totals
        sums = totals(values, self._cells, math.prod(self._shape), self._n_threads).reshape(self._shape)
        sums[:, -1] = totals(values[self._unknown_rows], self._unknown_folds, N_FOLDS, self._n_threads)
        return sums


def _fit(gradients: Floats, squares: Floats, hessians: Floats, n_rows: int) -> _Fit | None:
    """Shrink by the prior that does best on held-out folds. Each sum has shape (folds, codes)."""
    total_gradients, total_hessians = _over_folds(gradients), _over_folds(hessians)
    other_gradients, other_hessians = total_gradients - gradients, total_hessians - hessians
    tested = np.flatnonzero((hessians > 0) & (other_hessians > 0))
    held_g, held_h, other_g, other_h = (
        sums.take(tested) for sums in (gradients, hessians, other_gradients, other_hessians)
    )

    def held_out_loss(prior: float) -> float:
        steps = -other_g / (other_h + prior)
        return ALONE.total(steps * (held_g + 0.5 * held_h * steps))

    row_hessian = ALONE.total(total_hessians) / n_rows
    prior = min((rows * row_hessian for rows in _PRIORS), key=held_out_loss)
    agreement = ALONE.total(held_g * (other_g / (other_h + prior)))
    # Its variance if each gradient's sign were a coin toss. Every pair of folds counts from both sides.
    other_squares = (_over_folds(squares) - squares).take(tested)
    step_squares = other_squares / np.square(other_h + prior)
    variance = 2 * ALONE.total(squares.take(tested) * step_squares)
    if not (variance > 0 and agreement > _LEAST_EVIDENCE * math.sqrt(variance)):
        return None
    lookup = -total_gradients / (total_hessians + prior)
    return _Fit(agreement / math.sqrt(variance), lookup, -other_gradients / (other_hessians + prior))


def _over_folds(sums: Floats) -> Floats:
    """Python's ``sum`` adds fold after fold, the same on any instruction set."""
    total: Floats = sum(sums[1:], sums[0])
    return total
