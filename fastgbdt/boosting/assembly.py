"""Collect grown trees into a ``Forest``, turning their bins into thresholds."""

import dataclasses
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _tree
from fastgbdt.aliases import Floats
from fastgbdt.bins.edges import Binning
from fastgbdt.bins.sources import starts_of
from fastgbdt.boosting.shard import Tree
from fastgbdt.trees.forest import LEAF, NODE, Forest

# Converting many trees at once spreads NumPy's fixed costs; until then they take three times the memory.
MOST_WAITING_NODES = 3000


def empty_forest(baseline: Floats) -> Forest:
    nothing = np.empty(0, NODE), np.empty((0, 1)), np.zeros(1, np.int64), np.empty(0, np.int32)
    return Forest(baseline, *nothing, np.empty(0, np.uint32), len(baseline))


def _join(records: list[NDArray[Any]], dtype: np.dtype[Any]) -> NDArray[Any]:
    # As bytes, since NumPy compares and copies records a field at a time.
    return np.concatenate([part.view(np.uint8) for part in records]).view(dtype)


class ForestBuilder:
    """Appends trees to ``start``, one for each output in turn."""

    def __init__(self, start: Forest, binning: Binning) -> None:
        self._binning, self._start = binning, start
        self._nodes, self._words = [start.nodes], [start.category_words]
        self._values = [start.values.ravel()]
        self._sizes: list[int] = []
        self._waiting: list[Tree] = []
        self._n_waiting = 0

    def append(self, tree: Tree, values: Floats) -> None:
        self._waiting.append(tree)
        self._values.append(values)
        self._sizes.append(len(tree))
        self._n_waiting += len(tree)
        if self._n_waiting > MOST_WAITING_NODES:
            self._convert()

    def forest(self) -> Forest:
        self._convert()
        start = self._start
        self._nodes, self._values = [_join(self._nodes, NODE)], [np.concatenate(self._values)]
        if not np.isfinite(self._values[0]).all():
            raise ValueError("The leaf values overflowed. Lower learning_rate.")
        return dataclasses.replace(
            start,
            nodes=self._nodes[0],
            values=self._values[0][:, None],
            tree_starts=np.append(start.tree_starts[:-1], len(start.nodes) + starts_of(self._sizes)),
            tree_outputs=np.append(
                start.tree_outputs, np.arange(len(self._sizes), dtype=np.int32) % start.n_outputs
            ),
            category_words=np.concatenate(self._words),
        )

    def _convert(self) -> None:
        if not self._waiting:
            return
        grown = _join(self._waiting, _tree.NODE)
        self._waiting, self._n_waiting = [], 0
        is_split = grown["left"] != LEAF
        by_set = is_split & (grown["is_categorical"] != 0)
        by_threshold = is_split & ~by_set
        nodes = np.zeros(len(grown), NODE)
        nodes["feature"] = np.where(is_split, grown["feature"], LEAF)
        for field in ("left", "cover", "count"):
            nodes[field] = grown[field]
        for field in ("gain", "missing_left"):
            nodes[field] = np.where(is_split, grown[field], 0)
        features: NDArray[np.int32] = grown["feature"]
        edges = self._binning.edge_starts.take(features[by_threshold]) + grown["bin"][by_threshold]
        nodes["threshold"][by_threshold] = self._binning.edges.take(edges)

        sets = grown["categories"][by_set]
        sizes = (self._binning.n_bins.take(features[by_set]) + 31) // 32
        nodes["category_size"][by_set] = sizes
        nodes["category_start"][by_set] = sum(map(len, self._words)) + starts_of(sizes)[:-1]
        is_used = np.arange(sets.shape[1]) < sizes[:, None]
        self._words.append(sets[is_used])
        self._nodes.append(nodes)
