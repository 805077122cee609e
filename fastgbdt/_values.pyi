from typing import Any

import numpy as np
from numpy.typing import NDArray

def constrain_values(
    tree: NDArray[Any], leaf_values: NDArray[np.float64], signs: NDArray[np.int32]
) -> NDArray[np.float64]: ...
