"""Sums of a loss's derivatives by leaf, in one pass over the rows."""

import functools
import math

import numpy as np

from fastgbdt import _gradients, _sums
from fastgbdt.aliases import Floats
from fastgbdt.losses.target import Labels
from fastgbdt.parallel.reducer import Reducer, join_words


class DerivativeTotals:
    """As `Reducer.totals` of the gradients and hessians, to at least 50 bits below the largest of each.

    A pass works at the last one's scales while it measures the terms, and is made again if those do not suit.
    """

    def __init__(
        self,
        source: _gradients.Gradients,
        labels: Labels | None,
        n_labels: int,
        reducer: Reducer,
        n_threads: int,
    ) -> None:
        self.source, self.labels, self.n_labels = source, labels, n_labels
        self.reducer, self.n_threads = reducer, n_threads
        self.scales = np.full(2, 2.0**28)

    def take(self) -> tuple[Floats, Floats]:
        while True:
            words, own = _sums.derivative_sums(
                self.source, self.scales, self.labels, self.n_labels, self.n_threads
            )
            bounds = functools.reduce(np.maximum, self.reducer.gather(own)).tolist()
            scales = [*map(_suitable_scale, self.scales.tolist(), bounds, strict=True)]
            if scales == self.scales.tolist():
                break
            self.scales = np.array(scales)
        totals = np.where(np.isfinite(bounds), join_words(self.reducer.sum(words)) / self.scales, np.nan)
        return totals[:, 0], totals[:, 1]


def _suitable_scale(scale: float, bound: float) -> float:
    if 2.0**19 <= bound * scale < 2.0**31 or not math.isfinite(bound):
        return scale
    return 2.0 ** min(28 - math.frexp(bound)[1], 1000)
