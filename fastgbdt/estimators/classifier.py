"""The estimator for classes."""

import dataclasses
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils.multiclass import type_of_target

from fastgbdt.aliases import Floats
from fastgbdt.boosting.preparation import Dataset
from fastgbdt.data.targets import check_order, read_labels
from fastgbdt.estimators.base import BaseGBDT, Classes
from fastgbdt.estimators.foreign import adapt_loss
from fastgbdt.estimators.holdout import Codes, count_strata, counted_rows
from fastgbdt.estimators.inputs import Inputs
from fastgbdt.estimators.parameters import loss_parameter
from fastgbdt.estimators.rules import DICT, documented, parameter, real
from fastgbdt.losses import Loss, Target, make_loss
from fastgbdt.model import Model
from fastgbdt.parallel.reducer import Reducer


@documented
@dataclasses.dataclass(eq=False, repr=False)
class GBDTClassifier(ClassifierMixin, BaseGBDT):  # type: ignore[misc]
    """Gradient-boosted trees for classes of any type, or for several labels as columns of 0 and 1."""

    # fmt: off
    loss: Any = loss_parameter("classification")
    _: dataclasses.KW_ONLY
    class_weight: Any = parameter(
        None, "balanced", DICT, None,
        help="A factor on the weight of each class's rows. 'balanced' is inverse to their number.")
    # fmt: on

    _default_metric = "accuracy"
    _fitted_attributes: ClassVar[dict[str, str]] = {
        "classes_": "The sorted classes; for several labels, their columns' numbers."
    }

    def predict_proba(self, X: Any, *, offset: ArrayLike | None = None) -> Floats:
        """Each row's probability of each of ``classes_``."""
        return self._model.predict_proba(X, offset=offset, n_jobs=self.n_jobs)

    def decision_function(self, X: Any, *, offset: ArrayLike | None = None) -> Floats:
        """The raw scores: (rows,) for two classes, and otherwise (rows, classes)."""
        return self._model.decision_function(X, offset=offset, n_jobs=self.n_jobs)

    def staged_predict_proba(self, X: Any, *, offset: ArrayLike | None = None) -> Iterator[Floats]:
        """Yield what ``predict_proba`` gives after each round."""
        model = self._model
        yield from map(model.probabilities_from, model.staged_scores(X, offset=offset, n_jobs=self.n_jobs))

    def staged_decision_function(self, X: Any, *, offset: ArrayLike | None = None) -> Iterator[Floats]:
        """Yield what ``decision_function`` gives after each round."""
        yield from map(Model.decisions_from, self._model.staged_scores(X, offset=offset, n_jobs=self.n_jobs))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted rightly."""
        X, y, sample_weight = Inputs(X, y, sample_weight).opened(self._model, self._model.classes)[:3]
        check_order(X, y=y, sample_weight=sample_weight)
        if self._model.link.kind == "labels":  # a frame may mix booleans and integers
            y = read_labels(y, X)[1].T
        elif type_of_target(y) == "unknown":  # intervals, dates and the like, which `fit` takes
            classes, codes = read_labels(y, X)
            y = classes[codes.astype(np.intp).T]
        return float(super().score(X, y, sample_weight))

    def _read_y(
        self, y: Any, X: Any, name: str, classes: Classes, reducer: Reducer
    ) -> tuple[Classes, Floats]:
        classes, codes = read_labels(y, X, name, reducer, classes)
        return (classes if len(np.atleast_2d(codes)) == 1 else None), codes

    def _make_loss(self, values: dict[str, Any], classes: Classes, n_targets: int) -> Loss:
        n_classes = 2 if classes is None else len(classes)
        return make_loss(adapt_loss(self.loss), n_classes=n_classes, n_targets=n_targets)

    def _strata(self, target: Target) -> Codes | None:
        return target.y.astype(np.uint16) if target.y.ndim == 1 else None

    def _weigh(self, data: Dataset, classes: Classes, reducer: Reducer) -> Dataset:
        if self.class_weight is None:
            return data
        if classes is None:
            raise ValueError("class_weight needs one class a row. For several labels, use sample_weight.")
        target, codes = data.target, data.target.y.astype(np.uint16)
        if self.class_weight == "balanced":
            counts = count_strata(codes.take(counted_rows(data)), reducer)
            counts = np.pad(counts, (0, len(classes) - len(counts)))
            factors = counts.sum() / np.maximum(np.count_nonzero(counts) * counts, 1)
        else:
            factors = _class_factors(self.class_weight, classes)
        weights = factors.take(codes) if target.weights is None else factors.take(codes) * target.weights
        return Dataset(data.X, dataclasses.replace(target, weights=weights))

    def _adopt(self, model: Model, **attributes: Any) -> None:
        classes = np.arange(model.forest.n_outputs) if model.classes is None else model.classes
        super()._adopt(model, classes_=classes, **attributes)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        return tags


def _class_factors(class_weight: dict[Any, Any], classes: NDArray[Any]) -> Floats:
    labels = list(classes)
    if isinstance(labels[0], str) and not any(isinstance(key, str) for key in class_weight):
        labels = list(range(len(classes)))  # scikit-learn's booster takes the classes' positions
    unknown = [key for key in class_weight if key not in labels]
    # A fold may lack a class, so a spare key is a mistake only if some class has none.
    if unknown and not all(label in class_weight for label in labels):
        raise ValueError(f"class_weight has the keys {unknown}, but the classes are {classes.tolist()}.")
    if not all(map(real("[0, inf)").accepts, class_weight.values())):
        raise ValueError(f"class_weight must hold finite numbers that are not negative, not {class_weight}.")
    return np.array([class_weight.get(label, 1) for label in labels], np.float64)
