from collections.abc import Callable

from fastgbdt.aliases import Floats

def find_minima(
    slopes: Callable[[Floats], tuple[Floats, Floats | None]],
    n_functions: int,
    first_reach: float,
    last_reach: float,
    bounded_step: float,
) -> Floats: ...
