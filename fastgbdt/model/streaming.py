"""Answer for the rows of files, a batch at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.schema import Column, Schema
from fastgbdt.data.stored import StoredTable


def open_rows(X: Any, schema: Schema, *arguments: Any) -> tuple[Any, ...]:
    """The model's columns in ``X``, then ``arguments`` with the values of the columns that they name."""
    if not isinstance(X, StoredTable):
        files = StoredTable.open(X).files.with_empty_rows()  # a row that is all missing has an answer too
        X = StoredTable(files, files.names)
    named = X.find_named(arguments)
    X = X.like([Column(name) for name in named])
    return X.without(named, schema.columns).narrowed(schema.columns), *X.read_named(arguments)


def by_batches(X: StoredTable, answer: Callable[[Any, slice], NDArray[Any]]) -> NDArray[Any]:
    """Join the answers for each batch, which is given with its place among the rows."""
    answers, start = [], 0
    for batch in X.batches():
        answers.append(answer(batch, slice(start, start + len(batch))))
        start += len(batch)
    joined = np.empty((start, *answers[0].shape[1:]), answers[0].dtype)
    # Each is let go as it is copied, since SHAP values can take as much memory as the table would.
    while answers:
        start -= len(answers[-1])
        joined[start : start + len(answers[-1])] = answers[-1]
        answers.pop()
    return joined
