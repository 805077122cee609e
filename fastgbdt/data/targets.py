"""Read what comes with the rows of ``X``: the target, weights, exposure, offset, groups and event.

Each function takes the ``X`` that the values belong to, and the ``name`` that errors give them.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.categories import Codebook, distinct_values, merge_categories
from fastgbdt.data.cells import LARGEST_EXACT_INTEGER, CellKind, Cells
from fastgbdt.data.sources import is_reordered, is_vector, open_source, read_column
from fastgbdt.parallel.reducer import ALONE, Reducer

MAX_CLASSES = 1024


def count_rows(X: Any) -> int:
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) == 2:
        return int(shape[0])
    return len(X) if isinstance(X, list | tuple) else open_source(X).n_rows


def read_numbers(values: Any, X: Any, name: str = "y") -> NDArray[np.float64]:
    """Finite numbers, of shape (rows,), or (columns, rows) if ``values`` has two axes."""
    columns, is_table = _read_columns(values, X, name)
    for cells in columns:
        if cells.kind != "number":
            raise ValueError(f"{name} must hold numbers, but its values are of kind {cells.kind!r}.")
    numbers = np.array([cells.numbers() for cells in columns], np.float64)
    _refuse_rows(np.asarray(np.isinf(numbers).any(axis=0)), f"Input {name} contains infinity")
    return numbers if is_table else numbers[0]


def read_weights(values: Any, X: Any, name: str = "sample_weight") -> NDArray[np.float64]:
    """Numbers that are not negative. A single number stands for every row."""
    weights = _read_vector(values, X, name)
    _refuse_rows(weights < 0, f"Negative values in data passed to {name}")
    return weights


def read_exposure(values: Any, X: Any, name: str = "exposure") -> NDArray[np.float64]:
    """Numbers above zero. A single number stands for every row."""
    exposure = _read_vector(values, X, name)
    _refuse_rows(exposure <= 0, f"{name} must be above zero, but is not")
    return exposure


def read_offset(values: Any, X: Any, name: str = "offset") -> NDArray[np.float64]:
    """Numbers of shape (columns, rows). A single number stands for every row."""
    return np.atleast_2d(read_numbers(_for_every_row(values, X), X, name))


def read_event(values: Any, X: Any, name: str = "event") -> NDArray[np.bool_]:
    event = _read_vector(values, X, name)
    _refuse_rows((event != 0) & (event != 1), f"{name} must be true or false, or 1 or 0, but is not")
    return event.astype(bool)


def read_groups(values: Any, X: Any, name: str = "groups", reducer: Reducer = ALONE) -> NDArray[np.int32]:
    """Ids of any type as codes from 0, in the order of the sorted ids."""
    columns, _ = _read_columns(values, X, name)
    if len(columns) != 1:
        raise ValueError(f"{name} must hold one id a row, but has {len(columns)} columns.")
    ids, kind, dtype = _distinct_in_all_shards(columns[0], name, reducer)
    if kind == "number" and dtype.kind == "f" and (np.abs(ids) > LARGEST_EXACT_INTEGER).any():
        raise ValueError(
            f"{name} holds floats above 2^53, so neighbouring ids may have merged. Give them as 64-bit "
            "integers or as text; for CSV, add the column to `text`."
        )
    return Codebook(ids).encode(columns[0])


def read_labels(
    y: Any, X: Any, name: str = "y", reducer: Reducer = ALONE, classes: NDArray[Any] | None = None
) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """The sorted classes, unless ``classes`` gives them already, and each row's position among them.

    If ``y`` has two axes, so do the codes: (columns, rows). Several columns are labels that are each 0 or 1,
    and their classes are the columns' numbers.
    """
    columns, is_table = _read_columns(y, X, name)
    if len(columns) > 1:
        return np.arange(len(columns)), _read_indicators(columns, name)
    (cells,) = columns
    if classes is None:
        classes = _find_classes(cells, name, reducer)
        is_unicode = isinstance(y, list | tuple) or (isinstance(y, np.ndarray) and y.dtype.kind == "U")
        classes = classes.astype(str) if is_unicode and classes.dtype == object else classes
    known = read_column(classes, name)
    codes = Codebook(known.values if known.codes is None else known.values.take(known.codes)).encode(cells)
    _refuse_rows(codes < 0, f"{name} holds a label that training did not have")
    return classes, (codes[None] if is_table else codes).astype(np.float64)


def _read_indicators(columns: list[Cells], name: str) -> NDArray[np.float64]:
    if all(cells.kind == "number" for cells in columns):
        indicators = np.array([cells.numbers() for cells in columns], np.float64)
        if ((indicators == 0) | (indicators == 1)).all():
            return indicators
    raise ValueError(f"Unknown label type: {name} has several columns, so each must hold only 0 and 1.")


def _distinct_in_all_shards(
    cells: Cells, name: str, reducer: Reducer
) -> tuple[NDArray[Any], CellKind, np.dtype[Any]]:
    """The sorted values, and the kind and type of the cells. An empty shard has no say in those."""
    findings = reducer.gather((distinct_values(cells), cells.kind, cells.values.dtype))
    values, kinds, dtypes = zip(*([each for each in findings if len(each[0])] or findings[:1]), strict=True)
    if len(set(kinds)) > 1:
        raise TypeError(f"{name} has different types in different shards. Give it one type.")
    return merge_categories(values), kinds[0], np.result_type(*dtypes)


def _find_classes(cells: Cells, name: str, reducer: Reducer) -> NDArray[Any]:
    classes, kind, dtype = _distinct_in_all_shards(cells, name, reducer)
    n_rows = reducer.count(cells.n_rows)
    is_mostly_unique = len(classes) > max(100, n_rows // 2)
    if kind == "number" and (classes.dtype.kind == "f" or is_mostly_unique):
        raise ValueError(
            f"Unknown label type: continuous. {name} has {len(classes):,} distinct numbers in {n_rows:,} "
            "rows. Use a regressor, or give the classes as text."
        )
    if len(classes) > MAX_CLASSES:
        raise ValueError(
            f"{name} has {len(classes):,} classes; the limit is {MAX_CLASSES:,}. If it is continuous, use a "
            "regressor."
        )
    if kind in ("number", "text"):
        return classes.astype(dtype)
    return classes.astype("m8[us]" if kind == "duration" else "M8[us]")


def _for_every_row(values: Any, X: Any) -> Any:
    return np.full(count_rows(X), values) if isinstance(values, int | float | np.number) else values


def _read_vector(values: Any, X: Any, name: str) -> NDArray[np.float64]:
    numbers = read_numbers(_for_every_row(values, X), X, name)
    if numbers.ndim != 1:
        raise ValueError(f"{name} must be 1D, with one value a row, but has shape {numbers.T.shape}.")
    return numbers


def _read_columns(values: Any, X: Any, name: str) -> tuple[list[Cells], bool]:
    """The columns of ``values``, complete and in step with ``X``, and whether it has two axes."""
    if values is None:
        raise ValueError(f"This call requires {name} to be passed, but the target {name} is None.")
    refuse_name(values)
    if hasattr(values, "tocsr"):
        values = values.toarray()
    elif not is_vector(values):
        values = np.asarray(values)
    if isinstance(values, list | tuple):
        n_axes = 2 if values and is_vector(values[0]) else 1
    else:
        n_axes = len(getattr(values, "shape", [0]))
    if n_axes not in (1, 2):
        raise ValueError(f"{name} should be a 1d array, or 2d, with one entry a row; it has {n_axes} axes.")
    if n_axes == 1:
        columns = [read_column(values, name)]
    else:
        source = open_source(values)
        columns = [read_column(source.column(position), name) for position in range(source.n_columns)]
    if not columns:
        raise ValueError(f"{name} has no columns.")
    _check_alignment(values, columns[0].n_rows, X, name)
    for cells in columns:
        _refuse_rows(cells.missing(), f"Input {name} contains NaN or another missing value")
    return columns, n_axes == 2


def _check_alignment(values: Any, n_rows: int, X: Any, name: str) -> None:
    if n_rows != count_rows(X):
        advice = " It takes an id for each row, not a size for each group." * name.startswith("groups")
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: X has {count_rows(X)} rows, and "
            f"{name} has {n_rows}.{advice}"
        )
    check_order(X, **{name: values})


def refuse_name(values: Any) -> None:
    """Beside a table in memory, a column's name cannot stand for its values."""
    if isinstance(values, str):
        raise ValueError(
            "Only the columns of files can be given by name. For a table in memory, pass the values of "
            f"{values!r}, and in training leave that column out of X."
        )


def check_order(X: Any, **named: Any) -> None:
    """Rows match by position, so refuse any of ``named`` whose pandas index says otherwise."""
    for name, values in named.items():
        if is_reordered(values, X):
            raise ValueError(
                f"The index of {name} holds the labels of X in another order. Pass {name}.loc[X.index] to "
                f"match rows by label, or {name}.to_numpy() to match them by position."
            )


def _refuse_rows(is_wrong: NDArray[np.bool_], complaint: str) -> None:
    if is_wrong.any():
        raise ValueError(f"{complaint}, first in row {is_wrong.argmax()}. Correct or drop such rows.")
