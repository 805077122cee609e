"""Losses for a numeric target."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from fastgbdt.losses.base import BoundFormula, BoundLoss, Loss, ratio
from fastgbdt.losses.target import Floats, Labels, Target

if TYPE_CHECKING:
    from fastgbdt.parallel.reducer import Reducer


class SquaredError(Loss):
    """(score - y)^2 / 2, summed over the targets. It estimates the mean."""

    name = "squared_error"
    unit_hessian = True

    def __init__(self, n_targets: int = 1) -> None:
        self.n_outputs = n_targets

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundLoss:
        return _BoundSquaredError(self, target, reducer, n_threads, "squared")


class _BoundSquaredError(BoundFormula):
    def search_leaves(self, scores: Floats, output: int, leaves: Labels, n_nodes: int) -> Floats:
        residuals = self.totals(self.weigh(self.y_of(output) - scores[output]), leaves, n_nodes)
        return ratio(residuals, self.totals(self.weigh(np.ones(len(leaves))), leaves, n_nodes))

    def search_line(self, scores: Floats, output: int, direction: Floats) -> float:
        length = self.largest(direction)
        if length == 0:
            return 0.0
        unit = direction / length
        along = self.mean(unit * (self.y_of(output) - scores[output]))
        return max(0.0, along / self.mean(unit * unit) / length)
