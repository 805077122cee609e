import numpy as np
from numpy.typing import NDArray

def draw_rows(
    gradients: NDArray[np.float64],
    hessians: NDArray[np.float64] | None,
    floor: float,
    slope: float,
    key: int,
    first_row: int,
    buffers: tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int32]],
    n_threads: int,
) -> int: ...
