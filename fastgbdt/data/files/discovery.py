"""Find the parts that a path or a pyarrow dataset stands for."""

import codecs
import os
import re
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from fastgbdt.data.files.delimited import COMPRESSIONS, TextPart
from fastgbdt.data.files.opened import Files
from fastgbdt.data.files.parts import DatasetPart, FilePart, ParquetPart, Part, TextOptions, naming

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq")
_PART_SUFFIXES = (*PARQUET_SUFFIXES, ".csv", ".tsv", ".part", "")
_OTHER_FORMATS = {
    b"PK\x03\x04": "a zip archive or a workbook",
    b"\xd0\xcf\x11\xe0": "a workbook",
    b"\xfd7zXZ": "compressed by xz",
    b"ARROW1\0": "an Arrow or Feather file",
    b'{"': "JSON",
    b"[{": "JSON",
}
_NOTES = re.compile(r"(readme|licen[cs]e)(\.txt)?|.*\.(md|json|ya?ml|crc|gbdt)", re.IGNORECASE)


def open_files(
    source: Any,
    *,
    sep: str | None = None,
    encoding: str = "utf-8",
    decimal: str | None = None,
    date_format: str | None = None,
    missing: Iterable[str] = (),
    text: Iterable[str] = (),
) -> Files:
    """Open a Parquet or CSV file, a folder of them, or a pyarrow dataset. Only headers are read.

    The options are for CSV. The separator ``sep`` and the ``decimal`` mark are found from the first lines
    unless given. ``date_format`` is as for ``strptime``, ``missing`` adds spellings of a missing value, and
    ``text`` names columns that hold categories whatever they look like.
    """
    if isinstance(source, Files):
        return source
    if sep is not None and (len(sep) != 1 or not sep.isascii() or sep in '"\r\n'):
        raise ValueError(f"`sep` must be one ASCII character, not {sep!r}.")
    if decimal not in (None, ".", ","):
        raise ValueError(f"`decimal` must be '.' or ',', not {decimal!r}.")
    try:
        "".encode(encoding)
    except LookupError:
        raise ValueError(f"`encoding` must be a name such as utf-8 or cp1252, not {encoding!r}.") from None
    encoding = codecs.lookup(encoding).name.removesuffix("-sig")
    options = TextOptions(sep, encoding, decimal, date_format, tuple(_listed(missing)))
    if isinstance(source, str | os.PathLike):
        files = Files(os.fspath(source), _path_parts(Path(source).expanduser(), options), options)
    elif hasattr(source, "get_fragments"):
        files = Files("the dataset", _dataset_parts(source), options)
    else:
        raise TypeError(f"Expected a path or a pyarrow dataset, not {type(source).__name__}.")
    return files.as_text(_listed(text))


def _listed(words: Iterable[str]) -> list[str]:
    return [words] if isinstance(words, str) else list(words)


def _dataset_parts(dataset: Any) -> list[Part]:
    try:
        fragments = list(dataset.get_fragments())
    except ValueError:  # a filtered dataset does not give them
        fragments = []
    return [DatasetPart(source, dataset.schema) for source in fragments or [dataset]]


def _path_parts(path: Path, options: TextOptions) -> list[Part]:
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
    plain = path.with_suffix("") if path.suffix.lower() in (*COMPRESSIONS, ".gzip", ".snappy") else path
    return plain.suffix.lower() in _PART_SUFFIXES


def _open_file(path: Path, options: TextOptions) -> FilePart:
    with naming(path):
        if path.exists() and not path.is_file():
            raise ValueError("it is a pipe or a device, which can be read only once. Save it to a file.")
        with path.open("rb") as file:
            start = file.read(8)
        for signature, format in _OTHER_FORMATS.items():
            if start.startswith(signature):
                raise ValueError(f"it is {format}. Save the table as CSV or Parquet.")
        if start.startswith(b"PAR1\x15") or path.suffix.lower() in PARQUET_SUFFIXES:
            return ParquetPart(path)
        return TextPart(path, options, is_gzip=start.startswith(b"\x1f\x8b"))
