"""One class for each loss."""

from fastgbdt.losses.base import BoundLoss, Loss
from fastgbdt.losses.classification import ExponentialLoss, LogLoss
from fastgbdt.losses.factory import LOSS_NAMES, make_loss
from fastgbdt.losses.ranking import LambdaRank
from fastgbdt.losses.regression import AbsoluteError, HuberLoss, QuantileLoss, SquaredError
from fastgbdt.losses.survival import AcceleratedFailureTime, CoxLoss
from fastgbdt.losses.target import Target
from fastgbdt.losses.tweedie import GammaLoss, PoissonLoss, TweedieLoss

__all__ = [
    "LOSS_NAMES",
    "AbsoluteError",
    "AcceleratedFailureTime",
    "BoundLoss",
    "CoxLoss",
    "ExponentialLoss",
    "GammaLoss",
    "HuberLoss",
    "LambdaRank",
    "LogLoss",
    "Loss",
    "PoissonLoss",
    "QuantileLoss",
    "SquaredError",
    "Target",
    "TweedieLoss",
    "make_loss",
]
