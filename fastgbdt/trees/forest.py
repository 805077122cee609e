"""All the trees of a model, as flat arrays."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

LEAF = -1

NODE = np.dtype(
    [
        ("feature", "<i4"),  # LEAF for a leaf
        ("left", "<i4"),  # counted from the tree's root, and after this node; the right child is the next
        ("threshold", "<f8"),  # a value at or below it goes left
        ("category_start", "<i4"),  # where the set of codes that go left starts in `category_words`
        ("category_size", "<i4"),  # the set's length in words; 0 for a split by threshold
        ("gain", "<f8"),  # the fall in training loss, by the quadratic approximation
        ("cover", "<f8"),  # the weight of all the training rows that reach the node
        ("count", "<i4"),  # their number
        ("missing_left", "<i4"),  # 1 if NaN goes left
    ]
)

# The type and the number of axes of each of a forest's arrays.
ARRAYS: dict[str, tuple[Any, int]] = {
    "baseline": (np.float64, 1),
    "nodes": (NODE, 1),
    "values": (np.float64, 2),
    "tree_starts": (np.int64, 1),
    "tree_outputs": (np.int32, 1),
    "category_words": (np.uint32, 1),
}


def codes_in(words: NDArray[np.uint32]) -> NDArray[np.intp]:
    """The members of a category set, in rising order."""
    return np.flatnonzero(np.unpackbits(words.astype("<u4").view(np.uint8), bitorder="little"))


@dataclass(frozen=True, eq=False)
class Forest:
    """A raw score is ``baseline`` plus, in the order of the trees, the value of the leaf that a row reaches.

    Code ``c`` is in a category set if bit ``c % 32`` of its word ``c // 32`` is set. A code past the set's
    end goes right.
    """

    baseline: NDArray[np.float64]  # (outputs,)
    nodes: NDArray[Any]  # of dtype NODE, tree after tree, each root first
    values: NDArray[np.float64]  # (nodes, width), with the learning rate applied; only leaves' are added
    tree_starts: NDArray[np.int64]  # (trees + 1,) positions in `nodes`
    tree_outputs: NDArray[np.int32]  # (trees,) the first of the `width` outputs that each tree adds to
    category_words: NDArray[np.uint32]
    trees_per_round: int

    @property
    def n_outputs(self) -> int:
        return len(self.baseline)

    @property
    def n_trees(self) -> int:
        return len(self.tree_outputs)

    @property
    def n_rounds(self) -> int:
        return self.n_trees // self.trees_per_round

    def codes_left(self, node: Any) -> NDArray[np.intp]:
        """The category set of one of ``nodes``. It is empty for a split by threshold."""
        return codes_in(self.category_words[node["category_start"] :][: node["category_size"]])

    def rounds(self, start: int, end: int) -> Forest:
        """The trees of a run of rounds, with the same baseline. They share this forest's memory."""
        first, last = start * self.trees_per_round, end * self.trees_per_round
        kept = slice(self.tree_starts[first], self.tree_starts[last])
        nodes = self.nodes[kept]
        set_sizes: NDArray[np.int32] = nodes["category_size"]
        set_ends = (nodes["category_start"] + set_sizes)[set_sizes > 0]
        return replace(
            self,
            nodes=nodes,
            values=self.values[kept],
            tree_starts=self.tree_starts[first : last + 1] - kept.start,
            tree_outputs=self.tree_outputs[first:last],
            category_words=self.category_words[: set_ends.max(initial=0)],
        )

    def first_rounds(self, n_rounds: int) -> Forest:
        """The forest as it was after ``n_rounds`` rounds."""
        if not 0 <= n_rounds <= self.n_rounds:
            raise ValueError(f"n_rounds must be from 0 to {self.n_rounds}, not {n_rounds}.")
        return self.rounds(0, n_rounds)
