import numpy as np
from numpy.typing import NDArray

def largest_magnitude(values: NDArray[np.float64], n_threads: int) -> float: ...
def fixed_sums(
    values: NDArray[np.float64], scale: float, labels: NDArray[np.int32] | None, n_labels: int, n_threads: int
) -> NDArray[np.int64]: ...
