"""From the errors on held-out rows to the extras that ``Model.predict_interval`` needs."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.aliases import Floats
from fastgbdt.boosting.preparation import Dataset
from fastgbdt.boosting.settings import Purpose, Settings
from fastgbdt.boosting.shard import Shard
from fastgbdt.boosting.training import Training
from fastgbdt.estimators.holdout import choose_rows, counted_rows
from fastgbdt.links import LOG
from fastgbdt.losses import Loss, Target, TweedieLoss, make_loss
from fastgbdt.model.intervals import ERROR_MODEL, ERROR_RATIOS, OFFSET_POWER
from fastgbdt.parallel.reducer import Reducer

LEAST_ROWS = 4
ERROR_SETTINGS = Settings(max_iter=40, max_leaf_nodes=6, min_samples_leaf=30, max_features=0.5, max_bins=63)
# Of the mean error, added to each: the gamma loss takes no zeros, and no width should vanish.
FLOOR = 0.05
# Of a trial's optimism, the share that the refit's extra rows and smaller steps take off its errors.
REFIT_GAIN = 0.15
MOST_OPTIMISM = 0.6  # the most at which that share was measured
SAMPLED_ROWS = 50_000


def refit_error(optimism: float) -> float:
    """The errors of a refit in smaller steps, over those of its trial."""
    return 1 - REFIT_GAIN * min(optimism, MOST_OPTIMISM)


def measure_optimism(training: Training) -> float:
    """The share by which a fit's errors are smaller on its own rows than on the held-out ones."""
    assert training.validation_shard
    own, held = _mean_error(training.shard), _mean_error(training.validation_shard)
    return 1 - own / held if own < held else 0.0


def _mean_error(shard: Shard) -> float:
    loss = shard.loss
    first_row, n_rows = loss.reducer.locate(loss.target.n_rows)
    step = n_rows // SAMPLED_ROWS + 1
    rows = slice(-first_row % step, None, step)
    errors = abs(loss.target.y[rows] - loss.loss.link.apply(shard.scores.T[rows].copy())[:, 0])
    return loss.reducer.total(errors) / math.ceil(n_rows / step)


def calibrate(
    held: Sequence[Dataset],
    scores: Sequence[Floats],
    loss: Loss,
    settings: Settings,
    reducer: Reducer,
    n_threads: int,
) -> dict[str, NDArray[Any]]:
    """Half the rows teach a model the size of the errors, and the other half calibrate it.

    ``held`` are disjoint parts of one table, and ``scores`` come from models that never saw those rows.
    """
    X, target = held[0].X, held[0].target
    errors = np.full(target.n_rows, np.nan)
    for part, raw in zip(held, scores, strict=False):  # a time limit may leave folds untried
        rows = counted_rows(part)
        errors[rows] = abs(target.y.take(rows) - loss.link.apply(raw.T)[:, 0])
    power = _offset_power(loss)
    if power and target.offset is not None:
        errors /= LOG.apply(power * target.offset.T)[:, 0]
    rows = np.flatnonzero(np.isfinite(errors)).astype(np.int32)
    groups = None if target.groups is None else target.groups.take(rows)
    n_all_rows, key = reducer.count(len(rows)), settings.key(Purpose.HOLDOUT, 2)
    teaches = choose_rows(len(rows), n_all_rows // 2, None, groups, key, reducer)
    n_teaching = reducer.count(int(teaches.sum()))
    if n_all_rows < LEAST_ROWS or not n_teaching:
        return {}
    unit = reducer.total(errors.take(rows[teaches])) / n_teaching or 1.0
    sizes = Target(np.nan_to_num(errors / unit) + FLOOR, groups=target.groups)
    training = Training(
        Dataset(X, sizes, rows[teaches]),
        make_loss("gamma"),
        dataclasses.replace(
            ERROR_SETTINGS,
            categorical_features=settings.categorical_features,
            calendar_features=settings.calendar_features,
            seed=settings.seed,
        ),
        validation=Dataset(X, sizes, rows[~teaches]),
        parameters={OFFSET_POWER: power},
        reducer=reducer,
        n_threads=n_threads,
    )
    model = training.run()
    assert training.validation_shard
    expected = LOG.apply(training.validation_shard.scores.T)[:, 0]
    return {
        ERROR_MODEL: np.frombuffer(model.to_bytes(), np.uint8),
        ERROR_RATIOS: np.sort(reducer.concatenate(errors.take(rows[~teaches]) / expected)),
    }


def _offset_power(loss: Loss) -> float:
    """Half the power of the mean that the variance grows with. A user's own log link counts as Poisson's."""
    if loss.link is not LOG:
        return 0.0
    return loss.power / 2 if isinstance(loss, TweedieLoss) else 0.5
