"""The conditions under which kernels may follow a forest's indices unchecked."""

import numpy as np
from numpy.typing import NDArray

from fastgbdt.trees.forest import ARRAYS, LEAF, Forest


def check_forest(forest: Forest, n_features: int) -> None:
    """Raise a ValueError unless the forest is made of proper trees whose every index is in range."""
    for name, (dtype, n_axes) in ARRAYS.items():
        array = getattr(forest, name)
        _require(array.dtype == dtype and array.ndim == n_axes, f"{name} has the wrong type or shape")
    _check_sizes(forest)
    is_split = forest.nodes["feature"] != LEAF
    _check_splits(forest, np.flatnonzero(is_split), n_features)
    is_sound = np.isfinite(forest.values) | is_split[:, None]
    _require(is_sound.all() and np.isfinite(forest.baseline).all(), "a value is not finite")


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(f"The trees are not valid: {fault}.")


def _check_sizes(forest: Forest) -> None:
    starts, outputs, (n_nodes, width) = forest.tree_starts, forest.tree_outputs, forest.values.shape
    _require(n_nodes == len(forest.nodes) < 2**30, "the numbers of nodes and values differ, or reach 2^30")
    _require(
        len(starts) == forest.n_trees + 1
        and (starts[0], starts[-1]) == (0, n_nodes)
        and (starts[1:] > starts[:-1]).all(),
        "tree_starts does not divide the nodes into trees",
    )
    _require(
        1 <= width <= forest.n_outputs and ((outputs >= 0) & (outputs <= forest.n_outputs - width)).all(),
        "a tree adds to an output that does not exist",
    )
    _require(
        1 <= forest.trees_per_round < 2**31 and forest.n_trees % forest.trees_per_round == 0,
        "the trees do not fill whole rounds",
    )


def _check_splits(forest: Forest, splits: NDArray[np.intp], n_features: int) -> None:
    nodes, starts = forest.nodes.take(splits), forest.tree_starts
    # Seen as unsigned, a negative number is too large.
    _require((nodes["feature"].view("<u4") < n_features).all(), "a split names a feature that does not exist")
    _require((nodes["missing_left"].view("<u4") < 2).all(), "missing_left is neither 0 nor 1")

    n_splits = np.diff(splits.searchsorted(starts))
    left = starts[:-1].repeat(n_splits) + nodes["left"]
    _require(((left > splits) & (left + 1 < starts[1:].repeat(n_splits))).all(), "a child is out of place")
    has_parent = np.zeros(len(forest.nodes), bool)
    has_parent[starts[:-1]] = has_parent[left] = has_parent[1:][left] = True
    is_one_each = has_parent.all() and forest.n_trees + 2 * len(splits) == len(has_parent)
    _require(is_one_each, "a node has no parent, or several")

    by_set = nodes["category_size"] != 0
    start, size = (nodes[name][by_set].astype(np.int64) for name in ("category_start", "category_size"))
    in_range = (size > 0) & (size < 2**26) & (start >= 0) & (start + size <= len(forest.category_words))
    _require(in_range.all(), "a category set is out of range")
    _require(not (np.isnan(nodes["threshold"]) & ~by_set).any(), "a threshold is NaN")
