from typing import Any

import numpy as np
from numpy.typing import NDArray

FEATURE: np.dtype[Any]
NODE: np.dtype[Any]

def add_leaf_values(
    scores: NDArray[np.float64], leaves: NDArray[np.int32], values: NDArray[np.float64], n_threads: int
) -> None: ...
