from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.aliases import Floats

def find_fault(
    nodes: NDArray[Any], values: Floats, starts: NDArray[np.int64], n_features: int, n_words: int
) -> str: ...
