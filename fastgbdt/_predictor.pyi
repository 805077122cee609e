from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.table import Table

class Router:
    row_cost: float
    def run(self, table: Table, out: NDArray[Any], from_baseline: bool, n_threads: int) -> None: ...

def order_keys(values: NDArray[np.float64]) -> NDArray[np.uint64]: ...
def number_inputs(
    features: NDArray[np.int32], set_sizes: NDArray[np.int32], n_features: int
) -> tuple[NDArray[np.int64], NDArray[np.int32]]: ...
def best_classes(scores: NDArray[np.float64], is_binary: bool) -> NDArray[np.intp]: ...
