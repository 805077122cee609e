from fastgbdt.convert import convert
from fastgbdt.estimators import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from fastgbdt.model import Model, load

__all__ = ["GBDTClassifier", "GBDTRanker", "GBDTRegressor", "GBDTSurvival", "Model", "convert", "load"]
__version__: str
