"""Minimise many convex functions of one variable at once, knowing only their derivatives."""

from collections.abc import Callable

import numpy as np

from fastgbdt import _math
from fastgbdt.aliases import Floats

# How far a score on a logarithmic scale is searched, and how far it moves if the loss still falls there.
FIRST_REACH, LAST_REACH = 4.0, 64.0
BOUNDED_STEP = 5.0

_TOLERANCE = 1e-10  # as a share of the step
_LEAST_STEP = 1e-5  # as a share of the first reach; a smaller one is found no more finely
_MOST_ITERATIONS = 200

# Given a step for each function, returns their slopes there, and their curvatures if known.
type Slopes = Callable[[Floats], tuple[Floats, Floats | None]]


def find_minima(slopes: Slopes, n_functions: int, first_reach: float, last_reach: float) -> Floats:
    """The step that minimises each function, or a bounded step downhill if none is within ``last_reach``."""
    steps = np.zeros(n_functions)
    slope, curvature = slopes(steps)
    downhill = -np.sign(slope)
    far, far_slope = _bracket(slopes, downhill, first_reach, last_reach)
    has_minimum = far_slope * downhill > 0
    searching = has_minimum.copy()
    low, high = np.minimum(far, 0.0), np.maximum(far, 0.0)
    earlier_steps, earlier_slope = far, far_slope
    last_move = move_before = np.full(n_functions, np.inf)
    for _ in range(_MOST_ITERATIONS):
        with np.errstate(all="ignore"):
            secant = (slope - earlier_slope) / (steps - earlier_steps)
            proposal = steps - slope / (secant if curvature is None else curvature)
        # Newton's or the secant's step stands if it is inside the bracket and the moves are shrinking.
        is_sound = (low <= proposal) & (proposal <= high) & (abs(proposal - steps) <= 0.5 * move_before)
        proposal = np.where(searching, np.where(is_sound, proposal, 0.5 * (low + high)), steps)
        move_before, last_move = last_move, abs(proposal - steps)
        earlier_steps, earlier_slope, steps = steps, slope, proposal
        searching &= last_move > _TOLERANCE * (abs(steps) + _LEAST_STEP * first_reach)
        if not searching.any():
            break
        slope, curvature = slopes(steps)
        low, high = np.where(slope <= 0, steps, low), np.where(slope >= 0, steps, high)
    return np.where(has_minimum, steps, BOUNDED_STEP * downhill + 0.0)


def find_minimum(slopes: Slopes, first_reach: float, last_reach: float) -> float:
    """As ``find_minima`` for one function. While Newton's moves keep halving, it needs no bracket."""
    step, last_move = 0.0, first_reach
    for iteration in range(_MOST_ITERATIONS):
        slope, curvature = slopes(np.array([step]))
        if curvature is None or not 2 * abs(slope[0]) < last_move * curvature[0]:
            break
        move = float(slope[0] / curvature[0])
        # The next move would shrink at least as much as this one has.
        step, error = step - move, abs(move) * (abs(move) / last_move if iteration else 1.0)
        if error <= _TOLERANCE * (abs(step) + _LEAST_STEP * first_reach):
            return step
        last_move = abs(move)
    return float(find_minima(slopes, 1, first_reach, last_reach)[0])


def _bracket(slopes: Slopes, downhill: Floats, reach: float, last_reach: float) -> tuple[Floats, Floats]:
    """Go ever further downhill until each slope turns. Returns the steps reached and the slopes there."""
    steps = downhill * reach
    while True:
        slope = slopes(steps)[0]
        is_falling = (slope * downhill <= 0) & (downhill != 0)
        if reach >= last_reach or not is_falling.any():
            return steps, slope
        reach = min(4 * reach, last_reach)
        steps = np.where(is_falling, downhill * reach, steps)


def balance(rising: Floats, falling: Floats) -> Floats:
    """The step at which rising * exp(step) equals falling, or a bounded one if either is 0."""
    has_minimum = (rising > 0) & (falling > 0)
    logs = _math.log(np.where(has_minimum, (rising, falling), 1.0))
    return np.where(has_minimum, logs[1] - logs[0], BOUNDED_STEP * np.sign(falling - rising))
