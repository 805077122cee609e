"""Choose the rows that decide a tree's splits. Its leaf values still come from all rows."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _sampler
from fastgbdt._gradients import Gradients, StoredGradients
from fastgbdt.aliases import Floats
from fastgbdt.bins.edges import draw_positions
from fastgbdt.boosting.settings import Purpose, Settings
from fastgbdt.boosting.shard import Shard

PILOT_ROWS = 4096
# Of the sample's size, the part spread evenly over all rows. It bounds the weight of a small gradient's row.
EVEN_PART = 0.25


class Sample(NamedTuple):
    """Gradients and hessians of the sorted ``rows``, each divided by its chance of being drawn."""

    gradients: StoredGradients
    rows: NDArray[np.int32]


class Sampler:
    def __init__(self, shard: Shard, settings: Settings) -> None:
        self.team, self.settings = shard.team, settings
        n_rows = shard.partition.n_rows
        self.first_row, n_global_rows = self.team.reducer.locate(n_rows)
        self.weights = shard.loss.weights
        self.gradients, self.hessians = np.empty((2, 1, n_rows))
        self.rows = np.empty(n_rows, np.int32)
        self.room = np.empty(n_rows), np.empty(n_rows), np.empty(n_rows, np.int32)
        self.pilot = draw_positions(
            self.first_row, n_rows, PILOT_ROWS / n_global_rows, settings.key(Purpose.PILOT)
        )

    def draw(self, source: Gradients, round_index: int, output: int) -> Sample:
        source.write(
            output, self.gradients, self.hessians if source.has_hessians else None, self.team.n_active
        )
        gradients, hessians = self.gradients[0], self.hessians[0] if source.has_hessians else self.weights
        key = self.settings.key(Purpose.SAMPLING, round_index, output)
        floor, slope = self._chances(gradients)
        out = self.gradients[0], self.hessians[0], self.rows
        n_kept = _sampler.draw_rows(
            gradients, hessians, floor, slope, key, self.first_row, self.room, out, self.team.n_active
        )
        return Sample(
            StoredGradients(self.gradients[:, :n_kept], self.hessians[:, :n_kept]), self.rows[:n_kept]
        )

    def _chances(self, gradients: Floats) -> tuple[float, float]:
        """Floor and slope at which min(1, floor + slope |gradient|) averages ``subsample`` on the pilot."""
        share = self.settings.subsample
        if self.settings.sampling == "uniform":
            return share, 0.0
        sizes = np.sort(np.abs(self.team.reducer.concatenate(gradients.take(self.pilot))))
        floor = EVEN_PART * share
        slope = _sampler.find_slope(sizes, floor, share)
        return (floor, slope) if slope > 0 else (share, 0.0)
