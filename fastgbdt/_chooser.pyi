import numpy as np
from numpy.typing import NDArray

class FeatureChooser:
    allows_all: bool
    def __init__(
        self, columns: NDArray[np.int32], share: float, most_columns: int, groups: NDArray[np.uint8] | None
    ) -> None: ...
