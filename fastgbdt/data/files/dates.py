"""Read dates and times, in ISO 8601 or as a locale writes them."""

import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

# A column needs no `date_format` if just one of these fits all its dates. A year of two digits fits none.
FORMATS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y", "%m-%d-%Y", "%d.%m.%Y"),
    *("%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d"),
    *("%d %b %Y", "%d-%b-%Y", "%b %d, %Y", "%b %d %Y"),
)
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


def parse_timestamps(text: Any, type: Any, date_format: str | None) -> Any:
    """Each value is in ``date_format``, perhaps with a time after it, or in ISO 8601."""
    if not date_format or bool(type.tz) != ("%z" in date_format):
        return _parse_iso(text, type)
    times, clocks = pa.nulls(len(text), type), _CLOCKS[:1] if type.tz else _CLOCKS
    for clock in clocks:
        times = pc.coalesce(times, _strptime(text, date_format + clock))
        text = pc.if_else(times.is_null(), text, None)
        if text.null_count == len(text):
            return times
    return pc.coalesce(times, _parse_iso(text, type))


def parse_durations(text: Any) -> Any:
    """Times of day, and durations as pandas writes them: ``2 days``, or ``-1 days +09:30:00``."""
    text = pc.replace_substring_regex(text, r"^(\d\d:)", r"0 days \1")
    text = pc.replace_substring_regex(text, "days$", "days 00:00")
    days = pc.replace_substring_regex(text, " days .*", "").cast(pa.int64())
    clocks = pc.replace_substring_regex(text, r"^-?\d+ days \+?", "1970-01-01 ")
    in_day = _parse_iso(clocks, pa.timestamp("us")).cast(pa.int64())
    return pc.add_checked(pc.multiply_checked(days, 86_400_000_000), in_day).cast(pa.duration("us"))


def _parse_iso(text: Any, type: Any) -> Any:
    try:
        return text.cast(type)
    except pa.ArrowInvalid:
        text = pc.replace_substring_regex(text, " UTC$", "Z")  # as BigQuery writes it
        return text.cast(pa.timestamp("ns", type.tz)).cast(type, safe=False)


def _strptime(text: Any, format: str) -> Any:
    """Null where ``format`` does not fit."""
    times = pc.strptime(text, format, "us", error_is_null=True)
    # pyarrow reads 24 as that year, and 30 February as a day early in March.
    plain = times.cast(pa.timestamp("us"))
    times = pc.if_else(pc.less(pc.year(plain), 100), None, times)
    for value in text.filter(pc.and_(times.is_valid(), pc.less(pc.day(plain), 4))).unique().to_pylist():
        try:
            datetime.datetime.strptime(value, format)
        except ValueError as error:
            if "range" in str(error):
                raise pa.ArrowInvalid(str(error)) from None
    return times
