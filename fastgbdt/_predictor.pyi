from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastgbdt._columns import Columns

def walk(tree: NDArray[Any], words: NDArray[np.uint32], columns: Columns) -> NDArray[np.int32]: ...
