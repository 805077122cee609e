"""Conformal intervals: the prediction, plus and minus a calibrated multiple of the row's expected error."""

import math
import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

# Among a model's extras.
ERROR_MODEL = "interval_error_model"  # the file of a model that predicts the size of a row's error
ERROR_RATIOS = "interval_error_ratios"  # for each calibration row, its error over that prediction, sorted
# Among the error model's parameters.
OFFSET_POWER = "offset_power"  # errors grow as this power of the exposure, which is exp(offset)


def error_model_bytes(extras: Mapping[str, NDArray[Any]]) -> bytes:
    if ERROR_MODEL not in extras or ERROR_RATIOS not in extras:
        raise ValueError(
            "This model has no held-out errors to build intervals from. They need a regression with one "
            "output and at least 50 rows, fitted afresh with early_stopping='auto' or True, or with X_val."
        )
    return extras[ERROR_MODEL].tobytes()


def offset_power(parameters: Mapping[str, Any]) -> float:
    power = parameters.get(OFFSET_POWER, 0.0)
    if type(power) is not float or not 0 <= power <= 1:
        raise ValueError(f"The model's {OFFSET_POWER} must be a number from 0 to 1.")
    return power


def find_multiple(ratios: NDArray[Any], coverage: float) -> float:
    """The ratio that a new row stays within with a chance of at least ``coverage``."""
    if isinstance(coverage, bool) or not isinstance(coverage, numbers.Real) or not 0 < coverage < 1:
        raise ValueError(f"coverage must be a number between 0 and 1, not {coverage!r}.")
    if ratios.dtype != np.float64 or ratios.ndim != 1 or not (np.diff(ratios, prepend=0) >= 0).all():
        raise ValueError("The model's calibration errors are not sizes in rising order.")
    rank = math.ceil(coverage * (len(ratios) + 1))
    if rank <= len(ratios):
        return float(ratios[rank - 1])
    warnings.warn(
        f"{len(ratios)} calibration rows are too few for coverage={coverage}, so the intervals are "
        "unbounded. Lower coverage, or hold out more rows.",
        stacklevel=3,
    )
    return math.inf
