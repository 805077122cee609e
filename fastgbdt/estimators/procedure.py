"""The two ways to fit: once, with the parameters as given, or after trials that settle "auto"."""

import dataclasses
import math
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

from numpy.typing import NDArray

from fastgbdt.boosting.preparation import Dataset
from fastgbdt.boosting.progress import QUIET_SECONDS, ProgressBar, is_watched
from fastgbdt.boosting.stopping import Deadline, EarlyStopping
from fastgbdt.boosting.training import Callback, Training
from fastgbdt.data.stored import StoredTable
from fastgbdt.estimators import defaults
from fastgbdt.estimators.calibration import calibrate, refit_error
from fastgbdt.estimators.defaults import PLAIN, Values, is_auto, make_settings, settle
from fastgbdt.estimators.holdout import Fold, counted_rows, counted_target, draw_folds, hold_out
from fastgbdt.estimators.rules import parameter_table
from fastgbdt.estimators.scoring import make_scores
from fastgbdt.estimators.trials import Trials
from fastgbdt.losses import Loss
from fastgbdt.model import Model
from fastgbdt.model.intervals import ERROR_MODEL, ERROR_RATIOS
from fastgbdt.parallel.reducer import Reducer

if TYPE_CHECKING:
    from fastgbdt.estimators.base import BaseGBDT

type Extras = Mapping[str, NDArray[Any]]
type Progress = Callable[[str, Any, float], list[Callback]]
HISTORIES = ("train_score", "validation_score")


def show_progress(title: str, verbose: Any, started: float) -> list[Callback]:
    """The bar, if any, that ``verbose`` asks for."""
    if is_auto(verbose):
        return [ProgressBar(title, started + QUIET_SECONDS)] if is_watched() else []
    return [ProgressBar(title, started)] if verbose else []


class Outcome(NamedTuple):
    model: Model  # whose parameters are those that were used
    tol: float | None  # None if nothing was scored
    least_hessian: float
    has_offset: bool  # or exposure


class Refit(Training):
    """A fit whose models, checkpoints included, carry what the trials found."""

    findings: Extras = MappingProxyType({})

    def model(self) -> Model:
        model = super().model()
        return dataclasses.replace(model, extras={**model.extras, **self.findings})


@dataclasses.dataclass
class Procedure:
    estimator: BaseGBDT
    data: Dataset
    validation: Dataset | None  # the user's
    loss: Loss
    classes: NDArray[Any] | None
    start: Model | None
    is_warm: bool
    resumes: bool  # `start` is a checkpoint of this very fit
    callbacks: list[Callback]
    started: float  # by `time.monotonic`
    n_threads: int
    reducer: Reducer
    progress: Progress

    def run(self, values: Values) -> Outcome:
        self._deadline = self.started + (values["time_limit"] or math.inf)
        self._verbose = values["verbose"]
        earlier = self._earlier_choices()
        if self.start:
            kept = *defaults.DERIVING, "max_thresholds"
            values = settle(values, {name: earlier.get(name, PLAIN[name]) for name in kept})
        has_rows_to_watch = self.validation is not None or values["validation_fraction"] is not None
        if is_auto(values["early_stopping"]) and has_rows_to_watch:
            return self._fit_by_trials(values, earlier)
        return self._fit_once(settle(values, PLAIN), stops_early=bool(values["early_stopping"]))

    def _fit_once(self, values: Values, stops_early: bool) -> Outcome:
        if not stops_early:
            return self._refit(values, {})
        data, held, size = self.data, self.validation, values["validation_fraction"]
        if held is None and size is not None:
            strata = self.estimator._strata(data.target)
            data, held = hold_out(data, strata, size, make_settings(values), self.reducer)
        training, stopping = self._begin(values, data, held)
        model = training.run([stopping, *self._watchers()])
        if held and training.validation_shard and self._has_intervals(values):
            if self.validation:  # the user's rows may have spare columns, even the target
                X, columns = held.X, model.schema.columns
                X = X.narrowed(columns) if isinstance(X, StoredTable) else model.reader.select(X)
                held = dataclasses.replace(held, X=X)
            scores = [training.validation_shard.scores]
            intervals = calibrate([held], scores, self.loss, training.settings, self.reducer, self.n_threads)
            model = dataclasses.replace(model, extras={**model.extras, **intervals})
        return Outcome(model, stopping.tol, training.least_hessian, self._has_offset)

    def _fit_by_trials(self, values: Values, earlier: Values) -> Outcome:
        self.loss.check(self.data.target)
        target = counted_target(self.data)
        if not (n_rows := self.reducer.count(target.n_rows)):
            return self._refit(settle(values, PLAIN), {})  # for the error that names the cause
        loss, planned = self.loss.resolve(target, self.reducer), earlier.pop("max_iter", 0)
        strata = self.estimator._strata(target)
        safeguards = defaults.safeguards(loss, target, strata, values["step"], self.reducer, self.n_threads)
        values = settle(values, safeguards | earlier)
        if self.start and (outcome := self._continue(self.start, values, planned)):
            return outcome
        can_score = loss.has_value or values["scoring"] != "loss" or self.validation is not None
        if self.validation is None and n_rows < defaults.LEAST_ROWS:
            values = settle(values, defaults.TINY | {"max_iter": self._first_round + defaults.TINY_ROUNDS})
        elif can_score and (folds := self._draw_folds(values, n_rows)):
            share = defaults.held_share(n_rows)
            return self._try(settle(values, {"validation_fraction": share}), folds, n_rows)
        return self._refit(settle(values, PLAIN | {"max_iter": self._first_round + PLAIN["max_iter"]}), {})

    def _try(self, values: Values, folds: list[Fold], n_rows: int) -> Outcome:
        has_intervals, progress = self._has_intervals(values), self._progress("Trial")
        trials = Trials(
            self._begin, folds, self._first_round, self._deadline, progress, self.reducer, has_intervals
        )
        chosen, trial = trials.choose(values, n_rows)
        if self.validation:  # these rows stay unseen, so they can watch the final fit too
            if is_auto(values["n_iter_no_change"]):
                chosen["n_iter_no_change"] = defaults.patience(chosen["learning_rate"])
            return self._fit_once(chosen, stops_early=True)
        findings = dict(trial.history)
        if has_intervals:
            held = [fold.held for fold in folds]
            findings |= calibrate(
                held, trial.held_scores, self.loss, make_settings(chosen), self.reducer, self.n_threads
            )
            if ERROR_RATIOS in findings and chosen["learning_rate"] < trial.values["learning_rate"]:
                findings[ERROR_RATIOS] *= refit_error(trial.optimism)
        return self._refit(chosen, findings)

    def _continue(self, start: Model, values: Values, planned: int) -> Outcome | None:
        """Finish an interrupted fit, or add the rounds asked for. None if a trial is to say how many."""
        limit, kept = values["max_iter"], set(HISTORIES)
        if self.resumes or (is_auto(limit) and self._first_round < planned):
            limit = planned if is_auto(limit) else min(planned, limit)
            kept |= {ERROR_MODEL, ERROR_RATIOS} if limit == planned else set()
        elif is_auto(limit) or self.validation:
            return None
        values = settle(values | {"max_iter": limit}, PLAIN)
        if self.validation:
            return self._fit_once(values, stops_early=True)
        if isinstance(tol := start.parameters.get("tol"), float):
            values = settle(values, {"tol": tol})
        return self._refit(values, {name: start.extras[name] for name in sorted(kept & start.extras.keys())})

    def _refit(self, values: Values, findings: Extras) -> Outcome:
        """Fit on all the rows, for exactly ``max_iter`` rounds."""
        training = self._training(values, self.data, None)
        training.findings = findings
        tol = None if is_auto(values["tol"]) or HISTORIES[0] not in findings else values["tol"]
        return Outcome(training.run(self._watchers()), tol, training.least_hessian, self._has_offset)

    def _begin(self, values: Values, data: Dataset, held: Dataset | None) -> tuple[Training, EarlyStopping]:
        training = self._training(values, data, held)
        scores = make_scores(self.estimator, training, data, held)
        tol = None if is_auto(values["tol"]) else values["tol"]
        return training, EarlyStopping(scores, values["n_iter_no_change"], tol, always_tries=self.is_warm)

    def _training(self, values: Values, data: Dataset, held: Dataset | None) -> Refit:
        recorded = {name: value for name, value in values.items() if name != "memory_limit"}
        return Refit(
            data, self.loss, make_settings(values), validation=held, init_model=self.start,
            classes=self.classes, parameters=recorded, reducer=self.reducer, n_threads=self.n_threads,
        )  # fmt: skip

    def _draw_folds(self, values: Values, n_rows: int) -> list[Fold]:
        if self.validation:
            return [Fold(self.data, self.validation)]
        strata = self.estimator._strata(self.data.target)
        size, n_folds = values["validation_fraction"], 1
        if is_auto(size):
            size = defaults.held_share(n_rows)
            counted = None if strata is None else strata.take(counted_rows(self.data))
            n_folds = defaults.count_folds(n_rows, counted, self.reducer)
        return draw_folds(
            self.data, strata, size, n_folds, make_settings(settle(values, PLAIN)), self.reducer
        )

    def _earlier_choices(self) -> Values:
        """What the model that is being continued was fitted with. It may come from a file, so check it."""
        recorded = self.start.parameters if self.start else {}
        kind: type = type(self.estimator)
        table = parameter_table(kind)
        return {
            name: table[name].read(recorded[name], name, "init_model")
            for name in PLAIN
            if isinstance(recorded.get(name), int | float | str) and not is_auto(recorded[name])
        }

    def _has_intervals(self, values: Values) -> bool:
        """Whether this is a regression, and no earlier fit has learnt from the rows that it holds out."""
        same_rows = ("early_stopping", "validation_fraction", "random_state")
        are_unseen = (
            self.start is None
            or self.validation is not None
            or (
                values["early_stopping"] is True
                and all(self.start.parameters.get(name) == values[name] for name in same_rows)
            )
        )
        return are_unseen and self.loss.n_outputs == 1 and hasattr(self.estimator, "predict_interval")

    @property
    def _has_offset(self) -> bool:
        return self.data.target.offset is not None

    @property
    def _first_round(self) -> int:
        return self.start.forest.n_rounds if self.start else 0

    def _watchers(self) -> list[Callback]:
        deadlines = [Deadline(self._deadline)] if self._deadline < math.inf else []
        return [*self.callbacks, *deadlines, *self._progress("Boosting")]

    def _progress(self, title: str) -> list[Callback]:
        return self.progress(title, self._verbose, self.started) if self.reducer.rank == 0 else []
