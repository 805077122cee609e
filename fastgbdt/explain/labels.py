"""Columns and their values, in the user's terms."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.schema import Column, Schema
from fastgbdt.trees.forest import Forest

MISSING = "(missing)"
TIMES = {"timestamp": "datetime64[us]", "zoned timestamp": "datetime64[us]", "duration": "timedelta64[us]"}
_LONGEST_LABEL = 40


class Fitted(Protocol):
    """What explanations read of a ``Model``."""

    @property
    def schema(self) -> Schema: ...
    @property
    def forest(self) -> Forest: ...
    @property
    def loss_name(self) -> str: ...
    @property
    def link_name(self) -> str: ...
    @property
    def classes(self) -> NDArray[Any] | None: ...
    @property
    def loss_parameters(self) -> Mapping[str, Any]: ...


def column_names(schema: Schema) -> list[str]:
    return [f"x{i}" if column.name is None else str(column.name) for i, column in enumerate(schema.columns)]


def output_names(model: Fitted) -> list[str]:
    if model.link_name == "softmax" and model.classes is not None:
        return [str(label) for label in model.classes]
    return [f"output {index}" for index in range(model.forest.n_outputs)]


def score_names(model: Fitted) -> list[str]:
    """What to call each output's raw score on an axis."""
    if model.link_name == "logit" and model.classes is not None:
        return [f"log odds of {printable(model.classes[-1])}"]
    if model.forest.n_outputs > 1:
        return [f"raw score of {printable(name)}" for name in output_names(model)]
    return [{"identity": "prediction", "log": "log of the prediction"}.get(model.link_name, "raw score")]


def printable(text: object, longest: int = _LONGEST_LABEL) -> str:
    """One short line, with control characters spelled out so that they cannot act on a terminal."""
    line = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(text)[: longest + 1])
    return line if len(line) <= longest else line[: longest - 3] + "..."


def described_features(schema: Schema) -> list[Column]:
    """For each feature, a named column that its splits can be told in.

    A pair's categories are tuples, with None for a missing value. A calendar part is a column of numbers.
    """
    names = column_names(schema)
    described = [replace(column, name=name) for column, name in zip(schema.columns, names, strict=True)]
    for pair in schema.pairs:
        both, width = (pair.first, pair.second), schema.count_categories(pair.second) + 1
        values = (
            np.append(np.asarray(schema.columns[position].categories, object), np.array([None]))[codes]
            for position, codes in zip(both, np.divmod(pair.keys, width), strict=True)
        )
        categories = np.fromiter(zip(*values, strict=True), object, len(pair.keys))
        described.append(Column(f"({names[pair.first]}, {names[pair.second]})", "category", categories))
    return [
        Column(f"{each.calendar} of {names[each.column]}") if each.calendar else described[each.column]
        for each in schema.features
    ]


def user_values(column: Column, numbers: NDArray[np.float64]) -> NDArray[Any]:
    """Undo reading: codes become categories, with None where missing, and microseconds become times."""
    if column.categories is not None:
        missing = np.isnan(numbers)
        values = np.full(len(numbers), None)
        values[~missing] = column.categories[numbers[~missing].astype(np.intp)]
        return values
    if column.kind in TIMES:
        return np.where(np.abs(numbers) < 2.0**63, np.floor(numbers), np.nan).astype(TIMES[column.kind])
    return numbers


def value_texts(column: Column, numbers: NDArray[np.float64], digits: int = 6) -> list[str]:
    """Values as a person would write them. Zoned timestamps are in UTC."""
    values = user_values(column, numbers)
    if column.categories is not None:
        texts = [str(value) for value in values]
    elif column.kind == "duration":
        texts = [_duration_text(value.item()) for value in values]
    elif column.kind in TIMES:
        zone = " UTC" if column.kind == "zoned timestamp" else ""
        texts = [text.replace("T", " ") + zone for text in np.datetime_as_string(values, "auto").tolist()]
    else:
        texts = [number_text(value, digits) for value in values]
    return [MISSING if np.isnan(number) else text for number, text in zip(numbers, texts, strict=True)]


def number_text(number: float, digits: int) -> str:
    """Round to significant digits, but keep the whole part of anything short enough to read."""
    return f"{number:.0f}" if 10 ** (digits - 1) <= abs(number) < 1e16 else f"{number:.{digits}g}"


def _duration_text(duration: Any) -> str:
    # Python writes minus one second as "-1 day, 23:59:59".
    return str(duration) if duration is None or duration.days >= 0 else f"-{-duration}"
