"""The parameters that every estimator has. Signatures, checks, docstrings and the manual come from here."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastgbdt.estimators.rules import BOOLEAN, DICT, FUNCTION, LIST, SHARE, instance, integer, parameter, real
from fastgbdt.losses import LOSS_NAMES, Loss


def loss_parameter(task: str) -> Any:
    if task == "survival":  # a user's loss does not see `event`, and would take censored times for events
        return parameter(LOSS_NAMES[task][0], *LOSS_NAMES[task], help="What to minimise.")
    return parameter(
        LOSS_NAMES[task][0], *LOSS_NAMES[task], instance("a Loss", Loss), FUNCTION,
        help="What to minimise. A function f(y, raw_score) returns the gradient, or it and the hessian.",
    )  # fmt: skip


# fmt: off
@dataclass(eq=False, repr=False, kw_only=True)
class Parameters:
    learning_rate: float | str = parameter(
        "auto", "auto", real("(0, inf)"),
        help="The factor on each tree's values. Smaller ones need more rounds.")
    max_iter: int | str = parameter(
        "auto", "auto", integer(1),
        help="The most rounds, those of a model that is being continued included.")
    max_leaf_nodes: int | str | None = parameter(
        "auto", "auto", integer(2), None,
        help="The most leaves in a tree.")
    max_depth: int | None = parameter(
        None, integer(1), None,
        help="The most splits between the root and a leaf.")
    min_samples_leaf: int | str = parameter(
        "auto", "auto", integer(1),
        help="The fewest rows in a leaf, whatever their weights.")
    min_child_weight: float | str = parameter(
        "auto", "auto", real("[0, inf)"),
        help="The least sum of hessians in a leaf. 'auto' is 0.001 typical rows, or more for a rare class.")
    l1_regularization: float = parameter(
        0.0, real("[0, inf)"),
        help="Taken off the size of a leaf's sum of gradients, so that weak leaves become zero.")
    l2_regularization: float | str = parameter(
        "auto", "auto", real("[0, inf)"),
        help="Added to a leaf's sum of hessians, so that small leaves shrink most.")
    ccp_alpha: float = parameter(
        0.0, real("[0, inf)"),
        help="The cost of a leaf when a grown tree is pruned, in units of mean training loss.")
    max_features: float | str = parameter(
        "auto", "auto", SHARE,
        help="The share of the features that each split chooses from.")
    max_thresholds: int | str | None = parameter(
        "auto", "auto", integer(1, 255), None,
        help="The most thresholds that a split tries for each feature, drawn at random. None tries all.")
    max_bins: int = parameter(
        255, integer(2, 65_535),
        help="The most bins for a column's values. Missing values have one more.")
    max_category_set: int | str = parameter(
        "auto", "auto", integer(1, 255),
        help="The most categories that a split divides into sets. A column with more becomes statistics.")
    max_category_pairs: int | str = parameter(
        "auto", "auto", integer(0, 2**31 - 1),
        help="The most pairs of columns of many categories that get counts and statistics of their own.")
    calendar_features: bool | str = parameter(
        "auto", "auto", BOOLEAN,
        help="Whether splits can use a timestamp's hour, weekday, day of the month and date in the year.")
    subsample: float | str = parameter(
        "auto", "auto", real("(0, 1]"),
        help="The share of the rows that each tree is grown on.")
    sampling: str = parameter(
        "auto", "auto", "gradient", "uniform",
        help="Whether subsample favours the rows with large gradients, or treats all alike.")
    step: str = parameter(
        "newton", "newton", "gradient", "line_search", "leaf_search",
        help="How a tree's splits are scored and its leaves get their values.")
    categorical_features: Any = parameter(
        "from_dtype", "from_dtype", LIST, None,
        help="The columns that hold categories, as positions, names or a mask.")
    monotonic_cst: Any = parameter(
        None, LIST, DICT, None,
        help="For each column, 1 if predictions may only rise with it, -1 if only fall, or 0.")
    interaction_cst: Any = parameter(
        None, "pairwise", "no_interactions", LIST, None,
        help="Groups of columns. A branch keeps within one; the columns not listed form another.")
    warm_start: bool = parameter(
        False, BOOLEAN,
        help="Whether fit adds rounds to the fitted model instead of starting again.")
    early_stopping: bool | str = parameter(
        "auto", "auto", BOOLEAN,
        help="Whether to stop when the score stalls. 'auto' tunes on held-out rows, then refits on all.")
    scoring: Any = parameter(
        "loss", "loss", instance("a scorer's name", str), FUNCTION, None,
        help="What early stopping watches. A function takes (estimator, X, y); None is the score method.")
    validation_fraction: float | str | None = parameter(
        "auto", "auto", integer(1), real("(0, 1)"), None,
        help="The number or share of rows held out for early stopping. None watches the training rows.")
    n_iter_no_change: int | str = parameter(
        "auto", "auto", integer(1),
        help="Early stopping ends the fit after this many rounds that improve by no more than tol.")
    tol: float | str = parameter(
        "auto", "auto", real("[0, inf)"),
        help="The gain in score that counts as an improvement. 'auto' is 1e-7 of the first score's size.")
    time_limit: float | None = parameter(
        None, real("(0, inf)"), None,
        help="The seconds after which no further round starts.")
    memory_limit: float | None = parameter(
        None, real("[0, inf)"), None,
        help="The bytes of bins to hold in memory. The rest go to disk. None is half of what is free.")
    n_jobs: int | None = parameter(
        None, integer(-math.inf), None,
        help="Threads for fitting and predicting. None is every usable core, and -2 all but one.")
    verbose: int | str = parameter(
        "auto", "auto", integer(0), BOOLEAN,
        help="Above 0, draws a progress bar. 'auto' does after 3 seconds, on a terminal or in a notebook.")
    random_state: Any = parameter(
        0, integer(0, 2**32 - 1), instance("a RandomState", np.random.RandomState), None,
        help="The seed of every random choice. None draws one from NumPy's global generator.")
# fmt: on
