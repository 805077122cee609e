import numpy as np
from numpy.typing import NDArray

from fastgbdt._columns import Columns
from fastgbdt.trees.forest import Forest

class Splits:
    depths: NDArray[np.int32]
    def __init__(
        self,
        forest: Forest,
        inputs: NDArray[np.int32],
        players: NDArray[np.int32],
        columns: NDArray[np.int64],
    ) -> None: ...
    def leaf_chances(self) -> NDArray[np.float64]: ...
    def explain(
        self,
        source: Columns,
        features: NDArray[np.int64],
        start: int,
        rules: tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]],
        out: NDArray[np.float64],
        pairs: bool,
        n_threads: int,
    ) -> None: ...
