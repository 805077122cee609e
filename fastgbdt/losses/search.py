"""The best step for each leaf, and the bound on it where the loss has no minimum."""

from collections.abc import Callable

import numpy as np

from fastgbdt import _math, _search
from fastgbdt.aliases import Floats

# How far a score on a logarithmic scale is searched, and how far it moves if the loss still falls there.
FIRST_REACH, LAST_REACH = 4.0, 64.0
BOUNDED_STEP = 5.0

# Given a step for each function, returns their slopes there, and their curvatures if known.
type Slopes = Callable[[Floats], tuple[Floats, Floats | None]]


def find_minima(slopes: Slopes, n_functions: int, first_reach: float, last_reach: float) -> Floats:
    """The step that minimises each function, or a bounded step downhill if none is within ``last_reach``."""
    return _search.find_minima(slopes, n_functions, first_reach, last_reach, BOUNDED_STEP)


def balance(rising: Floats, falling: Floats) -> Floats:
    """The step at which rising * exp(step) equals falling, or a bounded one if either is 0."""
    has_minimum = (rising > 0) & (falling > 0)
    logs = _math.log(np.where(has_minimum, (rising, falling), 1.0))
    return np.where(has_minimum, logs[1] - logs[0], BOUNDED_STEP * np.sign(falling - rising))
