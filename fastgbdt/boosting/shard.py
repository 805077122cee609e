"""The rows that one process holds."""

from typing import Any

from numpy.typing import NDArray

from fastgbdt import _tree
from fastgbdt._partition import Partition
from fastgbdt._team import Team
from fastgbdt.aliases import Floats
from fastgbdt.bins.table import BinnedTable
from fastgbdt.losses import BoundLoss

Tree = NDArray[Any]  # of dtype `_tree.NODE`


class Shard:
    """Binned rows with their loss, their raw scores, and the node that each reached in the latest tree."""

    def __init__(
        self, binned: BinnedTable, loss: BoundLoss, scores: Floats, most_nodes: int, team: Team
    ) -> None:
        self.loss = loss
        self.scores = scores  # (outputs, rows)
        self.team = team
        self.partition = Partition(binned, most_nodes, team)
        self.leaves = self.partition.leaves

    def add(self, values: Floats, output: int) -> None:
        """Add to each row's score the value of the node that it is in."""
        _tree.add_leaf_values(self.scores[output], self.leaves, values, self.team.n_active)

    def add_tree(self, tree: Tree, values: Floats, output: int) -> None:
        """Add a tree that was grown on other rows."""
        self.partition.route(tree)
        self.add(values, output)

    def mean_loss(self) -> float:
        """The weighted mean loss over all shards."""
        self.loss.n_threads = self.team.n_active
        return self.loss.value(self.scores)
