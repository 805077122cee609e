"""Settle the type of a column of text from all its values."""

import warnings
from collections import Counter
from typing import Any, NamedTuple

import pyarrow.compute as pc

from fastgbdt.data.files import dates
from fastgbdt.data.files.text import (
    BOOLEAN,
    DURATION,
    FLOAT,
    INTEGER,
    TEXT,
    TIMESTAMP,
    WORDS,
    ZONED,
    Reading,
    Spelling,
    try_parse,
    without_gaps,
)

_CLOCK = r"\d\d:\d\d(:\d\d(\.\d+)?)?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_CODE, _FORMATTED, _DATE, _WORD = "code", "formatted", "date", "word"
# The first pattern that a value matches gives its form. MARK is the decimal mark.
_FORMS: dict[Any, str] = {
    _CODE: r"0\d+",
    INTEGER: r"-?\d{1,18}",
    FLOAT: r"[-+]?((\d+MARK?\d*|MARK\d+)(e[-+]?\d+)?|inf|infinity)",
    BOOLEAN: "true|false",
    TIMESTAMP: rf"\d{{4}}-\d\d-\d\d([ T]{_CLOCK})?",
    ZONED: rf"\d{{4}}-\d\d-\d\d[ T]{_CLOCK}(Z| UTC|[-+]\d\d(:?\d\d)?)",
    DURATION: r"(-?\d+ days \+?)?([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?",
    _DATE: (
        r"(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[-/.]\d\d?[-/.]\d\d?"
        rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ T,]+\d\d?:.*)?"
    ),
    _FORMATTED: (
        r"[-+(\x{2212}]?(\p{Sc}\pZ?)?-?(\d{1,3}([.,'\x{2019}\pZ]\d{2,3})*[.,'\x{2019}\pZ]\d{3}|\d+)([.,]\d+)?"
        r"(e[-+]?\d+)?(\pZ?[%\p{Sc}])?[-)]?"
    ),
}
_PLAIN = {_FORMATTED: FLOAT, _DATE: TIMESTAMP}
_MANY_VALUES = 20
_EXACT_DIGITS = 18  # of a 64-bit integer


class Sighting(NamedTuple):
    value: str
    row: int  # from 0
    file: str

    def __str__(self) -> str:
        return f"row {self.row + 1:,} of {self.file} has {self.value[:60]!r}"


class Survey:
    """Counts the forms that a column's values take."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._counts: Counter[Any] = Counter()
        self._first: dict[Any, Sighting] = {}
        self._examples: dict[Any, set[str]] = {}  # a few distinct values of each form
        self._date_formats: tuple[str, ...] = dates.FORMATS  # those that fit every date so far

    def add(self, text: Any, spelling: Spelling, file: str, first_row: int) -> Any:
        """Count ``text``, and return its values if they all have one type."""
        for type in (INTEGER, FLOAT, BOOLEAN, TIMESTAMP, ZONED):
            if (values := try_parse(text, type, spelling)) is None:
                continue
            if type == INTEGER and _has_codes(text):
                break
            if n_values := len(values) - pc.sum(values.is_null(nan_is_null=True)).as_py():
                self._counts[type] += n_values
                self._note_examples(type, text[:1000].drop_null().unique())
            return values
        self._count_forms(without_gaps(text, spelling), spelling, file, first_row)
        return None

    def _count_forms(self, text: Any, spelling: Spelling, file: str, first_row: int) -> None:
        tally = text.drop_null().value_counts()
        mark = f"[{spelling.decimal}]" if spelling.decimal else "(?:)"
        for form, pattern in (_FORMS | {_WORD: "(?s).*"}).items():
            values = tally.field("values")
            matches = pc.match_substring_regex(
                values, f"^({pattern.replace('MARK', mark)})$", ignore_case=True
            )
            if not matches.true_count:
                continue
            found, tally = tally.filter(matches), tally.filter(pc.invert(matches))
            values = found.field("values")
            if form in _PLAIN and try_parse(values, _PLAIN[form], spelling) is not None:
                form = _PLAIN[form]
            elif form == _DATE:
                self._date_formats = tuple(
                    format
                    for format in (() if spelling.date_format else self._date_formats)
                    if try_parse(values, TIMESTAMP, spelling._replace(date_format=format)) is not None
                )
            self._counts[form] += pc.sum(found.field("counts")).as_py()
            self._note_examples(form, values)
            if form not in self._first:
                row = first_row + pc.index(text, values[0]).as_py()
                self._first[form] = Sighting(values[0].as_py(), row, file)

    def _note_examples(self, form: Any, distinct: Any) -> None:
        examples = self._examples.setdefault(FLOAT if form == INTEGER else form, set())
        if len(examples) < _MANY_VALUES:
            examples.update(distinct[:_MANY_VALUES].to_pylist())

    def guess(self) -> Reading:
        """The reading that the values so far suggest."""
        try:
            return self._reading()[0]
        except ValueError:
            return Reading(TEXT)

    def settle(self) -> Reading:
        """How to read the column. Where text would be a misreading, this raises an error instead."""
        reading, doubt = self._reading()
        if doubt:
            warnings.warn(f"Column {self.name!r} {doubt}", stacklevel=1)
        return reading

    def _reading(self) -> tuple[Reading, str]:
        """The reading, and any doubt about it."""
        counts = self._counts.copy()
        if _DATE in counts and len(self._date_formats) == 1:
            counts[TIMESTAMP] += counts.pop(_DATE)
            return Reading(self._type(counts), date_format=self._date_formats[0]), ""
        if counts.keys() == {INTEGER, _CODE} and self._are_slips():
            return Reading(INTEGER), (
                f"is read as numbers, though {self._first[_CODE]}. If it holds codes, add it to `text`."
            )
        type, n_numbers = self._type(counts), counts[INTEGER] + counts[FLOAT]
        if type == TEXT and _WORD in counts and _CODE not in counts and 2 * n_numbers > counts.total():
            return Reading(TEXT), (
                f"holds mostly numbers, but is read as categories, since {self._first[_WORD]}. Add such "
                "words to `missing`, or the column to `text`."
            )
        if type == FLOAT and self._are_long_integers():
            return Reading(FLOAT), (
                "holds whole numbers so long that their last digits are lost. If they are ids or codes, add "
                "it to `text`."
            )
        return Reading(type), ""

    def _are_long_integers(self) -> bool:
        examples = [str(value) for value in self._examples.get(FLOAT, ())]
        return all(map(str.isdigit, examples)) and any(len(value) > _EXACT_DIGITS for value in examples)

    def _are_slips(self) -> bool:
        """Whether leading zeros are rare among many numbers, and do not fill one width as in postcodes."""
        numbers = self._examples.get(FLOAT, set())
        widths = {len(str(value)) for value in numbers | self._examples[_CODE]}
        is_rare = self._counts[_CODE] <= 0.01 * self._counts.total() or self._counts[_CODE] == 1
        return is_rare and len(numbers) >= _MANY_VALUES and len(widths) > 1

    def _type(self, counts: Counter[Any]) -> Any:
        if counts.keys() == {INTEGER}:
            return INTEGER
        counts = counts.copy()
        if FLOAT in counts:  # beside fractions, a leading zero is only padding
            counts[FLOAT] += counts.pop(_CODE, 0)
        counts += Counter({FLOAT: counts.pop(INTEGER, 0)})
        if not counts:
            return FLOAT
        if _CODE in counts:
            return TEXT
        if len(counts) == 1 and (only := next(iter(counts))) in WORDS:
            return only
        n_values = counts.total()
        for odd, plain, advice in (
            (_FORMATTED, FLOAT, "Write plain numbers, with no units, or set `decimal`"),
            (_DATE, TIMESTAMP, "Set `date_format`, to %d/%m/%Y or %m/%d/%Y for example"),
        ):
            if counts[odd] and counts[odd] + counts[plain] >= 0.9 * n_values:
                what = "numbers" if plain == FLOAT else "dates"
                raise ValueError(self._complaint(f"seems to hold {what}", self._first[odd], advice))
        if counts.keys() == {TIMESTAMP, ZONED}:
            raise ValueError(
                f"Column {self.name!r} mixes times with and without a zone. Give all or none one."
            )
        return self._text_unless_strays(counts)

    def _text_unless_strays(self, counts: Counter[Any]) -> Any:
        """A few words among numbers are slips or gaps. Many, as in 1, 2, 3, "4 or more", are categories."""
        usual = max(WORDS, key=lambda form: counts[form])
        others = [form for form in counts if form != usual]
        n_others = sum(counts[form] for form in others)
        n_distinct_others = sum(len(self._examples.get(form, ())) for form in others)
        are_rare = n_others <= max(1, 0.05 * counts.total()) and counts[usual] > n_others
        are_gaps = n_distinct_others <= 3 and len(self._examples.get(usual, ())) >= _MANY_VALUES
        strays = [self._first[form] for form in others if form in self._first]
        if strays and (are_rare or are_gaps):
            advice = "Correct it, or add it to `missing`"
            raise ValueError(self._complaint(f"holds {WORDS[usual]}", strays[0], advice))
        return TEXT

    def _complaint(self, what: str, sighting: Sighting, advice: str) -> str:
        return (
            f"Column {self.name!r} {what}, but {sighting}. {advice}. If it holds categories, add the column "
            "to `text`."
        )


def _has_codes(integers: Any) -> bool:
    """Whether any has a leading zero, as 007 has, which a number would lose."""
    integers = pc.ascii_trim_whitespace(integers)
    suspects = integers.filter(pc.starts_with(integers, "0"))
    return (pc.max(pc.binary_length(suspects)).as_py() or 0) > 1
