import numpy as np
from numpy.typing import NDArray

from fastgbdt.aliases import Floats

class Queries:
    def __init__(
        self,
        order: NDArray[np.int32],
        starts: NDArray[np.int64],
        gains: Floats,
        discounts: Floats,
        n_threads: int,
    ) -> None: ...
    def discounted_gains(self, scores: Floats) -> Floats: ...
    def fill_gradients(
        self,
        anchors: Floats,
        scores: Floats | None,
        weights: Floats,
        dampers: Floats,
        gradients: Floats,
        hessians: Floats,
    ) -> None: ...
