"""Losses for classes, which are numbered from 0."""

import math

import numpy as np

from fastgbdt import _gradients, _math, links
from fastgbdt.aliases import Floats
from fastgbdt.losses import search
from fastgbdt.losses.base import BoundFormula, BoundLoss, Loss
from fastgbdt.losses.target import Labels, Target
from fastgbdt.parallel.reducer import Reducer

# A class that never occurs starts with this share of the weight, which keeps its score finite.
_LEAST_SHARE = 1e-15
_MOST_SWEEPS = 100


class LogLoss(Loss):
    """Minus the log of the true class's probability. Two classes share one output; more have one each.

    With several targets, each is a label that applies (1) or does not (0), and their losses are summed.
    """

    name = "log_loss"

    def __init__(self, n_classes: int = 2, n_targets: int = 1) -> None:
        self.n_classes = n_classes
        if n_targets > 1 and n_classes > 2:
            raise ValueError(f"With several targets, each must be 0 or 1, but y has {n_classes} classes.")
        if n_targets > 1:
            self.n_classes, self.n_outputs, self.link = 2, n_targets, links.INDEPENDENT_LOGITS
        elif n_classes == 2:
            self.link = links.LOGIT
        else:
            self.n_outputs, self.link = n_classes, links.SOFTMAX

    def check(self, target: Target) -> None:
        y = target.y
        is_class = (y >= 0) & (y < self.n_classes) & (y == np.floor(y))
        self._require(is_class, y, f"class numbers from 0 to {self.n_classes - 1}")

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundLoss:
        bound = _BoundLogistic if self.n_classes == 2 else _BoundSoftmax
        return bound(self, target, reducer, n_threads, "logistic")


class ExponentialLoss(Loss):
    """exp(-score) for class 1 and exp(score) for class 0: AdaBoost's loss. A score is half the log odds."""

    name = "exponential"
    link = links.HALF_LOGIT

    def check(self, target: Target) -> None:
        self._require((target.y == 0) | (target.y == 1), target.y, "two classes, 0 and 1")

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundLoss:
        return _BoundExponential(self, target, reducer, n_threads, "exponential")


class _BoundExponential(BoundFormula):
    def search_leaves(self, scores: Floats, output: int, leaves: Labels, n_nodes: int) -> Floats:
        values, y = self.weighted_values(scores), self.y[0]
        negative, positive = (self.totals(values * side, leaves, n_nodes) for side in (1.0 - y, y))
        return 0.5 * search.balance(negative, positive)


class _BoundLogistic(BoundFormula):
    def baseline(self) -> Floats:
        shares = np.array([[self.mean(1.0 - y), self.mean(y)] for y in self.y])
        logs = _math.log(np.where(shares > 0, shares, _LEAST_SHARE))
        baseline = logs[:, 1] - logs[:, 0]
        if self.target.offset is not None:
            baseline -= [self.mean(offset) for offset in self.target.offset]
            baseline += self.search_root(self.target.offset + baseline[:, None])
        return baseline


class _BoundSoftmax(BoundFormula):
    """With the other classes' scores held, one class's loss is logistic, which is what the searches use."""

    def gradients(self, scores: Floats, has_hessians: bool) -> _gradients.Gradients:
        return _gradients.SoftmaxGradients(self.y, self.weights, scores, has_hessians)

    def weighted_values(self, scores: Floats) -> Floats:
        values = np.empty(self.target.n_rows)
        _gradients.fill_softmax_values(self.y, self.weights, scores, values, self.n_threads)
        return values

    def baseline(self) -> Floats:
        shares = self.leaf_weights(self.y[0].astype(np.int32), self.loss.n_outputs) / self.total_weight
        baseline = _math.log(np.where(shares > 0, shares, _LEAST_SHARE))
        baseline -= math.fsum(baseline) / len(baseline)
        offset = self.target.offset
        if offset is None:
            return baseline
        # Iterative scaling: move each class until its predicted share is its true share.
        baseline -= [self.mean(row) for row in offset]
        for _ in range(_MOST_SWEEPS):
            predicted = np.array([self.mean(column) for column in _math.softmax(offset.T + baseline).T])
            moves = _math.log(np.maximum(shares, _LEAST_SHARE) / np.maximum(predicted, _LEAST_SHARE))
            baseline += moves
            if abs(moves).max() < 1e-10:
                break
        return baseline

    def _alone(self, scores: Floats, output: int) -> tuple[Floats, Floats]:
        others = np.delete(scores, output, axis=0)
        top = others.max(axis=0)
        log_odds = scores[output] - top - _math.log(sum(_math.exp(score - top) for score in others))
        return (self.y[0] == output).astype(np.float64), log_odds

    def _slopes(
        self, scores: Floats, output: int, n_steps: int, leaves: Labels | None, unit: Floats | None
    ) -> search.Slopes:
        if len(scores) == 1:
            return lambda steps: (np.zeros_like(steps), None)
        return super()._slopes(scores, output, n_steps, leaves, unit)
