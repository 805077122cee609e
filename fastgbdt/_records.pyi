from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

class Reading: ...

class Field(Reading):
    def __init__(
        self,
        key: str | int,
        kind: str,
        codes: dict[Any, int] | None,
        outputs: NDArray[np.float64] | None,
        read_scalar: Callable[[Any, str], tuple[str | None, Any]],
    ) -> None: ...

class PairField(Reading):
    def __init__(
        self, first: Reading, second: Reading, keys: NDArray[Any], outputs: NDArray[Any]
    ) -> None: ...

class DerivedField(Reading):
    def __init__(self, source: Reading, function: Callable[[float], float]) -> None: ...

def read_records(fields: tuple[Reading, ...], records: Sequence[Any]) -> NDArray[np.float64] | None: ...
