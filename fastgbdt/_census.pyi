import numpy as np
from numpy.typing import NDArray

from fastgbdt._columns import Columns

def few_values(
    table: Columns, features: NDArray[np.int32], rows: NDArray[np.int32] | None, limit: int, n_threads: int
) -> list[NDArray[np.float64] | None]: ...
