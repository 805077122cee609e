"""Short ways to take a table through training's reader and prediction's."""

import numpy as np
from scipy import sparse

from fastgbdt.data.features import Wishes, derive_features
from fastgbdt.data.inference import read_training
from fastgbdt.data.reading import Reader
from fastgbdt.data.table import SparseMatrix
from fastgbdt.parallel.reducer import ALONE


def as_matrix(table):
    """A table's features as a float64 matrix."""
    values = table.values
    if isinstance(values, SparseMatrix):
        layout = sparse.csr_array if values.by_row else sparse.csc_array
        values = layout(values[:3], shape=(table.n_rows, table.n_features)).toarray()
    elif isinstance(values, tuple):
        assert all(column.dtype.kind in "biuf" and column.dtype.isnative for column in values)
        values = np.array(values, np.float64).T
    assert values.shape == (table.n_rows, table.n_features)
    return values.astype(np.float64)


def prepare(
    X, y=None, marked="from_dtype", rows=None, groups=None, weights=None, reducer=ALONE, n_threads=1, **wishes
):
    """The schema and features of a fit of squared error to `y`, whose first score is zero."""
    columns, table = read_training(X, marked, rows, reducer, n_threads)

    def signal():
        hessians = np.ones_like(y) if weights is None else weights
        return np.atleast_2d(-y * hessians), np.atleast_2d(hessians)

    schema, table = derive_features(
        columns, table, rows, signal, Wishes(**wishes), groups, 0, reducer, n_threads
    )
    return schema, as_matrix(table)


def reread(training, new, marked="from_dtype"):
    """The features of `new` under the schema of `training`."""
    return as_matrix(Reader(prepare(training, marked=marked)[0]).read(new))
