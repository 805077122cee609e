"""Send the rows of a table through a forest, by whichever of two kernels is quicker for their number."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
from numpy.typing import NDArray

from fastgbdt._predictor import Router
from fastgbdt._sieve import BLOCK_ROWS, MOST_LEAVES, MOST_NODES, Sieve
from fastgbdt._walker import Walker
from fastgbdt.aliases import Floats
from fastgbdt.data.table import Table
from fastgbdt.trees.forest import Forest
from fastgbdt.trees.layout import Conditions, Inputs, find_inputs, set_table_bytes
from fastgbdt.trees.validation import check_forest

# Costs are rough nanoseconds. They decide how the work is done, and never its result.
_SMALL_CALL = 50e3  # the most work for which neither threads nor interruption matter
_MOST_STAGED_LEAVES = 2**22  # of rows times trees, held at once


class Predictor:
    """A forest, checked and laid out for prediction. Threads can share one."""

    def __init__(self, forest: Forest, n_features: int) -> None:
        check_forest(forest, n_features)
        self._forest, self._n_features = forest, n_features
        self._batch_rows = 0

    @cached_property
    def _inputs(self) -> Inputs:
        return find_inputs(self._forest, self._n_features)

    @cached_property
    def _walker(self) -> Walker:
        return Walker(self._forest, self._n_features, *self._inputs)

    @cached_property
    def _sieve(self) -> Sieve:
        conditions = Conditions(self._forest, self._inputs)
        return Sieve(self._forest, self._n_features, conditions, *self._sieve_costs)

    @cached_property
    def _sieve_costs(self) -> tuple[float, float]:
        """What the sieve costs for a block of any size, and for each row in it."""
        forest, n_inputs = self._forest, len(self._inputs.features)
        n_lookups = forest.n_trees * forest.values.shape[1]
        return 0.6 * len(forest.nodes) + 40.0 * (n_inputs + forest.n_trees), 0.8 * n_inputs + 0.2 * n_lookups

    @cached_property
    def _most_rows_to_walk(self) -> float:
        forest, (block_cost, row_cost) = self._forest, self._sieve_costs
        rows = (block_cost + 64 * row_cost) / (1.0 + self._walker.row_cost)
        is_too_large = np.diff(forest.tree_starts).max(initial=0) >= 2 * MOST_LEAVES
        is_too_large |= len(forest.nodes) + 128 * len(self._inputs.features) >= 2 * MOST_NODES
        # Sets of very unequal lengths would be padded out of all proportion to the forest.
        is_too_large |= set_table_bytes(forest, self._inputs) > 2**24 + 4 * forest.category_words.nbytes
        return math.inf if is_too_large or rows > BLOCK_ROWS else rows

    @cached_property
    def few_scores(self) -> partial[Floats | None]:
        """The scores, (rows, outputs), of a float array of few rows, or None for anything else."""
        most_rows = min(self._most_rows_to_walk, _SMALL_CALL / (1.0 + self._walker.row_cost))
        return partial(self._walker.scores, max(1, int(most_rows)))

    def _router(self, n_rows: int) -> Router:
        if n_rows <= self._most_rows_to_walk:
            return self._walker
        # The sieve is built once walking has cost as much, so a model that is used once pays at most double.
        self._batch_rows += n_rows
        building_cost = 2e5 + 25e3 * len(self._inputs.features) + 60.0 * len(self._forest.nodes)
        return self._walker if self._batch_rows * self._walker.row_cost < building_cost else self._sieve

    def fill(self, table: Table, scores: Floats, offset: Floats | None, n_threads: int) -> None:
        """Write the baseline, plus ``offset``, plus the trees in order to ``scores``: (outputs, rows)."""
        if offset is not None:
            np.add(self._forest.baseline[:, None], offset, out=scores)
        self._router(table.n_rows).run(table, scores, offset is None, n_threads)

    def add(self, table: Table, scores: Floats, n_threads: int) -> None:
        """Add the trees, in order, to ``scores``."""
        self._router(table.n_rows).run(table, scores, False, n_threads)

    def add_by_round(self, table: Table, scores: Floats, n_threads: int) -> Iterator[None]:
        """As ``add``, pausing after each round."""
        # Rounds are routed in runs, since laying one out takes as long as routing thousands of rows.
        n_rounds, per_round = self._forest.n_rounds, self._forest.trees_per_round
        step = max(1, _MOST_STAGED_LEAVES // (per_round * max(1, table.n_rows)))
        for first in range(0, n_rounds, step):
            forest = self._forest.rounds(first, min(first + step, n_rounds))
            part = self if step >= n_rounds else Predictor(forest, self._n_features)
            leaves = np.empty((forest.n_trees, table.n_rows), np.int32)
            part._find_leaves(table, leaves, n_threads)
            for tree, output in enumerate(forest.tree_outputs.tolist()):
                values = forest.values[forest.tree_starts[tree] :].take(leaves[tree], axis=0)
                scores[output : output + values.shape[1]] += values.T
                if (tree + 1) % per_round == 0:
                    yield

    def leaves(self, table: Table, n_threads: int) -> NDArray[np.int32]:
        """The node that each row reaches in each tree, counted from its root: (rows, trees)."""
        leaves = np.empty((table.n_rows, self._forest.n_trees), np.int32)
        self._find_leaves(table, leaves.T, n_threads)
        return leaves

    def _find_leaves(self, table: Table, leaves: NDArray[np.int32], n_threads: int) -> None:
        if leaves.size:
            self._leaf_finder._router(table.n_rows).run(table, leaves, True, n_threads)

    @cached_property
    def _leaf_finder(self) -> Predictor:
        """The same trees, each with an output of its own and its nodes' numbers for values."""
        forest, starts = self._forest, self._forest.tree_starts
        numbers = np.arange(float(starts[-1])) - np.repeat(starts[:-1], np.diff(starts))
        outputs = np.arange(forest.n_trees, dtype=np.int32)
        zeros = np.zeros(forest.n_trees)
        numbered = replace(forest, baseline=zeros, values=numbers[:, None], tree_outputs=outputs)
        return Predictor(numbered, self._n_features)
