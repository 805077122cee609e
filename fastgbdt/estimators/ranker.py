"""The estimator that orders the rows of each query."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

from fastgbdt.estimators.base import BaseGBDT
from fastgbdt.estimators.inputs import Inputs
from fastgbdt.estimators.parameters import loss_parameter
from fastgbdt.estimators.rules import documented, integer, parameter
from fastgbdt.estimators.scoring import score_model
from fastgbdt.losses import LambdaRank


@documented
@dataclass(eq=False, repr=False)
class GBDTRanker(BaseGBDT):
    """LambdaMART: ``fit(X, relevance, groups=query_ids)`` learns scores that order each query's rows."""

    # fmt: off
    loss: Any = loss_parameter("ranking")
    _: KW_ONLY
    ndcg_at: int = parameter(
        10, integer(1, 2**31 - 1),
        help="The number of top positions that NDCG counts.")
    # fmt: on

    _default_metric = "ndcg"
    _required = ("groups",)

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, groups: Any = None) -> float:
        """The mean NDCG of the queries that ``groups`` names, at ``ndcg_at``."""
        return score_model(self, LambdaRank(self.ndcg_at), Inputs(X, y, sample_weight, groups=groups))
