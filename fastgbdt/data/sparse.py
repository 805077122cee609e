"""SciPy's sparse matrices and arrays, read without making them dense."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastgbdt.data.arrays import native, packed, read_array
from fastgbdt.data.table import SparseMatrix


def read_sparse(matrix: Any) -> SparseMatrix:
    """Compressed columns stay so; any other format becomes compressed rows."""
    read_array(np.empty(0, matrix.dtype), "X")
    matrix = matrix if matrix.format == "csc" else matrix.tocsr()
    # A new wrapper of the same arrays: SciPy caches what it knows of their order, and checks change it.
    matrix = type(matrix)((native(matrix.data), matrix.indices, matrix.indptr), shape=matrix.shape)
    matrix.check_format(full_check=True)
    if (np.diff(matrix.indptr) < 0).any():
        raise ValueError("X is a sparse matrix whose index pointers decrease.")
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    return SparseMatrix(
        packed(matrix.data),
        packed(matrix.indices, np.int32),
        packed(matrix.indptr, np.int64),
        matrix.format == "csr",
    )


def as_scipy(matrix: SparseMatrix, shape: tuple[int, int], dtype: DTypeLike = np.float64) -> Any:
    from scipy import sparse

    layout = sparse.csr_array if matrix.by_row else sparse.csc_array
    # SciPy would widen the indices to match the starts.
    starts = matrix.starts.astype(np.int32 if matrix.starts[-1] < 2**31 else np.int64)
    return layout((matrix.data.astype(dtype, copy=False), matrix.indices, starts), shape=shape)


def dense_column(matrix: SparseMatrix, n_rows: int, position: int) -> NDArray[Any]:
    column = np.full(n_rows, np.nan) if matrix.absent_is_missing else np.zeros(n_rows, matrix.data.dtype)
    if matrix.by_row:
        entries = np.flatnonzero(matrix.indices == position)
        column[np.searchsorted(matrix.starts, entries, side="right") - 1] = matrix.data[entries]
    else:
        stored = slice(*matrix.starts[position : position + 2])
        column[matrix.indices[stored]] = matrix.data[stored]
    return column


def combine(
    matrix: SparseMatrix, shape: tuple[int, int], parts: Sequence[int | NDArray[Any]]
) -> SparseMatrix:
    """A matrix whose columns are ``parts``: positions in ``matrix``, or dense arrays."""
    from scipy import sparse

    blocks = [as_scipy(matrix, shape, matrix.data.dtype).tocsc()]
    order = []
    for part in parts:
        order.append(part if isinstance(part, int) else shape[1] + len(blocks) - 1)
        if not isinstance(part, int):
            rows = np.flatnonzero(part == part if matrix.absent_is_missing else part)
            blocks.append(sparse.csc_array((part[rows], rows, [0, len(rows)]), shape=(shape[0], 1)))
    combined = read_sparse(sparse.hstack(blocks, format="csc")[:, order])
    return combined._replace(absent_is_missing=matrix.absent_is_missing)


def to_dense(matrix: Any, absent_is_missing: bool) -> NDArray[np.float64]:
    """A SciPy matrix that has no duplicates, in column-major order."""
    dense, entries = np.full(matrix.shape, np.nan if absent_is_missing else 0.0, order="F"), matrix.tocoo()
    dense[entries.row, entries.col] = entries.data
    return dense
