"""Names for the types of array that every layer uses."""

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
