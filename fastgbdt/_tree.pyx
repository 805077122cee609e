"""A growing tree as a NumPy array of nodes, and adding its values to scores."""

import numpy as np

from cython.parallel cimport prange
from libc.stdint cimport int32_t

from fastgbdt._memory cimport Memory
from fastgbdt._platform cimport useful_threads

cdef enum:
    ROWS_PER_THREAD = 16384

FEATURE = np.dtype(
    [("first_cell", "i8"), ("n_cells", "i4"), ("n_bins", "i4"), ("zero_bin", "i4"), ("is_categorical", "i4")]
)
NODE = np.dtype([
    ("gain", "f8"), ("left_sums", "f8", 3), ("feature", "i4"), ("bin", "i4"), ("missing_left", "i4"),
    ("is_categorical", "i4"), ("categories", "u4", CATEGORY_WORDS),
    ("gradient", "f8"), ("hessian", "f8"), ("count", "f8"), ("cover", "f8"), ("value", "f8"),
    ("lower", "f8"), ("upper", "f8"), ("left", "i4"), ("parent", "i4"), ("depth", "i4"), ("slot", "i4"),
])
assert FEATURE.itemsize == sizeof(Feature) and NODE.itemsize == sizeof(Node)


cdef Node* nodes_of(tree) except NULL:
    # A typed view would parse the record's format on every call, which takes longer than a small tree.
    if tree.dtype is not NODE and tree.dtype != NODE:
        raise TypeError("A tree is an array of dtype NODE.")
    return <Node*>Memory().hold(tree)


def add_leaf_values(double[::1] scores, const int32_t[::1] leaves, const double[::1] values, int n_threads):
    """scores += values[leaves]"""
    cdef Py_ssize_t row, n = scores.shape[0]
    for row in prange(n, nogil=True, num_threads=useful_threads(n // ROWS_PER_THREAD, n_threads), schedule="static"):
        scores[row] += values[leaves[row]]
