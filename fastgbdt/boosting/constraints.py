"""Monotonic and interaction constraints, from the user's columns to the trees' features."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.boosting.settings import Settings
from fastgbdt.data.features import Wishes
from fastgbdt.data.references import find_columns, is_labelled
from fastgbdt.data.schema import Column, Schema
from fastgbdt.losses import Loss

MOST_COLUMNS = {"no_interactions": 1, "pairwise": 2}


@dataclass(frozen=True, eq=False)
class Constraints:
    columns: NDArray[np.int32]  # each feature's; a pair is a column, in the groups that hold both its own
    signs: NDArray[np.int32]  # each feature's: 1 rising, -1 falling, 0 free
    is_monotonic: bool
    most_columns: int  # on one branch; 0 for any number
    groups: NDArray[np.uint8] | None  # (groups, columns): a branch keeps within one group


def read_wishes(settings: Settings, columns: Sequence[Column]) -> Wishes:
    """The derived features that the settings ask for and the constraints allow."""
    names = [column.name for column in columns]
    most_columns, groups = _read_interactions(settings.interaction_cst, names)
    return Wishes(
        settings.max_category_set,
        0 if most_columns else settings.max_category_pairs,
        settings.calendar_features,
        set(np.flatnonzero(_read_signs(settings.monotonic_cst, names)).tolist()),
        lambda first, second: groups is None or bool((groups[:, first] & groups[:, second]).any()),
    )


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
    most_columns, groups = _read_interactions(settings.interaction_cst, names)
    signs = np.append(signs, np.zeros(len(schema.pairs), np.int32)).take(columns)
    # A model that is being continued may have features that these constraints would not have allowed.
    is_barred = (signs != 0) & np.array([feature.calendar is not None for feature in schema.features])
    is_barred |= (columns >= len(names)) & (most_columns > 0)
    if groups is not None or is_barred.any():
        groups = _add_derived(np.ones((1, len(names)), np.uint8) if groups is None else groups, schema)
        columns[is_barred] = groups.shape[1] - 1
    return Constraints(columns, signs, bool(signs.any()), most_columns, groups)


def _add_derived(groups: NDArray[np.uint8], schema: Schema) -> NDArray[np.uint8]:
    """``groups``, with a column for each pair, and a last one that is in no group."""
    pairs = [groups[:, pair.first] & groups[:, pair.second] for pair in schema.pairs]
    return np.ascontiguousarray(np.column_stack([groups, *pairs, np.zeros(len(groups), np.uint8)]))


def _read_interactions(interaction_cst: Any, names: list[Any]) -> tuple[int, NDArray[np.uint8] | None]:
    if isinstance(interaction_cst, str):
        return MOST_COLUMNS[interaction_cst], None
    return 0, None if interaction_cst is None else _read_groups(interaction_cst, names)


def _read_signs(monotonic_cst: Any, names: list[Any]) -> NDArray[np.int32]:
    signs = np.zeros(len(names), object)
    if isinstance(monotonic_cst, Mapping) or is_labelled(monotonic_cst, names):
        by_column = dict(monotonic_cst)
        signs[find_columns(by_column, names, "monotonic_cst")] = list(by_column.values())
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
