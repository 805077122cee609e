"""Whether a model's schema, link and classes fit one another and its trees."""

from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.schema import Column, Feature, Kind, Schema
from fastgbdt.links import Link

_KINDS = get_args(Kind)
_INTEGERS = (int, np.integer)


def check_schema(schema: Schema) -> None:
    columns, features = schema.columns, schema.features
    for index, column in enumerate(columns):
        if not _is_sound_column(column):
            raise ValueError(f"The model's column {index} has a faulty name, kind or list of categories.")
    for index, feature in enumerate(features):
        if not _is_sound_feature(feature, columns):
            raise ValueError(f"The model's feature {index} does not fit its column.")
    if not columns or len({feature.column for feature in features}) != len(columns):
        raise ValueError("A model needs at least one column, and a feature for each.")
    names = [column.name for column in columns if column.name is not None]
    if len(set(names)) != len(names):
        raise ValueError("Two of the model's columns have the same name.")


def check_classes(classes: NDArray[Any] | None, link: Link, n_outputs: int) -> None:
    is_binary = link.kind == "classes" and link.name != "softmax"
    if is_binary and n_outputs != 1:
        raise ValueError(f"The {link.name} link takes one output, but the model has {n_outputs}.")
    expected = None if link.kind == "values" else (2 if is_binary else n_outputs,)
    if classes is not None and (classes.shape != expected or classes.dtype.kind == "V"):
        raise ValueError(f"The model's classes do not fit its {n_outputs} output(s) and {link.name} link.")


def _is_sound_column(column: Column) -> bool:
    is_named = column.name is None or isinstance(column.name, (str, *_INTEGERS))
    if not (is_named and column.kind in _KINDS and isinstance(column.all_missing, bool | np.bool_)):
        return False
    categories = column.categories
    if categories is None or column.kind != "category":
        return categories is None and column.kind != "category"
    if categories.ndim != 1 or categories.dtype.kind not in "OUbiuf":
        return False
    values = categories.tolist()
    is_uniform = categories.dtype != object or all(isinstance(value, str) for value in values)
    return is_uniform and len({value for value in values if value == value}) == len(values)


def _is_sound_feature(feature: Feature, columns: tuple[Column, ...]) -> bool:
    if not (isinstance(feature.column, _INTEGERS) and isinstance(feature.n_categories, _INTEGERS)):
        return False
    if not (0 <= feature.column < len(columns) and 0 <= feature.n_categories < 2**31):
        return False
    categories, lookup = columns[feature.column].categories, feature.lookup
    return lookup is None or (
        categories is not None and lookup.dtype == np.float64 and lookup.shape == (len(categories) + 1,)
    )
