from typing import Any

import numpy as np
from numpy.typing import NDArray

def encode_text(values: NDArray[Any]) -> tuple[NDArray[np.int32], NDArray[Any]]: ...

class KeyIndex:
    def __init__(self, keys: NDArray[np.uint64]) -> None: ...
    def find(self, keys: NDArray[np.uint64]) -> NDArray[np.int32]: ...
