from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._chooser import FeatureChooser
from fastgbdt._gradients import Gradients
from fastgbdt._partition import Partition
from fastgbdt.bins.tiling import Tiling
from fastgbdt.boosting.growth import Limits
from fastgbdt.boosting.sampling import Sample

class Grower:
    needs_wide_words: bool
    was_forecast: bool
    gradient_scale: float
    def __init__(
        self,
        partition: Partition,
        tiling: Tiling,
        gradients: Gradients,
        weights: NDArray[np.float64] | None,
        bounds: NDArray[np.float64],
        limits: Limits,
        chooser: FeatureChooser,
        signs: NDArray[np.int32],
    ) -> None: ...
    def plan(
        self, first_output: int, keys: Sequence[int], wide: Sequence[bool], sample: Sample | None
    ) -> int: ...
    def grow(self) -> NDArray[Any]: ...
