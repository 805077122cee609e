"""Monotonic and interaction constraints, from the user's columns to the trees' features."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.boosting.settings import Settings
from fastgbdt.data.references import find_columns
from fastgbdt.data.schema import Schema
from fastgbdt.losses import Loss

MOST_COLUMNS = {"no_interactions": 1, "pairwise": 2}


@dataclass(frozen=True, eq=False)
class Constraints:
    columns: NDArray[np.int32]  # each feature's
    signs: NDArray[np.int32]  # each feature's: 1 rising, -1 falling, 0 free
    is_monotonic: bool
    most_columns: int  # on one branch; 0 for any number
    groups: NDArray[np.uint8] | None  # (groups, columns): a branch keeps within one group


def read_constraints(settings: Settings, schema: Schema, loss: Loss) -> Constraints:
    names = [column.name for column in schema.columns]
    columns = np.array([feature.column for feature in schema.features], np.int32)
    signs = _read_signs(settings.monotonic_cst, names)
    if signs.any() and loss.link.name == "softmax" and loss.n_outputs > 1:
        raise ValueError("monotonic constraints are not supported for multiclass classification.")
    for position in np.flatnonzero(signs):
        if schema.columns[position].kind == "category":
            raise ValueError(
                "Categorical features cannot have monotonic constraints, "
                f"but column {names[position] or int(position)!r} has one."
            )
    interactions = settings.interaction_cst
    most_columns = MOST_COLUMNS[interactions] if isinstance(interactions, str) else 0
    groups = None if interactions is None or most_columns else _read_groups(interactions, names)
    return Constraints(columns, signs[columns], bool(signs.any()), most_columns, groups)


def _read_signs(monotonic_cst: Any, names: list[Any]) -> NDArray[np.int32]:
    signs = np.zeros(len(names), object)
    if isinstance(monotonic_cst, Mapping):
        signs[find_columns(monotonic_cst, names, "monotonic_cst")] = list(monotonic_cst.values())
    elif monotonic_cst is not None:
        signs = np.asarray(monotonic_cst, object)
    if signs.shape != (len(names),):
        raise ValueError(
            f"monotonic_cst has shape {signs.shape} but the input data X has {len(names)} features."
        )
    for position, sign in enumerate(signs if monotonic_cst is not None else ()):
        if sign not in (-1, 0, 1):
            raise ValueError(
                "monotonic_cst must be an array-like of -1, 0 or 1, "
                f"but column {names[position] or position!r} has {sign!r}."
            )
    return signs.astype(np.int32)


def _read_groups(interaction_cst: Any, names: list[Any]) -> NDArray[np.uint8]:
    """The given groups, then one of all the columns that none names."""
    groups = np.zeros((len(interaction_cst) + 1, len(names)), np.uint8)
    for members, group in zip(groups, interaction_cst, strict=False):
        if isinstance(group, str) or not isinstance(group, Iterable):
            raise ValueError(
                f"Interaction constraints must be a sequence of tuples or lists, got: {interaction_cst!r}."
            )
        members[find_columns(group, names, "interaction_cst")] = True
    groups[-1] = ~groups.any(axis=0)
    return groups
