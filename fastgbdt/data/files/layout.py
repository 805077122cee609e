"""Find a text file's separator, header and decimal mark from its first lines."""

import csv
import io
import itertools
import re
from collections import Counter
from typing import NamedTuple

_SEPARATORS = ",;\t|"
_MOST_ROWS = 100
_NUMBER = re.compile(r"[-+]?\d*[.,]?\d+([eE][-+]?\d+)?")
_FRACTION = re.compile(r"[-+]?\d*([.,])\d+([eE][-+]?\d+)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(?=(?:,\d{3})+\.|(?:\.\d{3})+,)[\d.,]+([.,])\d+")
_MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


class Layout(NamedTuple):
    sep: str
    decimal: str  # empty if the first lines leave it in doubt
    thousands: str  # the other mark, if it can only be grouping digits
    names: list[str]  # empty for a column that has none
    n_header_lines: int  # with any title
    has_rows: bool


class _Row(NamedTuple):
    cells: list[str]
    last_line: int


def find_layout(head: str, sep: str | None, decimal: str | None) -> Layout:
    """``head`` is whole lines from the start of the file."""
    splits = {mark: _split(head, mark) for mark in sep or _SEPARATORS}
    sep = max(splits, key=lambda mark: _merit(splits[mark]))
    rows = splits[sep]
    if not rows:
        raise ValueError("the file is empty.")
    start = _header_position(rows)
    names = rows[start].cells
    if _are_numbers(names):
        raise ValueError("its first row holds numbers. Add a header that names the columns.")
    names = _padded(names, [row.cells for row in rows[start + 1 :]])
    body = [cell for row in rows[start + 1 :] for cell in row.cells]
    n_lines = rows[start].last_line
    has_rows = any(itertools.islice(io.StringIO(head, newline=""), n_lines, None))
    return Layout(sep, *_marks(body, sep, decimal), names, n_lines, has_rows)


def _split(head: str, sep: str) -> list[_Row]:
    """The first rows that hold anything."""
    reader = csv.reader(io.StringIO(head, newline=""), delimiter=sep)
    rows: list[_Row] = []
    try:
        for cells in reader:
            if any(stripped := [cell.strip() for cell in cells]):
                rows.append(_Row(stripped, reader.line_num))
            if len(rows) == _MOST_ROWS:
                break
    except csv.Error:
        pass  # a cell too long for this parser: the rows before it are enough
    return rows


def _usual_width(rows: list[_Row]) -> int:
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=lambda width: (widths[width], width), default=0)


def _merit(rows: list[_Row]) -> tuple[bool, int, int]:
    """The right separator splits the header as it does the rows, which a decimal comma does not."""
    width = _usual_width(rows)
    has_header = width > 1 and not _are_numbers(rows[_header_position(rows)].cells)
    return has_header, sum(len(row.cells) == width for row in rows), width


def _header_position(rows: list[_Row]) -> int:
    width = _usual_width(rows)
    # A spreadsheet may add empty columns to every row.
    n_used = len({place for row in rows for place, cell in enumerate(row.cells[:width]) if cell})

    def is_title(cells: list[str]) -> bool:
        is_padded = bool(cells[0]) and 2 * sum(map(bool, cells)) <= n_used and not cells[-1]
        is_comment = cells[0].startswith("#") and len(cells) != width
        return is_padded or is_comment or len(cells) == 1 < width or len(cells) < width - 1

    return next((position for position, row in enumerate(rows) if not is_title(row.cells)), 0)


def _are_numbers(cells: list[str]) -> bool:
    counts_columns = len(cells) > 1 and cells == [str(position) for position in range(len(cells))]
    return not counts_columns and all(_NUMBER.fullmatch(cell) for cell in cells if cell)


def _padded(names: list[str], rows: list[list[str]]) -> list[str]:
    """A header that is one short lacks a separator that ends each row, or, from R, the rows' labels."""
    if {len(cells) for cells in rows} != {len(names) + 1}:
        return names
    if not any(cells[-1] for cells in rows):
        return [*names, ""]
    labels = {cells[0] for cells in rows}
    # With one name, the spare cells may be the fractions of numbers with a decimal comma.
    return ["", *names] if len(labels) == len(rows) > 1 and len(names) > 1 else names


def _marks(cells: list[str], sep: str, decimal: str | None) -> tuple[str, str]:
    """The decimal mark, and the mark for thousands."""
    fractions = [match for cell in cells if (match := _FRACTION.fullmatch(cell) or _GROUPED.fullmatch(cell))]
    certain = {match[1] for match in fractions if not _MAY_BE_THOUSANDS.fullmatch(match[0])}
    usual, other = ",." if sep == ";" else ".,"  # as spreadsheets write
    if decimal := decimal or max(certain, key=",.".index, default=""):
        # Only the usual pair, since a later file may be too short to show that it has the unusual one.
        return decimal, other if decimal == usual else ""
    return "" if sep == ";" and any(match[1] == "." for match in fractions) else usual, ""
