"""The one ``fit`` behind every estimator."""

import os
import time
import warnings
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_random_state

from fastgbdt.aliases import Floats
from fastgbdt.boosting.preparation import Dataset
from fastgbdt.callbacks import Callback, Checkpoint, SameFit
from fastgbdt.data.targets import read_numbers
from fastgbdt.estimators.defaults import PLAIN, is_auto
from fastgbdt.estimators.fitted import FittedGBDT
from fastgbdt.estimators.foreign import adapt_loss
from fastgbdt.estimators.holdout import Codes
from fastgbdt.estimators.inputs import Inputs, check_twins
from fastgbdt.estimators.parameters import Parameters
from fastgbdt.estimators.procedure import HISTORIES, Outcome, Procedure, Progress, show_progress
from fastgbdt.estimators.rules import read_parameters
from fastgbdt.losses import Loss, Target, make_loss
from fastgbdt.model import Model, load
from fastgbdt.parallel.reducer import ALONE, Reducer
from fastgbdt.parallel.threads import count_threads

type Classes = NDArray[Any] | None
type InitModel = Model | Checkpoint | str | os.PathLike[str] | None

LOSS_OPTIONS = ("quantile", "huber_delta", "tweedie_power", "ndcg_at")


class BaseGBDT(Parameters, FittedGBDT):
    """A subclass adds its parameters, and says how its targets are read."""

    loss: Any
    _default_metric: ClassVar[str]  # what the `score` method measures
    _required: ClassVar[tuple[str, ...]] = ()  # arguments that the task needs besides X and y
    _fitted_attributes: ClassVar[dict[str, str]] = {
        "do_early_stopping_": "Whether early stopping was on.",
        "train_score_": "The training rows' score before any round and after each. Empty if it was off.",
        "validation_score_": "The same for the validation rows. Empty if there were none.",
        "has_offset_": "Whether fit had an offset or an exposure.",
        "tol_": "The value of tol that was used, or None if early stopping was off.",
        "min_child_weight_": "The value of min_child_weight that was used.",
        "random_state_": "The integer seed that was used.",
        **{f"{name}_": f"The value of {name} that was used." for name in PLAIN},
    }

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        exposure: Any = None,
        offset: Any = None,
        groups: Any = None,
        event: Any = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        exposure_val: Any = None,
        offset_val: Any = None,
        groups_val: Any = None,
        event_val: Any = None,
        callbacks: Iterable[Callback] | None = None,
        init_model: InitModel = None,
    ) -> Self:
        """Fit the model. If this fails or is interrupted, the estimator stays as it was.

        Parameters
        ----------
        X : array, dataframe or sparse matrix of shape (rows, columns), or a path or pyarrow dataset
            Missing values, text, categories and times are taken as they are. A Parquet or CSV file, or a
            folder of them, need not fit in memory. The arguments below may then be names of its columns,
            and the columns that they do not name are the features.
        y : array-like of shape (rows,) or (rows, targets)
        sample_weight : array-like of shape (rows,), optional
            Not negative. A row of weight zero might as well be absent.
        exposure : array-like of shape (rows,), optional
            For a loss with a log link, what the predicted rate is multiplied by to give ``y``.
        offset : array-like of shape (rows,) or (rows, outputs), optional
            A fixed part of the raw score.
        groups : array-like of shape (rows,), optional
            Ids, in any order, of rows that are held out together. The ranker's queries.
        event : array-like of shape (rows,), optional
            For survival, true where ``y`` is the time of the event, and false where it is censored.
        X_val, y_val, sample_weight_val, exposure_val, offset_val, groups_val, event_val : optional
            Rows for early stopping to watch. They are never trained on.
        callbacks : list of Callback, optional
        init_model : Model, path or Checkpoint, optional
            A model to add rounds to, up to ``max_iter`` in all. A Checkpoint that has no file yet is ignored.
        """
        inputs = Inputs(X, y, sample_weight, exposure, offset, groups, event)
        twins = Inputs(X_val, y_val, sample_weight_val, exposure_val, offset_val, groups_val, event_val)
        self._record(self._fit(inputs, twins, callbacks, init_model))
        return self

    def _fit(
        self,
        inputs: Inputs,
        twins: Inputs,
        callbacks: Iterable[Callback] | None,
        init_model: InitModel,
        reducer: Reducer = ALONE,
        progress: Progress = show_progress,
    ) -> Outcome:
        """One shard's part in a fit. Every shard gets the same outcome, and none changes the estimator."""
        started, values = time.monotonic(), read_parameters(self)
        self._check_twins(inputs, twins)
        watchers, start = read_callbacks(callbacks), self._find_start(init_model, values["max_iter"])
        classes = None if start is None else start.classes
        inputs = inputs.opened(start, classes, n_fits=1 + is_auto(values["early_stopping"]))
        inputs.check(type(self).__name__, self._required, "", reducer)
        resumes = False
        if start and isinstance(init_model, Checkpoint):
            watchers, resumes = [SameFit(init_model), *watchers], True
        values["random_state"] = reducer.gather(self._find_seed(start, is_warm=init_model is None))[0]
        classes, y = self._read_y(inputs.y, inputs.X, "y", classes, reducer)
        loss = self._make_loss(values, classes, len(np.atleast_2d(y)))
        data, validation = self._weigh(inputs.dataset(y, loss, "", reducer), classes, reducer), None
        if twins.X is not None:
            twins = twins.opened(None, classes)
            twins.check(type(self).__name__, self._required, "_val", reducer)
            _, y_val = self._read_y(twins.y, twins.X, "y_val", classes, reducer)
            validation = twins.dataset(y_val, loss, "_val", reducer)
            if validation.target.y.shape[:-1] != data.target.y.shape[:-1]:
                raise ValueError("y_val must have as many columns as y.")
        procedure = Procedure(
            self, data, validation, loss, classes, start, init_model is None, resumes, watchers, started,
            count_threads(values.pop("n_jobs")), reducer, progress,
        )  # fmt: skip
        return procedure.run(values)

    def _record(self, outcome: Outcome) -> None:
        model = outcome.model
        self._adopt(
            model,
            do_early_stopping_=outcome.tol is not None,
            has_offset_=outcome.has_offset,
            tol_=outcome.tol,
            min_child_weight_=outcome.least_hessian,
            **{f"{name}_": np.array(model.extras.get(name, ())) for name in HISTORIES},
            **{f"{name}_": model.parameters[name] for name in (*PLAIN, "random_state")},
        )

    def _check_twins(self, inputs: Inputs, twins: Inputs) -> None:
        check_twins(inputs, twins)
        if twins.X is not None and not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is False. They "
                "serve only early stopping, so set it to 'auto' or True."
            )

    def _find_start(self, init_model: InitModel, max_iter: Any) -> Model | None:
        """The model that the fit continues."""
        start: Any = init_model
        if init_model is None:
            start = getattr(self, "model_", None) if self.warm_start else None
        elif isinstance(init_model, Checkpoint):
            start = init_model.load()
        elif isinstance(init_model, str | os.PathLike):
            start = load(init_model)
        if start is None:
            return None
        if not isinstance(start, Model):
            raise TypeError(
                "init_model must be a Model (such as an estimator's model_), a path or a Checkpoint, not "
                f"{type(start).__name__}."
            )
        n_rounds = start.forest.n_rounds
        if not is_auto(max_iter) and max_iter < n_rounds:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to n_iter_={n_rounds} when "
                f"{'warm_start==True' if init_model is None else 'init_model is given'}."
            )
        if self.max_iter == n_rounds and init_model is start:
            warnings.warn(
                f"init_model has max_iter={n_rounds} rounds already, so none is added.", stacklevel=4
            )
        return start

    def _find_seed(self, start: Model | None, is_warm: bool) -> int:
        """A fit that continues keeps its seed, so that it holds out the same rows."""
        is_given = isinstance(self.random_state, int | np.integer)
        earlier = None if start is None else start.parameters.get("random_state")
        if isinstance(earlier, int) and 0 <= earlier < 2**32 and (is_warm or not is_given):
            return earlier
        return int(
            self.random_state if is_given else check_random_state(self.random_state).randint(2**31 - 1)
        )

    def _read_y(
        self, y: Any, X: Any, name: str, classes: Classes, reducer: Reducer
    ) -> tuple[Classes, Floats]:
        """The classes, if the task has any and they are not given, and ``y`` as numbers."""
        return None, read_numbers(y, X, name)

    def _make_loss(self, values: dict[str, Any], classes: Classes, n_targets: int) -> Loss:
        options = {name: values[name] for name in LOSS_OPTIONS if name in values}
        return make_loss(adapt_loss(self.loss), n_targets=n_targets, **options)

    def _weigh(self, data: Dataset, classes: Classes, reducer: Reducer) -> Dataset:
        return data

    def _strata(self, target: Target) -> Codes | None:
        """The kinds of row that a split keeps in proportion."""
        return None

    def get_metadata_routing(self) -> Any:
        """What this estimator asks a pipeline or a search to pass on to it."""
        requests = super().get_metadata_routing()
        requests.fit.add_auto_request(*(f"{name}_val" for name in Inputs._fields))
        return requests

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def read_callbacks(callbacks: Any) -> list[Callback]:
    listed = list(callbacks) if isinstance(callbacks, Iterable) else [] if callbacks is None else [callbacks]
    for callback in listed:
        if not isinstance(callback, Callback):
            raise TypeError(f"callbacks must be instances of fastgbdt.callbacks.Callback, not {callback!r}.")
    return listed
