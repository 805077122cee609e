"""What a model knows of its input: the user's columns, and the features that the trees see."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Kind = Literal["number", "category", "timestamp", "zoned timestamp", "duration"]


@dataclass(frozen=True, eq=False)
class Column:
    """One of the user's columns. A time is a number of microseconds, from 1970 for a timestamp."""

    name: str | int | None = None
    kind: Kind = "number"
    # Distinct values, text (dtype object) or numbers. A value's position is its code.
    categories: NDArray[Any] | None = None
    # Training saw no value, so it knows nothing of the type and prediction accepts any.
    all_missing: bool = False
    # `categorical_features` names it. Only training asks, so files do not keep this.
    is_marked: bool = False


@dataclass(frozen=True, eq=False)
class Feature:
    """What a tree splits on: a column as it is, or a number looked up by the column's category."""

    column: int
    # Above 0, the values are codes below this number, and splits send a set of them left.
    n_categories: int = 0
    # One number a category, then one for missing and unseen values.
    lookup: NDArray[np.float64] | None = None


@dataclass(frozen=True, eq=False)
class Schema:
    """Columns keep the user's order. A tree's feature numbers are positions in ``features``."""

    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    # An entry that a sparse matrix lacks is missing instead of zero, as in a model from XGBoost.
    absent_is_missing: bool = False
