"""Gradient-boosted trees: fast, accurate, and never silently wrong."""

import importlib
import sys
from types import ModuleType
from typing import Any

from fastgbdt import _dispatch

__version__ = "0.1.0"

# From here on, `fastgbdt._splitter` and the other kernels resolve to the build for this processor.
__path__.append(_dispatch.KERNEL_FOLDER)

_HOMES = {
    "GBDTClassifier": "estimators",
    "GBDTRanker": "estimators",
    "GBDTRegressor": "estimators",
    "GBDTSurvival": "estimators",
    "Model": "model",
    "convert": "convert",
    "load": "model",
    "show_versions": "versions",
}
_MODULES = ("callbacks", "dask", "losses")
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import a public name on first use, so that serving a model never imports scikit-learn."""
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the package `convert` binds its name here, which would hide the function.
        if not (name == "convert" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
