"""One CSV file, read as columns of text."""

import codecs
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastgbdt.data.files.layout import find_layout
from fastgbdt.data.files.parts import BLOCK_BYTES, FilePart, TextOptions, check_distinct, gathered

COMPRESSIONS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
_HEAD_BYTES = 2**16
_TAIL_ROWS = 10_000
_TOTALS = ("total", "totals", "grand total", "sum")


class TextPart(FilePart):
    def __init__(self, path: Path, options: TextOptions, is_gzip: bool) -> None:
        super().__init__(path)
        self._compression = "gzip" if is_gzip else COMPRESSIONS.get(path.suffix.lower())
        self.layout = find_layout(self._head(options.encoding), options.sep, options.decimal)
        self.marks = self.layout.decimal, self.layout.thousands
        check_distinct([name for name in self.layout.names if name])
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
                if max(map(head.count, "\r\n")) > 20 or len(head) > 2 * BLOCK_BYTES:
                    head = head[: max(map(head.rfind, "\r\n")) + 1] or head
                    break
        return head.removeprefix("\ufeff")

    def _stored_tables(self, columns: list[str], n_rows: int, options: TextOptions) -> Iterator[Any]:
        positions = {name: str(position) for position, name in enumerate(self.layout.names)}
        for table in gathered(self._batches(options), n_rows):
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
            block_size=BLOCK_BYTES,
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


def _without_empty_rows(table: Any) -> Any:
    if not all(column.null_count for column in table.columns):
        return table
    is_filled = table.column(0).is_valid()
    for column in table.columns[1:]:
        is_filled = pc.or_(is_filled, column.is_valid())
    return table.filter(is_filled)
