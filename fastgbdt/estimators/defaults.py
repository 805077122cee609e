"""What "auto" stands for. docs/defaults.md gives the rules and what they achieve."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from fastgbdt.boosting.settings import Settings
from fastgbdt.data.schema import Schema
from fastgbdt.estimators.holdout import Codes, count_strata
from fastgbdt.losses import Loss, Target
from fastgbdt.losses.target import typical_weight
from fastgbdt.parallel.reducer import Reducer

type Values = dict[str, Any]  # parameters by name

DERIVING = ("max_category_set", "max_category_pairs", "calendar_features")  # these decide the features
_TUNED = (
    "learning_rate", "max_iter", "max_leaf_nodes", "min_samples_leaf", "l2_regularization", "max_features",
    "max_thresholds", *DERIVING, "subsample", "sampling",
)  # fmt: skip
PLAIN: Values = {name: getattr(Settings, name) for name in _TUNED} | {
    "validation_fraction": 0.1,
    "n_iter_no_change": 10,
}

# Fewer rows than this cannot judge a trial, so they get a short, cautious fit. It samples no rows and does
# not count them, so that whole weights act as repeated rows.
LEAST_ROWS = 50
TINY: Values = {"learning_rate": 0.05, "max_leaf_nodes": 4, "min_samples_leaf": 1, "max_features": 0.5}
TINY_ROUNDS = 50
TINY_PENALTY = 5  # in rows

# A fit's distance is its rounds times its rate: fits of equal distance have learnt about as much.
TRIAL_RATE = 0.14
TRIAL_DISTANCE = 45.0  # the furthest that a trial goes
LONG_DISTANCE = 30.0  # trees that go on improving this far are not too large
PATIENCE = 2.0  # the distance without improvement that ends a trial
MOST_TRIAL_ROUNDS = 10_000
REFIT_STRETCH = 1.3  # more rows and smaller steps overfit later
REFIT_ROUNDS = 700
SEVERAL_TREES_REFIT_ROUNDS = 500  # a round has a tree for each output
LARGE_REFIT_ROUNDS = 400  # on many rows, smaller steps gain little and cost much
LARGE_ROWS = 250_000
LEAST_RATE = 0.02

HELD_SHARE = 0.15
ENOUGH_HELD_ROWS = 1200
MOST_HELD_ROWS = 50_000
MOST_FOLDS = 6
CATEGORY_SET = 16
MOST_PAIRS = 36
PAIRS_MARGIN = 0.01  # of the held-out score
RARE_ROWS = 10
THRESHOLDS = 7  # with the one for missing values, they fill a vector of the split search
MOST_SUBSAMPLE = 0.8
SAMPLED_ROWS = 100_000
LARGEST_COUNT = 2**31 - 1  # no table has more rows, nor any model more trees


def is_auto(value: Any) -> bool:
    return isinstance(value, str) and value == "auto"


def settle(values: Values, choices: Mapping[str, Any]) -> Values:
    """``values``, with ``choices`` in place of "auto"."""
    return values | {name: choice for name, choice in choices.items() if is_auto(values[name])}


def make_settings(values: Values) -> Settings:
    chosen = {
        field.name: values[field.name] for field in dataclasses.fields(Settings) if field.name in values
    }
    for name in ("max_iter", "max_leaf_nodes", "max_depth", "min_samples_leaf"):
        chosen[name] = chosen[name] and min(chosen[name], LARGEST_COUNT)
    if is_auto(chosen["min_child_weight"]):
        chosen["min_child_weight"] = None
    return Settings(**chosen, seed=values["random_state"])


def safeguards(
    loss: Loss, target: Target, strata: Codes | None, step: str, reducer: Reducer, n_threads: int
) -> Values:
    """What holds for every kind of tree. Penalties follow the scale of the weights and of the curvature."""
    weights, row_weight = target.weights, typical_weight(target.weights, reducer)
    is_newton = step == "newton" and loss.has_curvature
    row_hessian = row_weight * (loss.bind(target, reducer, n_threads).hessian_unit() if is_newton else 1.0)
    penalty = row_hessian * (TINY_PENALTY if reducer.count(target.n_rows) < LEAST_ROWS else 1)
    chosen = {"l2_regularization": penalty, "max_category_set": CATEGORY_SET, "calendar_features": True}
    if strata is not None:
        counts = count_strata(strata, reducer)
        sizes = counts if weights is None else reducer.totals(weights, strata.astype(np.int32), len(counts))
        sizes = sizes / row_weight
        # Held-out rows cannot tell when a rare class is memorised. Its hessians sum to about its size.
        if sizes[counts > 0].min() < min(RARE_ROWS, math.fsum(sizes) / 10):
            chosen["min_child_weight"] = row_hessian
    return chosen


def tree_shapes(n_rows: int) -> list[Values]:
    """The kinds of tree to try, largest first. Clean data needs large trees, and noisy data small ones."""
    # Random thresholds make trees differ, as sampling rows would, in two thirds of its time. On many rows,
    # sampling saves more.
    subsample = max(0.1, round(SAMPLED_ROWS / n_rows, 2))
    is_sampled = subsample < MOST_SUBSAMPLE
    chance = {
        "subsample": subsample if is_sampled else 1.0,
        "sampling": "gradient",
        "max_thresholds": None if is_sampled else THRESHOLDS,
    }
    least_count = min(10, max(2, n_rows // 50))
    most_leaves = min(255, max(8, round(0.6 * math.sqrt(n_rows))))
    shapes = [(most_leaves, min(3, least_count), 0.5)]
    while shapes[-1][0] > 7:
        shapes.append((max(4, shapes[-1][0] // 4), least_count, 0.35))
    names = "max_leaf_nodes", "min_samples_leaf", "max_features"
    return [dict(zip(names, shape, strict=True)) | chance for shape in shapes]


def with_pairs(shapes: list[Values], schema: Schema, n_rows: int) -> list[Values]:
    """The kinds of tree to try with pairs of categories, if any, after a trial that had ``schema``."""
    looked_up = [feature.column for feature in schema.features if feature.lookup is not None]
    n_columns, n_features = len(set(looked_up)), len(schema.features)
    if n_columns < 2 or n_rows >= LARGE_ROWS:
        return []
    n_added = min(MOST_PAIRS, math.comb(n_columns, 2)) * len(looked_up) / n_columns
    # Pairs repeat one another, so a split chooses from no more features than it did without them.
    dilution = n_features / (n_features + n_added)
    return [
        shape | {"max_category_pairs": MOST_PAIRS, "max_features": round(shape["max_features"] * dilution, 3)}
        for shape in shapes[1:] or shapes  # the largest trees memorise them
    ]


def held_share(n_rows: int) -> float:
    return min(HELD_SHARE, MOST_HELD_ROWS / n_rows)


def count_folds(n_rows: int, strata: Codes | None, reducer: Reducer) -> int:
    """Enough folds to judge by. Where one class dominates, it is the others' rows that tell."""
    n_commonest = 0 if strata is None else int(count_strata(strata, reducer).max())
    telling = min(n_rows, 10 * (n_rows - n_commonest))
    return min(MOST_FOLDS, math.ceil(ENOUGH_HELD_ROWS / (HELD_SHARE * max(telling, 1))))


def patience(rate: float) -> int:
    return max(_rounds(PATIENCE, rate), 10)


def _rounds(distance: float, rate: float) -> int:
    return math.ceil(min(distance / rate, MOST_TRIAL_ROUNDS))


def trial_pace(values: Values, first_round: int) -> Values:
    """The rate, rounds and patience of a trial."""
    rate = TRIAL_RATE if is_auto(values["learning_rate"]) else values["learning_rate"]
    max_iter = first_round + max(_rounds(TRIAL_DISTANCE, rate), 100)
    return {"learning_rate": rate, "max_iter": max_iter, "n_iter_no_change": patience(rate)}


def refit_rounds(n_rows: int, n_outputs: int) -> int:
    """The rounds that are worth their time."""
    if n_rows >= LARGE_ROWS:
        return LARGE_REFIT_ROUNDS
    return REFIT_ROUNDS if n_outputs == 1 else SEVERAL_TREES_REFIT_ROUNDS


def refit_pace(values: Values, trial_rounds: int, most_rounds: int, wanted: int) -> tuple[float, int]:
    """The rate and rounds that cover a trial's distance in smaller steps."""
    rate, rounds = values["learning_rate"], REFIT_STRETCH * trial_rounds
    if is_auto(rate):
        distance = rounds * TRIAL_RATE
        rate = min(TRIAL_RATE, max(LEAST_RATE, round(distance / min(wanted, max(most_rounds, 1)), 3)))
        rounds = distance / rate
    return rate, min(round(rounds), most_rounds)
