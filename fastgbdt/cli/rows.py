"""Pass a table through a model a batch at a time, for the commands that use one."""

import argparse
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from fastgbdt.cli import inputs
from fastgbdt.cli.output import check_destination
from fastgbdt.cli.tables import Columns, write_table
from fastgbdt.data.files import Files
from fastgbdt.data.schema import Column
from fastgbdt.model import Model

_BATCH_CELLS = 2**22
_ROWS_CHECKED = 100_000
_MANY_ROWS = 100  # too many for all to have new categories by chance


class Batch(NamedTuple):
    X: Any
    shifts: dict[str, Any]  # the arguments `offset` and `exposure`, where they are in use
    others: Any  # a table with the other columns that were asked for
    kept: list[Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Those of a command that writes a row for each row that it reads."""
    inputs.add_model(parser)
    inputs.add_data(parser)
    parser.add_argument(
        "--out", metavar="FILE", help="a .csv, .tsv, .csv.gz or .parquet file (default: stdout)"
    )
    inputs.add_columns(parser, "--keep", "columns to copy to the output, such as ids")
    inputs.add_threads(parser)


def read_batches(
    model: Model,
    files: Files,
    shifts: dict[str, str | float],
    others: Sequence[str] = (),
    kept: Sequence[str] = (),
    n_results: int = 0,
) -> Iterator[Batch]:
    """The rows in order, in batches that leave room for ``n_results`` values a row."""
    columns, numbers = model.schema.columns, inputs.role_columns(shifts)
    spare = {*numbers, *others, *kept}
    if any(column.name is None for column in columns) and len(files.names) > len(columns):
        files = files.select([name for name in files.names if name not in spare])
    features = files.match(columns)
    files = files.like(columns).like([Column(name) for name in numbers])
    names = list(dict.fromkeys([*features, *numbers, *others]))
    n_rows = min(max(_BATCH_CELLS // (len(names) + n_results), 16), 2**18)
    first_row = 0
    for table, originals in files.tables_and_originals(names, kept, n_rows):
        if not first_row:
            for feature, column in zip(features, columns, strict=True):
                _check_spelling(table[feature], column)
        inputs.check_complete(table, shifts, files, first_row)
        # CSV comes in whole blocks of text, which may hold many more rows than were asked for.
        for start in range(0, len(table), 2 * n_rows):
            part = table.slice(start, 2 * n_rows)
            values = {role: part[name] if isinstance(name, str) else name for role, name in shifts.items()}
            X = part.select(features).rename_columns(_labels(columns))
            yield Batch(X, values, part, [column.slice(start, 2 * n_rows) for column in originals])
        first_row += len(table)
    if not first_row:
        empty = files.schema(names).empty_table()
        X = empty.select(features).rename_columns(_labels(columns))
        yield Batch(X, {}, empty, [pa.array([], files.original_type(name)) for name in kept])


def _check_spelling(values: Any, column: Column) -> None:
    """Warn of new categories that seem to be old ones, as after a spreadsheet has dropped their zeros."""
    if column.categories is None or values.type not in (pa.string(), pa.large_string()):
        return
    known, present = column.categories.tolist(), values[:_ROWS_CHECKED].drop_null()
    distinct = set(present.unique().to_pylist())
    unseen = sorted(distinct.difference(known))
    spellings = {_loose(category): category for category in known[:_ROWS_CHECKED]} if unseen else {}
    if (value := next((value for value in unseen if _loose(value) in spellings), None)) is not None:
        meant = spellings[_loose(value)]
        look_alike = unicodedata.normalize("NFC", value) == unicodedata.normalize("NFC", str(meant))
        show = ascii if look_alike else repr
        doubt = f"has {show(value)} where training had {show(meant)}"
    elif known and len(present) >= _MANY_ROWS and len(unseen) == len(distinct):
        doubt = f"has none of training's categories: it has {unseen[0]!r}, and they include {known[0]!r}"
    else:
        return
    warnings.warn(f"Column {column.name!r} {doubt}. A new category is treated as missing.", stacklevel=1)


def _loose(category: object) -> str:
    folded = unicodedata.normalize("NFKC", str(category)).strip().casefold()
    return re.sub(r"^0+(?=\d)|\.0?$", "", folded)


def _labels(columns: Sequence[Column]) -> list[str]:
    return [str(position if column.name is None else column.name) for position, column in enumerate(columns)]


def write_rows(
    model: Model,
    arguments: argparse.Namespace,
    results: Callable[[Batch], Columns],
    n_results: int,
    roles: Sequence[str] = (),
) -> None:
    """Write the kept columns and the ``results`` of every row."""
    check_destination(arguments.out, [arguments.data, arguments.model])
    with inputs.open_data(arguments.data, arguments) as files:
        kept, shifts = inputs.column_list(arguments.keep, files), inputs.find_roles(arguments, files, *roles)
        batches = read_batches(model, files.with_empty_rows(), shifts, (), kept, n_results)
        write_table(arguments.out, ([*zip(kept, each.kept, strict=True), *results(each)] for each in batches))


def output_labels(model: Model, arguments: argparse.Namespace) -> list[str]:
    """What to add to a name to tell the model's outputs apart."""
    n_outputs = model.forest.n_outputs
    if model.link_name == "sort":
        labels = model.loss_parameters.get("quantile", ())
    elif n_outputs == 1:
        return [""]
    else:
        labels = getattr(arguments, "target", ()) if model.classes is None else model.classes.tolist()
    return [f"_{label}" for label in (labels if len(labels) == n_outputs else range(n_outputs))]
