from fastgbdt._predictor import Router
from fastgbdt.trees.forest import Forest
from fastgbdt.trees.layout import Conditions

BLOCK_ROWS: int
MOST_LEAVES: int
MOST_NODES: int

class Sieve(Router):
    def __init__(
        self, forest: Forest, n_features: int, conditions: Conditions, block_cost: float, row_cost: float
    ) -> None: ...
