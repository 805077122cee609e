from collections.abc import Sequence
from typing import Any

from numpy.typing import NDArray

class Columns:
    n_rows: int
    n_columns: int
    def __init__(self, values: NDArray[Any] | Sequence[NDArray[Any]]) -> None: ...
