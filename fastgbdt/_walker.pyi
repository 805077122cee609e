import numpy as np
from numpy.typing import NDArray

from fastgbdt._predictor import Router
from fastgbdt.trees.forest import Forest

class Walker(Router):
    def __init__(
        self,
        forest: Forest,
        n_features: int,
        features: NDArray[np.int32],
        is_category: NDArray[np.bool_],
        node_inputs: NDArray[np.int32],
    ) -> None: ...
    def scores(self, row_limit: int, matrix: object) -> NDArray[np.float64] | None: ...
