"""Turn a column of text into values of a given type."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from fastgbdt.data.cells import LARGEST_EXACT_INTEGER
from fastgbdt.data.files.dates import parse_durations, parse_timestamps
from fastgbdt.data.schema import Column

INTEGER, FLOAT, BOOLEAN, TEXT = pa.int64(), pa.float64(), pa.bool_(), pa.string()
TIMESTAMP, ZONED, DURATION = pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.duration("us")
SHORT_FLOAT = pa.float32()
WORDS = {
    INTEGER: "whole numbers",
    pa.uint64(): "whole numbers",
    FLOAT: "numbers",
    SHORT_FLOAT: "numbers",
    BOOLEAN: "true and false",
    TIMESTAMP: "dates or times without a zone",
    ZONED: "times with a zone",
    DURATION: "durations or times of day",
}

MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"])
# These may well be categories, so they are missing only among numbers and times.
_ALSO_MISSING = frozenset(
    ["None", "none", "na", "n.a.", "Null", "NAN", "-", "--", "\u2013", "\u2014", "?", "."]
)
_KIND_TYPES = {"timestamp": TIMESTAMP, "zoned timestamp": ZONED, "duration": DURATION}
_PROBE_ROWS = 32


class Spelling(NamedTuple):
    """How a file writes its values."""

    decimal: str
    thousands: str  # a point or a comma that is known to group digits, or nothing
    date_format: str | None
    missing: frozenset[str]


class Reading(NamedTuple):
    """How a column of text is to be read."""

    type: Any
    kept: frozenset[str] = frozenset()  # categories that look missing or padded
    date_format: str | None = None  # if the column's own values settle it


def reading_of(column: Column) -> Reading:
    """How to read text that is to fill one of a model's columns."""
    categories = column.categories
    if column.all_missing:
        return Reading(TEXT)
    if categories is None:
        return Reading(_KIND_TYPES.get(column.kind, FLOAT))
    if categories.dtype.kind not in "OUT":
        return Reading(_type_that_matches(categories))
    kept = frozenset(name for name in categories.tolist() if name in MISSING or name != name.strip())
    return Reading(TEXT, kept)


def _type_that_matches(categories: NDArray[Any]) -> Any:
    """The type in which numbers, read back from text, equal these categories."""
    if categories.dtype.kind == "f":  # the float32 that is written as 0.1 is not the float64 0.1
        with np.errstate(over="ignore"):
            return SHORT_FLOAT if (categories.astype(np.float32) == categories).all() else FLOAT
    are_long = categories.dtype.kind in "iu" and (abs(categories) > LARGEST_EXACT_INTEGER).any()
    return pa.from_numpy_dtype(categories.dtype) if are_long else FLOAT


class BadValue(Exception):
    def __init__(self, row: int, value: str) -> None:
        self.row, self.value = row, value


def convert(text: Any, reading: Reading, spelling: Spelling) -> Any:
    """``text`` as values, or a ``BadValue`` for the first that does not fit."""
    if reading.type == TEXT:
        values = cleaned(text, spelling.missing)
        if reading.kept:
            text = text.fill_null("")
            values = pc.if_else(pc.is_in(text, pa.array(reading.kept, TEXT)), text, values)
        return values
    if reading.type == SHORT_FLOAT:
        return convert(text, Reading(FLOAT), spelling).cast(SHORT_FLOAT, safe=False)
    spelling = spelling._replace(date_format=spelling.date_format or reading.date_format)
    if (values := try_parse(text, reading.type, spelling)) is not None:
        return values
    if reading.type == FLOAT and (values := try_parse(text, BOOLEAN, spelling)) is not None:
        return values.cast(FLOAT)  # a model knows a column of true and false as numbers
    start, stop = 0, len(text)
    while stop - start > 1:
        middle = (start + stop) // 2
        fits = try_parse(text[start:middle], reading.type, spelling) is not None
        start, stop = (middle, stop) if fits else (start, middle)
    raise BadValue(start, text[start].as_py())


def cleaned(text: Any, missing: frozenset[str]) -> Any:
    """``text`` without padding, and null where it spells a missing value."""
    text = pc.utf8_trim_whitespace(text)
    is_missing = pc.is_in(text, pa.array(missing, TEXT))
    return pc.if_else(is_missing, pa.scalar(None, TEXT), text) if pc.any(is_missing).as_py() else text


def without_gaps(text: Any, spelling: Spelling) -> Any:
    return cleaned(text, spelling.missing | _ALSO_MISSING)


def try_parse(text: Any, type: Any, spelling: Spelling) -> Any:
    """``text`` as numbers or times, or ``None`` if a value does not fit."""
    tidyings: list[Callable[[Any, Spelling], Any]] = [without_gaps]
    if spelling.missing == MISSING:
        tidyings.insert(0, lambda text, _: text)
    if type == FLOAT:
        tidyings.append(_ungrouped)
    for tidy in tidyings:  # the cheapest first
        with contextlib.suppress(pa.ArrowInvalid):
            # A cast takes long over each value that fails, so the first rows are tried alone.
            _parse(tidy(text[:_PROBE_ROWS], spelling), type, spelling)
            return _parse(tidy(text, spelling), type, spelling)
    return None


def _ungrouped(text: Any, spelling: Spelling) -> Any:
    """``text`` without marks between groups of three digits, and with hyphens for minus signs."""
    text = pc.replace_substring(without_gaps(text, spelling), "\u2212", "-")
    mark = rf"[{spelling.thousands}'\x{{2019}}\pZ]"
    fraction = rf"([{spelling.decimal}]\d+)?" if spelling.decimal else ""
    is_grouped = pc.match_substring_regex(text, rf"^-?[1-9]\d?\d?({mark}\d{{3}})+{fraction}$")
    return pc.if_else(is_grouped, pc.replace_substring_regex(text, mark, ""), text)


def _parse(text: Any, type: Any, spelling: Spelling) -> Any:
    if pa.types.is_timestamp(type):
        return parse_timestamps(text, type, spelling.date_format)
    if type == DURATION:
        return parse_durations(text)
    if type == FLOAT and spelling.decimal != ".":
        if pc.any(pc.match_substring(text, ".")).as_py():
            raise pa.ArrowInvalid("A point may separate thousands here.")
        text = pc.replace_substring(text, spelling.decimal or ".", ".")
    return text.cast(type)
