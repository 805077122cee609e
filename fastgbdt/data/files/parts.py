"""The pieces that a table is stored in, each read as it is written."""

import codecs
import contextlib
import os
import re
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastgbdt.data.files.layout import find_layout

_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_PART_SUFFIXES = (*_PARQUET_SUFFIXES, ".csv", ".tsv", ".part", "")
_COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_OTHER_FORMATS = {b"PK\x03\x04": "a zip archive or a workbook", b"\xd0\xcf\x11\xe0": "a workbook"}
_NOTES = re.compile(r"(readme|licen[cs]e)(\.txt)?|.*\.(md|json|ya?ml|crc|gbdt)", re.IGNORECASE)
_BLOCK_BYTES = 2**21  # pyarrow reads 32 blocks ahead, and a row must fit in one
_HEAD_BYTES = 2**16
_TAIL_ROWS = 10_000
_TOTALS = ("total", "totals", "grand total", "sum")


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
            reason = f"a quote is never closed, or a row is longer than {_BLOCK_BYTES:,} bytes."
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


class TextPart(FilePart):
    def __init__(self, path: Path, options: TextOptions, is_gzip: bool) -> None:
        super().__init__(path)
        self._compression = "gzip" if is_gzip else _COMPRESSIONS.get(path.suffix.lower())
        self.layout = find_layout(self._head(options.encoding), options.sep, options.decimal)
        self.marks = self.layout.decimal, self.layout.thousands
        _check_distinct([name for name in self.layout.names if name])
        self.types = {name: None for name in self.layout.names if name}

    def _open(self) -> Any:
        return pa.input_stream(pa.OSFile(self.name), self._compression)

    def _head(self, encoding: str) -> str:
        decoder, head = codecs.getincrementaldecoder(encoding)(), ""
        with self._open() as stream:
            while block := stream.read(_HEAD_BYTES):
                head += decoder.decode(block)
                if "\0" in head:
                    raise ValueError("it is neither Parquet nor text. If it is UTF-16, set `encoding`.")
                if max(map(head.count, "\r\n")) > 20 or len(head) > 2 * _BLOCK_BYTES:
                    head = head[: max(map(head.rfind, "\r\n")) + 1] or head
                    break
        return head.removeprefix("\ufeff")

    def _stored_tables(self, columns: list[str], n_rows: int, options: TextOptions) -> Iterator[Any]:
        positions = {name: str(position) for position, name in enumerate(self.layout.names)}
        for table in _gathered(self._batches(options), n_rows):
            if not options.keep_empty_rows:
                table = _without_empty_rows(table)
            yield table.select([positions[name] for name in columns]).rename_columns(columns)

    def _batches(self, options: TextOptions) -> Iterator[Any]:
        from pyarrow import csv

        layout, last, has_warned = self.layout, None, False
        if not layout.has_rows:
            return
        names = [str(position) for position in range(len(layout.names))]
        reading = csv.ReadOptions(
            use_threads=False,  # so that errors give the row
            block_size=_BLOCK_BYTES,
            skip_rows=layout.n_header_lines,
            column_names=names,
            encoding=options.encoding,
        )
        parsing = csv.ParseOptions(
            delimiter=layout.sep,
            newlines_in_values=True,
            ignore_empty_lines=not (options.keep_empty_rows and len(names) == 1),
            invalid_row_handler=lambda row: "error" if row.text.strip(f"{layout.sep} \t\x1a") else "skip",
        )
        converting = csv.ConvertOptions(
            column_types=dict.fromkeys(names, pa.string()), null_values=[""], strings_can_be_null=True
        )
        with csv.open_csv(self._open(), reading, parsing, converting) as reader:
            for batch in filter(len, reader):
                last = batch
                has_warned = has_warned or self._warns_of_lost_rows(batch)
                yield batch
        if last is not None:
            self._check_end(last, options)

    def _warns_of_lost_rows(self, batch: Any) -> bool:
        """Two stray quotes in a column make one cell of the rows between them, with all their separators."""
        for column in batch.columns if batch.num_columns > 1 else ():
            # Nearly all columns have no line end, which their bytes show far sooner than their cells.
            if not (np.frombuffer(column.buffers()[2] or b"", np.uint8) == ord("\n")).any():
                continue
            n_lines, n_seps = (pc.count_substring(column, mark) for mark in ("\n", self.layout.sep))
            are_rows = pc.equal(n_seps, pc.multiply(n_lines, batch.num_columns - 1))
            if cells := column.filter(pc.and_(are_rows, pc.greater(n_seps, 1))):
                warnings.warn(
                    f"In {self.name}, the cell that starts {cells[0].as_py()[:40]!r} seems to hold whole "
                    "rows. If its quote is a stray one, those rows are lost.",
                    stacklevel=1,
                )
                return True
        return False

    def _check_end(self, batch: Any, options: TextOptions) -> None:
        # pyarrow closes an open quote at the end of the file, and so takes the rows after it for one cell.
        cell = batch.columns[-1][-1].as_py() or ""
        if len(cell.splitlines()) > 1 and cell[-1] in "\r\n" and self.layout.sep in cell:
            raise ValueError(f"the quote before {cell.splitlines()[0][:40]!r} is never closed.")
        labels = [(label or "").strip(" :").casefold() for label in batch.column(0)[-_TAIL_ROWS:].to_pylist()]
        label = next(filter(None, reversed(labels)), "")
        is_lone = len(batch) > 3 and labels.count(label) == 1
        if label in _TOTALS and is_lone and not options.keep_empty_rows:
            raise ValueError(f"its last row starts with {label!r}, so it seems to sum the others. Remove it.")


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
        return _gathered(batches, n_rows)


def dataset_parts(dataset: Any) -> list[Part]:
    try:
        fragments = list(dataset.get_fragments())
    except ValueError:  # a filtered dataset does not give them
        fragments = []
    return [DatasetPart(source, dataset.schema) for source in fragments or [dataset]]


def path_parts(path: Path, options: TextOptions) -> list[Part]:
    if not path.is_dir():
        return [_open_file(path, options)]
    parts: list[Part] = []
    files = list(_files_under(path))
    if others := [file for file in files if not _is_part(file)]:
        warnings.warn(
            f"{len(others)} file(s) are passed over, since they are not named as Parquet or CSV. The first "
            f"is {others[0]}.",
            stacklevel=1,
        )
    for file in filter(_is_part, files):
        parts.append(part := _open_file(file, options))
        for key, equals, value in (folder.partition("=") for folder in file.relative_to(path).parts[:-1]):
            if equals and unquote(key) not in part.types:
                part.keys[unquote(key)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        part.types |= dict.fromkeys(part.keys)
    if not parts:
        raise ValueError(f"The folder {path} holds no Parquet or CSV files.")
    return parts


def _files_under(folder: Path) -> Iterator[Path]:
    """Data files in natural order, which has part-2 before part-10."""

    def natural(path: Path) -> tuple[list[str | int], str]:
        pieces = re.split(r"([0-9]+)", path.name)
        return [int(piece) if position % 2 else piece for position, piece in enumerate(pieces)], path.name

    if (folder / "_delta_log").is_dir():
        raise ValueError(
            f"{folder} is a Delta table, whose files may hold deleted rows. Open it with the deltalake "
            "package, as a pyarrow dataset."
        )
    for path in sorted(folder.iterdir(), key=natural):
        if path.name.startswith((".", "_")) and "=" not in path.name:
            continue
        if path.is_dir():
            yield from _files_under(path)
        elif not _NOTES.fullmatch(path.name):
            yield path


def _is_part(path: Path) -> bool:
    plain = path.with_suffix("") if path.suffix.lower() in (*_COMPRESSIONS, ".gzip", ".snappy") else path
    return plain.suffix.lower() in _PART_SUFFIXES


def _open_file(path: Path, options: TextOptions) -> FilePart:
    with naming(path):
        if path.exists() and not path.is_file():
            raise ValueError("it is a pipe or a device, which can be read only once. Save it to a file.")
        with path.open("rb") as file:
            start = file.read(5)
        if start[:4] in _OTHER_FORMATS:
            raise ValueError(f"it is {_OTHER_FORMATS[start[:4]]}. Save the table as CSV or Parquet.")
        if start == b"PAR1\x15" or path.suffix.lower() in _PARQUET_SUFFIXES:
            return ParquetPart(path)
        return TextPart(path, options, is_gzip=start.startswith(b"\x1f\x8b"))


def _stored_types(schema: Any) -> dict[str, Any]:
    _check_distinct(schema.names)
    unnamed_index = "__index_level_", "__null_dask_index__"  # of pandas, and of Dask
    return {field.name: field.type for field in schema if not field.name.startswith(unnamed_index)}


def _check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ValueError(f"column {repeated!r} is duplicated. Rename or drop one of them.")


def _gathered(batches: Iterator[Any], n_rows: int) -> Iterator[Any]:
    held, n_held, n_bytes = [], 0, 0
    for batch in batches:
        held.append(batch)
        n_held, n_bytes = n_held + len(batch), n_bytes + batch.get_total_buffer_size()
        if n_held >= n_rows or n_bytes >= 32 * _BLOCK_BYTES:
            yield pa.Table.from_batches(held)
            held, n_held, n_bytes = [], 0, 0
    if held:
        yield pa.Table.from_batches(held)


def _without_empty_rows(table: Any) -> Any:
    if not all(column.null_count for column in table.columns):
        return table
    is_filled = table.column(0).is_valid()
    for column in table.columns[1:]:
        is_filled = pc.or_(is_filled, column.is_valid())
    return table.filter(is_filled)
