"""The pieces that a table is stored in, each read as it is written."""

import contextlib
import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

BLOCK_BYTES = 2**21  # of CSV: pyarrow reads 32 blocks ahead, and a row must fit in one


class TextOptions(NamedTuple):
    sep: str | None = None
    encoding: str = "utf-8"
    decimal: str | None = None
    date_format: str | None = None
    missing: tuple[str, ...] = ()
    keep_empty_rows: bool = False


@contextlib.contextmanager
def naming(name: object) -> Iterator[None]:
    """Put a file's name in any error from reading it."""
    try:
        yield
    except MemoryError:
        raise
    except (ValueError, OSError, pa.ArrowException) as error:
        if getattr(error, "filename", None):
            raise
        reason = " ".join(str(error).split())
        if isinstance(error, UnicodeError) or "invalid UTF8" in reason:
            reason = "its text is in another encoding. Set `encoding`, to cp1252 or utf-16 for example."
        elif "straddl" in reason:
            reason = f"a quote is never closed, or a row is longer than {BLOCK_BYTES:,} bytes."
        raise ValueError(f"Cannot read {name}: {reason}") from error


class Part(ABC):
    name: str
    types: dict[str, Any]  # None for text that has yet to be given a type
    n_rows: int | None = None  # if known without reading
    marks = ".", ""  # decimal, and for thousands

    def __init__(self, name: str) -> None:
        self.name = name
        self._first_version = self._version()

    def unchanged_tables(self, columns: Sequence[str], n_rows: int, options: TextOptions) -> Iterator[Any]:
        """The columns, about ``n_rows`` at a time. All passes give the same rows, or an error."""
        try:
            for table in self._tables(columns, n_rows, options):
                self._check_version()
                yield table
        except Exception:
            self._check_version()
            raise
        self._check_version()

    def _check_version(self) -> None:
        if self._version() != self._first_version:
            raise ValueError("the file changed while it was in use.")

    @abstractmethod
    def _version(self) -> object: ...

    @abstractmethod
    def _tables(self, columns: Sequence[str], n_rows: int, options: TextOptions) -> Iterator[Any]: ...


class FilePart(Part):
    def __init__(self, path: Path) -> None:
        super().__init__(str(path))
        self.keys: dict[str, str | None] = {}  # from folders named key=value

    def _version(self) -> object:
        status = os.stat(self.name)
        return status.st_size, status.st_mtime_ns

    def _tables(self, columns: Sequence[str], n_rows: int, options: TextOptions) -> Iterator[Any]:
        stored = [name for name in columns if name not in self.keys]
        for table in self._stored_tables(stored, n_rows, options):
            for key in self.keys.keys() & columns:
                table = table.append_column(key, pa.repeat(pa.scalar(self.keys[key], "string"), len(table)))
            yield table.select(columns)

    @abstractmethod
    def _stored_tables(self, columns: list[str], n_rows: int, options: TextOptions) -> Iterator[Any]: ...


class ParquetPart(FilePart):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        with self._open() as file:
            self.types, self.n_rows = _stored_types(file.schema_arrow), file.metadata.num_rows

    @contextlib.contextmanager
    def _open(self) -> Iterator[Any]:
        import pyarrow.parquet

        # Given a name, pyarrow would take it for a URL. Without a buffer size it loads whole row groups.
        with pa.OSFile(self.name) as file:
            yield pyarrow.parquet.ParquetFile(
                file, buffer_size=2**18, pre_buffer=False, page_checksum_verification=True
            )

    def _stored_tables(self, columns: list[str], n_rows: int, options: TextOptions) -> Iterator[Any]:
        n_read = 0
        with self._open() as file:
            for batch in file.iter_batches(n_rows, columns=columns):
                n_read += len(batch)
                yield pa.Table.from_batches([batch])
        if n_read != self.n_rows:
            raise ValueError(f"it should have {self.n_rows:,} rows, but has {n_read:,}.")


class DatasetPart(Part):
    """A fragment of a pyarrow dataset, or the whole of one."""

    def __init__(self, source: Any, schema: Any) -> None:
        self.types = _stored_types(schema)
        self._source = source
        self._schema = {"schema": schema} if hasattr(type(source), "physical_schema") else {}
        super().__init__(getattr(source, "path", "the dataset"))
        if hasattr(type(source), "row_groups"):
            with naming(self.name):
                self.n_rows = source.count_rows()

    def _version(self) -> object:
        if not (self._schema and getattr(self._source, "filesystem", None)):
            return None
        status = self._source.filesystem.get_file_info(self.name)
        return status.size, status.mtime_ns

    def _tables(self, columns: Sequence[str], n_rows: int, options: TextOptions) -> Iterator[Any]:
        batches = self._source.to_batches(
            columns=list(columns), batch_size=n_rows, batch_readahead=1, fragment_readahead=1, **self._schema
        )
        return gathered(batches, n_rows)


def _stored_types(schema: Any) -> dict[str, Any]:
    check_distinct(schema.names)
    unnamed_index = "__index_level_", "__null_dask_index__"  # of pandas, and of Dask
    return {field.name: field.type for field in schema if not field.name.startswith(unnamed_index)}


def check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"column {repeated!r} is duplicated. Rename or drop one of them.")


def gathered(batches: Iterator[Any], n_rows: int) -> Iterator[Any]:
    held, n_held, n_bytes = [], 0, 0
    for batch in batches:
        held.append(batch)
        n_held, n_bytes = n_held + len(batch), n_bytes + batch.get_total_buffer_size()
        if n_held >= n_rows or n_bytes >= 32 * BLOCK_BYTES:
            yield pa.Table.from_batches(held)
            held, n_held, n_bytes = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


def check_same_columns(part: Part, first: Part) -> None:
    for one, other in ((part, first), (first, part)):
        if extra := [name for name in one.types if name not in other.types]:
            raise ValueError(f"{other.name} lacks the column {extra[0]!r}, which {one.name} has.")
    if any((type is None) != (first.types[name] is None) for name, type in part.types.items()):
        raise ValueError(f"{first.name} and {part.name} have different formats. Keep to Parquet or to CSV.")


def common_type(ours: Any, theirs: Any, name: str, part: Part) -> Any:
    plain = [type.value_type if pa.types.is_dictionary(type) else type for type in (ours, theirs)]
    try:
        schemas = [pa.schema([(name, type)]) for type in plain]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    except pa.ArrowException:
        message = f"Column {name!r} has the type {theirs} in {part.name}, but {ours} in the parts before it."
        raise ValueError(message) from None
