"""Set the compiled grower up for a fit, and give it each round's gradients."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _math
from fastgbdt._chooser import FeatureChooser
from fastgbdt._grower import Grower
from fastgbdt.bins.tiling import tile_table
from fastgbdt.boosting.constraints import Constraints
from fastgbdt.boosting.sampling import Sampler
from fastgbdt.boosting.settings import Purpose, Settings
from fastgbdt.boosting.shard import Shard, Tree

POOL_BYTES = 256 << 20
USUAL_SLOTS = 16  # all that a tree of 31 leaves can use
LEAST_HESSIAN = 1e-3  # in rows of typical weight
# Up to this many rows, searching histograms takes longer than filling them, so NARROW words gain little.
FEW_ROWS = 4096


class Limits(NamedTuple):
    l1: float
    l2: float
    least_hessian: float
    least_count: int
    max_depth: int
    is_best_first: bool
    has_hessians: bool
    spare_slots: int


def count_nodes(settings: Settings, n_rows: int) -> int:
    """The most nodes that a tree can have."""
    by_depth = 2 ** min(settings.max_depth or 30, 30)
    return (
        2 * max(1, min(settings.max_leaf_nodes or by_depth, by_depth, n_rows // settings.min_samples_leaf))
        - 1
    )


def _count_spare_slots(shard: Shard) -> int:
    """Histograms to keep for waiting leaves. A larger tree's may take a third of what the bins do."""
    binned = shard.partition.binned
    size = 24 * int(binned.features["n_cells"].sum()) + 1
    # Shards must agree, since a leaf that has lost its histogram asks for two more.
    n_bytes = max(shard.team.reducer.gather(binned.columns.nbytes))
    return min(POOL_BYTES // size, max(USUAL_SLOTS, max(n_bytes * 2 // 3, 4 << 20) // size))


class TreeGrower:
    def __init__(
        self, shard: Shard, settings: Settings, constraints: Constraints, wide_words: NDArray[np.bool_] | None
    ) -> None:
        self.shard, self.settings = shard, settings
        loss, weights = shard.loss.loss, shard.loss.weights
        n_rows = shard.loss.n_all_rows
        self.is_newton = settings.step == "newton" and loss.has_curvature
        self.gradients = np.empty_like(shard.scores)
        # Without these, the tree is a least-squares fit: a row's hessian is its weight.
        self.hessians = np.empty_like(shard.scores) if self.is_newton and not loss.unit_hessian else None
        self.sampler = Sampler(shard, settings) if settings.subsample < 1 else None
        self.is_small = n_rows <= FEW_ROWS
        self.wide_words = np.zeros(loss.n_outputs, bool) if wide_words is None else wide_words.copy()
        self.least_hessian = self._least_hessian()
        limits = Limits(
            settings.l1_regularization,
            settings.l2_regularization,
            self.least_hessian,
            min(settings.min_samples_leaf, 2**31),
            min(settings.max_depth or 2**31, 2**31),
            count_nodes(replace(settings, max_leaf_nodes=None), n_rows) > shard.partition.most_nodes,
            any(part is not None for part in (self.hessians, weights, self.sampler)),
            _count_spare_slots(shard),
        )
        chooser = FeatureChooser(
            constraints.columns, settings.max_features, constraints.most_columns, constraints.groups
        )
        tiling = tile_table(shard.partition.binned, shard.partition.segment_size, shard.team.n_threads)
        self.grower = Grower(shard.partition, tiling, weights, limits, chooser, constraints.signs)

    def _least_hessian(self) -> float:
        if self.settings.min_child_weight is not None:
            return self.settings.min_child_weight
        loss = self.shard.loss
        least = LEAST_HESSIAN * (loss.hessian_unit() if self.is_newton else 1.0)
        if loss.weights is None:
            return least
        if all(loss.reducer.gather(bool((loss.weights == loss.weights.round()).all()))):
            return least  # these weights count rows
        # The geometric mean, which a few huge weights do not move.
        mean_log = loss.total(_math.log(loss.weights)) / loss.n_all_rows
        return least * float(_math.exp(np.array([mean_log]))[0])

    def update_gradients(self) -> None:
        self.shard.fill_gradients(self.gradients, self.hessians)

    def grow(self, round_index: int, output: int) -> Tree:
        """Grow a tree on one output's gradients, leaving each row's node in the shard's ``leaves``."""
        gradients = self.gradients[output]
        hessians = self.shard.loss.weights if self.hessians is None else self.hessians[output]
        sample = self.sampler.draw(gradients, hessians, round_index, output) if self.sampler else None
        key = self.settings.key(Purpose.TREE, round_index, output)
        try:
            tree = self.grower.grow(
                gradients, hessians, sample, key, self.is_small or self.wide_words[output]
            )
        except FloatingPointError:
            raise ValueError(
                f"The {self.shard.loss.loss.name} loss's gradients overflowed in round {round_index + 1}. "
                "Lower learning_rate, raise l2_regularization, or rescale the target or the weights."
            ) from None
        self.wide_words[output] = self.grower.needs_wide_words
        return tree
