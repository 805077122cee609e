import numpy as np
from numpy.typing import NDArray

from fastgbdt.parallel.reducer import Reducer

class Selection:
    def __init__(
        self,
        values: NDArray[np.float64],
        weights: NDArray[np.float64] | None,
        labels: NDArray[np.int32],
        n_labels: int,
        largest: float,
        n_global: int,
        n_threads: int,
    ) -> None: ...
    def quantiles(self, shares: NDArray[np.float64], reducer: Reducer) -> NDArray[np.float64]: ...
