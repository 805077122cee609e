from fastgbdt import callbacks as callbacks
from fastgbdt import dask as dask
from fastgbdt import losses as losses
from fastgbdt.convert import convert
from fastgbdt.estimators import GBDTClassifier, GBDTRanker, GBDTRegressor, GBDTSurvival
from fastgbdt.model import Model, load
from fastgbdt.versions import show_versions

__all__ = [
    "GBDTClassifier",
    "GBDTRanker",
    "GBDTRegressor",
    "GBDTSurvival",
    "Model",
    "convert",
    "load",
    "show_versions",
]
__version__: str
