"""From the ``scoring`` parameter to a function that scores a shard as the fit goes."""

import copy
import functools
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from sklearn.metrics import check_scoring, get_scorer_names
from sklearn.utils import _safe_indexing

from fastgbdt.aliases import Floats
from fastgbdt.boosting.preparation import Dataset, Rows
from fastgbdt.boosting.settings import Purpose
from fastgbdt.boosting.shard import Shard
from fastgbdt.boosting.training import Training
from fastgbdt.data.stored import StoredTable
from fastgbdt.data.targets import read_numbers
from fastgbdt.estimators.holdout import choose_rows, counted_rows
from fastgbdt.estimators.inputs import Inputs
from fastgbdt.losses import Loss, Target
from fastgbdt.metrics import METRICS
from fastgbdt.model import Model
from fastgbdt.parallel.reducer import ALONE
from fastgbdt.parallel.threads import count_threads

if TYPE_CHECKING:
    from fastgbdt.estimators.base import BaseGBDT

MOST_TRAINING_ROWS = 10_000  # a metric may sort its rows, which for all of them would outlast the round


def make_scores(
    estimator: BaseGBDT, training: Training, data: Dataset, validation: Dataset | None
) -> dict[str, Callable[[], float]]:
    """The scores that a fit records, by name. Early stopping watches the last."""
    scores = {"train_score": make_score(estimator, training, training.shard, data)}
    if validation and training.validation_shard:
        scores["validation_score"] = make_score(estimator, training, training.validation_shard, validation)
    elif estimator.validation_fraction is not None:
        warnings.warn(
            "No row can be held out without emptying a class or dividing a group, so early stopping "
            "watches the training rows.",
            stacklevel=7,
        )
    return scores


def make_score(estimator: BaseGBDT, training: Training, shard: Shard, data: Dataset) -> Callable[[], float]:
    """A function that gives the present score of ``shard``, which holds ``data``. Greater is better."""
    scoring = estimator._default_metric if estimator.scoring is None else estimator.scoring
    if scoring == "loss":
        return lambda: -shard.mean_loss()
    loss, target, reducer = shard.loss.loss, shard.loss.target, training.reducer
    chosen = np.arange(target.n_rows, dtype=np.int32)
    if shard is training.shard and shard.loss.n_all_rows > MOST_TRAINING_ROWS:
        key = training.settings.key(Purpose.HOLDOUT, 1)
        is_chosen = choose_rows(
            target.n_rows, MOST_TRAINING_ROWS, estimator._strata(target), target.groups, key, reducer
        )
        chosen = chosen[is_chosen] if reducer.any(is_chosen.any()) else chosen
        target = target.take(chosen)
    score = None
    if isinstance(scoring, str) and scoring in METRICS:
        try:
            score = METRICS[scoring].bind(target, loss, reducer, shard.loss.n_threads)
        except ValueError:
            if scoring not in get_scorer_names():  # otherwise scikit-learn has the last word
                raise
    score = score or _bind_scorer(estimator, training, data, counted_rows(data).take(chosen), target)
    return lambda: score(shard.scores.take(chosen, axis=1))


def score_model(estimator: BaseGBDT, loss: Loss, inputs: Inputs) -> float:
    """The estimator's own metric on new rows."""
    inputs = inputs.opened(estimator._model, None)
    inputs.check(type(estimator).__name__, estimator._required)
    scores = estimator._model.decision_function(inputs.X, n_jobs=estimator.n_jobs)
    data = inputs.dataset(read_numbers(inputs.y, inputs.X), loss)
    loss.check(data.target)
    rows, metric = counted_rows(data), METRICS[estimator._default_metric]
    return metric.bind(data.target.take(rows), loss, ALONE, count_threads(estimator.n_jobs))(
        scores.take(rows)[None]
    )


def _bind_scorer(
    estimator: BaseGBDT, training: Training, data: Dataset, rows: Rows, target: Target
) -> Callable[[Floats], float]:
    """A scikit-learn scorer as a function of the raw scores of ``rows``."""
    scorer, first_model = check_scoring(estimator, estimator.scoring), training.model()
    stand_in = copy.copy(estimator)
    stand_in._adopt(first_model)
    X, reducer = data.X, training.reducer
    y = reducer.concatenate(target.y.T)
    y = y if first_model.classes is None else first_model.classes[y.astype(np.intp)]
    weights = (
        {}
        if data.target.weights is None
        else {"sample_weight": reducer.concatenate(data.target.weights.take(rows))}
    )
    if reducer.n_shards > 1:
        X = _RowsElsewhere(len(y), len(first_model.schema.columns))
    elif callable(estimator.scoring) and isinstance(X, StoredTable):
        X = X.take(rows)
    elif callable(estimator.scoring) and len(rows) < data.target.n_rows:  # named scorers never look at X
        X = _safe_indexing(X.tocsr() if hasattr(X, "tocsr") else X, rows)

    def score(scores: Floats) -> float:
        model = _ModelSoFar(training, first_model, X, reducer.concatenate(scores.T))
        stand_in.__dict__.update(model_=model, n_iter_=training.n_rounds)
        return reducer.gather(float(scorer(stand_in, X, y, **weights)))[0]  # a scorer may be random

    return score


class _RowsElsewhere:
    """What a scorer gets for ``X`` when the rows are in several shards, which they never leave."""

    def __init__(self, *shape: int) -> None:
        self.shape = shape

    def __len__(self) -> int:
        return self.shape[0]

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError(
            "On a cluster the rows stay on their workers, so a scorer can only pass X, as it is, to predict, "
            "predict_proba or decision_function."
        )

    __getattr__ = __getitem__ = __iter__ = __array__ = _refuse


class _ModelSoFar:
    """Answers for the rows ``X`` from their known scores, so that a round does not cost all those before it.

    Any other question goes to the real model, which is only then built.
    """

    def __init__(self, training: Training, first_model: Model, X: Any, scores: Floats) -> None:
        self._training, self._X, self._scores = training, X, scores
        self.predict = functools.partial(self._answer, "predict", first_model.predictions_from)
        self.predict_proba = functools.partial(self._answer, "predict_proba", first_model.probabilities_from)
        self.decision_function = functools.partial(self._answer, "decision_function", Model.decisions_from)

    def _answer(self, method: str, from_scores: Callable[[Floats], Any], X: Any, **options: Any) -> Any:
        if X is self._X and options.get("offset") is None and options.get("exposure") is None:
            return from_scores(self._scores.copy())
        return getattr(self._model, method)(X, **options)

    @functools.cached_property
    def _model(self) -> Model:
        return self._training.model()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return getattr(self._model, name)
