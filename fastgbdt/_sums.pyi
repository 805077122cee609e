import numpy as np
from numpy.typing import NDArray

from fastgbdt._gradients import Gradients

def largest_magnitude(values: NDArray[np.float64], n_threads: int) -> float: ...
def largest_by_label(
    values: NDArray[np.float64], labels: NDArray[np.int32], n_labels: int
) -> NDArray[np.float64]: ...
def fixed_sums(
    values: NDArray[np.float64], scale: float, labels: NDArray[np.int32] | None, n_labels: int, n_threads: int
) -> NDArray[np.int64]: ...
def derivative_sums(
    source: Gradients,
    scales: NDArray[np.float64],
    labels: NDArray[np.int32] | None,
    n_labels: int,
    n_threads: int,
) -> tuple[NDArray[np.int64], NDArray[np.float64]]: ...
def take(values: NDArray[np.float64], labels: NDArray[np.int32], n_threads: int) -> NDArray[np.float64]: ...
