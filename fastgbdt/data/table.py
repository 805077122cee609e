"""Features in the form that kernels read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class SparseMatrix(NamedTuple):
    """Compressed rows or columns, with sorted indices and no duplicates. An absent entry is zero."""

    data: NDArray[Any]
    indices: NDArray[np.int32]
    starts: NDArray[np.int64]
    by_row: bool
    absent_is_missing: bool = False  # instead of zero; only prediction and explanation take this


@dataclass(frozen=True)
class Table:
    """One column of numbers a feature, sharing the user's memory wherever it can.

    ``values`` is a 2-D array, one 1-D array a feature, or a sparse matrix. Arrays have any stride and any
    real or boolean type in native byte order. NaN is missing, and a category is its code: 0, 1, 2, ...
    """

    values: NDArray[Any] | tuple[NDArray[Any], ...] | SparseMatrix
    n_rows: int
    n_features: int
    # Gives a column that is derived from these a place to stay, which need not be memory.
    keep: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray
