"""Read the columns of pandas, polars, pyarrow and any other library that narwhals knows."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.arrays import read_array
from fastgbdt.data.cells import (
    LARGEST_EXACT_INTEGER,
    CellKind,
    Cells,
    microseconds,
    no_values,
    refusal,
    with_gaps,
)
from fastgbdt.data.table import is_lazy

_MOST_CELLS_TO_COPY = 2**21
# NumPy's letter for each plain type of number, by its name in polars and pyarrow.
_NUMBER_KINDS = {
    **dict.fromkeys(["float32", "float64", "float", "double"], "f"),
    **{f"{name}{bits}": name[0] for name in ("int", "uint") for bits in (8, 16, 32, 64)},
}


def open_frame(X: Any) -> tuple[list[Any], int, NDArray[Any] | Callable[[int], Any]] | None:
    """A dataframe's labels, its number of rows, and its values: a matrix, or each column by its position."""
    if nw.dependencies.is_pandas_dataframe(X):
        return X.columns.tolist(), len(X), _open_pandas(X)
    if nw.dependencies.is_polars_dataframe(X):
        return X.columns, len(X), X.to_series
    if _is_arrow_frame(X):
        return X.schema.names, len(X), X.column
    if is_lazy(X):
        raise TypeError("X is a Dask collection, and this needs rows in memory. Pass X.compute().")
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("A lazy frame holds no values yet. Collect it first.")
    if not isinstance(frame, nw.DataFrame):
        return None
    return frame.columns, len(frame), lambda position: frame[:, position].to_native()


def _is_arrow_frame(X: Any) -> bool:
    pyarrow = nw.dependencies.get_pyarrow()
    return pyarrow is not None and isinstance(X, (pyarrow.Table, pyarrow.RecordBatch))


def _has_unusual_scale(declared: Any) -> bool:
    """Whether this is one of Arrow's decimals with a scale that narwhals refuses."""
    is_decimal = type(declared).__module__.startswith("pyarrow") and hasattr(declared, "scale")
    return is_decimal and not 0 <= declared.scale <= declared.precision


def _open_pandas(frame: Any) -> Any:
    # pandas takes 10 us to hand out a column, which would double the time of a small prediction.
    if frame.size <= _MOST_CELLS_TO_COPY:
        dtypes = set(frame.dtypes.values)
        if dtypes and all(isinstance(dtype, np.dtype) and dtype.kind in "iuf" for dtype in dtypes):
            matrix = frame.to_numpy()
            if len(dtypes) == 1 or not (np.abs(matrix) >= LARGEST_EXACT_INTEGER).any():
                return matrix
    return [series for _, series in frame.items()].__getitem__


def plain_columns(frame: Any, positions: Sequence[int]) -> tuple[NDArray[Any], ...] | None:
    """Columns of polars or pyarrow as arrays, with NaN for null, if all have plain types of number."""
    # Types go by class or by number: turning one into text takes longer than reading its column.
    if nw.dependencies.is_polars_dataframe(frame):
        dtypes, columns = frame.dtypes, frame.get_columns()
        if all(type(dtypes[position]).__name__.lower() in _NUMBER_KINDS for position in positions):
            return tuple([columns[position].to_numpy() for position in positions])
    elif _is_arrow_frame(frame):
        columns, plain = list(map(frame.column, positions)), _plain_arrow_types()
        if all(column.type.id in plain for column in columns):
            return tuple([column.to_numpy(zero_copy_only=False) for column in columns])
    return None


@functools.cache
def _plain_arrow_types() -> frozenset[int]:
    import pyarrow

    return frozenset(pyarrow.type_for_alias(name).id for name in _NUMBER_KINDS)


def _as_series(values: Any) -> nw.Series[Any] | None:
    if type(values).__module__.startswith("pyarrow") and hasattr(values, "buffers"):
        import pyarrow

        values = pyarrow.chunked_array([values])
    elif type(values).__module__.startswith("pandas") and not hasattr(values, "iloc"):  # an index or array
        import pandas

        values = pandas.Series(values)
    series = nw.from_native(values, series_only=True, pass_through=True)
    return series if isinstance(series, nw.Series) else None


def read_series(values: Any, label: str) -> Cells:
    """Read any library's series. Errors call it ``label``."""
    declared = getattr(values, "dtype", None)
    if declared is None:
        declared = getattr(values, "type", None)
    if isinstance(declared, np.dtype):
        return read_array(np.asarray(values.values if hasattr(values, "iloc") else values), label)
    # Plain numbers skip the 25 us that narwhals takes. Integers with gaps come out as floats, and go on.
    kind = _NUMBER_KINDS.get(str(declared).lower())
    if kind:
        array = values.to_numpy() if hasattr(values, "to_physical") else np.asarray(values)
        if array.dtype.kind == kind:
            return read_array(array, label)
    if hasattr(declared, "pyarrow_dtype"):
        values = values.array if hasattr(values, "array") else values
        return read_series(values.__arrow_array__(), label)
    if _has_unusual_scale(declared):
        return read_array(np.fromiter(values.to_pylist(), object, len(values)), label)
    series = _as_series(values)
    if series is None:
        raise refusal(label, type(values).__name__)
    dtype = series.dtype
    if dtype in (nw.String, nw.Categorical, nw.Enum) and len(series):
        return _read_categories(series, label)
    if dtype.is_numeric() or dtype == nw.Boolean:
        return _read_numbers(series, label)
    if dtype in (nw.Datetime, nw.Date, nw.Duration):
        return _read_times(series, label)
    if series.null_count() == len(series):
        return no_values(len(series))
    if dtype.is_nested() or dtype == nw.Binary:
        raise refusal(label, dtype)
    return _read_as_objects(series, label)


def _read_as_objects(series: nw.Series[Any], label: str) -> Cells:
    return read_array(np.fromiter(series.to_list(), object, len(series)), label)


def _read_numbers(series: nw.Series[Any], label: str) -> Cells:
    dtype = series.dtype
    if dtype in (nw.Decimal, nw.Int128, nw.UInt128):
        # Through text, so that each value becomes the nearest float, as it does when given alone.
        floats = _read_numbers(series.cast(nw.String).cast(nw.Float64), label)
        is_exact = not (np.abs(floats.values) >= LARGEST_EXACT_INTEGER).any()
        return floats if is_exact else _read_as_objects(series, label)
    if not series.null_count():
        return read_array(series.to_numpy(), label)
    filled = series.fill_null(False if dtype == nw.Boolean else 0)
    return with_gaps(filled.to_numpy(), series.is_null().to_numpy())


def _read_times(series: nw.Series[Any], label: str) -> Cells:
    kind: CellKind = "duration" if series.dtype == nw.Duration else "timestamp"
    if getattr(series.dtype, "time_zone", None):
        kind = "zoned timestamp"
    native = series.to_native()
    if series.implementation.is_pandas_like() and kind == "zoned timestamp":
        native = native.dt.tz_convert(None)
    times = np.asarray(native)  # in UTC
    return Cells(kind, microseconds(times)) if times.dtype.kind in "Mm" else read_array(times, label)


def _read_categories(series: nw.Series[Any], label: str) -> Cells:
    """Read text or a categorical through its library's own dictionary encoding."""
    is_text = series.dtype == nw.String
    native = series.to_native()
    if series.implementation.is_polars():
        codes, dictionary = _encode_polars(native)
    elif series.implementation.is_pyarrow():
        codes, dictionary = _encode_arrow(native)
    elif hasattr(native.array, "codes"):
        codes, dictionary = native.array.codes, native.array.categories
    elif getattr(native.dtype, "storage", "").startswith("pyarrow"):
        codes, dictionary = _encode_arrow(native.array.__arrow_array__())
    else:
        return read_array(np.asarray(native, object), label)
    if len(dictionary) > len(codes):
        # A few rows of a categorical should not pay for all its categories.
        used, positions = np.unique(np.append(codes, np.int32(-1)), return_inverse=True)
        codes = positions[:-1] - 1
        dictionary = dictionary.take(used[1:]) if hasattr(dictionary, "take") else dictionary[used[1:]]
    if is_text:
        return Cells("text", np.asarray(dictionary, object), codes)
    return read_series(dictionary, label).take(codes)._replace(is_categorical=True)


def _encode_arrow(chunks: Any) -> tuple[NDArray[Any], Any]:
    if chunks.type == "string_view":  # few of Arrow's functions take views
        chunks = chunks.cast("large_string")
    elif hasattr(chunks.type, "index_type"):
        chunks = _mergeable(chunks)
    encoded = chunks.dictionary_encode().combine_chunks()
    codes = encoded.indices.cast("int32")
    return (codes.fill_null(-1) if codes.null_count else codes).to_numpy(), encoded.dictionary


def _mergeable(chunks: Any) -> Any:
    """Arrow cannot merge dictionaries that hold a null, or that together outgrow their type of code."""
    import pyarrow

    stored = chunks.type.value_type
    values = pyarrow.large_string() if stored == "string_view" else stored
    if chunks.num_chunks == 1 and values == stored:
        return chunks
    chunks = chunks.cast(pyarrow.dictionary("int32", values))
    return chunks.cast(values) if any(chunk.dictionary.null_count for chunk in chunks.chunks) else chunks


def _encode_polars(series: Any) -> tuple[NDArray[Any], Any]:
    import polars

    if series.dtype == polars.String:
        # Categories of its own, since a plain Categorical adds to a set that the user's columns share.
        series = series.cast(polars.Categorical(polars.Categories.random()))
    codes = series.to_physical().cast(polars.Int32).fill_null(-1).to_numpy()
    # A row for each code: unlike the categories, rows are reached alike in every type.
    examples = np.zeros(codes.max() + 2, np.uint32)
    examples[codes] = np.arange(len(codes), dtype=np.uint32)
    return codes, series.gather(examples[:-1]).cast(polars.String)
