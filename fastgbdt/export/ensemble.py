"""A forest as the attributes of ONNX's TreeEnsemble operator, which lists splits and leaves apart."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.trees.forest import LEAF, NODE, Forest

_AT_MOST, _MEMBER = 0, 6  # the operator's BRANCH_LEQ and BRANCH_MEMBER


def ensemble_attributes(forest: Forest) -> dict[str, Any]:
    nodes, values, outputs, sizes = _scalar_trees(forest)
    roots = np.cumsum(sizes) - sizes
    is_leaf = nodes["feature"] == LEAF
    # A lone leaf needs a split above it, with both branches leading to it.
    is_split = ~is_leaf
    is_split[roots] = True
    splits = np.flatnonzero(is_split)
    children: NDArray[np.int64] = np.repeat(roots, sizes) + nodes["left"]
    left: NDArray[np.int64] = np.where(is_leaf, np.arange(len(nodes)), children).take(splits)
    right = left + ~is_leaf[splits]
    split_number, leaf_number = np.cumsum(is_split) - 1, np.cumsum(is_leaf) - 1
    number = np.where(is_leaf, leaf_number, split_number)
    by_category = ~is_leaf[splits] & (nodes["category_size"][splits] > 0)
    features = nodes["feature"].take(splits)
    attributes: dict[str, Any] = {
        "n_targets": forest.n_outputs,
        "tree_roots": split_number[roots].tolist(),
        "nodes_featureids": np.maximum(features, 0).tolist(),
        "nodes_modes": np.where(by_category, _MEMBER, _AT_MOST).astype(np.uint8),
        "nodes_splits": nodes["threshold"][splits],
        "nodes_missing_value_tracks_true": nodes["missing_left"][splits].tolist(),
        "nodes_truenodeids": number[left].tolist(),
        "nodes_trueleafs": is_leaf[left].astype(int).tolist(),
        "nodes_falsenodeids": number[right].tolist(),
        "nodes_falseleafs": is_leaf[right].astype(int).tolist(),
        "leaf_targetids": np.repeat(outputs, sizes)[is_leaf].tolist(),
        "leaf_weights": values[is_leaf],
    }
    if by_category.any():
        sets = [_members(forest.codes_left(node)) for node in nodes[splits][by_category]]
        attributes["membership_values"] = np.concatenate(sets)
    return attributes


def _scalar_trees(forest: Forest) -> tuple[NDArray[Any], ...]:
    """Nodes, their values, and each tree's output and size, with one number a leaf as the operator needs.

    A tree of vector leaves is repeated for each output. The baseline leads, as trees of one leaf.
    """
    n_outputs, width = forest.n_outputs, forest.values.shape[1]
    stumps = np.zeros(n_outputs, NODE)
    stumps["feature"] = LEAF
    return (
        np.concatenate([stumps, np.tile(forest.nodes, width)]),
        np.concatenate([forest.baseline, forest.values.T.ravel()]),
        np.concatenate([np.arange(n_outputs), np.add.outer(np.arange(width), forest.tree_outputs).ravel()]),
        np.concatenate([np.ones(n_outputs, np.int64), np.tile(np.diff(forest.tree_starts), width)]),
    )


def _members(codes: NDArray[np.intp]) -> NDArray[np.float64]:
    """The codes that go left, closed by NaN. A set may not be empty, so 0.5, which is no code, stands in."""
    return np.append(codes if len(codes) else 0.5, np.nan)
