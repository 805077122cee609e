"""One class for each loss."""

from fastgbdt.losses.base import BoundLoss, Loss
from fastgbdt.losses.classification import LogLoss
from fastgbdt.losses.regression import SquaredError
from fastgbdt.losses.target import Target

__all__ = ["BoundLoss", "LogLoss", "Loss", "SquaredError", "Target"]
