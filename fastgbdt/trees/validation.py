"""The conditions under which kernels may follow a forest's indices unchecked."""

import numpy as np

from fastgbdt.trees.forest import ARRAYS, LEAF, Forest


def check_forest(forest: Forest, n_features: int) -> None:
    """Raise a ValueError unless the forest is made of proper trees whose every index is in range."""
    for name, (dtype, n_axes) in ARRAYS.items():
        array = getattr(forest, name)
        _require(array.dtype == dtype and array.ndim == n_axes, f"{name} has the wrong type or shape")
    _check_sizes(forest)
    _check_splits(forest, n_features)
    leaf_values = forest.values[forest.nodes["feature"] == LEAF]
    _require(np.isfinite(leaf_values).all() and np.isfinite(forest.baseline).all(), "a value is not finite")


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


def _check_splits(forest: Forest, n_features: int) -> None:
    nodes, starts = forest.nodes, forest.tree_starts
    splits = np.flatnonzero(nodes["feature"] != LEAF)
    tree = np.repeat(np.arange(forest.n_trees), np.diff(starts))[splits]
    feature, missing_left = nodes["feature"][splits], nodes["missing_left"][splits]
    _require(((feature >= 0) & (feature < n_features)).all(), "a split names a feature that does not exist")
    _require(((missing_left == 0) | (missing_left == 1)).all(), "missing_left is neither 0 nor 1")

    left = starts[tree] + nodes["left"][splits]
    _require(((left > splits) & (left + 1 < starts[tree + 1])).all(), "a child is out of place")
    n_parents = np.bincount(np.concatenate([starts[:-1], left, left + 1]), minlength=len(nodes))
    _require((n_parents == 1).all(), "a node has no parent, or several")

    start, size = (nodes[name][splits].astype(np.int64) for name in ("category_start", "category_size"))
    in_range = (size > 0) & (size < 2**26) & (start >= 0) & (start + size <= len(forest.category_words))
    _require((in_range | (size == 0)).all(), "a category set is out of range")
    _require(not (np.isnan(nodes["threshold"][splits]) & (size == 0)).any(), "a threshold is NaN")
