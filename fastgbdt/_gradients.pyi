from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]

class Formula:
    def fill_gradients(
        self,
        y: _Floats,
        weights: _Floats | None,
        parameters: _Floats,
        scores: _Floats,
        gradients: _Floats,
        hessians: _Floats | None,
        n_threads: int,
    ) -> None: ...
    def fill_values(
        self,
        y: _Floats,
        weights: _Floats | None,
        parameters: _Floats,
        scores: _Floats,
        values: _Floats,
        n_threads: int,
    ) -> None: ...

FORMULAS: dict[str, Formula]

def fill_softmax_gradients(
    y: _Floats,
    weights: _Floats | None,
    scores: _Floats,
    gradients: _Floats,
    hessians: _Floats | None,
    n_threads: int,
) -> None: ...
def fill_softmax_values(
    y: _Floats, weights: _Floats | None, scores: _Floats, values: _Floats, n_threads: int
) -> None: ...
