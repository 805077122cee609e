"""Recognise an object or a file, and hand it to its library's reader."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from fastgbdt.convert import lightgbm, scikit_learn, ubjson, xgboost
from fastgbdt.convert.assembly import InexactError
from fastgbdt.model.model import Model

_READERS = {
    ("lightgbm", "Booster"): lightgbm.from_booster,
    ("lightgbm", "LGBMModel"): lightgbm.from_estimator,
    ("xgboost", "Booster"): xgboost.from_booster,
    ("xgboost", "XGBModel"): xgboost.from_estimator,
    ("sklearn", "BaseHistGradientBoosting"): scikit_learn.from_estimator,
}
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)


def convert(model_or_path: Any) -> Model:
    """Turn a LightGBM, XGBoost or scikit-learn histogram booster into a `Model` that predicts the same.

    Takes a booster, a fitted estimator, or the path of a LightGBM text file or an XGBoost JSON or UBJSON
    file. Raises a ValueError that names the cause if the model cannot be represented exactly.
    """
    source = model_or_path
    if isinstance(source, str | os.PathLike):
        return _read_file(Path(source))
    for ancestor in type(source).__mro__:
        if reader := _READERS.get((ancestor.__module__.partition(".")[0], ancestor.__name__)):
            if hasattr(source, "fit") and not hasattr(source, "n_features_in_"):
                raise ValueError(f"This {type(source).__name__} is not fitted.")
            return reader(source)._checked()
    raise TypeError(
        "convert takes a LightGBM or XGBoost booster, estimator or file, or one of scikit-learn's "
        f"HistGradientBoosting estimators, not a {type(source).__name__}."
    )


def _read_file(path: Path) -> Model:
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf").lstrip()
    if not content.startswith((b"tree", b"{")):
        raise ValueError(
            f"{path} is not a LightGBM text file, or an XGBoost JSON or UBJSON file. For a pickle that you "
            "trust, or XGBoost's old binary format, load it yourself and convert the object. For a .gbdt "
            "file, use fastgbdt.load."
        )
    library = "LightGBM" if content.startswith(b"tree") else "XGBoost"
    try:
        # A number that is out of range is reported when the trees are checked.
        with np.errstate(all="ignore"):
            if library == "LightGBM":
                return lightgbm.from_text(content.decode())._checked()
            parse = json.loads if content[1:2] in b'" \t\r\n' else ubjson.loads
            return xgboost.from_document(parse(content))._checked()
    except InexactError:
        raise
    except _DAMAGE as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ValueError(
            f"{path} is damaged, or was not written by {library}'s save_model: {cause}"
        ) from error
