"""Choose the size of the trees and the number of rounds by quick fits that are scored on held-out rows."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastgbdt.aliases import Floats
from fastgbdt.boosting.preparation import Dataset
from fastgbdt.boosting.stopping import Deadline, EarlyStopping
from fastgbdt.boosting.training import Callback, Training
from fastgbdt.data.schema import Schema
from fastgbdt.estimators import calibration, defaults
from fastgbdt.estimators.defaults import Values, is_auto, settle
from fastgbdt.estimators.holdout import Fold
from fastgbdt.parallel.reducer import Reducer

TRIALS_SHARE_OF_TIME = 0.4

# Sets a fit up from parameters and rows, with the callback that scores it.
type Begin = Callable[[Values, Dataset, Dataset], tuple[Training, EarlyStopping]]


class BestRound(Callback):
    """Keeps the validation rows' raw scores as they were in the round that scored best."""

    scores: Floats
    _best = -math.inf

    def on_start(self, training: Training) -> None:
        assert training.validation_shard
        self._present = training.validation_shard.scores
        self.scores = self._present.copy()
        self.on_round(training)

    def on_round(self, training: Training) -> None:
        if (score := training.history["validation_score"][-1]) > self._best:
            self._best = score
            self.scores[:] = self._present


class Trial(NamedTuple):
    values: Values
    history: dict[str, Floats]  # the mean over the folds
    n_rounds: int  # that were worth adding
    score: float
    held_scores: list[Floats]  # each fold's
    seconds_a_round: float
    schema: Schema
    optimism: float  # the mean over the folds, or 0 if the fit has no intervals


@dataclasses.dataclass
class Trials:
    begin: Begin
    folds: Sequence[Fold]
    first_round: int  # the rounds of the model that is being continued
    deadline: float  # of the whole fit, by `time.monotonic`
    callbacks: Sequence[Callback]
    reducer: Reducer  # clocks differ between shards, so every decision by time goes through it
    has_intervals: bool

    def choose(self, values: Values, n_rows: int) -> tuple[Values, Trial]:
        """The parameters of the final fit, and the trial that they come from."""
        now = time.monotonic()
        end = now + TRIALS_SHARE_OF_TIME * (self.deadline - now)
        paced = settle(values, defaults.trial_pace(values, self.first_round))
        shapes = defaults.tree_shapes(n_rows)[: None if is_auto(values["max_leaf_nodes"]) else 1]
        largest, *smaller = (settle(paced, shape | {"max_category_pairs": 0}) for shape in shapes)
        best = self._shrink(self._run(largest, end), smaller, end)
        if is_auto(values["max_category_pairs"]) and not self._is_settled(best, end):
            paired = [settle(paced, shape) for shape in defaults.with_pairs(shapes, best.schema, n_rows)]
            best = self._try_pairs(best, paired, end) if paired else best
        # A round of the refit has more rows than a trial's.
        affordable = min(self.reducer.gather(0.8 * (self.deadline - time.monotonic()) / best.seconds_a_round))
        limit = defaults.LARGEST_COUNT if is_auto(values["max_iter"]) else values["max_iter"]
        most_rounds = int(min(limit - self.first_round, max(affordable, best.n_rounds)))
        wanted = defaults.refit_rounds(n_rows, n_outputs=len(best.held_scores[0]))
        rate, n_rounds = defaults.refit_pace(values, best.n_rounds, most_rounds, wanted)
        return best.values | {"learning_rate": rate, "max_iter": max(self.first_round + n_rounds, 1)}, best

    def _shrink(self, best: Trial, smaller: Sequence[Values], end: float) -> Trial:
        """Try ever smaller trees while the score does not fall."""
        for values in smaller:
            if self._is_settled(best, end) or (trial := self._run(values, end)).score < best.score:
                break
            best = trial
        return best

    def _try_pairs(self, best: Trial, paired: Sequence[Values], end: float) -> Trial:
        """Pairs make a model larger and slower, so they must do clearly better."""
        first = self.begin(paired[0], *self.folds[0])
        if not first[0].start.schema.pairs:
            return best
        trial = self._run(paired[0], end, first)
        if trial.score <= best.score + defaults.PAIRS_MARGIN * abs(best.score):
            return best
        return self._shrink(trial, paired[1:], end)

    def _is_settled(self, best: Trial, end: float) -> bool:
        return self._is_past(end) or best.n_rounds * best.values["learning_rate"] >= defaults.LONG_DISTANCE

    def _is_past(self, moment: float) -> bool:
        return self.reducer.any(time.monotonic() >= moment)

    def _run(self, values: Values, end: float, first: tuple[Training, EarlyStopping] | None = None) -> Trial:
        """``first`` is the first fold's fit, if it is set up already."""
        histories, held_scores, seconds, n_rounds, optimism = [], [], 0.0, 0, 0.0
        for fold in self.folds:
            (training, stopping), best, first = first or self.begin(values, *fold), BestRound(), None
            started = time.monotonic()
            training.run([stopping, best, Deadline(end), *self.callbacks])
            seconds += time.monotonic() - started
            n_rounds += training.n_rounds - self.first_round
            histories.append(training.history)
            held_scores.append(best.scores)
            optimism += calibration.measure_optimism(training) if self.has_intervals else 0.0
            if self._is_past(end):
                break
        history = {name: _mean_curve([each[name] for each in histories]) for name in histories[0]}
        watched = _judge([each["validation_score"][self.first_round :] for each in histories])
        best_round = int(watched.argmax()) if watched.max() > -np.inf else len(watched) - 1
        return Trial(
            values | {"tol": stopping.tol},
            history,
            best_round,
            float(watched[best_round]),
            held_scores,
            max(seconds, 1e-6) / max(n_rounds, 1),
            training.start.schema,
            optimism / len(histories),
        )


def _judge(curves: list[list[float]]) -> Floats:
    """The folds' mean score, taking one that has stopped to fall on at the pace that it had since its best.

    If it stayed level instead, the one fold that improves for longest would set the rounds.
    """
    length, extended = max(map(len, curves)), []
    for curve in curves:
        best = int(np.fmax(curve, -np.inf).argmax())
        slope = (curve[-1] - curve[best]) / max(len(curve) - 1 - best, 1)
        extended.append(curve + [curve[-1] + slope * (step + 1) for step in range(length - len(curve))])
    judged: Floats = np.fmax(_mean_curve(extended), -np.inf)
    return judged


def _mean_curve(curves: list[list[float]]) -> Floats:
    """A fold that has stopped keeps its last score. Python's ``sum`` fixes the order of addition."""
    length = max(map(len, curves))
    padded = [np.array(curve + curve[-1:] * (length - len(curve))) for curve in curves]
    mean: Floats = sum(padded[1:], padded[0]) / len(curves)
    return mean
