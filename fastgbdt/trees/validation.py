"""The conditions under which kernels may follow a forest's indices unchecked."""

import numpy as np

from fastgbdt._checker import find_fault
from fastgbdt.trees.forest import ARRAYS, Forest


def check_forest(forest: Forest, n_features: int) -> None:
    """Raise a ValueError unless the forest is made of proper trees whose every index is in range."""
    for name, (dtype, n_axes) in ARRAYS.items():
        array = getattr(forest, name)
        _require(array.dtype == dtype and array.ndim == n_axes, f"{name} has the wrong type or shape")
    _check_sizes(forest)
    _require(np.isfinite(forest.baseline).all(), "the baseline is not finite")
    n_words = len(forest.category_words)
    fault = find_fault(forest.nodes, forest.values, forest.tree_starts, n_features, n_words)
    _require(not fault, fault)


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
