from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._team import Team
from fastgbdt.bins.table import BinnedTable

class Partition:
    binned: BinnedTable
    leaves: NDArray[np.int32]
    n_rows: int
    most_nodes: int
    segment_size: int
    def __init__(self, binned: BinnedTable, most_nodes: int, team: Team) -> None: ...
    def route(self, tree: NDArray[Any]) -> None: ...
