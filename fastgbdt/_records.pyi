from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Field:
    def __init__(
        self,
        key: str | int,
        kind: str,
        codes: dict[Any, int] | None,
        outputs: NDArray[np.float64] | None,
        read_scalar: Callable[[Any, str], tuple[str | None, Any]],
    ) -> None: ...

def read_records(fields: tuple[Field, ...], records: Sequence[Any]) -> NDArray[np.float64] | None: ...
