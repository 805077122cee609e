"""Find a column's categories, and match values to them by value."""

import functools
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _categories
from fastgbdt.data.arrays import exact_array, packed
from fastgbdt.data.cells import Cells

# Codes travel as float32, which holds every whole number up to here.
MAX_CATEGORIES = 2**24


def distinct_values(cells: Cells, rows: NDArray[np.int32] | None = None) -> NDArray[Any]:
    """The sorted values that occur in ``rows``: text, 64-bit integers if all are whole, or else floats."""
    if cells.codes is None:
        values = cells.values if rows is None else cells.values.take(rows)
    else:
        is_used = np.zeros(len(cells.values) + 1, bool)
        is_used[cells.codes if rows is None else cells.codes.take(rows)] = True
        values = cells.values[is_used[:-1]]
    if cells.kind == "text":
        return np.array(sorted(dict.fromkeys(values.tolist())), object)
    values = np.sort(values)
    is_first = np.append(True, values[1:] != values[:-1])[: len(values)]
    values = values[is_first & (values == values)]
    for dtype in (np.int64, np.uint64):
        converted, is_exact = _convert(values, np.dtype(dtype))
        if is_exact is None or is_exact.all():
            return converted
    return np.unique(values.astype(np.float64) + 0.0)


def merge_categories(shards: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """What ``distinct_values`` would give for all the shards' rows together."""
    shards = [categories for categories in shards if len(categories)] or shards[:1]
    if len(shards) == 1:
        return shards[0]
    values = sorted(dict.fromkeys(itertools.chain(*(categories.tolist() for categories in shards))))
    return np.array(values, object) if shards[0].dtype == object else np.unique(exact_array(values, "X"))


def _convert(values: NDArray[Any], dtype: np.dtype[Any]) -> tuple[NDArray[Any], NDArray[np.bool_] | None]:
    """``values`` as ``dtype``, and which of them it holds exactly: ``None`` if their type ensures it."""
    if values.dtype == dtype or (values.dtype.itemsize < 8 and np.can_cast(values.dtype, dtype)):
        return packed(values, dtype), None
    with np.errstate(invalid="ignore", over="ignore"):
        converted = values.astype(dtype)
        is_exact = (converted.astype(values.dtype) == values) & ((converted < 0) == (values < 0))
    if values.dtype.kind == "f" and dtype.kind != "f":
        # A cast beyond the range gives whatever the processor likes.
        is_exact &= np.abs(values) < np.float64(np.iinfo(dtype).max)
        is_exact |= values == np.float64(np.iinfo(dtype).min)
    return converted, is_exact


class Codebook:
    """Gives each value the position of the category that it equals, or -1. Threads may share one."""

    def __init__(self, categories: NDArray[Any]) -> None:
        self.categories = categories
        self.is_text = categories.dtype.kind in "OUT"
        is_float = categories.dtype.kind == "f"
        self._dtype = np.dtype("f8" if is_float else "u8" if categories.dtype == np.uint64 else "i8")

    @functools.cached_property
    def positions(self) -> dict[Any, int]:
        """Python compares integers with floats exactly, so one dict serves every type of number."""
        return dict(zip(self.categories.tolist(), itertools.count()))

    @functools.cached_property
    def _index(self) -> _categories.KeyIndex:
        return _categories.KeyIndex(self._keys(self.categories.astype(self._dtype)))

    def _keys(self, numbers: NDArray[Any]) -> NDArray[np.uint64]:
        # Adding zero gives -0.0 the bits of 0.0.
        return (numbers + 0.0 if numbers.dtype.kind == "f" else numbers).view(np.uint64)

    def encode(self, cells: Cells, outputs: NDArray[Any] | None = None) -> NDArray[Any]:
        """Each row's code, or the entry of ``outputs`` at that code, the last one standing for -1."""
        found = self._find(cells.values)
        if cells.codes is not None:
            found = np.append(found, np.int32(-1))
        found = found if outputs is None else outputs.take(found)
        return found if cells.codes is None else found.take(cells.codes)

    def _find(self, values: NDArray[Any]) -> NDArray[np.int32]:
        if self.is_text != (values.dtype == object):
            return np.full(len(values), -1, np.int32)
        if self.is_text:
            found = map(self.positions.get, values.tolist(), itertools.repeat(-1))
            return np.fromiter(found, np.int32, len(values))
        converted, is_exact = _convert(values, self._dtype)
        codes = self._index.find(self._keys(converted))
        return codes if is_exact is None else np.where(is_exact, codes, np.int32(-1))


def code_values(n_categories: int) -> NDArray[np.float32]:
    """The ``outputs`` that give codes as a table holds them."""
    return np.append(np.arange(n_categories, dtype=np.float32), np.float32(np.nan))
