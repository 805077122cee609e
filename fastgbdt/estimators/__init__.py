"""The scikit-learn face: four estimators on one base."""

from fastgbdt.estimators.classifier import GBDTClassifier
from fastgbdt.estimators.ranker import GBDTRanker
from fastgbdt.estimators.regressor import GBDTRegressor
from fastgbdt.estimators.survival import GBDTSurvival

__all__ = ["GBDTClassifier", "GBDTRanker", "GBDTRegressor", "GBDTSurvival"]
