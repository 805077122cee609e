"""Whether a model's schema, link and classes fit one another and its trees."""

from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.calendar import CYCLES
from fastgbdt.data.schema import TIMESTAMPS, Column, Feature, Kind, Pair, Schema
from fastgbdt.links import Link

_KINDS = get_args(Kind.__value__)
_INTEGERS = (int, np.integer)


def check_schema(schema: Schema) -> None:
    columns, features = schema.columns, schema.features
    for index, column in enumerate(columns):
        if not _is_sound_column(column):
            raise ValueError(f"The model's column {index} has a faulty name, kind or list of categories.")
    for index, pair in enumerate(schema.pairs):
        if not _is_sound_pair(pair, schema):
            raise ValueError(f"The model's pair {index} does not fit its columns.")
    for index, feature in enumerate(features):
        if not _is_sound_feature(feature, schema):
            raise ValueError(f"The model's feature {index} does not fit its column.")
    if not columns or len({feature.column for feature in features}) != len(columns) + len(schema.pairs):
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


def _is_sound_pair(pair: Pair, schema: Schema) -> bool:
    both, keys = (pair.first, pair.second), pair.keys
    if not (all(type(each) is int for each in both) and 0 <= pair.first < pair.second < len(schema.columns)):
        return False
    n_first, n_second = map(schema.count_categories, both)
    if not (n_first and n_second and keys.dtype == np.int64 and keys.ndim == 1 and len(keys)):
        return False
    return bool((keys[1:] > keys[:-1]).all() and keys[0] >= 0 and keys[-1] < (n_first + 1) * (n_second + 1))


def _is_sound_feature(feature: Feature, schema: Schema) -> bool:
    if not (isinstance(feature.column, _INTEGERS) and isinstance(feature.n_categories, _INTEGERS)):
        return False
    if not (
        0 <= feature.column < len(schema.columns) + len(schema.pairs) and 0 <= feature.n_categories < 2**31
    ):
        return False
    pair, lookup = schema.pair_of(feature), feature.lookup
    if feature.calendar is not None:
        is_time = pair is None and schema.columns[feature.column].kind in TIMESTAMPS
        return is_time and feature.calendar in tuple(CYCLES) and lookup is None and not feature.n_categories
    if pair and (lookup is None or feature.n_categories):
        return False
    categories = pair.keys if pair else schema.columns[feature.column].categories
    return lookup is None or (
        categories is not None and lookup.dtype == np.float64 and lookup.shape == (len(categories) + 1,)
    )
