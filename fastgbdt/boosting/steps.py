"""From a grown tree to the values that its leaves add: pruning, then the step rule."""

import contextlib
import warnings
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _values
from fastgbdt.aliases import Floats
from fastgbdt.boosting.constraints import Constraints
from fastgbdt.boosting.settings import Settings
from fastgbdt.boosting.shard import Shard, Tree
from fastgbdt.trees.forest import LEAF

DIVERGED = 10  # times the largest move: under a log link, one tree multiplies a prediction by 22,000


def prune(tree: Tree, shard: Shard, leaf_cost: float) -> Tree:
    """The subtree with the most gain less ``leaf_cost`` a leaf. The shard's rows move up to its leaves."""
    lefts, worth = tree["left"].tolist(), [0.0] * len(tree)
    for node, gain in reversed(list(enumerate(tree["gain"].tolist()))):
        if lefts[node] != LEAF:
            worth[node] = max(0.0, gain - leaf_cost + worth[lefts[node]] + worth[lefts[node] + 1])
    stand_ins = list(range(len(tree)))  # each node's nearest ancestor that remains, or itself
    for node, parent in enumerate(tree["parent"].tolist()[1:], start=1):
        if stand_ins[parent] != parent or worth[parent] == 0:
            stand_ins[node] = stand_ins[parent]
    remains = np.equal(stand_ins, np.arange(len(tree)))
    if remains.all():
        return tree
    numbers = (np.cumsum(remains, dtype=np.int32) - 1)[stand_ins]
    shard.leaves[:] = numbers.take(shard.leaves)
    pruned: Tree = tree[remains]
    is_split, children = np.array(worth)[remains] > 0, numbers.take(pruned["left"])
    pruned["left"] = np.where(is_split, children, LEAF)
    pruned["parent"][1:] = numbers.take(pruned["parent"][1:])
    return pruned


def leaf_values(
    tree: Tree, shard: Shard, output: int, settings: Settings, constraints: Constraints
) -> Floats:
    """What each node adds to the score, under the step rule and the learning rate."""
    loss, rate = shard.loss.loss, settings.learning_rate
    grown: Floats = tree["value"]
    limit = loss.largest_move * max(1, 10 * rate)
    if settings.step == "gradient":
        is_leaf: NDArray[np.bool_] = tree["left"] == LEAF
        if abs(rate * grown[is_leaf]).max() > DIVERGED * limit:
            raise ValueError(
                f"step='gradient' diverges under the {loss.name} loss: its gradients are too large for "
                f"learning_rate={rate:g}. Lower that, or use another step."
            )
        return rate * grown
    if settings.step == "line_search":
        return (
            rate
            * shard.loss.search_line(shard.scores, output, shard.loss.by_row(grown, shard.leaves))
            * grown
        )
    if settings.step == "newton" and loss.has_curvature:
        # Where the loss is nearly flat, Newton's step overshoots so far that no later tree can undo it.
        moves = np.minimum(np.maximum(rate * grown, -limit), limit)
        unsound = shard.loss.overshoots(shard.scores, output, shard.leaves, moves)
        if not unsound:
            return moves
        values = grown.copy()
        values[unsound] = shard.loss.search_leaves(shard.scores, output, shard.leaves, len(tree))[unsound]
    else:
        values = shard.loss.search_leaves(shard.scores, output, shard.leaves, len(tree))
    if constraints.is_monotonic:
        values = _values.constrain_values(tree, values, constraints.signs)
    return rate * values


@contextlib.contextmanager
def watching_descent(shard: Shard, settings: Settings) -> Iterator[None]:
    """Warn if plain gradient steps raise the loss: too long for its curvature, they swing about forever."""
    is_at_risk = settings.step == "gradient" and shard.loss.loss.has_value
    before = shard.mean_loss() if is_at_risk else 0.0
    yield
    if is_at_risk and (after := shard.mean_loss()) > before + 0.01 * abs(before):
        warnings.warn(
            f"step='gradient' raised the training loss from {before:g} to {after:g}. Lower learning_rate, or "
            "use another step.",
            stacklevel=3,
        )
