"""Resolve the references to columns that parameters hold."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from fastgbdt.data.sources import Name, is_vector


def find_columns(references: Iterable[Any], names: Sequence[Name | None], parameter: str) -> list[int]:
    """The position of each reference: an integer is a position, and text is one of the columns' ``names``."""
    by_name = {name: position for position, name in enumerate(names) if name is not None}
    positions = []
    for reference in references:
        if isinstance(reference, str):
            if not by_name:
                raise ValueError(
                    f"{parameter} should be passed as an array of integers or as a boolean mask when the "
                    "model is fitted on data without feature names."
                )
            if reference not in by_name:
                raise ValueError(
                    f"{parameter} has an item value {str(reference)!r} which is not a valid feature name of "
                    f"the training data. Observed feature names: {list(by_name)[:50]}"
                )
            positions.append(by_name[reference])
        elif isinstance(reference, int | np.integer) and not isinstance(reference, bool):
            if not 0 <= reference < len(names):
                raise ValueError(
                    f"{parameter} set as integer indices must be in [0, n_features - 1], which is "
                    f"[0, {len(names) - 1}], but one is {reference}."
                )
            positions.append(int(reference))
        else:
            raise ValueError(
                f"{parameter} must be an array-like of bool, int or str, got: {type(reference).__name__}."
            )
    return positions


def is_labelled(values: Any, names: Sequence[Name | None]) -> bool:
    """Whether ``values`` is a pandas series whose index, not its order, says which column each is for."""
    has_text = hasattr(values, "iloc") and any(isinstance(label, str) for label in values.index)
    return has_text and any(isinstance(name, str) for name in names)


def marked_categorical(categorical_features: Any, names: Sequence[Name | None]) -> set[int] | None:
    """The positions that ``categorical_features`` marks, or ``None`` if it leaves that to the types."""
    if isinstance(categorical_features, str) and categorical_features == "from_dtype":
        return None
    if categorical_features is None:
        return set()
    if not is_vector(categorical_features):
        raise ValueError(
            'categorical_features must be "from_dtype", None, or an array-like of bool, int or str, '
            f"got: {categorical_features!r}."
        )
    references = list(categorical_features)
    if not references or not all(isinstance(reference, bool | np.bool_) for reference in references):
        return set(find_columns(references, names, "categorical_features"))
    if is_labelled(categorical_features, names):
        marked = categorical_features.index[references]
        return set(find_columns(marked, names, "categorical_features"))
    if len(references) != len(names):
        raise ValueError(
            "categorical_features set as a boolean mask must have shape (n_features,), "
            f"got: ({len(references)},) for {len(names)} features."
        )
    return {position for position, is_marked in enumerate(references) if is_marked}
