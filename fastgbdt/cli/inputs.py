"""The arguments that name a model or a table, and opening them."""

import argparse
import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import fastgbdt
from fastgbdt.model import Model, load
from fastgbdt.parallel.threads import count_threads
from fastgbdt.trees.file import MAGIC

if TYPE_CHECKING:
    from fastgbdt.data.files import Files

# Among a model's parameters: the training options that later commands take as their defaults.
REMEMBERED = "command_line"
ROLES = {
    "weight": "the column of row weights",
    "exposure": "the column that a predicted rate is multiplied by, or one number for all rows",
    "offset": "the column that is added to the raw score, or one number for all rows",
    "groups": "the column of ids of rows that belong together; for ranking, the queries",
    "event": "for survival, the column that is 1 if the event happened and 0 if the time is censored",
}
RECALLED = ("target", *ROLES, "date_format", "missing")


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a .gbdt file, or a LightGBM or XGBoost model file")


def add_data(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", metavar="DATA", help="a CSV or Parquet file, a folder of them, or - for stdin"
    )
    group = parser.add_argument_group("reading CSV")
    group.add_argument("--sep", type=_separator, help="the separator; by default , ; | or tab, as found")
    group.add_argument("--decimal", metavar="MARK", help="the decimal mark, . or , (default: as found)")
    group.add_argument("--encoding", default="utf-8", help="such as cp1252 or utf-16 (default: utf-8)")
    group.add_argument("--date-format", metavar="FORMAT", help="such as %%d/%%m/%%Y (default: as found)")
    group.add_argument("--missing", action="append", metavar="WORD", help="one more spelling of no value")


def add_columns(parser: Any, option: str, help: str) -> None:
    parser.add_argument(option, action="append", default=[], metavar="COLUMNS", help=help)


def add_roles(parser: Any, *roles: str) -> None:
    for role in roles:
        parser.add_argument(f"--{role}", metavar="COLUMN", help=ROLES[role])


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--n-jobs", type=int, metavar="N", help="threads (default: every usable core)")


def _separator(word: str) -> str:
    return "\t" if word in ("tab", "\\t") else word


def open_model(path: str) -> Model:
    with open(path, "rb") as file:
        start = file.read(len(MAGIC))
    if start.startswith((b"tree", b"{")):
        converted: Model = fastgbdt.convert(path)
        return converted
    try:
        return load(path)
    except ValueError as error:
        reason = error if MAGIC.startswith(start) else "It is not a fastgbdt, LightGBM or XGBoost model."
        raise ValueError(f"Cannot read {path}. {reason}") from error


def recall(model: Model, arguments: argparse.Namespace) -> None:
    """Fill in the options that were given to ``train`` and are not given now."""
    remembered = model.parameters.get(REMEMBERED)
    for name, value in remembered.items() if isinstance(remembered, Mapping) else ():
        if name in RECALLED and not getattr(arguments, name, None):
            setattr(arguments, name, value)


@contextlib.contextmanager
def open_data(path: str, arguments: argparse.Namespace) -> Iterator[Files]:
    import pyarrow

    from fastgbdt.data.files import open_files
    from fastgbdt.data.space import temporary_folder

    pyarrow.set_cpu_count(count_threads(arguments.n_jobs))
    with contextlib.ExitStack() as stack:
        if path == "-" or Path(path).is_fifo():  # these can be read only once
            source = sys.stdin.buffer if path == "-" else stack.enter_context(open(path, "rb"))
            path = os.path.join(
                stack.enter_context(tempfile.TemporaryDirectory(dir=temporary_folder())), "input"
            )
            with open(path, "wb") as copy:
                shutil.copyfileobj(source, copy)
        options = {name: getattr(arguments, name) for name in ("sep", "decimal", "encoding", "date_format")}
        yield open_files(path, missing=arguments.missing or (), **options)


def column_list(words: Sequence[str], files: Files) -> list[str]:
    """The columns of an option that may be repeated. A word that names no column is split at commas."""
    lists = ([word] if files.find(word) in files.names else word.split(",") for word in words)
    names = [files.find(name) for listed in lists for name in listed]
    files.require(names)
    return list(dict.fromkeys(names))


def find_roles(arguments: argparse.Namespace, files: Files, *roles: str) -> dict[str, str | float]:
    """For each of these roles that is in use, its column's name or its one value."""
    found: dict[str, str | float] = {}
    for role in roles:
        if (word := getattr(arguments, role)) is None:
            continue
        try:
            found[role] = files.find_required(word)
        except ValueError as absence:
            if role == "groups":
                raise
            try:
                found[role] = float(word)
            except ValueError:
                raise ValueError(f"{absence} --{role} takes a column, or a number for all rows.") from None
    return found


def role_columns(roles: Mapping[str, Any]) -> list[str]:
    """The columns among ``roles``, each of which is a name, a list of names or a number."""
    listed = (value if isinstance(value, list) else [value] for value in roles.values())
    return list(dict.fromkeys(name for names in listed for name in names if isinstance(name, str)))


def check_complete(table: Any, roles: Mapping[str, Any], files: Files, first_row: int = 0) -> None:
    """Refuse gaps where there can be none, with the column's name, which later checks do not have."""
    for role, value in roles.items():
        for name in role_columns({role: value}):
            gaps = table[name].is_null(nan_is_null=True)
            if (row := gaps.index(True).as_py()) >= 0:
                raise ValueError(
                    f"The {role} column {name!r} has no value in row {first_row + row + 1:,} of "
                    f"{files.name}. Correct or drop such rows."
                )
