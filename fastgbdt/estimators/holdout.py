"""Choose rows to hold out, in proportion to the classes and without dividing a group.

A choice names rows by their rank within their stratum, so shards share nothing but counts.
"""

import contextlib
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import train_test_split

from fastgbdt import _random
from fastgbdt.boosting.preparation import Dataset, Rows
from fastgbdt.boosting.settings import Purpose, Settings
from fastgbdt.losses import Target
from fastgbdt.parallel.reducer import ALONE, Reducer

type Codes = NDArray[np.integer[Any]]
type Counts = NDArray[np.int64]
type Mask = NDArray[np.bool_]
# From a stratum and a range of ranks within it to the chosen ones, counted from the range's start.
type Picker = Callable[[int, int, int], Codes]

BLOCK_ROWS = 1 << 20  # NumPy counts and sorts through 8 bytes a row
MOST_SHUFFLED_ROWS = 2_000_000  # scikit-learn's split shuffles every shard's rows on each shard


class Fold(NamedTuple):
    kept: Dataset
    held: Dataset


def counted_rows(data: Dataset) -> Rows:
    """The rows that a fit sees, which leaves out those of weight zero."""
    rows = np.arange(data.target.n_rows, dtype=np.int32) if data.rows is None else data.rows
    return rows if data.target.weights is None else rows[(data.target.weights > 0).take(rows)]


def counted_target(data: Dataset) -> Target:
    """The target of ``counted_rows``, which is not copied if they are all the rows."""
    rows = counted_rows(data)
    return data.target if len(rows) == data.target.n_rows else data.target.take(rows)


def count_strata(strata: Codes, reducer: Reducer) -> Counts:
    """The rows of each stratum in all shards."""
    return reducer.sum(_count_own(strata, reducer))


def _count_own(strata: Codes, reducer: Reducer) -> Counts:
    counts = np.zeros(max(reducer.gather(int(strata.max(initial=0)))) + 1, np.int64)
    for start in range(0, len(strata), BLOCK_ROWS):
        counts += np.bincount(strata[start : start + BLOCK_ROWS], minlength=len(counts))
    return counts


def hold_out(
    data: Dataset, strata: Codes | None, size: float, settings: Settings, reducer: Reducer = ALONE
) -> tuple[Dataset, Dataset | None]:
    """Training and validation rows. ``size`` is a share, or an integer number of rows.

    There are no validation rows if none can be spared.
    """
    rows = counted_rows(data)
    if (n_all_rows := reducer.count(len(rows))) < 2:
        return data, None
    n_held, is_held = _count_held(size, n_all_rows), None
    strata, groups = (None if codes is None else codes.take(rows) for codes in (strata, data.target.groups))
    if groups is None and n_all_rows <= MOST_SHUFFLED_ROWS:
        is_held = _as_scikit_learn(len(rows), n_held, strata, settings.seed, reducer)
    if is_held is None:
        is_held = choose_rows(len(rows), n_held, strata, groups, settings.key(Purpose.HOLDOUT), reducer)
    return _divide(data, rows, is_held) if reducer.any(is_held.any()) else (data, None)


def draw_folds(
    data: Dataset,
    strata: Codes | None,
    size: float,
    n_folds: int,
    settings: Settings,
    reducer: Reducer = ALONE,
) -> list[Fold]:
    """Up to ``n_folds`` splits like ``hold_out``'s, no two of which hold out the same row."""
    rows = counted_rows(data)
    n_held, is_unused, folds = _count_held(size, reducer.count(len(rows))), np.ones(len(rows), bool), []
    for fold in range(n_folds):
        unused, key = rows[is_unused] if fold else rows, settings.key(Purpose.HOLDOUT, 0, fold)
        classes, groups = (
            None if codes is None else codes.take(unused) for codes in (strata, data.target.groups)
        )
        is_held = np.zeros(len(rows), bool)
        is_held[is_unused] = choose_rows(len(unused), n_held, classes, groups, key, reducer)
        if reducer.any(is_held.any()):
            folds.append(_divide(data, rows, is_held))
        is_unused &= ~is_held
    return folds


def _divide(data: Dataset, rows: Rows, is_held: Mask) -> Fold:
    return Fold(*(Dataset(data.X, data.target, rows[mask]) for mask in (~is_held, is_held)))


def _count_held(size: float, n_rows: int) -> int:
    if isinstance(size, int) and size >= n_rows:
        raise ValueError(f"validation_fraction={size} must be less than the number of rows, {n_rows}.")
    return size if isinstance(size, int) else math.ceil(size * n_rows)


def _as_scikit_learn(
    n_rows: int, n_held: int, strata: Codes | None, seed: int, reducer: Reducer
) -> Mask | None:
    """The rows that its booster holds out under this seed, unless a stratum is too small for its method."""
    state = np.random.RandomState(seed).randint(2**32 - 1, dtype=np.uint64)
    codes = np.zeros(n_rows, np.uint8) if strata is None else strata
    sizes = count_strata(codes, reducer)
    # Its draws depend only on a row's rank within its class, so sorted classes stand for the real ones.
    in_order, is_held = np.repeat(np.arange(len(sizes)), sizes), np.zeros(sizes.sum(), bool)
    with contextlib.suppress(ValueError):
        stratify = None if strata is None else in_order
        _, held = train_test_split(
            np.arange(len(in_order)), test_size=n_held, stratify=stratify, random_state=state
        )
        is_held[held] = True
    by_stratum = np.split(is_held, np.cumsum(sizes)[:-1])
    if not is_held.any() or any(len(members) and members.all() for members in by_stratum):
        return None
    return _mark(codes, lambda stratum, start, end: np.flatnonzero(by_stratum[stratum][start:end]), reducer)


def choose_rows(
    n_rows: int, n_chosen: int, strata: Codes | None, groups: Codes | None, key: int, reducer: Reducer = ALONE
) -> Mask:
    """This shard's part of a mask of about ``n_chosen`` rows, which never takes the whole of a stratum."""
    strata = np.zeros(n_rows, np.uint8) if strata is None else strata
    sizes = count_strata(strata, reducer)
    if groups is None:
        return _mark(strata, _evenly(sizes, n_chosen, key), reducer)
    n_codes = max(reducer.gather(int(groups.max(initial=0)))) + 1
    rarities = (len(sizes) - sizes.argsort(kind="stable").argsort()).astype(np.int16)
    rarest = np.zeros(n_codes, np.int16)  # a group is filed under its rarest stratum; 0 if it has no rows
    np.maximum.at(rarest, groups, rarities.take(strata))
    rarest = reducer.maximum(rarest)
    filed, is_chosen = len(sizes) - rarest[rarest > 0], np.zeros(n_codes, bool)
    n_groups = math.ceil(n_chosen * len(filed) / max(int(sizes.sum()), 1))
    is_chosen[rarest > 0] = _mark(filed, _evenly(count_strata(filed, ALONE), n_groups, key), ALONE)
    n_left = reducer.sum(np.bincount(strata[~is_chosen.take(groups)], minlength=len(sizes)))
    for stratum in np.flatnonzero((n_left == 0) & (sizes > 0)):
        first_groups = reducer.concatenate(groups[strata == stratum][:1])
        is_chosen[first_groups[0]] = False
    return is_chosen.take(groups)


def _evenly(sizes: Counts, n_chosen: int, key: int) -> Picker:
    """Cut each stratum into as many runs as it has units to give, and take one from each run."""
    spare = np.maximum(sizes - 1, 0)
    n_spare = int(spare.sum())
    quotas = np.diff(np.cumsum(spare) * min(n_chosen, n_spare) // max(n_spare, 1), prepend=0)

    def pick(stratum: int, start: int, end: int) -> Codes:
        quota, size = int(quotas[stratum]), int(sizes[stratum])
        first_run, end_run = start * quota // size, -(-end * quota // size)
        cuts = np.arange(first_run, end_run + 1) * size // max(quota, 1)
        draws = _random.row_hashes(_random.derive_key(key, stratum), first_run, end_run - first_run)
        ranks: Codes = cuts[:-1] + (draws * np.diff(cuts) >> 32)
        return ranks[(ranks >= start) & (ranks < end)] - start

    return pick


def _mark(strata: Codes, pick: Picker, reducer: Reducer) -> Mask:
    counts = reducer.gather(_count_own(strata, reducer))
    ranks = sum(counts[: reducer.rank], np.zeros_like(counts[0])).tolist()
    is_chosen = np.zeros(len(strata), bool)
    for start in range(0, len(strata), BLOCK_ROWS):
        block = strata[start : start + BLOCK_ROWS]
        by_stratum = np.split(start + block.argsort(kind="stable"), np.cumsum(np.bincount(block))[:-1])
        for stratum, members in enumerate(by_stratum):
            if len(members):
                picked = pick(stratum, ranks[stratum], ranks[stratum] + len(members))
                is_chosen[members[picked]] = True
                ranks[stratum] += len(members)
    return is_chosen
