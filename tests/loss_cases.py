"""The one list of losses that runs through every property test, with seeded targets and scores for each."""

from typing import NamedTuple

import numpy as np

from fastgbdt.losses import Loss, Target, make_loss
from fastgbdt.parallel.reducer import ALONE


class LogCosh(Loss):
    def gradient(self, y, raw_score):
        slope = np.tanh(raw_score - y)
        return slope, 1 - slope**2

    def value(self, y, raw_score):
        values = np.logaddexp(raw_score - y, y - raw_score)
        return values if y.ndim == 1 else values.sum(axis=1)


class PoissonWithoutHessian(Loss):
    link = "log"

    def gradient(self, y, raw_score):
        return np.exp(raw_score) - y

    def value(self, y, raw_score):
        return np.exp(raw_score) - y * raw_score


def numbers(rng, shape):
    return rng.standard_t(3, shape) + 1


def amounts(rng, shape):
    return rng.gamma(2, 1, shape)


def counts(rng, shape):
    return rng.poisson(1.5, shape)


def classes(n_classes):
    return lambda rng, shape: rng.integers(n_classes, size=shape)


def times(rng, shape):
    return rng.integers(1, 30, shape)


# name: (loss, options, how to draw y)
CASES = {
    "squared_error": ("squared_error", {}, numbers),
    "squared_error of 3": ("squared_error", {"n_targets": 3}, numbers),
    "absolute_error": ("absolute_error", {}, numbers),
    "absolute_error of 2": ("absolute_error", {"n_targets": 2}, counts),
    "huber": ("huber", {"huber_delta": 0.05}, numbers),
    "huber of 2": ("huber", {"n_targets": 2}, numbers),
    "quantile": ("quantile", {"quantile": 0.9}, numbers),
    "quantile list": ("quantile", {"quantile": [0.1, 0.5, 0.75]}, numbers),
    "poisson": ("poisson", {}, counts),
    "poisson of 2": ("poisson", {"n_targets": 2}, counts),
    "gamma": ("gamma", {}, amounts),
    "tweedie": ("tweedie", {"tweedie_power": 1.3}, counts),
    "binary": ("log_loss", {"n_classes": 2}, classes(2)),
    "multiclass": ("log_loss", {"n_classes": 4}, classes(4)),
    "multilabel": ("log_loss", {"n_classes": 2, "n_targets": 3}, classes(2)),
    "exponential": ("exponential", {"n_classes": 2}, classes(2)),
    "lambdarank": ("lambdarank", {"ndcg_at": 5}, classes(4)),
    "cox": ("cox", {}, times),
    "aft": ("aft", {}, times),
    "own": (LogCosh(), {}, numbers),
    "own of 2": (LogCosh(), {"n_targets": 2}, numbers),
    "own without hessian": (PoissonWithoutHessian(), {}, counts),
}


class Case(NamedTuple):
    loss: Loss
    target: Target
    scores: np.ndarray
    leaves: np.ndarray  # from 0 to 4, without 2
    direction: np.ndarray  # downhill for the last output

    def bind(self, n_threads=1):
        return self.loss.bind(self.target, ALONE, n_threads)

    def take(self, rows):
        scores = np.ascontiguousarray(self.scores[:, rows])
        return Case(self.loss, self.target.take(rows), scores, self.leaves[rows], self.direction[rows])


def derivatives(bound, scores):
    gradients, hessians = np.full((2, *scores.shape), np.nan)
    bound.fill_gradients(scores, gradients, hessians)
    return gradients, hessians


def draw_case(name, n_rows=203, weighted=True):
    """Weighted cases also have an offset."""
    loss, options, draw = CASES[name]
    loss, rng = make_loss(loss, **options), np.random.default_rng(0)
    shape = (options["n_targets"], n_rows) if "n_targets" in options else n_rows
    target = Target(
        draw(rng, shape).astype(float),
        weights=rng.uniform(0.2, 3, n_rows) if weighted else None,
        offset=rng.normal(0.5, 0.5, (loss.n_outputs, n_rows)) if weighted else None,
        groups=rng.integers(n_rows // 12 + 1, size=n_rows, dtype=np.int32),
        event=rng.random(n_rows) < 0.7,
    )
    loss.check(target)
    loss = loss.resolve(target, ALONE)
    scores = rng.normal(size=(loss.n_outputs, n_rows))
    leaves = rng.choice(np.array([0, 1, 3, 4], np.int32), n_rows)
    gradient = derivatives(loss.bind(target, ALONE, 1), scores)[0][-1]
    return Case(loss, target, scores, leaves, -gradient + rng.normal(size=n_rows) * gradient.std())


def every_result(case, reducer=ALONE, n_threads=1):
    """What a loss returns for each row, and what it returns for all rows together."""
    loss, target, scores, leaves, direction = case
    bound, last = loss.bind(target, reducer, n_threads), loss.n_outputs - 1
    together = [
        *bound.baseline(),
        bound.hessian_unit(),
        bound.value(scores),
        *bound.search_leaves(scores, last, leaves, 5),
        bound.search_line(scores, last, direction),
    ]
    return np.concatenate(derivatives(bound, scores)), np.array(together)
