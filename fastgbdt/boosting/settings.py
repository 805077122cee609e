"""What a fit is asked to do, once every "auto" has been decided."""

import enum
from dataclasses import dataclass
from typing import Any, Literal

from fastgbdt import _random


class Purpose(enum.IntEnum):
    """Each use of random numbers has its own stream."""

    BINNING = 0
    TARGET_STATISTICS = 1
    TREE = 2  # rounding and the choice of features and thresholds
    SAMPLING = 3
    PILOT = 4
    HOLDOUT = 5


@dataclass(frozen=True)
class Settings:
    """The defaults are the plain setting. The estimators check the values."""

    learning_rate: float = 0.1
    max_iter: int = 100
    max_leaf_nodes: int | None = 31
    max_depth: int | None = None
    min_samples_leaf: int = 20
    min_child_weight: float | None = None  # None: a thousandth of a typical row's hessian
    l1_regularization: float = 0.0
    l2_regularization: float = 0.0
    ccp_alpha: float = 0.0
    max_features: float = 1.0
    max_thresholds: int | None = None
    max_bins: int = 255
    max_category_set: int = 255
    max_category_pairs: int = 0
    calendar_features: bool = False
    subsample: float = 1.0
    sampling: Literal["gradient", "uniform"] = "gradient"
    step: Literal["newton", "gradient", "line_search", "leaf_search"] = "newton"
    categorical_features: Any = "from_dtype"
    monotonic_cst: Any = None
    interaction_cst: Any = None
    memory_limit: float | None = None  # bytes; None: a share of what is free
    seed: int = 0

    def key(self, purpose: Purpose, *numbers: int) -> int:
        """The key of the random stream for a purpose and, say, a round and an output."""
        return _random.derive_key(self.seed, purpose, *numbers)
