import numpy as np
from numpy.typing import NDArray

type _Buffers = tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int32]]

def find_slope(sizes: NDArray[np.float64], floor: float, share: float) -> float: ...
def draw_rows(
    gradients: NDArray[np.float64],
    hessians: NDArray[np.float64] | None,
    floor: float,
    slope: float,
    key: int,
    first_row: int,
    room: _Buffers,
    out: _Buffers,
    n_threads: int,
) -> int: ...
