"""Write tables as Parquet, or as CSV that is safe to open in a spreadsheet."""

import contextlib
import gzip
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastgbdt.cli.output import writing
from fastgbdt.cli.program import UsageError
from fastgbdt.data.files.discovery import PARQUET_SUFFIXES

type Columns = Sequence[tuple[str, Any]]  # names, each with a NumPy or Arrow array

_FORMULA = r"^([\t\r]|[\s\pZ]*[-+=@\x{ff0b}\x{ff0d}\x{ff1d}\x{ff20}])"
_NUMBER = r"(?i)^ *[-+]?((\d+([.,]\d{3})*[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity) *$"
_UNWRITTEN_FORMAT = r"\.(xlsx?|jsonl?|feather|arrow|zip|bz2|xz|zst|lz4|gbdt|(parquet|parq|pq)\.gz)$"
_TEXT = pa.large_string()


def write_table(path: str | None, pieces: Iterable[Columns]) -> None:
    """Write pieces of one table to ``path``, in the format that its ending says, or to standard output."""
    name = (path or "").lower()
    if re.search(_UNWRITTEN_FORMAT, name):
        raise UsageError(
            f"--out {path} is in no format that is written. Use .csv, .tsv, .csv.gz or .parquet."
        )
    with writing(path) as file:
        if name.endswith(PARQUET_SUFFIXES):
            _write_parquet(file, map(_as_table, pieces))
            return
        with (
            gzip.GzipFile("", "wb", 1, file) if name.endswith(".gz") else contextlib.nullcontext(file) as sink
        ):
            for lines in _csv(map(_as_table, pieces), "\t" if name.endswith((".tsv", ".tsv.gz")) else ","):
                sink.write(lines)


def _as_table(columns: Columns) -> Any:
    names = [name for name, _ in columns]
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(f"The output would have two columns named {repeated[0]!r}. Leave it out of --keep.")
    return pa.table([values for _, values in columns], names)


def _write_parquet(file: IO[bytes], tables: Iterator[Any]) -> None:
    import pyarrow.parquet

    first = next(tables)
    # Predictions seldom repeat, and trying a dictionary on them takes as long as writing them.
    repeating = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with pyarrow.parquet.ParquetWriter(file, first.schema, use_dictionary=repeating) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)


def _csv(tables: Iterator[Any], sep: str) -> Iterator[Any]:
    """pyarrow's own writer quotes all text, and so would make text of the numbers kept from a CSV file."""
    for position, table in enumerate(tables):
        if position == 0:
            yield (sep.join(_cells(pa.array(table.column_names), "").to_pylist()) + "\n").encode()
        cells = [_cells(table[name].combine_chunks(), name) for name in table.column_names]
        cells[-1] = _joined([cells[-1], "\n"], "")
        lines = _joined(cells, sep)
        if len(lines):
            yield lines.buffers()[2][: np.frombuffer(lines.buffers()[1], np.int64)[len(lines)]]


def _joined(parts: Sequence[Any], sep: str) -> Any:
    texts = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, sep)]
    return pc.binary_join_element_wise(*texts, null_handling="replace")


def _cells(values: Any, name: str) -> Any:
    if pa.types.is_dictionary(values.type):
        return _cells(values.dictionary, name).take(values.indices)
    try:
        text = values.cast(_TEXT)
    except pa.ArrowException:
        raise ValueError(
            f"CSV cannot hold the column {name!r}, of type {values.type}. Write Parquet."
        ) from None
    if values.type == pa.float64() and pc.any(pc.greater(pc.abs(values), 1e9)).as_py():
        # pandas keeps ids with gaps as floats, and pyarrow writes large ones with an exponent.
        is_whole = pc.and_(pc.equal(values, pc.floor(values)), pc.less(pc.abs(values), 2.0**53))
        return pc.coalesce(pc.if_else(is_whole, values, None).cast(pa.int64()).cast(_TEXT), text)
    if pa.types.is_primitive(values.type):
        return text
    is_formula = pc.match_substring_regex(text, _FORMULA)
    if is_formula.true_count:
        is_formula = pc.and_not(is_formula, pc.match_substring_regex(text, _NUMBER))
        text = pc.if_else(is_formula, _joined(["'", text], ""), text)
    needs_quotes = pc.match_substring_regex(text, r'[",;\t\r\n]')
    if needs_quotes.true_count:
        text = pc.if_else(needs_quotes, _joined(['"', pc.replace_substring(text, '"', '""'), '"'], ""), text)
    return text
