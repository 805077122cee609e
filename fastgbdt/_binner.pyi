import numpy as np
from numpy.typing import NDArray

from fastgbdt._columns import Columns

def gather(
    table: Columns,
    features: NDArray[np.int32],
    rows: NDArray[np.int32],
    n_threads: int,
    out: NDArray[np.float64],
) -> None: ...
def tally(
    ordered: NDArray[np.float64], weights: NDArray[np.int64] | None, masses_array: NDArray[np.int64]
) -> tuple[NDArray[np.float64], NDArray[np.int64]]: ...
def cut_points(
    values: NDArray[np.float64], masses: NDArray[np.int64], max_bins: int, least_mass: float
) -> NDArray[np.float64]: ...

class Ranker:
    def __init__(
        self,
        table: Columns,
        features: NDArray[np.int32],
        rows: NDArray[np.int32] | None,
        points: NDArray[np.float64],
        starts: NDArray[np.int64],
    ) -> None: ...

def fill_bins(
    edges: Ranker, out: NDArray[np.uint8 | np.uint16], start: int, stop: int, n_threads: int
) -> None: ...
def bin_entries(
    values: Columns,
    firsts: NDArray[np.int64],
    starts: NDArray[np.int64],
    edges: NDArray[np.float64],
    edge_starts: NDArray[np.int64],
    n_threads: int,
) -> NDArray[np.uint16]: ...
