"""Predictions on Dask collections, which stay lazy."""

import functools
import math
import operator
import uuid
from collections.abc import Callable, Mapping
from typing import Any

import dask
import dask.array
import numpy as np
from dask.highlevelgraph import HighLevelGraph


def align_rows(arguments: Mapping[str, Any], suffix: str = "") -> dict[str, Any]:
    """``X`` and the other arguments that hold a value for each row, as collections partitioned alike."""
    X = arguments["X"]
    if not dask.is_dask_collection(X) or getattr(X, "ndim", None) != 2:
        raise TypeError(
            f"X{suffix} must be a Dask dataframe or a Dask array of two axes, not {_describe(X)}."
        )
    chunks = X.chunks[0] if isinstance(X, dask.array.Array) else (math.nan,)
    aligned = {}
    for name, values in arguments.items():
        if values is None or np.isscalar(values) or are_names(values):
            continue
        if isinstance(values, np.ndarray) and not math.isnan(sum(chunks)):
            values = dask.array.from_array(values, -1, name=False)
        if not dask.is_dask_collection(values) or getattr(values, "ndim", 0) == 0:
            raise TypeError(
                f"{name}{suffix} must be a Dask collection like X{suffix}, not {_describe(values)}."
            )
        if isinstance(values, dask.array.Array):
            values = _rechunk(values, chunks, name + suffix)
        aligned[name] = values
        if values.npartitions != aligned["X"].npartitions:
            raise ValueError(
                f"{name}{suffix} has {values.npartitions} partitions, and X{suffix} has "
                f"{aligned['X'].npartitions}. They must be partitioned alike."
            )
    return aligned


def are_names(values: Any) -> bool:
    """Whether an argument names a column of ``X``, or several."""
    names = values if isinstance(values, list) else [values]
    return all(isinstance(name, str) for name in names)


def take_named(X: Any, values: Any) -> Any:
    """The column or columns of ``X`` that ``values`` names, or else ``values``."""
    if not are_names(values):
        return values
    for name in values if isinstance(values, list) else [values]:
        if name not in getattr(X, "columns", ()):
            raise ValueError(f"X has no column named {name!r}.")
    return X[values]


def _describe(values: Any) -> str:
    return f"a {type(values).__name__}" + (f" with ndim={values.ndim}" if hasattr(values, "ndim") else "")


def _rechunk(values: Any, chunks: tuple[float, ...], name: str) -> Any:
    """Whole rows in each block, and the blocks of ``X`` if the sizes of both are known."""
    wanted: dict[int, Any] = dict.fromkeys(range(1, values.ndim), -1)
    if not math.isnan(sum(chunks) + values.shape[0]):
        if values.shape[0] != sum(chunks):
            raise ValueError(f"{name} has {values.shape[0]} rows, and the table has {sum(chunks)}.")
        wanted[0] = chunks
    return values.rechunk(wanted)


def predict_lazily(method: Callable[..., Any], X: Any, **options: Any) -> Any:
    """A Dask array of what ``method`` gives for each partition of ``X``."""
    rows = align_rows({"X": X} | {name: options.get(name) for name in ("offset", "exposure")})
    options["n_jobs"] = options.get("n_jobs") or 1  # Dask runs a partition on each core
    call = functools.partial(
        _call, method, {name: options[name] for name in options.keys() - rows}, list(rows)
    )
    empty = call(*map(_no_rows, rows.values()))  # for the shape and type, and to raise most errors now
    name = f"{method.__name__}-{uuid.uuid4().hex}"
    shared = dask.delayed(call, name=f"model-{name}")  # one copy in the graph, however many tasks use it
    # Optimised one by one, collections that share a shuffle would each get their own order of rows.
    pieces = [_to_delayed(each, optimize=len(rows) == 1) for each in rows.values()]
    layer = {
        (name, index, *[0] * (empty.ndim - 1)): (operator.call, shared.key, *(part.key for part in parts))
        for index, parts in enumerate(zip(*pieces, strict=True))
    }
    graph = HighLevelGraph.from_collections(name, layer, [shared, *(parts[0] for parts in pieces)])
    sizes = X.chunks[0] if isinstance(X, dask.array.Array) else (math.nan,) * len(layer)
    chunks = sizes, *((size,) for size in empty.shape[1:])
    return dask.array.Array(graph, name, chunks, meta=empty)


def _to_delayed(values: Any, optimize: bool) -> list[Any]:
    parts = values.to_delayed(optimize_graph=optimize)
    return list(parts.flat if isinstance(parts, np.ndarray) else parts)


def _no_rows(values: Any) -> Any:
    if isinstance(values, dask.array.Array):
        return np.empty((0, *values.shape[1:]), values.dtype)
    return values._meta


def _call(method: Callable[..., Any], options: dict[str, Any], names: list[str], X: Any, *others: Any) -> Any:
    named = {name: take_named(X, options[name]) for name in options.keys() & {"offset", "exposure"}}
    return method(X, **options | named | dict(zip(names[1:], others, strict=True)))
