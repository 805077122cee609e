"""The built-in metrics by name. Where scikit-learn has a scorer of that name, the two agree."""

from collections.abc import Callable
from typing import NamedTuple

from fastgbdt.aliases import Floats
from fastgbdt.losses import BoundLoss, Loss, Target
from fastgbdt.metrics import means, orderings
from fastgbdt.parallel.reducer import Reducer


class Metric(NamedTuple):
    name: str
    suits: Callable[[Loss], bool]
    prepare: Callable[[BoundLoss], Callable[[Floats], float]]

    def bind(self, target: Target, loss: Loss, reducer: Reducer, n_threads: int) -> Callable[[Floats], float]:
        """A function from this shard's raw scores, shaped (outputs, rows), to the score of all shards."""
        if not self.suits(loss):
            raise ValueError(f"scoring={self.name!r} does not apply to loss={loss.name!r} on this target.")
        return self.prepare(BoundLoss(loss, target, reducer, n_threads))


def _is_survival(loss: Loss) -> bool:
    return loss.name in ("cox", "aft")


def _predicts_y(loss: Loss) -> bool:
    is_ordinal = _is_survival(loss) or loss.name == "lambdarank"
    return loss.link.kind == "values" and loss.link.name != "sort" and not is_ordinal


def _classifies(loss: Loss) -> bool:
    return loss.link.kind != "values"


def _has_two_classes(loss: Loss) -> bool:
    return _classifies(loss) and loss.link.name != "softmax"


METRICS = {
    metric.name: metric
    for metric in (
        Metric("neg_mean_squared_error", _predicts_y, means.neg_mean_squared_error),
        Metric("neg_root_mean_squared_error", _predicts_y, means.neg_root_mean_squared_error),
        Metric("neg_mean_absolute_error", _predicts_y, means.neg_mean_absolute_error),
        Metric("r2", _predicts_y, means.r2),
        Metric("accuracy", _classifies, means.accuracy),
        Metric("neg_log_loss", lambda loss: loss.link.kind == "classes", means.neg_log_loss),
        Metric("roc_auc", _has_two_classes, orderings.roc_auc),
        Metric("ndcg", lambda loss: loss.link.kind == "values" and loss.n_outputs == 1, orderings.ndcg),
        Metric("concordance", _is_survival, orderings.concordance),
    )
}
