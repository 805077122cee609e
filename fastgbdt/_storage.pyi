import numpy as np
from numpy.typing import NDArray

def merge(
    bundle: NDArray[np.uint8], column: NDArray[np.uint8], n_values: int, most_codes: int, n_threads: int
) -> NDArray[np.intp] | None: ...
def fill_tile(
    columns: NDArray[np.uint8 | np.uint16], tile: NDArray[np.uint8 | np.uint16], n_threads: int
) -> None: ...
def crowds(
    columns: NDArray[np.uint8 | np.uint16], segment_size: int, n_threads: int
) -> NDArray[np.int32]: ...
