"""Arrays that start at an odd address, as views of files and messages do. `make test-full` traps misreads."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from tasks import task


def unaligned(array):
    moved = np.frombuffer(bytearray(b"\0" + array.tobytes()), array.dtype, offset=1).reshape(array.shape)
    assert array.itemsize == 1 or not moved.flags.aligned
    return moved


def as_sparse(layout, X, move):
    matrix = layout(X)
    matrix.data, matrix.indices = move(matrix.data), move(matrix.indices)
    matrix.indptr = move(matrix.indptr.astype(np.int64))
    return matrix


def as_columns(X, move):
    return {"code": move(X[:, 0].astype(np.int64))} | {f"x{i}": move(X[:, i]) for i in range(1, X.shape[1])}


FORMS = {
    "array": lambda X, move: move(X),
    "csr": lambda X, move: as_sparse(sparse.csr_array, X, move),
    "csc": lambda X, move: as_sparse(sparse.csc_array, X, move),
    "pandas": lambda X, move: pd.DataFrame(as_columns(X, move), copy=False),
    "pyarrow": lambda X, move: pa.table(as_columns(X, move)),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["huber", "multiclass", "lambdarank", "cox"])
def test_they_give_what_aligned_arrays_do(name, form):
    results = []
    for move in (np.copy, unaligned):
        estimator, arguments = task(name, max_iter=2, categorical_features=[0])
        X = arguments.pop("X")
        X[:, 0] = np.round(3 * X[:, 0] + 3)
        arguments["sample_weight"] = 1.0 + np.arange(len(X)) % 2
        table = FORMS[form](X, move)
        model = estimator.fit(table, **{key: move(value) for key, value in arguments.items()}).model_
        results.append([model.decision_function(table), model.decision_function(move(X[:1]))])
        results[-1].append(model.shap_values(table))
    for aligned, moved in zip(*results, strict=True):
        assert_array_equal(*(each.toarray() if sparse.issparse(each) else each for each in (aligned, moved)))
