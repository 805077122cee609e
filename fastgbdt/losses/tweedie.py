"""Losses for counts and amounts: half the deviance of a Tweedie distribution whose mean is exp(score)."""

from typing import Any

import numpy as np

from fastgbdt import _math, links
from fastgbdt.aliases import Floats
from fastgbdt.losses import search
from fastgbdt.losses.base import BoundFormula, BoundLoss, Loss, real_option
from fastgbdt.losses.target import Labels, Target
from fastgbdt.parallel.reducer import ALONE, Reducer

# A target that is all 0 starts from this mean, which keeps its score finite.
_LEAST_MEAN = 1e-15


class TweedieLoss(Loss):
    """The variance is in proportion to the mean to this power. Outside 1 to 2 the loss is not convex."""

    name = "tweedie"
    link = links.LOG

    def __init__(self, power: float = 1.5, n_targets: int = 1) -> None:
        self.power = real_option("tweedie_power", power, "a number from 1 to 2", lambda x: 1 <= x <= 2)
        self.n_outputs = n_targets

    def parameters(self) -> dict[str, Any]:
        return {"tweedie_power": self.power} if self.name == "tweedie" else {}

    def check(self, target: Target) -> None:
        super().check(target)
        if self.power == 2:
            self._require(target.y > 0, target.y, "strictly positive y")
        else:
            self._require(target.y >= 0, target.y, "non-negative y")

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundLoss:
        formula = {1.0: "poisson", 2.0: "gamma"}.get(self.power, "tweedie")
        return _BoundTweedie(self, target, reducer, n_threads, formula, self.power)


class PoissonLoss(TweedieLoss):
    name = "poisson"

    def __init__(self, n_targets: int = 1) -> None:
        super().__init__(1.0, n_targets)


class GammaLoss(TweedieLoss):
    name = "gamma"

    def __init__(self, n_targets: int = 1) -> None:
        super().__init__(2.0, n_targets)


class _BoundTweedie(BoundFormula):
    def hessian_unit(self) -> float:
        return self._condensed().mean_hessian()

    def _condensed(self) -> BoundLoss:
        """Derivatives are linear in y, so at a constant score, one row of its mean stands for all."""
        if self.target.offset is not None:
            return self
        means = np.array([[self.mean(y)] for y in self.y])
        return self.loss.bind(Target(means if len(means) > 1 else means[0]), ALONE, 1)

    def baseline(self) -> Floats:
        has_positive = [self.largest(y) > 0 for y in self.y]
        condensed = self._condensed()
        return np.where(has_positive, condensed.search_root(condensed.offset()), _math.log(_LEAST_MEAN))

    def search_leaves(self, scores: Floats, output: int, leaves: Labels, n_nodes: int) -> Floats:
        # The gradient is mean^(2 - p) - y mean^(1 - p), so a step multiplies its parts' ratio by exp(step).
        power, score = self.parameters[output], scores[output].clip(-600, 600)
        rising = self.weigh(_math.exp((2 - power) * score))
        falling = self.weigh(self.y_of(output) * (_math.exp((1 - power) * score) if power > 1 else 1.0))
        return search.balance(self.totals(rising, leaves, n_nodes), self.totals(falling, leaves, n_nodes))
