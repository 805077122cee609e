"""Callbacks that end a fit before ``max_iter``."""

import math
import time
import warnings
from collections.abc import Callable, Mapping

from fastgbdt.boosting.training import Callback, Training

RELATIVE_TOLERANCE = 1e-7


class EarlyStopping(Callback):
    """Records ``scores`` in the fit's history, and stops when the last of them no longer rises.

    It stops when none of the latest ``patience`` rounds beats the one before them by more than ``tol``, which
    if None is relative to the first score. A fit that continues one that had stopped stays stopped, unless
    it ``always_tries`` a round.
    """

    def __init__(
        self, scores: Mapping[str, Callable[[], float]], patience: int, tol: float | None, always_tries: bool
    ) -> None:
        self._scores, self._patience, self._always_tries = scores, patience, always_tries
        self._given_tol, self.tol = tol, 0.0
        self._watched: list[float] = []

    def on_start(self, training: Training) -> bool:
        n_rounds = training.n_rounds
        for name, score in self._scores.items():
            present, past = score(), list(map(float, training.start.extras.get(name, ())))
            is_known = len(past) == n_rounds + 1
            training.history[name] = [*(past[:-1] if is_known else [math.nan] * n_rounds), present]
        self._watched = training.history[name]
        # Earlier scores bear on stopping only if they measured the same thing on the same rows.
        self._first_round = 0 if is_known and past[-1] == present else n_rounds
        while self._first_round < n_rounds and math.isnan(self._watched[self._first_round]):
            self._first_round += 1
        size = abs(self._watched[self._first_round])
        relative = RELATIVE_TOLERANCE * size if math.isfinite(size) else 0.0
        self.tol = relative if self._given_tol is None else self._given_tol
        return not self._always_tries and self._has_stalled()

    def on_round(self, training: Training) -> bool:
        for name, score in self._scores.items():
            training.history[name].append(score())
        return self._has_stalled()

    def on_end(self, training: Training) -> None:
        if self._watched and math.isnan(self._watched[-1]):
            warnings.warn("The score is NaN on the rows that early stopping watches.", stacklevel=2)

    def _has_stalled(self) -> bool:
        if len(self._watched) - self._first_round <= self._patience:
            return False
        reference, *recent = self._watched[-self._patience - 1 :]
        return all(score <= reference + self.tol for score in recent)  # never, beside a NaN


class Deadline(Callback):
    """Stops after the round in which ``time.monotonic()`` passes ``moment``."""

    def __init__(self, moment: float) -> None:
        self._moment = moment

    def on_round(self, training: Training) -> bool:
        return time.monotonic() >= self._moment
