"""What every estimator offers once it has a model."""

import os
from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError

from fastgbdt.aliases import Floats
from fastgbdt.model import Model


class FittedGBDT(BaseEstimator):  # type: ignore[misc]
    """Hands each call to ``model_``, with none of scikit-learn's checks: they cost more than a prediction."""

    n_jobs: int | None
    model_: Model

    _fitted_attributes: ClassVar[dict[str, str]] = {
        "model_": "The fitted Model, which predicts, explains and saves without scikit-learn.",
        "n_iter_": "The number of rounds.",
        "n_trees_per_iteration_": "The number of trees in a round.",
        "n_features_in_": "The number of columns.",
        "feature_names_in_": "The columns' names, if all are text.",
        "is_categorical_": "A mask of the columns that hold categories, or None if none does.",
        "feature_importances_": "Each column's share of the gain of all splits.",
        "split_counts_": "Each column's number of splits.",
        "expected_value_": "The mean raw score, which SHAP values are measured from.",
    }

    def _adopt(self, model: Model, **attributes: Any) -> None:
        """Replace the fitted state in one step, so that an interrupt cannot leave half of it."""
        names = [column.name for column in model.schema.columns]
        is_categorical = np.array([column.kind == "category" for column in model.schema.columns])
        state = vars(self) | attributes
        state.update(
            model_=model,
            n_iter_=model.forest.n_rounds,
            n_trees_per_iteration_=model.forest.trees_per_round,
            n_features_in_=len(names),
            feature_names_in_=np.array(names, object),
            is_categorical_=is_categorical if is_categorical.any() else None,
        )
        if not all(isinstance(name, str) for name in names):
            del state["feature_names_in_"]
        self.__dict__ = state

    @property
    def _model(self) -> Model:
        try:
            return self.model_
        except AttributeError:
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' first."
            ) from None

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def predict(self, X: Any, *, offset: ArrayLike | None = None, exposure: ArrayLike | None = None) -> Any:
        """Predict each row. ``offset`` adds to the raw score, and ``exposure`` multiplies a rate."""
        return self._model.predict(X, offset=offset, exposure=exposure, n_jobs=self.n_jobs)

    def staged_predict(
        self, X: Any, *, offset: ArrayLike | None = None, exposure: ArrayLike | None = None
    ) -> Iterator[Any]:
        """Yield what ``predict`` gives after each round."""
        model = self._model
        for scores in model.staged_scores(X, offset=offset, exposure=exposure, n_jobs=self.n_jobs):
            yield model.predictions_from(scores)

    def apply(self, X: Any) -> NDArray[np.int32]:
        """The leaf that each row reaches: (rows, rounds), or (rows, rounds, trees) for classes or outputs."""
        return self._model.apply(X, n_jobs=self.n_jobs)

    def shap_values(self, X: Any) -> Floats:
        """Each column's part in each row's raw score: (rows, columns), or (rows, columns, outputs)."""
        return self._model.shap_values(X, n_jobs=self.n_jobs)

    def shap_interaction_values(self, X: Any) -> Floats:
        """The SHAP values divided among pairs of columns, along one more axis."""
        return self._model.shap_interaction_values(X, n_jobs=self.n_jobs)

    def explain(self, X: Any) -> Any:
        """The SHAP values as a ``shap.Explanation``, which that library's plots take."""
        return self._model.explain(X, n_jobs=self.n_jobs)

    def partial_dependence(self, X: Any, columns: Any, *, grid_size: int = 50) -> Any:
        """See ``Model.partial_dependence``."""
        return self._model.partial_dependence(X, columns, grid_size=grid_size, n_jobs=self.n_jobs)

    def trees_table(self) -> Any:
        """Every node of every tree, as a dict of columns."""
        return self._model.trees_table()

    @property
    def expected_value_(self) -> Any:
        return self._model.expected_value_

    @property
    def feature_importances_(self) -> Floats:
        return self._model.feature_importances_

    @property
    def split_counts_(self) -> NDArray[Any]:
        return self._model.split_counts_

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write ``model_`` to a file, which ``fastgbdt.load`` reads."""
        self._model.save(path)

    def to_onnx(self) -> Any:
        """The model as an ``onnx.ModelProto``."""
        return self._model.to_onnx()

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        bundle: dict[str, str] = super()._repr_mimebundle_(**options)
        if "text/html" in bundle and self.__sklearn_is_fitted__():
            bundle["text/html"] += self.model_._repr_html_()
        return bundle

    def _repr_html_(self) -> str | None:
        return self._repr_mimebundle_().get("text/html")
