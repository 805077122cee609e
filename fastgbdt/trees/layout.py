"""Gather the features that a forest reads, and its distinct conditions, into the kernels' tables."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt._predictor import number_inputs, order_keys
from fastgbdt.trees.forest import Forest

INPUT = np.dtype(
    [
        ("table_start", "i8"),
        ("n_codes", "i8"),  # how many codes its category sets span; 0 for thresholds
        ("first_condition", "i4"),
        ("n_conditions", "i4"),
        ("depth", "i4"),  # of the search among its thresholds
        ("first_tile", "i4"),  # where a block's codes are kept, in units of 64 bytes
    ]
)
MOST_THRESHOLDS = 254  # of one input, so that their 255 ranges and NaN fit in a byte


class Inputs(NamedTuple):
    """The features that splits read, in rising order. One read as a number and as a code appears twice."""

    features: NDArray[np.int32]
    is_category: NDArray[np.bool_]
    of_nodes: NDArray[np.int32]  # -1 for a leaf


def find_inputs(forest: Forest, n_features: int) -> Inputs:
    """The forest must have passed ``check_forest`` with ``n_features``."""
    keys, of_nodes = number_inputs(forest.nodes["feature"], forest.nodes["category_size"], n_features)
    return Inputs((keys // 2).astype(np.int32), keys % 2 == 1, of_nodes)


def set_table_bytes(forest: Forest, inputs: Inputs) -> float:
    """The most memory that ``Conditions`` takes for category sets."""
    if not inputs.is_category.any():
        return 0.0
    is_split = inputs.of_nodes >= 0
    of_splits, sizes = inputs.of_nodes[is_split], forest.nodes["category_size"][is_split]
    longest = np.zeros(len(inputs.features), np.int32)
    np.maximum.at(longest, of_splits, sizes)
    widths = np.bincount(of_splits).clip(min=64.0)
    return 4.0 * float(longest @ widths)


class Conditions:
    """Numbers the distinct thresholds and category sets, and holds a table for evaluating each input's.

    A feature with more thresholds than a byte can count becomes several inputs.
    """

    def __init__(self, forest: Forest, inputs: Inputs) -> None:
        self.of_nodes = np.zeros(len(forest.nodes), np.int32)
        self.n_conditions = self.n_tiles = self._n_words = 0
        self._entries: list[tuple[int, tuple[int, ...], NDArray[np.uint64]]] = []
        order = np.argsort(inputs.of_nodes)
        ends = np.searchsorted(inputs.of_nodes[order], np.arange(len(inputs.features) + 1)).tolist()
        for index, feature in enumerate(inputs.features.tolist()):
            members, first = order[ends[index] : ends[index + 1]], self.n_conditions
            if inputs.is_category[index]:
                ranks = self._add_sets(feature, forest.nodes[members], forest.category_words)
            else:
                ranks = self._add_thresholds(feature, forest.nodes["threshold"][members])
            self.of_nodes[members] = first + ranks
        self.features = np.array([entry[0] for entry in self._entries], np.int32)
        self.inputs = np.array([entry[1] for entry in self._entries], INPUT)
        # A look-up reads whole vectors, even from the last and shortest table.
        self.tables = np.concatenate([*(entry[2] for entry in self._entries), np.zeros(32, np.uint64)])

    def _add(
        self, feature: int, table: NDArray[np.uint64], n_codes: int, n_conditions: int, depth: int
    ) -> None:
        record = (self._n_words, n_codes, self.n_conditions, n_conditions, depth, self.n_tiles)
        self._entries.append((feature, record, table))
        self._n_words += len(table)
        self.n_conditions += n_conditions
        self.n_tiles += 32 if n_codes else 8

    def _add_thresholds(self, feature: int, thresholds: NDArray[np.float64]) -> NDArray[np.intp]:
        keys, ranks = np.unique(order_keys(thresholds), return_inverse=True)
        for start in range(0, len(keys), MOST_THRESHOLDS):
            part = keys[start : start + MOST_THRESHOLDS]
            depth = (len(part) + 1).bit_length()
            padded = np.full(2**depth, 2**64 - 2, np.uint64)  # only NaN lies above this
            padded[: len(part)] = part
            self._add(feature, padded[_by_level(depth)], 0, len(part), depth)
        return ranks

    def _add_sets(self, feature: int, nodes: NDArray[Any], words: NDArray[np.uint32]) -> NDArray[np.intp]:
        """The table has, for each 64 sets, one word a code, whose bits say which of them send it right."""
        n_words = int(nodes["category_size"].max())
        places = np.arange(n_words)
        inside = places < nodes["category_size"][:, None]
        sets = np.zeros((len(nodes), n_words + 1), "<u4")
        positions = nodes["category_start"][:, None] + places
        sets[:, :-1][inside] = words.take(positions[inside])
        sets[:, -1] = 2 * nodes["missing_left"]  # two more codes: one for all that no set holds, and NaN
        as_bytes: NDArray[np.void] = sets.view(f"V{4 * (n_words + 1)}").ravel()
        _, distinct, ranks = np.unique(as_bytes, return_index=True, return_inverse=True)
        n_codes, n_groups = 32 * n_words, -(-len(distinct) // 64)
        bits = np.zeros((n_groups * 64, n_codes + 2), np.uint8)
        bits[: len(distinct)] = np.unpackbits(~sets[distinct].view(np.uint8), 1, n_codes + 2, "little")
        table = np.packbits(bits.reshape(n_groups, 64, -1).transpose(0, 2, 1), bitorder="little")
        self._add(feature, table.view("<u8"), n_codes, n_groups * 64, 0)
        return ranks


@cache
def _by_level(depth: int) -> NDArray[np.intp]:
    """The ranks in a balanced search tree, level by level, with level n starting at 2^n."""
    steps = (2**height for height in range(depth, 0, -1))
    return np.concatenate([[0], *(np.arange(step // 2 - 1, 2**depth - 1, step) for step in steps)])
