"""The estimator for times to an event, some of them censored."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastgbdt.aliases import Floats
from fastgbdt.estimators.base import BaseGBDT
from fastgbdt.estimators.holdout import Codes
from fastgbdt.estimators.inputs import Inputs
from fastgbdt.estimators.parameters import loss_parameter
from fastgbdt.estimators.rules import documented
from fastgbdt.estimators.scoring import score_model
from fastgbdt.losses import Target, make_loss


@documented
@dataclass(eq=False, repr=False)
class GBDTSurvival(BaseGBDT):
    """Survival analysis: ``fit(X, time, event=happened)``.

    ``predict`` gives the relative risk under ``loss="cox"``, and the median time under ``loss="aft"``.
    """

    loss: Any = loss_parameter("survival")

    _default_metric = "concordance"
    _required = ("event",)

    def predict_survival(self, X: Any, times: ArrayLike, *, offset: ArrayLike | None = None) -> Floats:
        """The probability that each row has had no event by each time: (rows, times)."""
        return self._model.predict_survival(X, times, offset=offset, n_jobs=self.n_jobs)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, event: Any = None) -> float:
        """The concordance index: the share of comparable pairs of rows that are put in the right order."""
        return score_model(self, make_loss(self._model.loss_name), Inputs(X, y, sample_weight, event=event))

    def _strata(self, target: Target) -> Codes | None:
        return None if target.event is None else target.event.view(np.uint8)
