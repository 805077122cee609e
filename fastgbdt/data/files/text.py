"""Turn a column of text into values of a given type."""

import contextlib
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

INTEGER, FLOAT, BOOLEAN, TEXT = pa.int64(), pa.float64(), pa.bool_(), pa.string()
TIMESTAMP, ZONED, DURATION = pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.duration("us")
WORDS = {
    INTEGER: "whole numbers",
    pa.uint64(): "whole numbers",
    FLOAT: "numbers",
    BOOLEAN: "true and false",
    TIMESTAMP: "dates or times without a zone",
    ZONED: "times with a zone",
    DURATION: "times of day",
}

MISSING = frozenset(["", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "\\N"])
# These may well be categories, so they are missing only among numbers and times.
_ALSO_MISSING = frozenset(
    ["None", "none", "na", "n.a.", "Null", "NAN", "-", "--", "\u2013", "\u2014", "?", "."]
)
_PROBE_ROWS = 32


class Spelling(NamedTuple):
    """How a file writes its values."""

    decimal: str
    date_format: str | None
    missing: frozenset[str]


class Reading(NamedTuple):
    """How a column of text is to be read."""

    type: Any
    kept: frozenset[str] = frozenset()  # categories that look missing or padded


class BadValue(Exception):
    def __init__(self, row: int, value: str) -> None:
        self.row, self.value = row, value


def convert(text: Any, reading: Reading, spelling: Spelling) -> Any:
    """``text`` as values, or a ``BadValue`` for the first that does not fit."""
    if reading.type == TEXT:
        values = cleaned(text, spelling.missing)
        if reading.kept:
            values = pc.if_else(pc.is_in(text, pa.array(reading.kept, TEXT)), text, values)
        return values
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
    # A cast takes long over each value that fails, so the first rows are tried alone.
    if spelling.missing == MISSING:
        with contextlib.suppress(pa.ArrowInvalid):
            _parse(text[:_PROBE_ROWS], type, spelling)
            return _parse(text, type, spelling)
    with contextlib.suppress(pa.ArrowInvalid):
        _parse(without_gaps(text[:_PROBE_ROWS], spelling), type, spelling)
        return _parse(without_gaps(text, spelling), type, spelling)
    return None


def _parse(text: Any, type: Any, spelling: Spelling) -> Any:
    if pa.types.is_timestamp(type):
        return _parse_timestamps(text, type, spelling.date_format)
    if type == DURATION:
        return pc.replace_substring_regex(text, "^", "1970-01-01 ").cast(TIMESTAMP).cast(INTEGER).cast(type)
    if type == FLOAT and spelling.decimal != ".":
        if pc.any(pc.match_substring(text, ".")).as_py():
            raise pa.ArrowInvalid("A point may separate thousands here.")
        text = pc.replace_substring(text, spelling.decimal or ".", ".")
    return text.cast(type)


def _parse_timestamps(text: Any, type: Any, date_format: str | None) -> Any:
    if date_format and (type == ZONED) == ("%z" in date_format):
        times = pc.strptime(text, date_format, "us", error_is_null=True)
        if times.null_count < len(times):
            others = pc.if_else(times.is_null(), text, pa.scalar(None, TEXT))
            return pc.coalesce(times, others.cast(type))
    try:
        return text.cast(type)
    except pa.ArrowInvalid:
        return text.cast(pa.timestamp("ns", type.tz)).cast(type, safe=False)
