"""Everything about a set of rows that a loss may look at."""

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _math
from fastgbdt.aliases import Floats
from fastgbdt.parallel.reducer import Reducer

type Labels = NDArray[np.int32]


@dataclass(frozen=True, eq=False)
class Target:
    """Contiguous arrays whose last axis runs over rows."""

    y: NDArray[np.float64]  # (rows,), or (targets, rows); a class is its number
    weights: NDArray[np.float64] | None = None
    offset: NDArray[np.float64] | None = None  # (outputs, rows), a fixed part of the raw score
    groups: NDArray[np.int32] | None = None  # codes from 0, in any order
    event: NDArray[np.bool_] | None = None

    @property
    def n_rows(self) -> int:
        return int(self.y.shape[-1])

    def take(self, rows: NDArray[np.int32]) -> Target:
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return Target(
            **{name: array.take(rows, axis=-1) for name, array in arrays.items() if array is not None}
        )


def typical_weight(weights: Floats | None, reducer: Reducer) -> float:
    """What one row weighs, for the limits and penalties that are counted in rows. No weight may be zero."""
    if weights is None or not reducer.any((weights != weights.round()).any()):
        return 1.0  # whole weights count rows
    # The geometric mean, which a few huge weights do not move.
    mean_log = reducer.total(_math.log(weights)) / reducer.count(len(weights))
    return float(_math.exp(np.array([mean_log]))[0])
