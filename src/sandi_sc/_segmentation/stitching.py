"""One label image from overlapping tiles: each cell comes whole from the tile that holds its centre.

Cells are kept as runs of pixels along rows, and painted only when a chunk is read, so a slide's labels stay small.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import dask.array as da
import numba
import numpy as np
from scipy.spatial import KDTree

from sandi_sc._segmentation.field import Field
from sandi_sc._tiles import TILE_SIZE, Box, Job, grid, lazy

# Two tiles may place a cell's centre slightly differently, so both offer the cells this near their seam.
_SLACK = 4
_RUN = np.dtype([("row", np.uint16), ("start", np.uint16), ("stop", np.uint16), ("cell", np.uint32)])


class _Cells(NamedTuple):
    """What one tile found, in the image's coordinates."""

    centres: np.ndarray
    areas: np.ndarray
    runs: dict[tuple[int, int], np.ndarray]
    """By the corner of the output chunk, from which the runs are counted."""


def tile_jobs(field: Field, label: Callable[..., np.ndarray], tile: int, margin: int) -> list[Job[_Cells]]:
    """Apply `label` to what `field.reads` gives for each tile with its margin."""
    boxes = [(core, core.grown(margin).clipped(field.shape)) for core in grid(field.shape, tile)]
    return [Job(partial(_own_cells, label, core, outer), field.reads(outer)) for core, outer in boxes]


def stitch(tiles: Sequence[_Cells], shape: tuple[int, int]) -> tuple[da.Array, int]:
    """Join the results of `tile_jobs` into lazy uint32 labels, numbered from 1 by their centres; also count them."""
    ids = _number(tiles)
    pieces: dict[tuple[int, int], list[np.ndarray]] = {}
    for cells, own_ids in zip(tiles, ids, strict=True):
        for chunk, runs in cells.runs.items():
            runs["cell"] = own_ids[runs["cell"]]
            pieces.setdefault(chunk, []).append(runs)
    labels = lazy(
        lambda box: Job(partial(_paint, box.shape, pieces.get((box.top, box.left), [])), []), shape, np.uint32
    )
    return labels, sum(int(np.count_nonzero(own_ids)) for own_ids in ids)


def _own_cells(label: Callable[..., np.ndarray], core: Box, outer: Box, *reads: np.ndarray) -> _Cells:
    rows, starts, stops, cells = _runs(np.ascontiguousarray(label(*reads)), outer.top, outer.left).T
    lengths = stops - starts
    areas = np.bincount(cells, lengths, minlength=1)
    sums = [np.bincount(cells, lengths * middle, minlength=1) for middle in (rows, (starts + stops - 1) / 2)]
    centres = np.stack(sums, axis=1) / np.maximum(areas, 1)[:, None]
    near = core.grown(_SLACK)
    own = (areas > 0) & (centres >= (near.top, near.left)).all(1) & (centres < (near.bottom, near.right)).all(1)
    kept, renumbered = own[cells], np.cumsum(own) - 1
    by_chunk = {}
    for i in range(outer.top // TILE_SIZE, (outer.bottom - 1) // TILE_SIZE + 1):
        for j in range(outer.left // TILE_SIZE, (outer.right - 1) // TILE_SIZE + 1):
            at = np.flatnonzero(kept & (rows // TILE_SIZE == i) & (starts // TILE_SIZE == j))
            runs = by_chunk[i * TILE_SIZE, j * TILE_SIZE] = np.empty(len(at), _RUN)
            runs["row"], runs["cell"] = rows[at] - i * TILE_SIZE, renumbered[cells[at]]
            runs["start"], runs["stop"] = starts[at] - j * TILE_SIZE, stops[at] - j * TILE_SIZE
    return _Cells(centres[own], areas[own], by_chunk)


def _number(tiles: Sequence[_Cells]) -> list[np.ndarray]:
    """Give each tile's cells their final ids, and 0 to a cell that an earlier tile has too."""
    counts = [len(cells.areas) for cells in tiles]
    centres = np.concatenate([cells.centres for cells in tiles])
    areas = np.concatenate([cells.areas for cells in tiles])
    tile = np.repeat(np.arange(len(tiles)), counts)
    first, second = KDTree(centres, balanced_tree=False).query_pairs(2 * _SLACK, output_type="ndarray").T
    radii = np.sqrt(np.minimum(areas[first], areas[second]) / np.pi)
    doubled = (tile[first] != tile[second]) & (np.hypot(*(centres[first] - centres[second]).T) < radii / 2)
    order = np.lexsort(centres.T[::-1])
    order = order[~np.isin(order, second[doubled])]
    ids = np.zeros(len(centres), np.uint32)
    ids[order] = np.arange(1, len(order) + 1)
    return np.split(ids, np.cumsum(counts)[:-1])


@numba.njit(cache=True, nogil=True)
def _runs(labels: np.ndarray, top: int, left: int) -> np.ndarray:
    """List the row, start, stop and label of each run, cut at the edges of output chunks."""
    # Pages of this array that are never written take no memory.
    runs = np.empty((labels.size, 4), np.int32)
    count = 0
    for i in range(labels.shape[0]):
        start = 0
        for j in range(1, labels.shape[1] + 1):
            if j == labels.shape[1] or labels[i, j] != labels[i, start] or (left + j) % TILE_SIZE == 0:
                if labels[i, start]:
                    runs[count] = top + i, left + start, left + j, np.int64(labels[i, start])
                    count += 1
                start = j
    return runs[:count].astype(np.int64)


def _paint(shape: tuple[int, int], pieces: Sequence[np.ndarray]) -> np.ndarray:
    labels = np.zeros(shape, np.uint32)
    for runs in pieces:
        _paint_runs(labels, *(np.ascontiguousarray(runs[name]) for name in ("row", "start", "stop", "cell")))
    return labels


@numba.njit(cache=True, nogil=True)
def _paint_runs(labels: np.ndarray, rows: np.ndarray, starts: np.ndarray, stops: np.ndarray, ids: np.ndarray) -> None:
    for n in range(len(rows)):
        if ids[n]:
            labels[rows[n], starts[n] : stops[n]] = ids[n]
