from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._chooser import FeatureChooser
from fastgbdt._partition import Partition
from fastgbdt.bins.tiling import Tiling
from fastgbdt.boosting.growth import Limits
from fastgbdt.boosting.sampling import Sample

class Grower:
    needs_wide_words: bool
    def __init__(
        self,
        partition: Partition,
        tiling: Tiling,
        weights: NDArray[np.float64] | None,
        limits: Limits,
        chooser: FeatureChooser,
        signs: NDArray[np.int32],
    ) -> None: ...
    def grow(
        self,
        gradients: NDArray[np.float64],
        hessians: NDArray[np.float64] | None,
        sample: Sample | None,
        key: int,
        wide: bool,
    ) -> NDArray[Any]: ...
