from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from fastgbdt.aliases import Floats

class Gradients:
    n_outputs: int
    n_rows: int
    has_hessians: bool
    def refresh(self, n_threads: int) -> None: ...
    def write(
        self, first_output: int, gradients: Floats, hessians: Floats | None, n_threads: int
    ) -> None: ...

class StoredGradients(Gradients):
    def __init__(
        self, gradients: Floats, hessians: Floats | None, update: Callable[[], None] | None = None
    ) -> None: ...

class FormulaGradients(Gradients):
    def __init__(
        self,
        y: Floats,
        weights: Floats | None,
        scores: Floats,
        has_hessians: bool,
        formula: Formula,
        parameters: Floats,
        /,
    ) -> None: ...

class MovedGradients(FormulaGradients):
    def __init__(
        self,
        y: Floats,
        weights: Floats | None,
        scores: Floats,
        has_hessians: bool,
        formula: Formula,
        parameters: Floats,
        steps: Floats,
        leaves: NDArray[np.int32] | None,
        unit: Floats | None,
        /,
    ) -> None: ...

class SoftmaxGradients(Gradients):
    def __init__(self, y: Floats, weights: Floats | None, scores: Floats, has_hessians: bool, /) -> None: ...

class Formula:
    def fill_values(
        self,
        y: Floats,
        weights: Floats | None,
        parameters: Floats,
        scores: Floats,
        values: Floats,
        n_threads: int,
    ) -> None: ...

FORMULAS: dict[str, Formula]

def fill_softmax_values(
    y: Floats, weights: Floats | None, scores: Floats, values: Floats, n_threads: int
) -> None: ...
