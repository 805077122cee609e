"""Set the compiled grower up for a fit, and give it each round's gradients."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt._chooser import FeatureChooser
from fastgbdt._grower import Grower
from fastgbdt.aliases import Floats
from fastgbdt.bins.tiling import tile_table
from fastgbdt.boosting.constraints import Constraints
from fastgbdt.boosting.sampling import Sampler
from fastgbdt.boosting.settings import Purpose, Settings
from fastgbdt.boosting.shard import Shard, Tree
from fastgbdt.losses.target import typical_weight

POOL_BYTES = 256 << 20
USUAL_SLOTS = 7  # the spare ones of a tree of 31 leaves
LEAST_HESSIAN = 1e-3  # in rows of typical weight
# Up to this many rows, searching histograms takes longer than filling them, so NARROW words gain little.
FEW_ROWS = 4096
FORECAST_ROWS_A_NODE = 128
JOINT_TREES = 4  # of one round, whose roots are built in one pass
# The extras that let a continued fit round its gradients as an unbroken one would.
WIDE_WORDS, NARROW_BOUNDS = "wide_words", "narrow_bounds"


class Limits(NamedTuple):
    l1: float
    l2: float
    least_hessian: float
    least_count: int
    most_thresholds: int  # 0 for all
    max_depth: int
    is_best_first: bool
    has_hessians: bool
    spare_slots: int
    joint_trees: int
    forecast_rate: float  # the learning rate, or 0 for no forecast of the next root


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


def _carry_over(extras: Mapping[str, NDArray[Any]], name: str, fresh: NDArray[Any]) -> NDArray[Any]:
    if name in extras and extras[name].shape == fresh.shape:
        fresh[...] = extras[name]
    return fresh


class TreeGrower:
    def __init__(
        self, shard: Shard, settings: Settings, constraints: Constraints, extras: Mapping[str, NDArray[Any]]
    ) -> None:
        self.shard, self.settings = shard, settings
        loss, weights = shard.loss.loss, shard.loss.weights
        self.is_newton = settings.step == "newton" and loss.has_curvature
        # Without hessians, the tree is a least-squares fit: a row's hessian is its weight.
        self.gradients = shard.loss.gradients(shard.scores, self.is_newton and not loss.unit_hessian)
        self.sampler = Sampler(shard, settings) if settings.subsample < 1 else None
        self.is_small = shard.loss.n_all_rows <= FEW_ROWS
        self.joint_trees = 1 if self.sampler or self.is_small else min(loss.n_outputs, JOINT_TREES)
        # Whether a tree moves all the gradients in a leaf by its value, and enough rows make that of use.
        self.is_additive = (
            self.is_newton and loss.unit_hessian and loss.n_outputs == 1
            and weights is None and not (self.sampler or self.is_small)
        )  # fmt: skip
        self.wide_words = _carry_over(extras, WIDE_WORDS, np.zeros(loss.n_outputs, bool))
        self.narrow_bounds = _carry_over(extras, NARROW_BOUNDS, np.zeros((loss.n_outputs, 2)))
        self.least_hessian = self._least_hessian()
        chooser = FeatureChooser(
            constraints.columns, settings.max_features, constraints.most_columns, constraints.groups
        )
        tiling = tile_table(shard.partition.binned, shard.partition.segment_size, shard.team.n_threads)
        self.grower = Grower(
            shard.partition,
            tiling,
            self.gradients,
            weights,
            self.narrow_bounds,
            self._limits(constraints),
            chooser,
            constraints.signs,
        )

    def extras(self) -> dict[str, NDArray[Any]]:
        return {WIDE_WORDS: self.wide_words.copy(), NARROW_BOUNDS: self.narrow_bounds.copy()}

    def release(self) -> None:
        """Free the memory of growing, which is room for the model. Only ``extras`` may follow."""
        del self.grower

    def _limits(self, constraints: Constraints) -> Limits:
        shard, settings = self.shard, self.settings
        most_by_depth = count_nodes(replace(settings, max_leaf_nodes=None), shard.loss.n_all_rows)
        return Limits(
            settings.l1_regularization,
            settings.l2_regularization,
            self.least_hessian,
            min(settings.min_samples_leaf, 2**31),
            settings.max_thresholds or 0,
            min(settings.max_depth or 2**31, 2**31),
            most_by_depth > shard.partition.most_nodes,
            self.gradients.has_hessians or shard.loss.weights is not None or self.sampler is not None,
            _count_spare_slots(shard),
            self.joint_trees,
            settings.learning_rate * self._gains_by_forecast(constraints),
        )

    def _least_hessian(self) -> float:
        if self.settings.min_child_weight is not None:
            return self.settings.min_child_weight
        loss = self.shard.loss
        least = LEAST_HESSIAN * (loss.hessian_unit() if self.is_newton else 1.0)
        return least * typical_weight(loss.weights, loss.reducer)

    def _gains_by_forecast(self, constraints: Constraints) -> bool:
        partition, settings = self.shard.partition, self.settings
        return (
            self.is_additive
            and self.shard.loss.n_all_rows > FORECAST_ROWS_A_NODE * partition.most_nodes
            and settings.learning_rate <= 1
            and not (settings.ccp_alpha or constraints.is_monotonic)
            and not self.shard.team.reducer.any(len(partition.binned.entries.rows) > 0)
        )

    def snap(self, values: Floats) -> Floats:
        """The last tree's values, rounded as `_forecast.pyx` does, whether or not it is in use."""
        scale = self.grower.gradient_scale / 2
        return np.rint(values * scale) / scale if self.is_additive else values

    def update_gradients(self) -> None:
        self.shard.loss.n_threads = self.shard.team.n_active
        self.gradients.refresh(self.shard.team.n_active)
        self._n_planned = 0

    def _plan(self, round_index: int, first_output: int) -> int:
        outputs = range(first_output, len(self.wide_words))[: self.joint_trees]
        keys = [self.settings.key(Purpose.TREE, round_index, output) for output in outputs]
        wide = [self.is_small or self.wide_words[output] for output in outputs]
        sample = self.sampler.draw(self.gradients, round_index, first_output) if self.sampler else None
        return self.grower.plan(first_output, keys, wide, sample)

    def grow(self, round_index: int, output: int) -> Tree:
        """Grow a round's next tree, leaving each row's node in the shard's ``leaves``."""
        if output == self._n_planned:
            self._n_planned += self._plan(round_index, output)
        try:
            tree = self.grower.grow()
        except FloatingPointError:
            raise ValueError(
                f"The {self.shard.loss.loss.name} loss's gradients overflowed in round {round_index + 1}. "
                "Lower learning_rate, raise l2_regularization, or rescale the target or the weights."
            ) from None
        self.wide_words[output] = self.grower.needs_wide_words
        return tree
