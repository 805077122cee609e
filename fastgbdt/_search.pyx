"""Minimise many convex functions of one variable at once, knowing only their derivatives.

Each call for derivatives is a pass over the rows. So Newton's moves are trusted while they keep halving, and
only a function whose moves do not is bracketed, by probes ever further downhill.
"""

import numpy as np

from libc.math cimport INFINITY, NAN, copysign, fabs
from libc.string cimport memset

from fastgbdt._memory cimport Memory

cdef enum:
    MOST_PASSES = 250

cdef double TOLERANCE = 1e-10  # as a share of the step
cdef double LEAST_STEP = 1e-5  # as a share of the first reach; a smaller one is found no more finely
cdef double LONGEST_SECANT = 1e-3  # as a share of the step, to stand for the curvature there


cdef struct Reaches:
    double first, last
    double bounded_step  # for a function that still falls at the last


cdef struct Search:
    # Steps and slopes are measured downhill from 0.
    double downhill  # 1 or -1
    double low, high  # around the minimum
    double step, slope, curvature  # at the last point that was not a probe
    double earlier_step, earlier_slope
    double last_move, move_before
    double next_step
    bint has_curvature, is_probing, was_newton, is_done


cdef void begin(Search* search, double slope, bint has_curvature, const Reaches* reaches) noexcept:
    memset(search, 0, sizeof(Search))
    search.downhill, search.has_curvature = -1 if slope > 0 else 1, has_curvature
    search.high, search.last_move, search.move_before = INFINITY, reaches.first, INFINITY
    search.step = NAN  # so that there is no secant yet
    search.is_done, search.next_step = not fabs(slope) > 0, 0 if slope == slope else NAN


cdef void take_probe(Search* search, double slope, const Reaches* reaches) noexcept:
    if slope > 0:
        search.high, search.earlier_step, search.earlier_slope = search.next_step, search.next_step, slope
        search.is_probing, search.was_newton, search.last_move, search.move_before = False, False, INFINITY, INFINITY
        propose(search, reaches)
    elif slope <= 0 and search.next_step < reaches.last:
        search.next_step = min(4 * search.next_step, reaches.last)
    else:
        search.is_done, search.next_step = True, reaches.bounded_step


cdef void take_point(Search* search, double slope, double curvature, const Reaches* reaches) noexcept:
    search.earlier_step, search.earlier_slope = search.step, search.slope
    search.step, search.slope, search.curvature = search.next_step, slope, curvature
    if slope < 0:
        search.low = search.step
    elif slope > 0:
        search.high = search.step
    elif slope == 0 and search.high < INFINITY:
        search.is_done = True
        return
    propose(search, reaches)


cdef void propose(Search* search, const Reaches* reaches) noexcept:
    """Newton's or the secant's step stands if it is inside the bracket and the moves are shrinking."""
    cdef double base = search.step - search.earlier_step, secant = (search.slope - search.earlier_slope) / base
    cdef double proposal = search.step - search.slope / (search.curvature if search.has_curvature else secant)
    cdef double longest_move = 0.5 * (search.move_before if search.high < INFINITY else search.last_move)
    cdef bint is_sound = search.low <= proposal <= search.high and fabs(proposal - search.step) <= longest_move
    if not is_sound and search.high == INFINITY:
        search.is_probing, search.next_step = True, reaches.first
        return
    search.next_step = proposal if is_sound else 0.5 * (search.low + search.high)
    cdef double move = fabs(search.next_step - search.step)
    cdef bint is_newton = is_sound and search.has_curvature
    # Newton's next move would shrink at least as much as this one has.
    cdef double error = move * min(1, move / search.last_move) if is_newton and search.was_newton else move
    search.move_before, search.last_move, search.was_newton = search.last_move, move, is_newton
    cdef double size = search.next_step + LEAST_STEP * reaches.first
    search.is_done = not error > TOLERANCE * size
    if search.is_done and is_sound and not is_newton and fabs(base) > LONGEST_SECANT * size:
        search.is_done, search.next_step = False, search.step - copysign(TOLERANCE * size, search.slope)


def find_minima(slopes, Py_ssize_t n_functions, double first_reach, double last_reach, double bounded_step):
    """The step that minimises each function, or `bounded_step` downhill if none is within `last_reach`."""
    cdef Reaches reaches = Reaches(first_reach, last_reach, bounded_step)
    cdef Memory memory = Memory()
    cdef Search* searches = <Search*>memory.zeros(n_functions, sizeof(Search))
    cdef Search* search
    cdef const double[:] slope, curvature
    cdef Py_ssize_t i, n_passes, n_done
    result = np.zeros(n_functions)
    cdef double[::1] steps = result
    for n_passes in range(MOST_PASSES):
        slope, curvature = slopes(result)
        if slope.shape[0] != n_functions or (curvature is not None and curvature.shape[0] != n_functions):
            raise ValueError("A search needs the derivatives of each function.")
        n_done = 0
        for i in range(n_functions):
            search = searches + i
            if n_passes == 0:
                begin(search, slope[i], curvature is not None, &reaches)
            if search.is_done:
                pass
            elif search.is_probing:
                take_probe(search, search.downhill * slope[i], &reaches)
            else:
                take_point(search, search.downhill * slope[i], NAN if curvature is None else curvature[i], &reaches)
            steps[i] = search.downhill * search.next_step + 0.0
            n_done += search.is_done
        if n_done == n_functions:
            break
    return result
