"""Losses of the error, score - y. With several targets, each has an output and their losses are summed."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastgbdt import _selection, links
from fastgbdt.aliases import Floats
from fastgbdt.losses.base import BoundFormula, BoundLoss, Loss, ratio, real_option
from fastgbdt.losses.target import Labels, Target
from fastgbdt.parallel.reducer import Reducer


class SquaredError(Loss):
    """Half the squared error. It estimates the mean."""

    name = "squared_error"
    unit_hessian = True

    def __init__(self, n_targets: int = 1) -> None:
        self.n_outputs = n_targets

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundLoss:
        return _BoundSquaredError(self, target, reducer, n_threads, "squared")


class AbsoluteError(Loss):
    """The absolute error. It estimates the median."""

    name = "absolute_error"
    unit_hessian, has_curvature = True, False

    def __init__(self, n_targets: int = 1) -> None:
        self.n_outputs = n_targets

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundLoss:
        return _BoundQuantile(self, target, reducer, n_threads, "absolute", 0.5)


class QuantileLoss(Loss):
    """The pinball loss. A list of quantiles gives an output for each, and the link sorts them."""

    name = "quantile"
    unit_hessian, has_curvature = True, False

    def __init__(self, quantile: float | Iterable[float] | None, n_targets: int = 1) -> None:
        rule = "a number between 0 and 1, or an increasing list of them"
        self.n_outputs = n_targets
        self.quantile: float | tuple[float, ...]
        if isinstance(quantile, str) or not isinstance(quantile, Iterable):
            if quantile is None:
                raise ValueError(f"loss='quantile' requires quantile to be {rule}.")
            self.quantile = real_option("quantile", quantile, rule, lambda share: 0 < share < 1)
            return
        self.quantile = tuple(
            real_option("quantile", one, rule, lambda share: 0 < share < 1) for one in quantile
        )
        if not self.quantile or (np.diff(self.quantile) <= 0).any():
            raise ValueError(f"quantile must be {rule}, not {list(self.quantile)}.")
        if n_targets > 1:
            raise ValueError(f"A list of quantiles requires one target, but y has {n_targets} columns.")
        self.n_outputs, self.link = len(self.quantile), links.SORT

    def parameters(self) -> dict[str, Any]:
        return {"quantile": np.array(self.quantile).tolist()}

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundLoss:
        return _BoundQuantile(self, target, reducer, n_threads, "pinball", self.quantile)


class HuberLoss(Loss):
    """Half the squared error within ``delta``, and linear beyond it.

    "auto" is each target's median absolute deviation from its median, which outliers hardly move.
    """

    name = "huber"
    has_curvature = False

    def __init__(self, delta: float | Sequence[float] | str = "auto", n_targets: int = 1) -> None:
        self.n_outputs = n_targets
        self.deltas: tuple[float, ...] | None = None
        if isinstance(delta, str) and delta == "auto":
            return
        rule = "'auto' or a positive number, for all targets or for each"
        each = delta if isinstance(delta, list | tuple | np.ndarray) else [delta] * n_targets
        self.deltas = tuple(real_option("huber_delta", one, rule, lambda x: 0 < x < math.inf) for one in each)
        if len(self.deltas) != n_targets:
            raise ValueError(f"huber_delta must be {rule}, but it has {len(self.deltas)} for {n_targets}.")

    def parameters(self) -> dict[str, Any]:
        return {"huber_delta": "auto" if self.deltas is None else np.squeeze(self.deltas).tolist()}

    def resolve(self, target: Target, reducer: Reducer) -> HuberLoss:
        if self.deltas is not None:
            return self
        bound = _BoundQuantile(self, target, reducer, 1, "absolute", 0.5)
        deviations = abs(bound.y - bound.offset() - bound.baseline()[:, None])
        medians = (
            AbsoluteError(self.n_outputs).bind(Target(deviations, target.weights), reducer, 1).baseline()
        )
        # Where most of a target is one value, its median deviation is 0.
        deltas = [median or bound.mean(row) or 1.0 for median, row in zip(medians, deviations, strict=True)]
        return HuberLoss(deltas, self.n_outputs)

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundLoss:
        deltas = self.resolve(target, reducer).deltas
        assert deltas is not None
        return _BoundHuber(self, target, reducer, n_threads, "huber", deltas)


class _BoundSquaredError(BoundFormula):
    def search_leaves(self, scores: Floats, output: int, leaves: Labels, n_nodes: int) -> Floats:
        totals = self.totals(self.weigh(self.residuals(scores, output)), leaves, n_nodes)
        return ratio(totals, self.leaf_weights(leaves, n_nodes))

    def _search_along(self, scores: Floats, output: int, unit: Floats) -> float:
        return self.mean(unit * self.residuals(scores, output)) / self.mean(unit * unit)


class _BoundHuber(BoundFormula):
    def baseline(self) -> Floats:
        # Starting from the median keeps the search's tolerance in proportion to the spread of y.
        medians = (
            AbsoluteError(self.loss.n_outputs).bind(self.target, self.reducer, self.n_threads).baseline()
        )
        return medians + self.search_root(self.offset() + medians[:, None])

    def _reaches(self, scores: Floats, output: int) -> tuple[float, float]:
        # A leaf's minimum lies among its residuals. A line's may lie further, and there always is one.
        reach = 2 * max(self.largest(self.residuals(scores, output)), 1e-300)
        return reach, 2.0**64 * reach


class _BoundQuantile(BoundFormula):
    def search_leaves(self, scores: Floats, output: int, leaves: Labels, n_nodes: int) -> Floats:
        shares = np.full(n_nodes, self.parameters[output])
        return self._quantiles(self.residuals(scores, output), self.weights, leaves, shares)

    def _search_along(self, scores: Floats, output: int, unit: Floats) -> float:
        # Along the line each row's loss is a pinball with its kink at residual / unit, mirrored if unit < 0.
        quantile, moves = self.parameters[output], abs(unit) > 1e-30
        weights = self.weigh(abs(unit))[moves]
        share = self.total(weights * np.where(unit[moves] > 0, quantile, 1 - quantile)) / self.total(weights)
        kinks = self.residuals(scores, output)[moves] / unit[moves]
        return float(self._quantiles(kinks, weights, np.zeros(len(kinks), np.int32), np.array([share]))[0])

    def _quantiles(self, values: Floats, weights: Floats | None, labels: Labels, shares: Floats) -> Floats:
        largest = self.largest(values)
        if not math.isfinite(largest):
            return np.full(len(shares), np.nan)
        if weights is not None:
            # Whole numbers below 2^53 add exactly. Scaling by a power of two keeps whole weights' ties.
            totals = np.maximum(self.totals(weights, labels, len(shares)), 2.0**-30 * self.largest(weights))
            weights = np.ceil(np.ldexp(weights, (51 - np.frexp(totals)[1]).take(labels)))
        selection = _selection.Selection(
            values, weights, labels, len(shares), largest, self.n_all_rows, self.n_threads
        )
        return selection.quantiles(shares, self.reducer)
