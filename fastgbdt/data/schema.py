"""What a model knows of its input: the user's columns, and the features that the trees see."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

type Kind = Literal["number", "category", "timestamp", "zoned timestamp", "duration"]
TIMESTAMPS = ("timestamp", "zoned timestamp")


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
class Pair:
    """Two columns of categories, taken as one whose categories are the combinations that training saw."""

    first: int
    second: int
    keys: NDArray[np.int64]  # of `pair_keys`, in rising order. A key's position is its code


def pair_keys(first: NDArray[Any], n_first: int, second: NDArray[Any], n_second: int) -> NDArray[np.int64]:
    """One number for two codes. The code for missing is the number of categories, or -1."""
    return np.asarray(np.ravel_multi_index((first, second), (n_first + 1, n_second + 1), "wrap"), np.int64)


@dataclass(frozen=True, eq=False)
class Feature:
    """What a tree splits on: a column as it is, a number looked up by its category, or part of its date."""

    column: int  # pairs are numbered on from the last column
    # Above 0, the values are codes below this number, and splits send a set of them left.
    n_categories: int = 0
    # One number a category, then one for missing and unseen values.
    lookup: NDArray[np.float64] | None = None
    calendar: str | None = None  # one of `calendar.CYCLES`


@dataclass(frozen=True, eq=False)
class Schema:
    """Columns keep the user's order. A tree's feature numbers are positions in ``features``."""

    columns: tuple[Column, ...]
    features: tuple[Feature, ...]
    # An entry that a sparse matrix lacks is missing instead of zero, as in a model from XGBoost.
    absent_is_missing: bool = False
    pairs: tuple[Pair, ...] = ()

    def pair_of(self, feature: Feature) -> Pair | None:
        return self.pairs[feature.column - len(self.columns)] if feature.column >= len(self.columns) else None

    def columns_of(self, feature: Feature) -> tuple[int, ...]:
        """The one or two of the user's columns that a feature comes from."""
        pair = self.pair_of(feature)
        return (feature.column,) if pair is None else (pair.first, pair.second)

    def count_categories(self, position: int) -> int:
        categories = self.columns[position].categories
        return 0 if categories is None else len(categories)
