"""From an estimator's parameters to a loss."""

from collections.abc import Callable, Iterable
from typing import Any

from fastgbdt.losses.base import Loss
from fastgbdt.losses.classification import ExponentialLoss, LogLoss
from fastgbdt.losses.custom import CustomLoss
from fastgbdt.losses.ranking import LambdaRank
from fastgbdt.losses.regression import AbsoluteError, HuberLoss, QuantileLoss, SquaredError
from fastgbdt.losses.survival import AcceleratedFailureTime, CoxLoss
from fastgbdt.losses.tweedie import GammaLoss, PoissonLoss, TweedieLoss

LOSS_NAMES = {
    "regression": ("squared_error", "absolute_error", "huber", "quantile", "poisson", "gamma", "tweedie"),
    "classification": ("log_loss", "exponential"),
    "ranking": ("lambdarank",),
    "survival": ("cox", "aft"),
}


def make_loss(
    loss: str | Loss | Callable[..., Any],
    *,
    n_classes: int | None = None,
    n_targets: int = 1,
    quantile: float | Iterable[float] | None = None,
    huber_delta: float | str = "auto",
    tweedie_power: float = 1.5,
    ndcg_at: int = 10,
) -> Loss:
    """Make a loss from its name, a function or a ``Loss``. Only classification has ``n_classes``."""
    plain = SquaredError(n_targets) if n_classes is None else LogLoss(n_classes, n_targets)
    if isinstance(loss, Loss) and type(loss).bind is not Loss.bind:
        return _fitting(loss, plain, n_targets)
    if isinstance(loss, type) or not (isinstance(loss, str | Loss) or callable(loss)):
        raise TypeError(f"loss must be a name, a function or an instance of Loss, not {loss!r}.")
    if not isinstance(loss, str):
        return CustomLoss(loss, plain)
    makers: dict[str, Callable[[], Loss]] = {
        "squared_error": lambda: SquaredError(n_targets),
        "absolute_error": lambda: AbsoluteError(n_targets),
        "huber": lambda: HuberLoss(huber_delta, n_targets),
        "quantile": lambda: QuantileLoss(quantile, n_targets),
        "poisson": lambda: PoissonLoss(n_targets),
        "gamma": lambda: GammaLoss(n_targets),
        "tweedie": lambda: TweedieLoss(tweedie_power, n_targets),
        "log_loss": lambda: LogLoss(n_classes or 2, n_targets),
        "exponential": lambda: LogLoss(1) if n_classes == 1 else ExponentialLoss(),
        "lambdarank": lambda: LambdaRank(ndcg_at),
        "cox": CoxLoss,
        "aft": AcceleratedFailureTime,
    }
    if loss not in makers:
        raise ValueError(f"There is no loss named {loss!r}. The losses are {', '.join(makers)}.")
    return _fitting(makers[loss](), plain, n_targets)


def _fitting(loss: Loss, plain: Loss, n_targets: int) -> Loss:
    """Check that a loss suits the task, which ``plain`` is the usual loss for."""
    if (loss.link.kind == "values") != (plain.link.kind == "values"):
        task = "a numeric target" if plain.link.kind == "values" else "classes"
        raise ValueError(f"loss={loss.name!r} is not a loss for {task}.")
    is_quantile_list = loss.link.name == "sort" and n_targets == 1
    if loss.link.kind != plain.link.kind or (loss.n_outputs != plain.n_outputs and not is_quantile_list):
        found = (
            f"{n_targets} columns"
            if n_targets > 1 or plain.link.kind == "values"
            else "more than two classes"
        )
        raise ValueError(f"loss={loss.name!r} has {loss.n_outputs} output(s), but y has {found}.")
    return loss
