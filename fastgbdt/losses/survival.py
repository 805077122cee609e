"""Losses for the time to an event. Where ``event`` is false, the row is censored at that time."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from fastgbdt import _math, _survival, links
from fastgbdt.aliases import Floats
from fastgbdt.losses import search
from fastgbdt.losses.base import BoundFormula, BoundLoss, Loss, real_option
from fastgbdt.losses.target import Labels, Target
from fastgbdt.parallel.reducer import Reducer

_MOST_SWEEPS = 100
_LOGISTIC_DEVIATION = math.pi / math.sqrt(3)


def _events(target: Target) -> Floats:
    return np.ones(target.n_rows) if target.event is None else target.event.astype(np.float64)


class CoxLoss(Loss):
    """Minus Cox's log partial likelihood, with Breslow's rule for ties. A score is a log relative risk."""

    name = "cox"
    link = links.LOG

    def check(self, target: Target) -> None:
        super().check(target)
        self._require(target.y >= 0, target.y, "non-negative times")

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundCox:
        return BoundCox(self, target, reducer, n_threads)


class _RiskSets(NamedTuple):
    """``risks`` has an entry for each row, and the others for each period. See ``fastgbdt._survival``."""

    risks: Floats
    tops: Floats
    at_risk: Floats
    hazards: Floats


class BoundCox(BoundLoss):
    """Given the best baseline hazard, the loss is Poisson's, of each row's events against those expected.

    That loss lies above Cox's and touches it, so its gradient is Cox's, and its hessian is a safe bound.
    """

    def __init__(self, loss: Loss, target: Target, reducer: Reducer, n_threads: int) -> None:
        super().__init__(loss, target, reducer, n_threads)
        events = _events(target)
        self.times = np.unique(reducer.concatenate(np.unique(target.y[events > 0]))) + 0.0
        self.periods = np.searchsorted(self.times, target.y, side="right").astype(np.int32)
        self.weights_or_ones, self.events = self.row_weights(), self.weigh(events)
        self.period_events = self.totals(self.events, self.periods, len(self.times) + 1)

    def _risk_sets(self, score: Floats) -> _RiskSets:
        if score.shape != self.periods.shape:
            raise ValueError("There must be one score for each row.")
        tops = _survival.top_scores(score, self.periods, len(self.period_events))
        tops = np.maximum.reduce(self.reducer.gather(tops))
        risks = _survival.relative_risks(score, self.weights_or_ones, self.periods, tops)
        leaving = self.totals(risks, self.periods, len(tops))
        return _RiskSets(risks, tops, *_survival.accumulate(leaving, self.period_events, tops))

    def _expected_events(self, score: Floats, out: Floats | None = None) -> Floats:
        sets = self._risk_sets(score)
        return np.multiply(sets.risks, sets.hazards.take(self.periods), out=out)

    def fill_gradients(self, scores: Floats, gradients: Floats, hessians: Floats | None) -> None:
        expected = self._expected_events(scores[0], None if hessians is None else hessians[0])
        np.subtract(expected, self.events, out=gradients[0])

    def weighted_values(self, scores: Floats) -> Floats:
        sets = self._risk_sets(scores[0])
        logs = sets.tops + _math.log(np.where(sets.at_risk > 0, sets.at_risk, 1.0))
        values: Floats = self.events * (logs.take(self.periods) - scores[0])
        return values

    def hessian_unit(self) -> float:
        return self.total(self.events) / self.total_weight or 1.0

    def baseline(self) -> Floats:
        return np.zeros(1)

    def search_leaves(self, scores: Floats, output: int, leaves: Labels, n_nodes: int) -> Floats:
        """Risk sets couple the leaves. Solving in turn for them and the hazard finds the joint minimum."""
        observed, steps = self.totals(self.events, leaves, n_nodes), np.zeros(n_nodes)
        has_events = observed > 0
        if not has_events.any():
            return steps
        for sweep in range(_MOST_SWEEPS):
            expected = self.totals(
                self._expected_events(scores[0] + self.by_row(steps, leaves)), leaves, n_nodes
            )
            moves = search.balance(expected, observed)
            if sweep > 0:
                # Leaves without events have taken their bounded step. A move common to all changes nothing.
                moves = np.where(has_events, moves - math.fsum(moves * observed) / math.fsum(observed), 0.0)
            steps += moves
            if abs(moves).max() < 1e-9:
                break
        return steps

    def extras(self, scores: Floats) -> dict[str, Floats]:
        return dict(zip(("event_times", "log_hazards"), self.baseline_hazard(scores), strict=True))

    def baseline_hazard(self, scores: Floats) -> tuple[Floats, Floats]:
        """The distinct event times, and at each the log of Breslow's cumulative hazard for a score of 0."""
        sets = self._risk_sets(scores[0])
        return self.times, _math.log(sets.hazards[1:]) - sets.tops[1:]


class AcceleratedFailureTime(Loss):
    """Log time is the score plus ``scale`` times logistic noise, so exp(score) is the median time.

    The value is minus the log likelihood of log time. "auto" matches the spread of the training log times.
    """

    name = "aft"
    link = links.LOG

    def __init__(self, scale: float | str = "auto") -> None:
        rule = "'auto' or a positive number"
        self.scale = (
            None if scale == "auto" else real_option("scale", scale, rule, lambda x: 0 < x < math.inf)
        )

    @property
    def largest_move(self) -> float:
        return search.BOUNDED_STEP * (self.scale or 1.0)

    def parameters(self) -> dict[str, Any]:
        return {"scale": self.scale or "auto"}

    def check(self, target: Target) -> None:
        super().check(target)
        self._require(target.y > 0, target.y, "strictly positive times")

    def resolve(self, target: Target, reducer: Reducer) -> AcceleratedFailureTime:
        if self.scale is not None:
            return self
        rows = BoundLoss(self, target, reducer, 1)
        log_times = _math.log(target.y) - rows.offset()[0]
        deviation = math.sqrt(rows.mean(np.square(log_times - rows.mean(log_times))))
        return AcceleratedFailureTime(deviation / _LOGISTIC_DEVIATION if deviation > 1e-12 else 1.0)

    def bind(self, target: Target, reducer: Reducer, n_threads: int) -> BoundFailureTime:
        return BoundFailureTime(self.resolve(target, reducer), target, reducer, n_threads)


class BoundFailureTime(BoundLoss):
    """In z = (log time - score) / scale this is log loss: an event counts as one row of each class, and a
    censored time as one of class 0."""

    def __init__(
        self, loss: AcceleratedFailureTime, target: Target, reducer: Reducer, n_threads: int
    ) -> None:
        super().__init__(loss, target, reducer, n_threads)
        assert loss.scale is not None
        self.scale, self.log_times, events = loss.scale, _math.log(self.y), _events(target)
        self.events = self.weigh(events)
        as_classes = Target(0.5 * events, self.weigh(1.0 + events))
        self.logistic = BoundFormula(loss, as_classes, reducer, n_threads, "logistic")

    def fill_gradients(self, scores: Floats, gradients: Floats, hessians: Floats | None) -> None:
        self.logistic.fill_gradients((self.log_times - scores) / self.scale, gradients, hessians)
        gradients *= -1.0 / self.scale
        if hessians is not None:
            hessians *= 1.0 / (self.scale * self.scale)

    def weighted_values(self, scores: Floats) -> Floats:
        values = self.logistic.weighted_values((self.log_times - scores) / self.scale)
        return values + self.events * _math.log(self.scale)

    def hessian_unit(self) -> float:
        return 1.0 / (self.scale * self.scale)

    def baseline(self) -> Floats:
        centre = self.mean(self.log_times[0] - self.offset()[0])
        return centre + self.search_root(self.offset() + centre)

    def search_leaves(self, scores: Floats, output: int, leaves: Labels, n_nodes: int) -> Floats:
        z = (self.log_times - scores) / self.scale
        return 0.0 - self.scale * self.logistic.search_leaves(z, 0, leaves, n_nodes)

    def _search_along(self, scores: Floats, output: int, unit: Floats) -> float:
        return self.scale * self.logistic._search_along((self.log_times - scores) / self.scale, 0, -unit)

    def extras(self, scores: Floats) -> dict[str, Floats]:
        return {"residual_scale": np.array([self.residual_scale(scores)])}

    def residual_scale(self, scores: Floats) -> float:
        """The most likely scale given these scores."""
        z, gradients = (self.log_times - scores) / self.scale, np.empty_like(scores)
        n_events = self.total(self.events)

        def slopes(log_sharpness: Floats) -> tuple[Floats, None]:
            sharpened = z * _math.exp(log_sharpness)
            self.logistic.fill_gradients(sharpened, gradients, None)
            return self.totals((gradients * sharpened)[0], None, 1) - n_events, None

        step = search.find_minima(slopes, 1, search.FIRST_REACH, search.LAST_REACH)
        return self.scale * float(_math.exp(-step)[0])


def survival_curves(loss_name: str, extras: Mapping[str, Any], raw_scores: Floats, times: Any) -> Floats:
    """The chance that each row outlives each time, shaped (rows, times). ``extras`` may come from a file."""
    if loss_name not in (CoxLoss.name, AcceleratedFailureTime.name):
        raise ValueError(f"Survival curves need loss='cox' or 'aft', but this model has loss={loss_name!r}.")
    times = np.atleast_1d(np.asarray(times, np.float64))
    if times.ndim != 1 or not (times >= 0).all():
        raise ValueError("times must be a number or a flat list of numbers, none negative or NaN.")
    if loss_name == AcceleratedFailureTime.name:
        scale = _extra(extras, "residual_scale")
        if len(scale) != 1 or scale[0] <= 0:
            raise ValueError("The model's residual_scale must be one positive number.")
        return _math.sigmoid((raw_scores[:, None] - _math.log(times)) / scale)
    event_times, log_hazards = _extra(extras, "event_times"), _extra(extras, "log_hazards")
    if len(event_times) != len(log_hazards) or (np.diff(event_times) <= 0).any():
        raise ValueError("The model's event_times must increase, with one of log_hazards for each.")
    log_hazards = np.append(-np.inf, log_hazards)[np.searchsorted(event_times, times, side="right")]
    return _math.exp(-_math.exp(raw_scores[:, None] + log_hazards))


def _extra(extras: Mapping[str, Any], name: str) -> Floats:
    if name not in extras:
        raise ValueError(f"Survival curves need {name}, which a converted or shortened model does not have.")
    values = np.asarray(extras[name], np.float64)
    if values.ndim != 1 or not np.isfinite(values).all():
        raise ValueError(f"The model's {name} must be a flat array of finite numbers.")
    return values
