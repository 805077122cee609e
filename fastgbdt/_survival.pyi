from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]

def top_scores(scores: _Floats, periods: NDArray[np.int32], n_periods: int) -> _Floats: ...
def relative_risks(
    scores: _Floats, weights: _Floats, periods: NDArray[np.int32], tops: _Floats
) -> _Floats: ...
def accumulate(leaving: _Floats, events: _Floats, tops: _Floats) -> tuple[_Floats, _Floats]: ...
def count_concordant(
    times: _Floats, events: NDArray[np.uint8], weights: _Floats, ranks: NDArray[np.int32], n_ranks: int
) -> tuple[float, float]: ...
