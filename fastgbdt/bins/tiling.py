"""A shard's bins again, stored by row in tiles of columns. Histograms are built from these."""

import itertools
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fastgbdt import _storage
from fastgbdt._cpu import map_in_threads
from fastgbdt._histogram import BYTE_COLUMN_CELLS, TILE_BYTES
from fastgbdt.bins.sources import Indices, starts_of
from fastgbdt.bins.table import NONE, BinnedTable, round_up_cells

COLUMN = np.dtype([(name, "i4") for name in ("first_cell", "n_cells", "first_member", "n_members", "crowd")])
SPARSE_TILE_CELLS = 65536  # these fit the second-level cache
LEAST_SPARSE_ENTRIES = 16  # for each row of a tile, on average
TASKS_PER_THREAD = 4  # enough to even out threads that run at different speeds
LEAST_SHARED_ROWS = 16384  # in a node, for threads that have tiles of their own to help with each other's
# Costs, in additions to a cell.
ROW_COST = 4
MERGE_COST = 1
CROWDED_MERGE_COST = 3  # among more than two threads, estimated from a profile of 16


class Strip(NamedTuple):
    """Neighbouring columns of one tile."""

    codes: NDArray[Any]  # (rows, width); or if sparse, the cells of each row, one row after another
    row_starts: NDArray[np.int64] | None
    skipped: int  # the tile's columns before these
    first_column: int
    n_columns: int


@dataclass(frozen=True, eq=False)
class Tiling:
    columns: NDArray[Any]  # of dtype COLUMN: dense columns, then sparse features
    members: Indices  # the features, in the order of their columns
    # For each member of a bundle, the codes outside its zero bin, ordered by bin: starts, codes and bins.
    terms: tuple[Indices, NDArray[np.uint8], NDArray[np.uint8]]
    tiles: list[Strip]
    strips: list[Strip]  # the tiles, cut so that threads can share them
    # Triples (rows, parts, bands): from that many rows on, a node is built in such pieces.
    divisions: NDArray[np.int64]
    codes_per_row: float


def tile_table(binned: BinnedTable, segment_size: int, n_threads: int) -> Tiling:
    sparse = np.flatnonzero((binned.feature_columns == NONE) & (binned.features["n_cells"] > 0))
    members = np.array(
        [*(member for bundle in binned.bundles for member in bundle.features), *sparse], np.int32
    )
    n_dense = len(binned.bundles)
    columns = np.zeros(n_dense + len(sparse), COLUMN)
    columns["n_members"] = [len(bundle.features) for bundle in binned.bundles] + [1] * len(sparse)
    columns["first_member"] = starts_of(columns["n_members"])[:-1]
    first_members = members.take(columns["first_member"])
    columns["n_cells"] = binned.features["n_cells"].take(first_members)
    columns["crowd"] = binned.n_rows
    for column in np.flatnonzero(columns["n_members"] > 1):
        columns["n_cells"][column] = round_up_cells(binned.bundles[column].decodings.shape[1])
    if binned.columns.itemsize == 1 and binned.n_rows > 4 * 4096:
        columns["crowd"][:n_dense] = _storage.crowds(binned.columns, segment_size, n_threads)

    dense_tiles = _dense_tiles(binned, columns, n_threads)
    sparse_tiles = _sparse_tiles(binned, sparse, columns, n_threads)
    n_cuts = n_threads // math.gcd(len(dense_tiles), n_threads)
    is_plenty = len(dense_tiles) >= TASKS_PER_THREAD * n_threads or n_threads == 1
    strips = [strip for tile in dense_tiles for strip in _cut(tile, 1 if is_plenty else n_cuts)]
    divisions = [] if is_plenty or len(sparse) or not strips else _divisions(columns, dense_tiles, n_cuts)
    return Tiling(
        columns,
        members,
        _terms(binned, members),
        dense_tiles + sparse_tiles,
        _interleave(strips, sparse_tiles, n_threads),
        np.array(divisions, np.int64).reshape(-1, 3),
        n_dense + len(binned.entries.rows) / max(binned.n_rows, 1),
    )


def _even_runs(n: int, n_runs: int) -> list[tuple[int, int]]:
    bounds = [n * i // max(n_runs, 1) for i in range(n_runs + 1)]
    return [(start, stop) for start, stop in itertools.pairwise(bounds) if stop > start]


def _cut(tile: Strip, n_strips: int) -> list[Strip]:
    return [
        tile._replace(skipped=start, first_column=tile.first_column + start, n_columns=stop - start)
        for start, stop in _even_runs(tile.n_columns, n_strips)
    ]


def _interleave(dense: list[Strip], sparse: list[Strip], n_threads: int) -> list[Strip]:
    """Each thread starts on one stretch of the list, so give each stretch its share of both kinds."""
    return [
        strip
        for thread in range(n_threads)
        for kind in (dense, sparse)
        for strip in kind[len(kind) * thread // n_threads : len(kind) * (thread + 1) // n_threads]
    ]


def _dense_tiles(binned: BinnedTable, columns: NDArray[Any], n_threads: int) -> list[Strip]:
    item_size = binned.columns.itemsize
    tiles = []
    for start, stop in _even_runs(len(binned.columns), -(-len(binned.columns) * item_size // TILE_BYTES)):
        # Padding a nearly full row keeps it within one cache line.
        row_bytes = (stop - start) * item_size
        row_bytes = TILE_BYTES if row_bytes > TILE_BYTES * 3 // 4 else row_bytes
        space = binned.space.empty((binned.n_rows * row_bytes + TILE_BYTES,), np.uint8)
        aligned = space[-space.ctypes.data % TILE_BYTES :][: binned.n_rows * row_bytes]
        codes = aligned.view(binned.columns.dtype).reshape(binned.n_rows, row_bytes // item_size)
        _storage.fill_tile(binned.columns[start:stop], codes, n_threads if codes.size > 100_000 else 1)
        widths = [BYTE_COLUMN_CELLS] * (stop - start) if item_size == 1 else columns["n_cells"][start:stop]
        columns["first_cell"][start:stop] = starts_of(widths)[:-1]
        tiles.append(Strip(codes, None, 0, start, stop - start))
    return tiles


def _sparse_tiles(
    binned: BinnedTable, features: NDArray[Any], columns: NDArray[Any], n_threads: int
) -> list[Strip]:
    if len(features) == 0:
        return []
    from scipy.sparse import csc_array

    entry_starts, entry_rows, entry_bins = binned.entries
    starts = np.append(entry_starts[features], entry_starts[-1])
    first_column = len(columns) - len(features)
    own = columns[first_column:]
    own["crowd"] = np.diff(starts)
    n_wanted = min(
        own["n_cells"].sum() // SPARSE_TILE_CELLS, starts[-1] // (LEAST_SPARSE_ENTRIES * binned.n_rows + 1)
    )

    def make_tile(bounds: tuple[int, int]) -> Strip:
        start, stop = bounds
        own["first_cell"][start:stop] = starts_of(own["n_cells"][start:stop])[:-1]
        run = slice(starts[start], starts[stop])
        cells = np.repeat(own["first_cell"][start:stop], own["crowd"][start:stop])
        cells += entry_bins[run]
        run_starts = (starts[start : stop + 1] - run.start).astype(
            np.int32 if len(cells) < 2**31 else np.int64
        )
        by_row = csc_array((cells, entry_rows[run], run_starts), shape=(binned.n_rows, stop - start)).tocsr()
        return Strip(by_row.data, by_row.indptr.astype(np.int64), 0, first_column + start, stop - start)

    runs = _even_runs(len(features), n_threads * (1 + int(n_wanted) // n_threads))
    return map_in_threads(make_tile, runs, n_threads)


def _divisions(columns: NDArray[Any], tiles: list[Strip], n_cuts: int) -> list[tuple[int, int, int]]:
    """Cut each tile into parts of its rows and bands of its columns, with more parts as nodes grow.

    Every band pays a row's fixed cost, and every part pays to merge its cells, unless it is the only one.
    """
    merge_cost = (MERGE_COST if n_cuts <= 2 else CROWDED_MERGE_COST) * int(columns["n_cells"].sum())
    rows_a_merge = merge_cost / (ROW_COST * len(tiles))
    choices = [n_parts for n_parts in range(1, n_cuts + 1) if n_cuts % n_parts == 0]
    fewest, divisions = 0, []
    for fewer, more in itertools.pairwise(choices):
        fewest = int(rows_a_merge * (more - fewer * (fewer > 1)) / (n_cuts // fewer - n_cuts // more))
        divisions.append((fewest, more, n_cuts // more))
    return divisions or [(LEAST_SHARED_ROWS, 1, 1)]


def _terms(binned: BinnedTable, members: Indices) -> tuple[Indices, NDArray[np.uint8], NDArray[np.uint8]]:
    sizes = np.zeros(len(binned.features), np.int32)
    codes, bins = [np.empty(0, np.uint8)], [np.empty(0, np.uint8)]
    for features, decodings in binned.bundles:
        for feature, decoding in zip(features, decodings, strict=True) if len(features) > 1 else ():
            order = np.argsort(decoding, kind="stable")
            zero_bin = binned.features["zero_bin"][feature]
            order = order[decoding.take(order) != zero_bin]
            sizes[feature] = len(order)
            codes.append(order.astype(np.uint8))
            bins.append(decoding[order])
    return starts_of(sizes.take(members)).astype(np.int32), np.concatenate(codes), np.concatenate(bins)
