"""A shard's bins, stored by column: plain, bundled or sparse. The partition splits rows on these."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _storage
from fastgbdt._tree import FEATURE
from fastgbdt.bins.edges import Binning
from fastgbdt.bins.sources import Entries, Indices, RowSource, SparseSource, starts_of
from fastgbdt.data.space import Space

NONE = -1
CELL_MULTIPLE = 8  # the widest vector, so that histograms have one layout on every instruction set
# Sharing out a bundle's sums costs about as much for each code as adding this many of the table's rows.
ROWS_PER_CODE = 64
OPEN_BUNDLES = 3
MOST_MEMBERS = 256  # constant and repeated columns add no codes, and could join for ever


class Bundle(NamedTuple):
    """Features that share a column, which holds a code for each combination of bins that occurs."""

    features: list[int]
    decodings: NDArray[np.uint8]  # (features, codes)


@dataclass(frozen=True, eq=False)
class BinnedTable:
    n_rows: int
    features: NDArray[Any]  # of dtype FEATURE
    columns: NDArray[np.uint8 | np.uint16]  # (columns, rows)
    bundles: list[Bundle]  # one for each column; a feature alone is stored as its bins
    feature_columns: Indices  # NONE for a sparse feature
    feature_decodings: Indices  # the feature's row of `decodings`, or NONE if it is alone
    decodings: NDArray[np.uint8]
    entries: Entries
    space: Space  # where the columns are, and their copy by row is to go


def round_up_cells(n_cells: Any) -> Any:
    return -(-n_cells // CELL_MULTIPLE) * CELL_MULTIPLE


def bin_table(
    source: RowSource, binning: Binning, space: Space, n_threads: int, *, bundle: bool
) -> BinnedTable:
    features = _describe_features(binning)
    dense = np.flatnonzero(binning.may_split & source.is_dense).astype(np.int32)
    is_short = features["n_bins"].take(dense).max(initial=0) > 255
    # The tiles are read at random and these in order, so the tiles have the first claim on memory.
    tile_bytes = len(dense) * source.n_rows * (1 + int(is_short)) * bundle
    columns = space.empty((len(dense), source.n_rows), np.uint16 if is_short else np.uint8, tile_bytes)
    source.fill(dense, binning.edges, binning.edge_starts, columns)
    most_codes = min(256, source.n_rows // ROWS_PER_CODE) if bundle and not is_short else 0
    bundles = _bundle_columns(columns, dense, features["n_bins"], most_codes, n_threads)
    columns = space.shorten(columns, len(bundles))

    feature_columns, feature_decodings = np.full((2, len(features)), NONE, np.int32)
    decodings = np.zeros((len(dense), 256), np.uint8)
    n_decodings = 0
    for column, (members, decoding) in enumerate(bundles):
        feature_columns[members] = column
        if len(members) > 1:
            rows = np.arange(n_decodings, n_decodings + len(members))
            feature_decodings[members], decodings[rows, : decoding.shape[1]] = rows, decoding
            n_decodings += len(members)
    entries = _sparse_entries(source, binning)
    return BinnedTable(
        source.n_rows, features, columns, bundles, feature_columns, feature_decodings, decodings, entries,
        space,
    )  # fmt: skip


def _describe_features(binning: Binning) -> NDArray[Any]:
    features = np.zeros(len(binning.n_bins), FEATURE)
    features["n_bins"] = binning.n_bins
    features["n_cells"] = round_up_cells(binning.n_bins + 1) * binning.may_split
    features["first_cell"] = starts_of(features["n_cells"])[:-1]
    features["zero_bin"] = np.add.reduceat(binning.edges < 0, binning.edge_starts[:-1])
    features["is_categorical"] = binning.is_categorical
    return features


def _bundle_columns(
    columns: NDArray[Any], features: Indices, n_bins: Indices, most_codes: int, n_threads: int
) -> list[Bundle]:
    """Merge columns wherever their bins form few combinations: one-hot columns, and others of few values.

    This works in place, and leaves the bundles in the first rows of ``columns``.
    """
    bundles: list[Bundle] = []
    open_bundles: list[int] = []
    for position, feature in enumerate(features.tolist()):
        n_values = int(n_bins[feature]) + 1
        is_small = n_values <= most_codes // 2 + 1
        for target in open_bundles if is_small else ():
            pairs = _storage.merge(columns[target], columns[position], n_values, most_codes, n_threads)
            if pairs is not None:
                members, decodings = bundles[target]
                decodings = np.vstack([decodings[:, pairs & 255], (pairs >> 8).astype(np.uint8)])
                bundles[target] = Bundle([*members, feature], decodings)
                if len(decodings) == MOST_MEMBERS:
                    open_bundles.remove(target)
                break
        else:
            if position > len(bundles):
                columns[len(bundles)] = columns[position]
            if is_small:
                open_bundles = [len(bundles), *open_bundles][:OPEN_BUNDLES]
            bundles.append(Bundle([feature], np.arange(n_values * is_small, dtype=np.uint8)[None]))
    return bundles


def _sparse_entries(source: RowSource, binning: Binning) -> Entries:
    if isinstance(source, SparseSource):
        return source.bin_entries(binning.may_split & ~source.is_dense, binning.edges, binning.edge_starts)
    return Entries(np.zeros(len(source.stored) + 1, np.int64), np.empty(0, np.int32), np.empty(0, np.uint16))
