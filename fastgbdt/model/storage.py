"""Which of a model's parts goes where in its file."""

from collections.abc import Mapping, Set
from typing import Any

import numpy as np

from fastgbdt.data.schema import Column, Feature, Pair, Schema
from fastgbdt.trees import file
from fastgbdt.trees.forest import ARRAYS, Forest

_DESCRIBED = {"loss_name": str, "link_name": str, "loss_parameters": dict, "parameters": dict}
_STRUCTURE = {"trees_per_round": int, "columns": list, "features": list, "pairs": list, "calendar": dict}


def to_bytes(model: Any) -> bytes:
    """The file of a ``Model``."""
    forest, columns, features = model.forest, model.schema.columns, model.schema.features
    description = {name: _plain(getattr(model, name)) for name in _DESCRIBED} | {
        "trees_per_round": forest.trees_per_round,
        "columns": [[column.name, column.kind, column.all_missing] for column in columns],
        "features": [[feature.column, feature.n_categories] for feature in features],
    }
    if model.schema.absent_is_missing:
        description["absent_is_missing"] = True
    derived = {
        "pairs": [[pair.first, pair.second] for pair in model.schema.pairs],
        "calendar": {str(index): each.calendar for index, each in enumerate(features) if each.calendar},
    }
    # A model that needs nothing of format 2 is written in format 1, for older readers.
    version = 2 if any(derived.values()) else 1
    description |= derived if version == 2 else {}
    arrays = {name: getattr(forest, name) for name in ARRAYS} | {"classes": model.classes}
    arrays |= {f"categories/{index}": column.categories for index, column in enumerate(columns)}
    arrays |= {f"lookup/{index}": feature.lookup for index, feature in enumerate(features)}
    arrays |= {f"pairs/{index}": pair.keys for index, pair in enumerate(model.schema.pairs)}
    arrays |= {f"extras/{name}": array for name, array in model.extras.items()}
    present = {name: array for name, array in arrays.items() if array is not None}
    return file.pack(description, present, version)


def read_parts(data: bytes) -> dict[str, Any]:
    """The arguments of ``Model``. Each has the right type; whether they fit together is not yet checked."""
    description, arrays = file.unpack(data)
    description = {"pairs": [], "calendar": {}} | description if isinstance(description, dict) else {}
    for name, kind in (_DESCRIBED | _STRUCTURE).items():
        if type(description.get(name)) is not kind:
            raise ValueError(f"The model file's header lacks {name!r}, of type {kind.__name__}.")
    needed = [*ARRAYS, *(f"pairs/{index}" for index in range(len(description["pairs"])))]
    if absent := [name for name in needed if name not in arrays]:
        raise ValueError(f"The model file lacks the sections {absent[:10]}.")
    return {name: description[name] for name in _DESCRIBED} | {
        "schema": _read_schema(description, arrays),
        "forest": Forest(
            **{name: arrays[name] for name in ARRAYS}, trees_per_round=description["trees_per_round"]
        ),
        "classes": arrays.get("classes"),
        "extras": {
            name.removeprefix("extras/"): array
            for name, array in arrays.items()
            if name.startswith("extras/")
        },
    }


def _read_schema(description: dict[str, Any], arrays: file.Arrays) -> Schema:
    columns = (
        Column(name, kind, arrays.get(f"categories/{index}"), all_missing)
        for index, (name, kind, all_missing) in enumerate(_rows(description, "columns", 3))
    )
    features = (
        Feature(column, n_categories, arrays.get(f"lookup/{index}"), description["calendar"].get(str(index)))
        for index, (column, n_categories) in enumerate(_rows(description, "features", 2))
    )
    pairs = (
        Pair(first, second, arrays[f"pairs/{index}"])
        for index, (first, second) in enumerate(_rows(description, "pairs", 2))
    )
    return Schema(tuple(columns), tuple(features), bool(description.get("absent_is_missing")), tuple(pairs))


def _plain(value: Any) -> Any:
    """A parameter in JSON's types. Anything that is not data is recorded by its name."""
    if hasattr(value, "__array__") and not isinstance(value, type):
        value = np.asarray(value).tolist()
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, Set):
        return sorted(map(_plain, value), key=repr)
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return str(getattr(value, "__name__", type(value).__name__))


def _rows(description: dict[str, Any], name: str, length: int) -> list[list[Any]]:
    rows: list[list[Any]] = description[name]
    if not all(type(row) is list and len(row) == length for row in rows):
        raise ValueError(f"Each of the model file's {name} must be a list of {length} items.")
    return rows
