"""From the user's table to the features and first scores that a fit starts with."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _sums
from fastgbdt.aliases import Floats
from fastgbdt.boosting.assembly import empty_forest
from fastgbdt.boosting.constraints import read_wishes
from fastgbdt.boosting.settings import Purpose, Settings
from fastgbdt.data.features import Wishes, derive_features
from fastgbdt.data.inference import read_training
from fastgbdt.data.schema import Schema
from fastgbdt.data.stored import StoredTable
from fastgbdt.data.table import Table
from fastgbdt.losses import BoundLoss, Loss, Target
from fastgbdt.model import Model
from fastgbdt.parallel.reducer import Reducer

type Rows = NDArray[np.int32]
SIZE_LIMIT = 1e90  # a gain sums weights times squared targets, which must stay within float64


@dataclass(frozen=True, eq=False)
class Dataset:
    """A table as the user gave it, and its targets. With ``rows``, which are sorted, only those count."""

    X: Any
    target: Target
    rows: Rows | None = None


class Part(NamedTuple):
    """The training or the validation rows, ready to be binned."""

    table: Table
    rows: Rows | None
    loss: BoundLoss


class Prepared(NamedTuple):
    start: Model  # with no trees, unless the fit continues one
    training: Part
    validation: Part | None


def prepare(
    data: Dataset,
    validation: Dataset | None,
    loss: Loss,
    settings: Settings,
    init_model: Model | None,
    reducer: Reducer,
    n_threads: int,
) -> Prepared:
    rows, target = _weighty_rows(data, loss, reducer)
    loss = loss.resolve(target, reducer)
    bound = loss.bind(target, reducer, n_threads)
    if init_model is None:
        baseline = bound.baseline()
        schema, table = _read_features(data.X, rows, bound, baseline, settings)
        start = Model(schema, empty_forest(baseline), loss.name, loss.link.name)
    else:
        start, table = init_model, _read_features_again(data.X, rows, bound, init_model, settings)
    start = dataclasses.replace(start, loss_name=loss.name, loss_parameters=loss.parameters())
    held_out = None
    if validation is not None:
        try:
            held_rows, held_target = _weighty_rows(validation, loss, reducer)
        except ValueError as error:
            raise ValueError(f"In the validation rows: {error}") from None
        held_table = table if validation.X is data.X else _read_as(start, validation.X, n_threads)
        held_out = Part(held_table, held_rows, loss.bind(held_target, reducer, n_threads))
    return Prepared(start, Part(table, rows, bound), held_out)


def first_scores(part: Part, start: Model, n_threads: int) -> Floats:
    """The part's raw scores under ``start``, added up in the order that prediction uses."""
    offset = part.loss.target.offset
    if start.forest.n_trees == 0:
        return _constant_scores(start.forest.baseline, part.loss.target)
    if part.rows is None:
        return start.raw_scores(part.table, n_threads, offset)
    whole_offset = np.zeros((start.forest.n_outputs, part.table.n_rows))
    whole_offset[:, part.rows] = 0 if offset is None else offset
    return start.raw_scores(part.table, n_threads, whole_offset).take(part.rows, axis=1)


def _read_as(model: Model, X: Any, n_threads: int) -> Table:
    """The model's features for the rows ``X``."""
    return (
        X.features(model.reader, n_threads) if isinstance(X, StoredTable) else model.reader.read(X, n_threads)
    )


def _constant_scores(baseline: Floats, target: Target) -> Floats:
    scores = np.repeat(baseline[:, None], target.n_rows, axis=1)
    return scores if target.offset is None else scores + target.offset


def _weighty_rows(data: Dataset, loss: Loss, reducer: Reducer) -> tuple[Rows | None, Target]:
    """The rows that count and their targets. One of weight zero is left out, as if it were absent."""
    rows, target = data.rows, data.target
    loss.check(target)
    if target.weights is not None and not target.weights.all():
        has_weight = target.weights > 0
        rows = np.flatnonzero(has_weight).astype(np.int32) if rows is None else rows[has_weight.take(rows)]
    if rows is not None:
        target = target.take(rows)
    if reducer.locate(target.n_rows)[1] == 0:
        raise ValueError("Sample weights must contain at least one non-zero number: no row has any weight.")
    _check_size(target.y, "y", reducer)
    if target.weights is not None:
        _check_size(target.weights, "sample_weight", reducer)
    if target.weights is not None and all(reducer.gather(bool((target.weights == 1).all()))):
        target = dataclasses.replace(target, weights=None)
    return rows, target


def _check_size(values: Floats, name: str, reducer: Reducer) -> None:
    largest = max(reducer.gather(_sums.largest_magnitude(values.ravel(), 1)))
    if largest and not 1 / SIZE_LIMIT <= largest <= SIZE_LIMIT:
        raise ValueError(
            f"The largest magnitude in {name} is {largest:g}, and must lie between {1 / SIZE_LIMIT:g} and "
            f"{SIZE_LIMIT:g}. Rescale it."
        )


def _read_features(
    X: Any,
    rows: Rows | None,
    loss: BoundLoss,
    baseline: Floats,
    settings: Settings,
    earlier: Schema | None = None,
) -> tuple[Schema, Table]:
    def signal() -> tuple[Floats, Floats]:
        scores = _constant_scores(baseline, loss.target)
        gradients, hessians = np.empty_like(scores), np.empty_like(scores)
        has_hessians = loss.loss.has_curvature and not loss.loss.unit_hessian
        loss.fill_gradients(scores, gradients, hessians if has_hessians else None)
        if not has_hessians:
            hessians[:] = 1 if loss.weights is None else loss.weights
        return gradients, hessians

    columns, table = read_training(X, settings.categorical_features, rows, loss.reducer, loss.n_threads)
    key, groups = settings.key(Purpose.TARGET_STATISTICS), loss.target.groups
    wishes = (
        read_wishes(settings, columns) if earlier is None else Wishes.like(earlier, settings.max_category_set)
    )
    return derive_features(columns, table, rows, signal, wishes, groups, key, loss.reducer, loss.n_threads)


def _read_features_again(
    X: Any, rows: Rows | None, loss: BoundLoss, model: Model, settings: Settings
) -> Table:
    """The features of a model that is being continued."""
    if (model.link_name, model.forest.n_outputs) != (loss.loss.link.name, loss.loss.n_outputs):
        raise ValueError(
            f"Cannot continue a model with {model.forest.n_outputs} output(s) and the {model.link_name} link "
            f"under the {loss.loss.name} loss, which has {loss.loss.n_outputs} and the {loss.loss.link.name} "
            "link."
        )
    if {model.loss_name.removeprefix("XGBoost survival:"), loss.loss.name} == {"cox", "aft"}:
        raise ValueError(
            f"Cannot continue a model of the {model.loss_name} loss under {loss.loss.name}: one's scores are "
            "risks, and the other's are times."
        )
    if model.schema.absent_is_missing and hasattr(X, "tocsr"):
        raise ValueError(
            "A model from XGBoost reads a sparse matrix's absent entries as missing, and training reads them "
            "as zero. Continue it on a dense array, with NaN for the missing values."
        )
    table = _read_as(model, X, loss.n_threads)
    if all(feature.lookup is None for feature in model.schema.features):
        return table
    # On the rows that they came from, stored statistics leak the target, so take the cross-fitted ones.
    schema, cross_fitted = _read_features(X, rows, loss, model.forest.baseline, settings, model.schema)
    layouts = [[(f.column, f.calendar) for f in each.features] for each in (schema, model.schema)]
    lookups = [[feature.lookup for feature in each.features] for each in (schema, model.schema)]
    is_same_data = layouts[0] == layouts[1] and all(map(np.array_equal, *lookups, strict=True))
    return cross_fitted if is_same_data else table
