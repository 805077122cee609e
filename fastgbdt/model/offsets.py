"""The part of a raw score that the user supplies."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _math


def read_offset(
    X: Any, offset: Any, exposure: Any, link_name: str, n_outputs: int, suffix: str = ""
) -> NDArray[np.float64] | None:
    """``offset`` plus the log of ``exposure``, shaped (outputs, rows). Errors add ``suffix`` to the names."""
    if offset is None and exposure is None:
        return None
    from fastgbdt.data import targets  # with the reducer that it brings, a fifth of the time to load a model

    total = None
    if offset is not None:
        total = targets.read_offset(offset, X, f"offset{suffix}")
        if len(total) != n_outputs and (len(total) != 1 or link_name == "softmax"):
            raise ValueError(
                f"offset{suffix} must have {n_outputs} column(s), one an output, not {len(total)}."
            )
    if exposure is not None:
        if link_name != "log":
            raise ValueError(
                f"exposure{suffix} multiplies the prediction, so it needs a loss with a log link, such as "
                f"'poisson'. This loss has the {link_name} link: pass offset{suffix} to add to its raw score."
            )
        log_exposure = _math.log(targets.read_exposure(exposure, X, f"exposure{suffix}"))[None]
        total = log_exposure if total is None else total + log_exposure
    assert total is not None
    return np.repeat(total, n_outputs // len(total), axis=0)
