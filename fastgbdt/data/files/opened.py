"""A table on disk, whose columns have one type each however many files it is in."""

import collections
import contextlib
import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import pyarrow as pa

from fastgbdt.data.files import text
from fastgbdt.data.files.names import spellings, suggestion
from fastgbdt.data.files.parts import Part, TextOptions, check_same_columns, common_type, naming
from fastgbdt.data.files.survey import Sighting, Survey
from fastgbdt.data.files.text import Reading, Spelling
from fastgbdt.data.schema import Column

_BATCH_CELLS = 2**22


class _Piece(NamedTuple):
    table: Any  # as it is stored
    part: Part
    first_row: int  # in the part


class _WrongGuess(Exception):
    pass


class Files:
    """What ``open_files`` returns. It holds no file open, and can be read any number of times."""

    def __init__(self, name: str, parts: list[Part], options: TextOptions) -> None:
        self.name = name
        self.names = tuple(parts[0].types)
        self._parts, self._options = parts, options
        self._readings: dict[str, Reading] = {}
        self._n_rows: int | None = None
        for part in parts[1:]:
            check_same_columns(part, parts[0])

    @property
    def is_columnar(self) -> bool:
        """Whether a few columns can be read without parsing the others, as in Parquet."""
        return all(part.n_rows is not None for part in self._parts)

    def require(self, columns: Iterable[str]) -> None:
        """Raise an error, with a suggestion, unless all these columns exist."""
        if absent := [name for name in columns if name not in self._parts[0].types]:
            more = f", nor {len(absent) - 1} more that are needed" if len(absent) > 1 else ""
            hint = suggestion(absent[0], self.names)
            raise ValueError(f"There is no column {absent[0]!r} in {self.name}{more}. {hint}")

    def find(self, name: str) -> str:
        """``name`` as it is spelt here, if no more than one column matches it loosely."""
        return spellings([name], self.names)[0]

    def find_required(self, name: str) -> str:
        """As ``find``, with an error if there is no such column."""
        self.require([name := self.find(name)])
        return name

    def select(self, columns: Sequence[str]) -> Files:
        """These files, with only these columns."""
        self.require(columns)
        files = self._with({})
        files.names = tuple(columns)
        return files

    def match(self, columns: Sequence[Column]) -> list[str]:
        """The names that a model's columns have here, all of which must exist."""
        if any(column.name is None for column in columns) and len(columns) != len(self.names):
            raise ValueError(
                f"The model's {len(columns)} columns have no names, so they match by position, but "
                f"{self.name} has {len(self.names)}."
            )
        names = self._names_of(columns)
        self.require(names)
        return names

    def _names_of(self, columns: Sequence[Column]) -> list[str]:
        if any(column.name is None for column in columns):
            return list(self.names)
        return spellings([str(column.name) for column in columns], self.names)

    def like(self, columns: Sequence[Column]) -> Files:
        """These files, with text read as the types of a model's columns. Any they lack are passed over."""
        return self._with(dict(zip(self._names_of(columns), map(text.reading_of, columns), strict=False)))

    def as_text(self, columns: Sequence[str]) -> Files:
        """These files, with these columns of CSV read as text."""
        self.require(columns)
        return self._with(dict.fromkeys(columns, Reading(text.TEXT)))

    def with_empty_rows(self) -> Files:
        """These files, in which a CSV row of empty cells counts as a row, as it must when predicting."""
        files = self._with({})
        files._options, files._n_rows = self._options._replace(keep_empty_rows=True), None
        return files

    def _with(self, readings: dict[str, Reading]) -> Files:
        files = copy.copy(self)
        files._readings = self._readings | readings
        return files

    def count_rows(self) -> int:
        """Free for Parquet, and for CSV once it has been read."""
        counts = [part.n_rows for part in self._parts if part.n_rows is not None]
        if len(counts) == len(self._parts):
            return sum(counts)
        if self._n_rows is None:
            return sum(len(piece.table) for piece in self._tables(self.names[:1]))
        return self._n_rows

    def schema(self, columns: Sequence[str] | None = None) -> Any:
        """The columns' Arrow types. Settling those of CSV takes one pass over the files, the first time."""
        columns = self.names if columns is None else columns
        if surveys := self._unsettled(columns):
            collections.deque(self._surveyed([survey.name for survey in surveys], surveys), maxlen=0)
        return pa.schema([(name, self._type(name)) for name in columns])

    def batches(self, columns: Sequence[str] | None = None, n_rows: int | None = None) -> Iterator[Any]:
        """The rows in order, as record batches of ``schema(columns)``. None is empty or over ``n_rows``."""
        for table, _ in self.tables_and_originals(columns, (), n_rows):
            yield from table.combine_chunks().to_batches(n_rows)

    def tables_and_originals(
        self, columns: Sequence[str] | None, originals: Sequence[str], n_rows: int | None = None
    ) -> Iterator[tuple[Any, list[Any]]]:
        """Tables of ``columns``, each with the ``originals`` of its rows: for CSV, the text as written."""
        schema = self.schema(columns)
        self.require(originals)
        stored = {name: self.original_type(name) for name in originals}
        for piece in self._tables(list(dict.fromkeys([*schema.names, *originals])), n_rows):
            with naming(piece.part.name):
                kept = [piece.table[name].cast(type) for name, type in stored.items()]
            yield self._typed_table(piece, schema, {}), kept

    def read(self, columns: Sequence[str] | None = None) -> Any:
        """All the rows, as one pyarrow table."""
        return pa.Table.from_batches(self.collect(columns, list), self.schema(columns))

    def collect[T](self, columns: Sequence[str] | None, collector: Callable[[Iterator[Any]], T]) -> T:
        """``collector(self.batches(columns))``, but as a rule without a pass of its own to settle types.

        If later rows change a type, ``collector`` is broken off by an exception, and called again.
        """
        columns = self.names if columns is None else columns
        if surveys := self._unsettled(columns):
            with contextlib.suppress(_WrongGuess):
                return collector(self._guessed_batches(columns, surveys))
        return collector(self.batches(columns))

    def _tables(self, columns: Sequence[str], n_rows: int | None = None) -> Iterator[_Piece]:
        n_rows = n_rows or min(max(_BATCH_CELLS // max(len(columns), 1), 256), 2**18)
        total = 0
        for part in self._parts:
            first_row = 0
            with naming(part.name):
                for table in filter(len, _ahead(part.unchanged_tables(columns, n_rows, self._options))):
                    yield _Piece(table, part, first_row)
                    first_row += len(table)
            total += first_row
        self._n_rows = total

    def _is_text(self, name: str) -> bool:
        return self._parts[0].types[name] is None

    def _spelling(self, part: Part) -> Spelling:
        return Spelling(*part.marks, self._options.date_format, text.MISSING.union(self._options.missing))

    def _unsettled(self, columns: Sequence[str]) -> list[Survey]:
        self.require(columns)
        return [Survey(name) for name in columns if self._is_text(name) and name not in self._readings]

    def _surveyed(
        self, columns: Sequence[str], surveys: list[Survey]
    ) -> Iterator[tuple[_Piece, dict[str, Any]]]:
        """One pass, which ends by settling the types. Each piece comes with what the surveys parsed of it."""
        for piece in self._tables(columns):
            place = self._spelling(piece.part), piece.part.name, piece.first_row
            yield piece, {survey.name: survey.add(piece.table[survey.name], *place) for survey in surveys}
        self._readings |= {survey.name: survey.settle() for survey in surveys}

    def _guessed_batches(self, columns: Sequence[str], surveys: list[Survey]) -> Iterator[Any]:
        """Batches of the types that the first rows suggest, then ``_WrongGuess`` if later ones differ."""
        guessing, schema, fits = self, None, True
        for piece, parsed in self._surveyed(columns, surveys):
            if schema is None:
                guessing = self._with({survey.name: survey.guess() for survey in surveys})
                schema = guessing.schema(columns)
            try:
                batches = (
                    guessing._typed_table(piece, schema, parsed).combine_chunks().to_batches() if fits else ()
                )
            except ValueError:
                batches, fits = (), False
            yield from batches
        if not fits or schema != self.schema(columns):
            raise _WrongGuess

    def _typed_table(self, piece: _Piece, schema: Any, parsed: dict[str, Any]) -> Any:
        def typed(field: Any) -> Any:
            values = parsed.get(field.name)
            return values if values is not None and values.type == field.type else self._typed(piece, field)

        return pa.table(list(map(typed, schema)), schema=schema)

    def _type(self, name: str) -> Any:
        return self._readings[name].type if self._is_text(name) else self.original_type(name)

    def original_type(self, name: str) -> Any:
        """The type in which a column is stored."""
        if self._is_text(name):
            return text.TEXT
        common = self._parts[0].types[name]
        for part in self._parts[1:]:
            if part.types[name] != common:
                common = common_type(common, part.types[name], name, part)
        return common

    def _typed(self, piece: _Piece, field: Any) -> Any:
        values, part, first_row = piece.table[field.name], piece.part, piece.first_row
        if not self._is_text(field.name):
            with naming(part.name):
                return values if values.type == field.type else values.cast(field.type)
        try:
            return text.convert(values, self._readings[field.name], self._spelling(part))
        except text.BadValue as bad:
            if field.type == text.TIMESTAMP and self._finds_date_format(field.name):
                return self._typed(piece, field)
            option = "date_format" if pa.types.is_timestamp(field.type) else "decimal"
            raise ValueError(
                f"Column {field.name!r} must hold {text.WORDS[field.type]}, but "
                f"{Sighting(bad.value, first_row + bad.row, part.name)}. Correct it, add it to `missing`, or "
                f"set `{option}`."
            ) from None

    def _finds_date_format(self, name: str) -> bool:
        """A model asks for times, but only all the values together can show how they are written."""
        if self._options.date_format or self._readings[name].date_format:
            return False
        files = self._with({})
        del files._readings[name]
        files.schema([name])
        self._readings[name] = Reading(text.TIMESTAMP, date_format=files._readings[name].date_format)
        return self._readings[name].date_format is not None


def _ahead(tables: Iterator[Any]) -> Iterator[Any]:
    """Parse each table on another thread while the one before it is in use."""
    if pa.cpu_count() == 1:
        yield from tables
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, tables, None)
        while (table := coming.result()) is not None:
            coming = pool.submit(next, tables, None)
            yield table
