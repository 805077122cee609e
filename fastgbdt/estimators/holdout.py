"""Choose rows to hold out, in proportion to the classes and without dividing a group."""

import contextlib
import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from fastgbdt import _random
from fastgbdt.boosting.preparation import Dataset, Rows
from fastgbdt.boosting.settings import Purpose, Settings

Codes = NDArray[np.integer[Any]]


class Fold(NamedTuple):
    kept: Dataset
    held: Dataset


def counted_rows(data: Dataset) -> Rows:
    """The rows that a fit sees, which leaves out those of weight zero."""
    rows = np.arange(data.target.n_rows, dtype=np.int32) if data.rows is None else data.rows
    return rows if data.target.weights is None else rows[data.target.weights[rows] > 0]


def hold_out(
    data: Dataset, strata: Codes | None, size: float, settings: Settings
) -> tuple[Dataset, Dataset | None]:
    """Training and validation rows. ``size`` is a share, or an integer number of rows.

    There are no validation rows if none can be spared.
    """
    rows = counted_rows(data)
    if len(rows) < 2:
        return data, None
    n_held = _count_held(size, len(rows))
    strata, groups = (None if codes is None else codes[rows] for codes in (strata, data.target.groups))
    is_held = _as_scikit_learn(len(rows), n_held, strata, settings.seed) if groups is None else None
    if is_held is None:
        is_held = choose_rows(len(rows), n_held, strata, groups, settings.key(Purpose.HOLDOUT))
    if not is_held.any():
        return data, None
    return Dataset(data.X, data.target, rows[~is_held]), Dataset(data.X, data.target, rows[is_held])


def draw_folds(
    data: Dataset, strata: Codes | None, size: float, n_folds: int, settings: Settings
) -> list[Fold]:
    """Up to ``n_folds`` splits like ``hold_out``'s, no two of which hold out the same row."""
    rows = counted_rows(data)
    n_held, is_unused, folds = _count_held(size, len(rows)), np.ones(len(rows), bool), []
    for fold in range(n_folds):
        unused, key = rows[is_unused], settings.key(Purpose.HOLDOUT, 0, fold)
        classes, groups = (None if codes is None else codes[unused] for codes in (strata, data.target.groups))
        is_held = np.zeros(len(rows), bool)
        is_held[is_unused] = choose_rows(len(unused), n_held, classes, groups, key)
        if is_held.any():
            folds.append(Fold(*(Dataset(data.X, data.target, rows[mask]) for mask in (~is_held, is_held))))
        is_unused &= ~is_held
    return folds


def _count_held(size: float, n_rows: int) -> int:
    if isinstance(size, int) and size >= n_rows:
        raise ValueError(f"validation_fraction={size} must be less than the number of rows, {n_rows}.")
    return size if isinstance(size, int) else math.ceil(size * n_rows)


def _as_scikit_learn(n_rows: int, n_held: int, strata: Codes | None, seed: int) -> NDArray[np.bool_] | None:
    """The rows that its booster holds out under this seed, unless a stratum is too small for its method."""
    state = np.random.RandomState(seed).randint(2**32 - 1, dtype=np.uint64)
    with contextlib.suppress(ValueError):
        kept, held = train_test_split(
            np.arange(n_rows), test_size=n_held, stratify=strata, random_state=state
        )
        if strata is None or np.bincount(strata[kept], minlength=strata.max() + 1)[strata[held]].all():
            return np.bincount(held, minlength=n_rows) > 0
    return None


def choose_rows(
    n_rows: int, n_chosen: int, strata: Codes | None, groups: Codes | None, key: int
) -> NDArray[np.bool_]:
    """A mask of about ``n_chosen`` rows, which never takes the whole of a stratum."""
    strata = np.zeros(n_rows, np.uint8) if strata is None else strata
    if groups is None:
        return _choose_units(strata, n_chosen, key)
    ids, groups = np.unique(groups, return_inverse=True)
    sizes = np.bincount(strata)
    rarities = sizes.argsort(kind="stable").argsort()[strata]
    rarest = np.full(len(ids), len(sizes))  # a group is filed under its rarest stratum
    np.minimum.at(rarest, groups, rarities)
    is_chosen = _choose_units(rarest, math.ceil(n_chosen * len(ids) / n_rows), key)
    for stratum in np.flatnonzero(np.bincount(strata, is_chosen[groups]) == sizes):
        is_chosen[groups[strata == stratum][:1]] = False
    return is_chosen[groups]


def _choose_units(strata: Codes, n_chosen: int, key: int) -> NDArray[np.bool_]:
    """Cut each stratum into as many runs as it has units to give, and take one from each run."""
    sizes = np.bincount(strata)
    spare = np.maximum(sizes - 1, 0)
    n_spare = int(spare.sum())
    quotas = np.diff(np.cumsum(spare) * min(n_chosen, n_spare) // max(n_spare, 1), prepend=0)
    is_chosen, order = np.zeros(len(strata), bool), strata.argsort(kind="stable")
    for stratum, members in enumerate(np.split(order, np.cumsum(sizes)[:-1])):
        if quota := int(quotas[stratum]):
            cuts = np.arange(quota + 1) * len(members) // quota
            draws = _random.row_hashes(_random.derive_key(key, stratum), 0, quota)
            is_chosen[members[cuts[:-1] + (draws * np.diff(cuts) >> 32)]] = True
    return is_chosen
