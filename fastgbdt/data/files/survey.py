"""Settle the type of a column of text from all its values."""

from collections import Counter
from typing import Any, NamedTuple

import pyarrow.compute as pc

from fastgbdt.data.files.text import (
    BOOLEAN,
    DURATION,
    FLOAT,
    INTEGER,
    TEXT,
    TIMESTAMP,
    WORDS,
    ZONED,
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
    ZONED: rf"\d{{4}}-\d\d-\d\d[ T]{_CLOCK}(Z|[-+]\d\d(:?\d\d)?)",
    DURATION: r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?",
    _DATE: (
        r"(\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d|\d{4}[-/.]\d\d?[-/.]\d\d?"
        rf"|\d\d?[- ]{_MONTH}[- ]\d{{2,4}}|{_MONTH} \d\d?,? \d{{4}})([ T,]+\d\d?:.*)?"
    ),
    _FORMATTED: (
        r"[-+(\x{2212}]?(\p{Sc}\pZ?)?-?(\d{1,3}([.,'\x{2019}\pZ]\d{2,3})*[.,'\x{2019}\pZ]\d{3}|\d+)([.,]\d+)?"
        r"(e[-+]?\d+)?(\pZ?[%\p{Sc}])?[-)]?"
    ),
}
_MANY_VALUES = 20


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
            if form == _DATE and try_parse(values, TIMESTAMP, spelling) is not None:
                form = TIMESTAMP
            self._counts[form] += pc.sum(found.field("counts")).as_py()
            self._note_examples(form, values)
            if form not in self._first:
                row = first_row + pc.index(text, values[0]).as_py()
                self._first[form] = Sighting(values[0].as_py(), row, file)

    def _note_examples(self, form: Any, distinct: Any) -> None:
        examples = self._examples.setdefault(FLOAT if form == INTEGER else form, set())
        if len(examples) < _MANY_VALUES:
            examples.update(distinct[:_MANY_VALUES].to_pylist())

    def guess(self) -> Any:
        """The type that the values so far suggest."""
        try:
            return self.settle()
        except ValueError:
            return TEXT

    def settle(self) -> Any:
        """The column's type. Where text would be a misreading, this raises an error instead."""
        counts = self._counts.copy()
        if counts.keys() == {INTEGER}:
            return INTEGER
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
            (_FORMATTED, FLOAT, "Write plain numbers, with no units or thousands marks, or set `decimal`"),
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
