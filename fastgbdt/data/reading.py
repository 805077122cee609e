"""Read new rows as the features of a fitted schema."""

import functools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _records
from fastgbdt.data.arrays import read_scalar
from fastgbdt.data.calendar import calendar_part
from fastgbdt.data.categories import Codebook, code_values
from fastgbdt.data.cells import Cells, no_values
from fastgbdt.data.schema import Feature, Pair, Schema, pair_keys
from fastgbdt.data.sources import MAX_ROWS, Name, Source, column_label, open_source, open_table
from fastgbdt.data.table import SparseMatrix, Table

_NATIVE_NUMBERS = frozenset(map(np.dtype, "?bBhHiIlLqQefdg"))
_MOST_ROWS_TO_COPY = 256  # below this, a view of each column costs more than a copy of all
_KIND_WORDS = {
    "number": "numbers",
    "text": "text",
    "timestamp": "timestamps without a time zone",
    "zoned timestamp": "timestamps with a time zone",
    "duration": "durations",
}


def _floor(number: float) -> float:
    return number // 1  # unlike math.floor, it takes NaN


def _is_keyed(X: Any) -> bool:
    return isinstance(X[0] if isinstance(X, list | tuple) and X else X, Mapping)


class Reader:
    """Matches a table's columns and categories to a schema's. Threads may share one."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        columns, features = schema.columns, schema.features
        names = tuple(column.name for column in columns if column.name is not None)
        self._n_columns = len(columns)
        self._has_names = len(names) == len(columns)
        self._keys: Sequence[Name] = names if self._has_names else range(len(columns))
        self._codebooks = {
            position: Codebook(column.categories)
            for position, column in enumerate(columns)
            if column.kind == "category" and column.categories is not None
        }
        self._pair_codebooks = {pair: Codebook(pair.keys) for pair in schema.pairs}
        self._not_numbers = [position for position, column in enumerate(columns) if column.kind != "number"]
        # Whether a numeric array of the right width is already the table of features.
        self.is_identity = not self._not_numbers and [f.column for f in features] == [*range(len(columns))]

    def read(self, X: Any, n_threads: int = 1) -> Table:
        """The features of every row of ``X``."""
        if self.is_identity and type(X) is np.ndarray and X.ndim == 2 and X.dtype in _NATIVE_NUMBERS:
            n_rows, n_columns = X.shape
            if n_columns == self._n_columns and n_rows <= MAX_ROWS:
                return Table(X, n_rows, n_columns)
        records = X if isinstance(X, list | tuple) else (X,)
        if _is_keyed(X) and (rows := _records.read_records(self._fields, records)) is not None:
            return Table(rows, *rows.shape)
        source = open_source(X)
        if self.schema.absent_is_missing and isinstance(source.matrix, SparseMatrix):
            matrix = source.matrix._replace(absent_is_missing=True)
            source = open_table(Table(matrix, source.n_rows, source.n_columns))
        places = self._match(source, X)
        if self.is_identity and source.matrix is not None and places == range(source.n_columns):
            return Table(source.matrix, source.n_rows, source.n_columns)
        if self.is_identity and type(source.matrix) is np.ndarray and source.n_rows <= _MOST_ROWS_TO_COPY:
            return Table(source.matrix.take(places, axis=1), source.n_rows, self._n_columns)
        if self.is_identity and source.numbers is not None and (arrays := source.numbers(places)):
            return Table(arrays, source.n_rows, self._n_columns)
        return self._read_features(source, places, n_threads)

    def select(self, X: Any) -> Any:
        """``X`` with only the schema's columns, in its order and under its names."""
        source = open_source(X)
        if source.names == (self._keys if self._has_names else None):
            return X
        return dict(zip(self._keys, map(source.column, self._match(source, X)), strict=True))

    def read_row(self, X: Any) -> NDArray[np.float64] | None:
        """The features of one row: a dict of single values, or an array or list that holds one row.

        ``None`` means that it is a job for ``read``.
        """
        if type(X) is not dict:
            if type(X) is np.ndarray and X.shape == (1, self._n_columns) and X.dtype.kind in "biufO":
                X = X.tolist()
            is_row = type(X) is list and len(X) == 1 and type(X[0]) in (list, tuple)
            if not is_row or len(X[0]) != self._n_columns:
                return None
            X = dict(zip(self._keys, X[0], strict=True))
        return _records.read_records(self._fields, (X,))

    def derive(self, features: Iterable[Feature], values: Mapping[int, Any]) -> Iterator[Any]:
        """The values of ``features``, from each column's numbers or codes. The code for missing is -1."""

        @functools.lru_cache(1)  # a pair's features are neighbours
        def pair_codes(pair: Pair) -> NDArray[Any]:
            n_first, n_second = map(self.schema.count_categories, (pair.first, pair.second))
            keys = pair_keys(values[pair.first], n_first, values[pair.second], n_second)
            return self._pair_codebooks[pair].encode(Cells("number", keys))

        for feature in features:
            if pair := self.schema.pair_of(feature):
                yield self._outputs(feature).take(pair_codes(pair))
            elif feature.column in self._codebooks:
                yield self._outputs(feature).take(values[feature.column])
            elif feature.calendar:
                yield calendar_part(feature.calendar, values[feature.column])
            else:
                yield values[feature.column]

    @functools.cached_property
    def _fields(self) -> tuple[_records.Reading, ...]:
        @functools.cache
        def part_of_key(position: int, factor: int) -> _records.Reading:
            codes = np.arange(self.schema.count_categories(position) + 1.0)
            return field(Feature(position, lookup=codes * factor))

        def field(feature: Feature) -> _records.Reading:
            if pair := self.schema.pair_of(feature):
                first = part_of_key(pair.first, self.schema.count_categories(pair.second) + 1)
                keys, lookup = map(np.ascontiguousarray, (pair.keys, self._outputs(feature)))
                return _records.PairField(first, part_of_key(pair.second, 1), keys, lookup)
            if feature.calendar:
                finish = functools.partial(calendar_part, feature.calendar, floor=_floor)
                return _records.DerivedField(field(Feature(feature.column)), finish)
            codebook = self._codebooks.get(feature.column)
            codes = None if codebook is None else codebook.positions
            outputs = None if codebook is None else np.ascontiguousarray(self._outputs(feature), np.float64)
            kind = self._expected_kind(feature.column)
            return _records.Field(self._keys[feature.column], kind, codes, outputs, read_scalar)

        return tuple(map(field, self.schema.features))

    def _match(self, source: Source, X: Any) -> Sequence[int]:
        """Where each of the schema's columns is in ``source``, which is ``X`` opened."""
        is_named = _is_keyed(X) or (self._has_names and source.names is not None)
        return self._match_names(source) if is_named else self._match_positions(source, X)

    def _match_names(self, source: Source) -> Sequence[int]:
        if source.names == self._keys:
            return range(self._n_columns)
        given = dict(zip(source.names or range(source.n_columns), range(source.n_columns), strict=True))
        if self._has_names and any(key not in given for key in self._keys):
            # Arrow, JSON and other boosters turn an integer label into text, and LightGBM stores "unit price"
            # as "unit_price", which a converted model keeps.
            spare = {str(name): given[name] for name in sorted(given.keys() - self._keys, key=repr)}
            spare = {name.replace(" ", "_"): place for name, place in spare.items()} | spare
            given = {key: spare[str(key)] for key in self._keys if str(key) in spare} | given
        if absent := [key for key in self._keys if key not in given]:
            more = f" and {len(absent) - 10} more" if len(absent) > 10 else ""
            advice = "Add them, with None for missing values" if self._has_names else "Pass rows as lists"
            raise ValueError(f"X lacks the columns {absent[:10]}{more}, which training had. {advice}.")
        return [given[key] for key in self._keys]

    def _match_positions(self, source: Source, X: Any) -> Sequence[int]:
        positions = range(self._n_columns)
        if source.n_columns != self._n_columns:
            raise ValueError(
                f"X has {source.n_columns} features, but Model is expecting {self._n_columns} features as "
                "input."
            )
        if (
            (source.names or self._has_names)
            and set(source.names or self._keys) == set(positions)
            and hasattr(X, "columns")  # last, since pyarrow makes every column to answer
        ):
            warnings.warn(
                "X has the column labels 0 to n-1 in another order than training had. In their own order "
                "they are not names, so the columns match by position.",
                stacklevel=2,
            )
        return positions

    def _read_features(self, source: Source, places: Sequence[int], n_threads: int) -> Table:
        def read_column(position: int) -> NDArray[Any]:
            cells = self._read_cells(source, places[position], position)
            return self._codebooks[position].encode(cells) if position in self._codebooks else cells.numbers()

        unread = range(self._n_columns) if source.matrix is None else self._not_numbers
        n_threads = n_threads if len(self._not_numbers) > 1 else 1  # numbers are read in place
        values = dict(zip(unread, source.map(read_column, unread, n_threads), strict=True))
        return source.table(list(self.derive(self.schema.features, dict(enumerate(places)) | values)))

    def _outputs(self, feature: Feature) -> NDArray[Any]:
        """The feature's value for each category, and then for missing."""
        if feature.lookup is not None:
            return feature.lookup
        return code_values(len(self._codebooks[feature.column].categories))

    def _expected_kind(self, position: int) -> str:
        if position in self._codebooks:
            return "text" if self._codebooks[position].is_text else "number"
        return self.schema.columns[position].kind

    def _read_cells(self, source: Source, place: int, position: int) -> Cells:
        column = self.schema.columns[position]
        if column.all_missing:
            return no_values(source.n_rows)
        cells, expected = source.read(place), self._expected_kind(position)
        if cells.kind == expected:
            return cells
        if cells.is_all_missing():
            return no_values(source.n_rows)
        raise TypeError(
            f"{column_label(column.name, position)} holds {_KIND_WORDS[cells.kind]}, but in training it held "
            f"{_KIND_WORDS[expected]}. Convert it to match."
        )
