"""One column's values in a form that no longer depends on the library they came from."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

type CellKind = Literal["number", "text", "timestamp", "zoned timestamp", "duration"]

LARGEST_EXACT_INTEGER = 2**53


class Cells(NamedTuple):
    """One value a row or, with ``codes``, the values that rows point to. A time is in microseconds."""

    kind: CellKind
    values: NDArray[Any]  # NaN is missing; text always has codes
    codes: NDArray[Any] | None = None  # positions in `values`; -1 is missing
    is_categorical: bool = False  # whether its library gave it a categorical type

    @property
    def n_rows(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    def numbers(self) -> NDArray[Any]:
        """One number a row, NaN where it is missing."""
        if self.codes is None:
            return self.values
        numbers: NDArray[np.float64] = np.append(self.values.astype(np.float64), np.nan).take(self.codes)
        return numbers

    def missing(self) -> NDArray[np.bool_]:
        missing = np.isnan(self.values) if self.values.dtype.kind == "f" else np.zeros(len(self.values), bool)
        return missing if self.codes is None else np.append(missing, True).take(self.codes)

    def is_all_missing(self) -> bool:
        # The first row nearly always settles it.
        if self.codes is None:
            return bool(np.isnan(self.values[:1]).all() and np.isnan(self.values).all())
        return bool(self._replace(codes=self.codes[:1]).missing().all() and self.missing().all())

    def take(self, codes: NDArray[Any]) -> Cells:
        """The rows at ``codes``, and a missing value for each -1."""
        if self.codes is not None:
            codes = np.append(self.codes, np.int32(-1)).take(codes)
        return self._replace(codes=codes)


def no_values(n_rows: int) -> Cells:
    return Cells("number", np.broadcast_to(np.float32(np.nan), n_rows))


def spread(present: Cells, missing: NDArray[np.bool_]) -> Cells:
    """Put ``present`` in the rows that are not ``missing``."""
    if not missing.any():
        return present
    codes = np.full(len(missing), -1, np.int32)
    codes[~missing] = np.arange(present.n_rows, dtype=np.int32)
    return present.take(codes)


def with_gaps(numbers: NDArray[Any], missing: NDArray[np.bool_]) -> Cells:
    """``numbers``, but for the rows that are ``missing``. Integers too large for a float stay exact."""
    if numbers.dtype.kind in "iu" and numbers.dtype.itemsize == 8:
        largest = max(int(numbers.max(initial=0)), -int(numbers.min(initial=0)))
        if largest > LARGEST_EXACT_INTEGER:
            return spread(Cells("number", numbers[~missing]), missing)
    return Cells("number", np.where(missing, np.float32(np.nan), numbers))


def microseconds(times: NDArray[Any]) -> NDArray[np.float64]:
    """A ``datetime64`` or ``timedelta64`` array as numbers that are the same whatever its unit."""
    unit, multiple = np.datetime_data(times.dtype)
    if unit == "ns" and multiple == 1:
        # Nanoseconds since 1970 overflow a float's 53 bits, so the whole microseconds are taken first.
        whole = times.view(np.int64) // 1000
        result = np.asarray(whole + (times.view(np.int64) - whole * 1000) / 1000, np.float64)
    elif unit in ("ps", "fs", "as", "ns"):
        return microseconds(times.astype(f"{times.dtype.kind}8[ns]"))
    elif unit == "us":
        result = times.view(np.int64).astype(np.float64) * multiple
    else:
        result = times.astype(f"{times.dtype.kind}8[ms]", copy=False).view(np.int64).astype(np.float64) * 1000
    result[np.isnat(times)] = np.nan
    return result


def refusal(label: str, what: object) -> TypeError:
    return TypeError(
        f"{label} holds values of type {what}, but each value of the argument must be a string, a number, "
        "a boolean or a time. Convert them, or leave them out."
    )
