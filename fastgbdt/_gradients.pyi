from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

_Floats: TypeAlias = NDArray[np.float64]

class Gradients:
    n_outputs: int
    n_rows: int
    has_hessians: bool
    def refresh(self, n_threads: int) -> None: ...
    def write(
        self, first_output: int, gradients: _Floats, hessians: _Floats | None, n_threads: int
    ) -> None: ...

class StoredGradients(Gradients):
    def __init__(
        self, gradients: _Floats, hessians: _Floats | None, update: Callable[[], None] | None = None
    ) -> None: ...

class FormulaGradients(Gradients):
    def __init__(
        self,
        y: _Floats,
        weights: _Floats | None,
        scores: _Floats,
        has_hessians: bool,
        formula: Formula,
        parameters: _Floats,
        /,
    ) -> None: ...

class MovedGradients(FormulaGradients):
    def __init__(
        self,
        y: _Floats,
        weights: _Floats | None,
        scores: _Floats,
        has_hessians: bool,
        formula: Formula,
        parameters: _Floats,
        steps: _Floats,
        leaves: NDArray[np.int32] | None,
        unit: _Floats | None,
        /,
    ) -> None: ...

class SoftmaxGradients(Gradients):
    def __init__(
        self, y: _Floats, weights: _Floats | None, scores: _Floats, has_hessians: bool, /
    ) -> None: ...

class Formula:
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

def fill_softmax_values(
    y: _Floats, weights: _Floats | None, scores: _Floats, values: _Floats, n_threads: int
) -> None: ...
