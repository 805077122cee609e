"""The estimator for numeric targets."""

import warnings
from dataclasses import KW_ONLY, dataclass
from statistics import fmean
from typing import Any, ClassVar

from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import d2_pinball_score, r2_score

from fastgbdt.aliases import Floats
from fastgbdt.data.targets import check_order
from fastgbdt.estimators.base import BaseGBDT
from fastgbdt.estimators.inputs import Inputs
from fastgbdt.estimators.parameters import loss_parameter
from fastgbdt.estimators.rules import LIST, documented, parameter, real
from fastgbdt.model import Model


@documented
@dataclass(eq=False, repr=False)
class GBDTRegressor(RegressorMixin, BaseGBDT):  # type: ignore[misc]
    """Gradient-boosted trees for one numeric target, or for several as the columns of ``y``."""

    # fmt: off
    loss: Any = loss_parameter("regression")
    _: KW_ONLY
    quantile: Any = parameter(
        None, real("(0, 1)"), LIST, None,
        help="For loss='quantile', the level. A list gives one column for each, and they never cross.")
    huber_delta: float | str = parameter(
        "auto", "auto", real("(0, inf)"),
        help="For loss='huber', the residual at which the loss turns linear. 'auto' follows y's spread.")
    tweedie_power: float = parameter(
        1.5, real("[1, 2]"),
        help="For loss='tweedie', the power of the mean that the variance grows with.")
    # fmt: on

    _default_metric = "r2"
    _fitted_attributes: ClassVar[dict[str, str]] = {
        "huber_delta_": "The value of huber_delta that was used, or None under another loss."
    }

    def _adopt(self, model: Model, **attributes: Any) -> None:
        super()._adopt(model, huber_delta_=model.loss_parameters.get("huber_delta"), **attributes)

    def score(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> float:
        """R² of the predictions. For a list of quantiles, the mean share of pinball loss that they remove."""
        inputs = Inputs(X, y, sample_weight, exposure, offset).opened(self._model, None)
        X, y, sample_weight, exposure, offset = inputs[:5]
        check_order(X, y=y, sample_weight=sample_weight)
        if getattr(self, "has_offset_", False) and offset is None and exposure is None:
            warnings.warn(
                "fit had an exposure or an offset, and score has neither, so it takes y for a rate. "
                "Pass it, or exposure=1 for a rate. Cross-validation passes it only under metadata routing.",
                stacklevel=2,
            )
        predictions = self.predict(X, offset=offset, exposure=exposure)
        levels = self._model.loss_parameters.get("quantile")
        if not isinstance(levels, list):
            return float(r2_score(y, predictions, sample_weight=sample_weight))
        return fmean(
            d2_pinball_score(y, column, sample_weight=sample_weight, alpha=level)
            for level, column in zip(levels, predictions.T, strict=True)
        )

    def predict_interval(
        self,
        X: Any,
        coverage: float = 0.9,
        *,
        offset: ArrayLike | None = None,
        exposure: ArrayLike | None = None,
    ) -> Floats:
        """Lower and upper bounds, (rows, 2), that hold the share ``coverage`` of new rows' targets."""
        return self._model.predict_interval(X, coverage, offset=offset, exposure=exposure, n_jobs=self.n_jobs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
