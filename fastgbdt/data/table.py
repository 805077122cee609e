"""Features in the form that kernels read."""

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy import ndarray  # Python does not cache look-ups in NumPy's module
from numpy.typing import NDArray

_OPENED = ("Files", "StoredTable")


class SparseMatrix(NamedTuple):
    """Compressed rows or columns, with sorted indices and no duplicates. An absent entry is zero."""

    data: NDArray[Any]
    indices: NDArray[np.int32]
    starts: NDArray[np.int64]
    by_row: bool
    absent_is_missing: bool = False  # instead of zero; only prediction and explanation take this


@dataclass(frozen=True)
class Unread:
    """A column that stays on disk. All those of a table share one ``read``."""

    read: Callable[[Sequence[int]], Iterator[Sequence[NDArray[Any]]]]  # some columns, batch after batch
    position: int

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.concatenate([values for (values,) in self.read([self.position])], dtype=dtype)


def is_lazy(X: Any) -> bool:
    """Whether ``X`` is a Dask collection."""
    return type(X) is not ndarray and hasattr(X, "__dask_graph__")


def is_stored(X: Any) -> bool:
    """Whether ``X`` is a path, a pyarrow dataset, or either once opened. Nothing is imported to tell."""
    return (
        isinstance(X, str | os.PathLike) or type(X).__name__ in _OPENED or hasattr(type(X), "get_fragments")
    )


@dataclass(frozen=True)
class Table:
    """One column of numbers a feature, sharing the user's memory wherever it can.

    ``values`` is a 2-D array, one 1-D array a feature, or a sparse matrix. Arrays have any stride and any
    real or boolean type in native byte order. NaN is missing, and a category is its code: 0, 1, 2, ...
    In training, some of the 1-D arrays may be ``Unread``, and kernels then take ``batches``.
    """

    values: NDArray[Any] | tuple[Any, ...] | SparseMatrix
    n_rows: int
    n_features: int
    # Gives a column that is derived from these a place to stay, which need not be memory.
    keep: Callable[[NDArray[Any]], NDArray[Any]] = np.asarray

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_rows, self.n_features

    @property
    def is_streamed(self) -> bool:
        return type(self.values) is tuple and any(isinstance(column, Unread) for column in self.values)

    def batches(self, features: Sequence[int]) -> Iterator[tuple[slice, Table]]:
        """Runs of a streamed table's rows, in one pass. Columns other than ``features`` may be blank."""
        columns = list(self.values)
        unread = [feature for feature in features if isinstance(columns[feature], Unread)]
        if unread:
            batches = columns[unread[0]].read([columns[feature].position for feature in unread])
        stop = 0
        for arrays in batches if unread else [[]]:
            run = slice(stop, stop := stop + (len(arrays[0]) if unread else self.n_rows))
            blank = np.broadcast_to(np.float32(np.nan), run.stop - run.start)
            values = [blank if isinstance(column, Unread) else column[run] for column in columns]
            for feature, array in zip(unread, arrays, strict=True):
                values[feature] = array
            yield run, Table(tuple(values), len(blank), self.n_features)
        if stop != self.n_rows:  # bins that were never written would send a kernel out of bounds
            raise ValueError(f"The files had {self.n_rows:,} rows, and now have {stop:,}.")
