"""scikit-learn's own loss objects, which its booster takes as ``loss``."""

from typing import Any

import numpy as np

from fastgbdt.aliases import Floats
from fastgbdt.links import get_link
from fastgbdt.losses import Loss

LINK_NAMES = {
    "IdentityLink": "identity",
    "LogLink": "log",
    "LogitLink": "logit",
    "HalfLogitLink": "half_logit",
    "MultinomialLogit": "softmax",
}


def adapt_loss(loss: Any) -> Any:
    """The ``loss`` parameter in a form that ``make_loss`` takes."""
    if not hasattr(loss, "gradient_hessian") or isinstance(loss, Loss | type):
        return loss
    return _ForeignLoss(loss) if loss.differentiable else _ForeignResidualLoss(loss)


class _ForeignLoss(Loss):
    def __init__(self, loss: Any) -> None:
        self._loss, self.name, link = loss, type(loss).__name__, type(loss.link).__name__
        self.link = get_link(LINK_NAMES.get(link, link))

    def gradient(self, y: Floats, raw_score: Floats) -> Any:
        return self._loss.gradient_hessian(y, np.ascontiguousarray(raw_score))

    def value(self, y: Floats, raw_score: Floats) -> Any:
        return self._loss.loss(y, np.ascontiguousarray(raw_score))


class _ForeignResidualLoss(_ForeignLoss):
    """A function of the residual with a kink, such as its absolute value."""

    has_curvature = False

    def search(self, y: Floats, raw_score: Floats, sample_weight: Floats) -> Any:
        return self._loss.fit_intercept_only(y - raw_score, sample_weight)
