"""What the trees themselves say: importances, and a table of their nodes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt.data.schema import Pair, Schema
from fastgbdt.explain.labels import described_features, printable, value_texts
from fastgbdt.trees.forest import LEAF, Forest

_CATEGORIES_SHOWN = 3


def split_counts(forest: Forest, schema: Schema) -> NDArray[np.intp]:
    """The number of splits on each column. A split on a pair counts for both."""
    counts = np.bincount(_split_columns(forest, schema), minlength=len(schema.columns) + len(schema.pairs))
    return share_pairs(counts, schema.pairs, 0, share=1)


def importances(forest: Forest, schema: Schema) -> NDArray[np.float64]:
    """Each column's share of the gain of all splits. They sum to 1, or are all 0 if there is no gain."""
    is_split: NDArray[np.bool_] = forest.nodes["feature"] != LEAF
    gains = forest.nodes["gain"][is_split]
    totals = np.bincount(_split_columns(forest, schema), gains, len(schema.columns) + len(schema.pairs))
    totals = share_pairs(totals.astype(np.float64), schema.pairs, 0)
    return totals / totals.sum() if totals.sum() > 0 else np.zeros_like(totals)


def share_pairs(values: NDArray[Any], pairs: Sequence[Pair], axis: int, share: float = 0.5) -> NDArray[Any]:
    """Along ``axis`` come the columns and then the pairs. Adds a share of each pair's to both its columns."""
    values = np.moveaxis(values, axis, 0)
    n_columns = len(values) - len(pairs)
    for pair, own in zip(pairs, values[n_columns:], strict=True):
        values[[pair.first, pair.second]] += own * share
    return np.moveaxis(values[:n_columns], 0, axis)


def _split_columns(forest: Forest, schema: Schema) -> NDArray[np.intp]:
    features: NDArray[np.int32] = forest.nodes["feature"]
    columns = np.array([feature.column for feature in schema.features], np.intp)
    return np.asarray(columns.take(features[features != LEAF]), np.intp)


def trees_table(forest: Forest, schema: Schema) -> dict[str, NDArray[Any]]:
    """One row a node, as named columns that any dataframe library takes."""
    nodes = forest.nodes
    is_split: NDArray[np.bool_] = nodes["feature"] != LEAF
    tree = np.repeat(np.arange(forest.n_trees), np.diff(forest.tree_starts))
    root, splits = forest.tree_starts[tree], np.flatnonzero(is_split)

    column, categories = np.full(len(nodes), None), np.full(len(nodes), None)
    rules = Rules(forest, schema)
    features: NDArray[np.int32] = nodes["feature"].take(splits)
    column[splits] = np.array([each.name for each in rules.described], object).take(features)
    threshold, missing_left = np.where(is_split, nodes["threshold"], np.nan), nodes["missing_left"] == 1
    has_categories = np.array([each.categories is not None for each in rules.described], bool)
    by_category = has_categories.take(features) | (nodes["category_size"].take(splits) > 0)
    for node in splits[by_category].tolist():
        (categories[node], missing_left[node]), threshold[node] = rules.left_categories(node), np.nan

    values = np.where(is_split[:, None], np.nan, forest.values).T
    children: NDArray[np.intp] = root + nodes["left"]
    table: dict[str, NDArray[Any]] = {
        "tree": tree,
        "round": tree // forest.trees_per_round,
        "output": forest.tree_outputs[tree],
        "node": np.arange(len(nodes)) - root,
        "depth": _depths(splits, children.take(splits), len(nodes)),
        "left": np.where(is_split, nodes["left"], -1),
        "right": np.where(is_split, nodes["left"] + 1, -1),
        "column": column,
        "threshold": threshold,
        "categories": categories,
        "missing_left": missing_left & is_split,
        "gain": np.where(is_split, nodes["gain"], np.nan),
        "cover": nodes["cover"].copy(),
        "count": nodes["count"].copy(),
    }
    names = ["value"] if len(values) == 1 else [f"value_{output}" for output in range(len(values))]
    return table | dict(zip(names, values, strict=True))


def _depths(splits: NDArray[np.intp], left: NDArray[np.intp], n_nodes: int) -> NDArray[np.intp]:
    """Each pass doubles how far up every node looks."""
    ancestor, depth = np.arange(n_nodes), np.zeros(n_nodes, np.intp)
    ancestor[left] = ancestor[left + 1] = splits
    depth[left] = depth[left + 1] = 1
    while (rest := depth[ancestor]).any():
        depth, ancestor = depth + rest, ancestor[ancestor]
    return depth


class Rules:
    """Splits in terms of the user's columns, whatever features the trees see."""

    def __init__(self, forest: Forest, schema: Schema) -> None:
        self._forest, self._schema, self.described = forest, schema, described_features(schema)
        self._orders: dict[int, tuple[NDArray[Any], NDArray[np.float64], float]] = {}

    def left_categories(self, position: int) -> tuple[NDArray[Any], bool]:
        """The categories that a split on categories sends left, and whether missing values go too."""
        node = self._forest.nodes[position]
        codes = self._forest.codes_left(node)
        if self.described[node["feature"]].categories is None:
            return codes, bool(node["missing_left"])
        categories, numbers, for_missing = self._ordered(int(node["feature"]))
        n_unknown = len(categories) - len(numbers)
        first = 0 if node["missing_left"] else n_unknown
        if node["category_size"]:
            chosen = np.concatenate(
                [np.arange(first, n_unknown), n_unknown + np.isin(numbers, codes).nonzero()[0]]
            )
            left, missing_left = categories[chosen], for_missing in codes
        else:
            # A view, so that many splits on a column of a million categories share one array.
            n_left = int(np.searchsorted(numbers, node["threshold"], "right"))
            left = categories[first : n_unknown + n_left]
            missing_left = for_missing <= node["threshold"]
        return left, bool(node["missing_left"] if np.isnan(for_missing) else missing_left)

    def _ordered(self, index: int) -> tuple[NDArray[Any], NDArray[np.float64], float]:
        """A feature's categories, their numbers in rising order, and the number for a missing value.

        Categories whose number is NaN come first, and are left out of the numbers.
        """
        if index not in self._orders:
            categories, lookup = self.described[index].categories, self._schema.features[index].lookup
            assert categories is not None
            lookup = np.append(np.arange(len(categories)), np.nan) if lookup is None else lookup
            n_unknown = int(np.isnan(lookup[:-1]).sum())
            order = np.roll(np.argsort(lookup[:-1], kind="stable"), n_unknown)
            self._orders[index] = categories[order], lookup[order[n_unknown:]], lookup[-1]
            self._orders[index][0].flags.writeable = False
        return self._orders[index]

    def condition(self, position: int) -> tuple[str, bool]:
        """A short text that is true of the values that go left, and whether missing ones go too."""
        node = self._forest.nodes[position]
        column = self.described[node["feature"]]
        name = printable(column.name, 30)
        if column.categories is None and not node["category_size"]:
            is_open = np.isinf(node["threshold"])
            limit = str(node["threshold"]) if is_open else value_texts(column, node["threshold"][None])[0]
            return f"{name} \N{LESS-THAN OR EQUAL TO} {limit}", bool(node["missing_left"])
        left, missing_left = self.left_categories(position)
        shown = [printable(category, 16) for category in left[:_CATEGORIES_SHOWN]]
        more = [f"{len(left) - len(shown):,} more"] if len(left) > len(shown) else []
        return f"{name} in {{{', '.join(shown + more)}}}", missing_left
