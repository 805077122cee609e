"""A table that stays on disk, and is read a batch of rows or a column at a time."""

import dataclasses
import functools
import itertools
import mmap
from collections.abc import Container, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.reading import Reader
from fastgbdt.data.schema import Column
from fastgbdt.data.sources import Source, column_label, open_table, read_column
from fastgbdt.data.space import ALWAYS_FITS, temporary_file
from fastgbdt.data.table import Table, Unread

if TYPE_CHECKING:
    from fastgbdt.data.files import Files


@dataclasses.dataclass(frozen=True, eq=False)
class StoredTable:
    """The columns ``names`` of some files."""

    files: Files
    names: tuple[str, ...]
    copy: Any = None  # a mapped pyarrow table, which is read in place of the files

    @classmethod
    def open(cls, X: Any) -> StoredTable:
        from fastgbdt.data.files import open_files

        if isinstance(X, cls):
            return X
        files = open_files(X)
        return cls(files, files.names)

    @functools.cached_property
    def shape(self) -> tuple[int, int]:
        return self.files.count_rows() if self.copy is None else len(self.copy), len(self.names)

    def find_named(self, arguments: Iterable[Any]) -> list[str]:
        """The columns that ``arguments`` name. Each may be a name, a list of names, or values."""
        named = [name for argument in arguments for name in self._names_in(argument)]
        self.files.require(named)
        return list(dict.fromkeys(named))

    def read_named(self, arguments: Sequence[Any]) -> list[Any]:
        """``arguments`` with columns in place of their names."""
        named = self.find_named(arguments)
        table = self.read(named) if named else None

        def values(argument: Any) -> Any:
            if table is None or not self._names_in(argument):
                return argument
            return table.column(argument) if isinstance(argument, str) else table.select(list(argument))

        return list(map(values, arguments))

    def _names_in(self, argument: Any) -> Sequence[str]:
        if isinstance(argument, str):
            return [argument]
        is_text = isinstance(argument, list | tuple) and all(isinstance(item, str) for item in argument)
        # Labels may spell a column's name too, but they repeat.
        is_names = is_text and len(set(argument)) == len(argument) and set(argument) & set(self.files.names)
        return argument if is_names else []

    def without(self, names: Sequence[str], needed: Sequence[Column]) -> StoredTable:
        """This table less the columns ``names``, but for those that a model needs too."""
        dropped = set(names) - {str(column.name) for column in needed}
        return dataclasses.replace(self, names=tuple(name for name in self.names if name not in dropped))

    def like(self, columns: Sequence[Column]) -> StoredTable:
        """This table, with text read as the types of a model's ``columns``."""
        if all(column.name is None for column in columns):
            columns = [dataclasses.replace(c, name=n) for c, n in zip(columns, self.names, strict=False)]
        return dataclasses.replace(self, files=self.files.like(columns))

    def narrowed(self, columns: Sequence[Column]) -> StoredTable:
        """As ``like``, without the columns that the model does not need."""
        own = self.like(columns)
        names = tuple(str(column.name) for column in columns if column.name is not None)
        # If a name is absent, the Reader looks for another spelling of it, or says what is wrong.
        is_complete = len(names) == len(columns) and set(names) <= set(self.names)
        return dataclasses.replace(own, names=names) if is_complete else own

    def copied(self, others: Sequence[str]) -> StoredTable:
        """This table, after one pass over the files that spares all others. It can read ``others`` too."""
        return dataclasses.replace(self, copy=self.read(list(dict.fromkeys([*self.names, *others]))))

    def batches(self, names: Sequence[str] | None = None) -> Iterator[Any]:
        """Record batches of some columns, or of all. There is always one, though it may be empty."""
        names = list(self.names if names is None else names)
        batches = self.files.batches(names) if self.copy is None else self.copy.select(names).to_batches()
        return self._at_least_one(batches, names)

    def _at_least_one(self, batches: Iterable[Any], names: Sequence[str]) -> Iterator[Any]:
        import pyarrow

        is_empty = True
        for batch in batches:
            is_empty = False
            yield batch
        if is_empty:
            yield pyarrow.RecordBatch.from_pylist([], self.files.schema(names))
        pyarrow.default_memory_pool().release_unused()  # or it holds about 100 MB throughout the fit

    def read(self, names: Sequence[str]) -> Any:
        """Whole columns, as a pyarrow table that takes little memory."""
        if self.copy is not None:
            return self.copy.select(list(names))
        return self.files.collect(names, lambda batches: _spool(self._at_least_one(batches, names)))

    def take(self, rows: NDArray[np.int32]) -> Any:
        """Some rows, which are sorted, as a pyarrow table."""
        taken, start = [], 0
        for batch in self.batches():
            first, last = rows.searchsorted([start, start + len(batch)])
            taken.append(batch.take(rows[first:last] - start))
            start += len(batch)
        return _spool(taken)

    def source(self, unread: Container[int]) -> Source:
        """For reading whole columns. One pass fetches all but those at the positions ``unread``."""
        wanted = [name for position, name in enumerate(self.names) if position not in unread]
        fetched = dict(zip(wanted, self.read(wanted).columns if wanted else (), strict=True))

        def column(position: int) -> Any:
            name = self.names[position]
            return fetched[name] if name in fetched else self.read([name]).column(0)

        return Source(*self.shape, column, self.names)

    def plain_columns(self, marked: Container[int]) -> dict[int, Unread]:
        """By position, the columns that need no closer look: numbers, not ``marked`` and not all missing."""
        from pyarrow import types

        schema = self.files.schema(self.names) if self.copy is None else self.copy.schema
        tests = types.is_floating, types.is_integer, types.is_boolean
        unmarked = [name for position, name in enumerate(self.names) if position not in marked]
        plain = [name for name in unmarked if any(test(schema.field(name).type) for test in tests)]
        filled = set(plain) - set(self._all_missing(plain))

        def read(positions: Sequence[int]) -> Iterator[list[NDArray[Any]]]:
            names = [self.names[position] for position in positions]
            return ([_cells(batch, name).numbers() for name in names] for batch in self.batches(names))

        return {place: Unread(read, place) for place, name in enumerate(self.names) if name in filled}

    def _all_missing(self, names: list[str]) -> list[str]:
        # The first batch nearly always settles it, and only the columns that it leaves in doubt are read on.
        for n_batches in (1, None):
            for batch in itertools.islice(self.batches(names), n_batches) if names else ():
                if not (names := [name for name in names if _cells(batch, name).is_all_missing()]):
                    break
        return names

    def features(self, reader: Reader, n_threads: int) -> Table:
        """What ``reader.read`` would give, worked out a batch at a time whenever it is needed."""
        own, n_features = self.narrowed(reader.schema.columns), len(reader.schema.features)

        def read(positions: Sequence[int]) -> Iterator[list[NDArray[Any]]]:
            for batch in own.batches():
                yield list(map(open_table(reader.read(batch, n_threads)).column, positions))

        return Table(tuple(Unread(read, place) for place in range(n_features)), self.shape[0], n_features)


def _cells(batch: Any, name: str) -> Any:
    return read_column(batch.column(name), column_label(name, 0))


def _spool(batches: Iterable[Any]) -> Any:
    """At least one record batch as a table, which if it is large lies in a mapped temporary file."""
    import pyarrow

    held, n_bytes, batches = [], 0, iter(batches)
    for batch in batches:
        held.append(batch)
        if (n_bytes := n_bytes + batch.nbytes) > ALWAYS_FITS:
            break
    else:
        return pyarrow.Table.from_batches(held)
    with temporary_file() as file:
        with pyarrow.ipc.new_stream(file, held[0].schema) as writer:
            for batch in itertools.chain(held, batches):
                writer.write_batch(batch)
        file.flush()
        mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    return pyarrow.ipc.open_stream(pyarrow.py_buffer(mapping)).read_all()
