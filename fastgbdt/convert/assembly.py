"""Build a `Model` from trees and columns in the form that every library's reader can give."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastgbdt.data.arrays import exact_array
from fastgbdt.data.schema import Column, Feature, Schema
from fastgbdt.links import get_link
from fastgbdt.trees.forest import LEAF, NODE, Forest
from fastgbdt.trees.validation import check_forest


class InexactError(ValueError):
    """A sound model that a `Model` cannot reproduce."""


def inexact(cause: str) -> InexactError:
    return InexactError(f"This model cannot be converted exactly: {cause}.")


@dataclass
class Tree:
    """One entry a node, the root first and the rest in any order. Splits have `Forest`'s meaning."""

    left: NDArray[np.int64]  # negative for a leaf
    right: NDArray[np.int64]
    values: NDArray[np.float64]  # (nodes, width)
    fields: Mapping[str, NDArray[Any]]  # by their names in NODE
    codes_left: Mapping[int, NDArray[np.int64]]  # by node, for splits by category


def build_forest(
    trees: Sequence[Tree], outputs: ArrayLike, baseline: ArrayLike, trees_per_round: int, n_features: int
) -> Forest:
    """``outputs`` holds the first output that each tree adds to."""
    words = bytearray()
    parts = [_lay_out(tree, words) for tree in trees]
    forest = Forest(
        baseline=np.array(baseline, np.float64),
        nodes=np.concatenate([nodes for nodes, _ in parts] or [np.empty(0, NODE)]),
        values=np.concatenate([values for _, values in parts] or [np.empty((0, 1))], dtype=np.float64),
        tree_starts=np.cumsum([0, *(len(nodes) for nodes, _ in parts)], dtype=np.int64),
        tree_outputs=np.array(outputs, np.int32),
        category_words=np.frombuffer(words, "<u4").astype(np.uint32),
        trees_per_round=trees_per_round,
    )
    check_forest(forest, n_features)
    _average_leaves(forest)
    return forest


def _lay_out(tree: Tree, words: bytearray) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Put each pair of children side by side, and append the tree's category sets to ``words``."""
    if not len(tree.left) == len(tree.right) == len(tree.values):
        raise ValueError("a tree's arrays differ in length")
    nodes = np.zeros(len(tree.left), NODE)
    for name, values in tree.fields.items():
        nodes[name] = values
    for node, codes in tree.codes_left.items():
        members = np.zeros((int(codes.max(initial=0)) // 32 + 1) * 32, np.bool_)
        members[codes] = True
        nodes["category_start"][node], nodes["category_size"][node] = len(words) // 4, len(members) // 32
        nodes["threshold"][node] = 0
        words += np.packbits(members, bitorder="little").tobytes()

    order = _breadth_first(tree.left.tolist(), tree.right.tolist())
    nodes, is_split = nodes[order], tree.left[order] >= 0
    if (nodes["feature"][is_split] < 0).any():
        raise ValueError("a split names a negative feature")
    nodes["left"][is_split] = np.arange(1, len(nodes), 2)
    nodes["feature"][~is_split] = LEAF
    for name in ("threshold", "gain", "missing_left", "category_start", "category_size"):
        nodes[name][~is_split] = 0
    nodes["gain"] /= 2  # all three libraries store twice the fall in loss
    return nodes, tree.values[order]


def _breadth_first(left: list[int], right: list[int]) -> list[int]:
    order, seen = [0], {0}
    for node in order:
        if left[node] >= 0:
            children = left[node], right[node]
            order += children
            seen.update(children)
            if len(seen) < len(order) or right[node] < 0:
                raise ValueError("the nodes do not form a tree")
    return order


def _average_leaves(forest: Forest) -> None:
    """Give each split the mean of its leaves, by cover: the libraries' own inner values differ in scale."""
    nodes, values, starts = forest.nodes, forest.values, forest.tree_starts
    left = np.repeat(starts[:-1], np.diff(starts)) + nodes["left"]
    levels, level = [], starts[:-1]
    is_split: NDArray[np.bool_] = nodes["feature"] != LEAF
    while len(splits := level[is_split.take(level)]):
        levels.append(splits)
        level = np.concatenate([left[splits], left[splits] + 1])
    for splits in reversed(levels):
        first, second = left[splits], left[splits] + 1
        total = nodes["cover"][first] + nodes["cover"][second]
        share = np.divide(nodes["cover"][first], total, out=np.full(len(total), 0.5), where=total > 0)
        values[splits] = share[:, None] * values[first] + (1 - share[:, None]) * values[second]


def build_schema(
    names: Sequence[str | None], categories: Mapping[int, Sequence[Any]], n_codes: Mapping[int, int]
) -> Schema:
    """``categories`` lists the values of columns that the library encodes. ``n_codes`` has the columns that
    are split by sets of codes. A column in only the first is split by the order of its codes, and one in only
    the second holds codes already.
    """
    if list(names) == [str(position) for position in range(len(names))]:
        names = [None] * len(names)  # a dataframe's default labels
    columns, features = [], []
    for position, name in enumerate(names):
        if (values := categories.get(position)) is None:
            columns.append(Column(name))
            features.append(Feature(position, n_codes.get(position, 0)))
            continue
        columns.append(Column(name, "category", _category_array(values, name or position)))
        if position in n_codes:
            features.append(Feature(position, len(values)))
        else:
            features.append(Feature(position, lookup=np.append(np.arange(len(values)), np.nan)))
    return Schema(tuple(columns), tuple(features))


def _category_array(values: Sequence[Any], column: str | int) -> NDArray[Any]:
    if all(isinstance(value, str) for value in values):
        return np.array(values, object)
    if all(isinstance(value, int | float) for value in values):
        return exact_array(list(values), f"Column {column!r}")
    kinds = sorted({type(value).__name__ for value in values})
    raise inexact(
        f"the categories of column {column!r} are {' and '.join(kinds)}, not all text or all numbers"
    )


def settle_link(link: str, estimator: Any, objective: str) -> str:
    """The link with which a `Model` predicts as ``estimator`` does, or as a booster does if it is None."""
    gives_classes = get_link(link).kind != "values"
    if estimator is None or hasattr(estimator, "predict_proba") == gives_classes:
        return link
    if link in ("logit", "independent_logits"):
        return "probability"
    raise inexact(
        f"{type(estimator).__name__} does not suit the objective {objective!r}; convert its booster"
    )


def read_classes(estimator: Any) -> NDArray[Any]:
    if len(estimator.classes_) < 2:
        raise inexact("it gives two probabilities for its one class")
    return np.array(estimator.classes_)


def default_classes(link: str, n_outputs: int) -> NDArray[Any] | None:
    return {"logit": np.arange(2), "softmax": np.arange(n_outputs)}.get(link)
