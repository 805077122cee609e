from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]

class Queries:
    def __init__(
        self,
        order: NDArray[np.int32],
        starts: NDArray[np.int64],
        gains: _Floats,
        discounts: _Floats,
        n_threads: int,
    ) -> None: ...
    def discounted_gains(self, scores: _Floats) -> _Floats: ...
    def fill_gradients(
        self,
        anchors: _Floats,
        scores: _Floats | None,
        weights: _Floats,
        dampers: _Floats,
        gradients: _Floats,
        hessians: _Floats,
    ) -> None: ...
