"""Read a column that is a NumPy array, of any type or of Python objects."""

import datetime
import enum
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from fastgbdt import _categories
from fastgbdt.data.cells import (
    LARGEST_EXACT_INTEGER,
    CellKind,
    Cells,
    microseconds,
    no_values,
    refusal,
    spread,
    with_gaps,
)

_EPOCH = datetime.datetime(1970, 1, 1)
_ZONED_EPOCH = _EPOCH.replace(tzinfo=datetime.UTC)
# Other libraries' types go by name, so that reading objects imports none of them.
_MISSING_TYPES = {"NoneType", "NAType", "NaTType", "MaskedConstant"}
_LABEL_TYPES = {"Interval", "UUID"}
_PLAIN_TYPES = {float, int, bool, type(None), np.float64, np.float32, np.int64, np.int32}


def packed(array: NDArray[Any], dtype: DTypeLike | None = None) -> NDArray[Any]:
    """Contiguous and aligned, as a kernel's pointer needs. A view of a file or a message may be neither."""
    return np.require(np.asarray(array, dtype), requirements=["C", "A"])


def native(array: NDArray[Any]) -> NDArray[Any]:
    """The array in this machine's byte order."""
    return array if array.dtype.isnative else array.astype(array.dtype.newbyteorder("="))


def read_array(array: NDArray[Any], label: str) -> Cells:
    """Read a 1-D array, masked or not. Errors call it ``label``."""
    if array.ndim != 1:
        raise refusal(label, "array")
    if type(array) is not np.ndarray and hasattr(array, "mask"):
        missing, array = np.ma.getmaskarray(array), native(np.asarray(array))
        if array.dtype.kind in "biuf":
            return with_gaps(array, missing) if missing.any() else Cells("number", array)
        return no_values(len(array)) if missing.all() else spread(read_array(array[~missing], label), missing)
    array = native(np.asarray(array))
    if array.dtype.kind in "biuf":
        return Cells("number", array)
    if array.dtype.kind in "Mm":
        return Cells("timestamp" if array.dtype.kind == "M" else "duration", microseconds(array))
    if array.dtype.kind in "OUT":
        return _read_objects(array.astype(object, copy=False), label)
    if array.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: give the real and imaginary parts of {label} apart.")
    raise refusal(label, array.dtype)


def read_scalar(value: Any, label: str) -> tuple[CellKind | None, Any]:
    """The kind of one object, ``None`` if it is missing, and its value as a string, integer or float."""
    if isinstance(value, str):
        return "text", str.__str__(value)
    if type(value).__name__ in _MISSING_TYPES:
        return None, np.nan
    if isinstance(value, datetime.date | datetime.timedelta | datetime.time):
        return _read_time(value)
    if isinstance(value, np.datetime64 | np.timedelta64):
        cells = read_array(np.array([value]), label)
        return None if np.isnat(value) else cells.kind, cells.values[0]
    if isinstance(value, Integral | np.bool_):
        return "number", int(value)
    if isinstance(value, Real) or type(value).__name__ == "Decimal":
        number = float(value)
        is_large_integer = LARGEST_EXACT_INTEGER <= abs(number) < np.inf and value == int(value)
        return "number" if number == number else None, int(value) if is_large_integer else number
    if isinstance(value, enum.Enum):
        return "text", value.value if isinstance(value.value, str) else value.name
    if type(value).__name__ in _LABEL_TYPES:
        return "text", str(value)
    if type(value).__name__ == "Period":
        return _read_time(value.start_time)
    raise refusal(label, type(value).__name__)


def _read_time(value: Any) -> tuple[CellKind, float]:
    kind: CellKind = "duration"
    if isinstance(value, datetime.datetime):
        kind = "timestamp" if value.utcoffset() is None else "zoned timestamp"
        value = value - (_EPOCH if kind == "timestamp" else _ZONED_EPOCH)
    elif isinstance(value, datetime.date):
        kind, value = "timestamp", value - _EPOCH.date()
    elif isinstance(value, datetime.time):
        value = datetime.datetime.combine(_EPOCH, value, None) - _EPOCH
    whole = (value.days * 86_400 + value.seconds) * 1_000_000 + value.microseconds
    return kind, whole + getattr(value, "nanoseconds", 0) / 1000


def _read_objects(objects: NDArray[Any], label: str) -> Cells:
    codes, texts = _categories.encode_text(objects)
    if not len(texts):
        numbers = plain_numbers(objects)
        return _read_one_by_one(objects, label) if numbers is None else Cells("number", numbers)
    others = objects[codes < 0]
    if len(others) and not _read_objects(others, label).is_all_missing():
        return _read_one_by_one(objects, label)
    return Cells("text", texts, codes)


def plain_numbers(objects: NDArray[Any]) -> NDArray[Any] | None:
    """The objects as numbers if NumPy can convert them exactly, which is far faster than ``read_scalar``."""
    if not all(map(_PLAIN_TYPES.__contains__, map(type, objects))):
        return None
    types = set(map(type, objects))
    try:
        floats = objects.astype(np.float64)
    except OverflowError:
        return None
    if types & {int, np.int64} and (np.abs(floats) >= LARGEST_EXACT_INTEGER).any():
        return None
    is_whole = types <= {int, np.int64, np.int32}
    return floats.astype(bool if types == {bool} else np.int64 if is_whole else np.float64, copy=False)


def _read_one_by_one(objects: NDArray[Any], label: str) -> Cells:
    scalars = [read_scalar(value, label) for value in objects]
    examples = {kind: value for (kind, _), value in zip(scalars, objects, strict=True) if kind}
    if len(examples) > 1:
        mixture = " and ".join(f"{kind} ({value!r})" for kind, value in examples.items())
        raise TypeError(f"{label} mixes {mixture}. Give it one type, with None for missing values.")
    if not examples:
        return no_values(len(objects))
    (kind,) = examples
    values = [value for kind, value in scalars if kind]
    if kind == "text":
        present = _read_objects(np.array(values, object), label)
    elif kind == "number":
        present = Cells(kind, exact_array(values, label))
    else:
        present = Cells(kind, np.array(values, np.float64))
    return spread(present, np.array([kind is None for kind, _ in scalars]))


def exact_array(values: list[Any], label: str) -> NDArray[Any]:
    """Python's numbers as 64-bit integers if they all are such, and otherwise as floats."""
    if all(isinstance(value, int) or value.is_integer() for value in values):
        least, greatest = min(values, default=0), max(values, default=0)
        for dtype in (np.int64, np.uint64):
            if np.iinfo(dtype).min <= least and greatest <= np.iinfo(dtype).max:
                return np.array([int(value) for value in values], dtype)
    try:
        return np.array(values, np.float64)
    except OverflowError:
        raise ValueError(f"{label} holds an integer too large for a float. Give it as text.") from None
