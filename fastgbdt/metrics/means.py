"""Metrics that are weighted means over rows. Several targets count equally."""

import math
import statistics
from collections.abc import Callable

import numpy as np

from fastgbdt.aliases import Floats
from fastgbdt.losses import BoundLoss, LogLoss

type Score = Callable[[Floats], float]


def _mean_errors(rows: BoundLoss, scores: Floats, size: np.ufunc) -> list[float]:
    predictions = rows.loss.link.apply(scores.T).T
    return [rows.mean(sizes) for sizes in size(predictions - rows.y)]


def neg_mean_squared_error(rows: BoundLoss) -> Score:
    return lambda scores: -statistics.fmean(_mean_errors(rows, scores, np.square))


def neg_root_mean_squared_error(rows: BoundLoss) -> Score:
    return lambda scores: -statistics.fmean(map(math.sqrt, _mean_errors(rows, scores, np.square)))


def neg_mean_absolute_error(rows: BoundLoss) -> Score:
    return lambda scores: -statistics.fmean(_mean_errors(rows, scores, np.abs))


def r2(rows: BoundLoss) -> Score:
    """A constant target scores 1 if it is predicted exactly, and otherwise 0."""
    variances = [rows.mean(np.square(y - rows.mean(y))) for y in rows.y]

    def score(scores: Floats) -> float:
        pairs = zip(_mean_errors(rows, scores, np.square), variances, strict=True)
        return statistics.fmean(1 - error / variance if variance else error == 0 for error, variance in pairs)

    return score


def accuracy(rows: BoundLoss) -> Score:
    """With several labels, a row is right only if all of them are."""

    def score(scores: Floats) -> float:
        predictions = scores.argmax(axis=0) if rows.loss.link.name == "softmax" else scores > 0
        return rows.mean((predictions == rows.y).all(axis=0).astype(np.float64))

    return score


def neg_log_loss(rows: BoundLoss) -> Score:
    link = rows.loss.link.name
    log_loss = LogLoss(rows.loss.n_outputs if link == "softmax" else 2)
    bound = log_loss.bind(rows.target, rows.reducer, rows.n_threads)
    return lambda scores: -bound.value(2 * scores if link == "half_logit" else scores)
