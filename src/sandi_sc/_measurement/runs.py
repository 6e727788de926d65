"""Cells as runs of pixels, one form for labels, discs and polygons.

Runs are an `(n, 4)` array of cell, row, first column and the column after the last. Pixel `i` spans `i` to `i + 1`,
and belongs to a disc or polygon that holds its centre.
"""

import numba
import numpy as np
import shapely


def label_runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the ids in a label image, and their runs, in which a cell is its position among those ids."""
    runs = _scan(np.ascontiguousarray(labels.view(np.uint8) if labels.dtype == bool else labels))
    ids, runs[:, 0] = np.unique(runs[:, 0], return_inverse=True)
    return ids, runs


@numba.njit(cache=True, nogil=True)
def _scan(labels: np.ndarray) -> np.ndarray:
    height, width = labels.shape
    count = height
    for row in range(height):
        for column in range(1, width):
            count += labels[row, column] != labels[row, column - 1]
    runs = np.empty((count, 4), np.int64)
    count = 0
    for row in range(height):
        start = 0
        for column in range(1, width + 1):
            if column == width or labels[row, column] != labels[row, start]:
                if labels[row, start] > 0:
                    runs[count, 0], runs[count, 1] = labels[row, start], row
                    runs[count, 2], runs[count, 3] = start, column
                    count += 1
                start = column
    return runs[:count]


def disc_runs(centres: np.ndarray, radius: float, shape: tuple[int, ...]) -> np.ndarray:
    """Give the runs of a disc around each (y, x) centre."""
    reach = int(radius) + 1
    rows = np.floor(centres[:, :1]).astype(np.int64) + np.arange(-reach, reach + 1)
    room = radius**2 - (rows + 0.5 - centres[:, :1]) ** 2
    cell, slot = np.nonzero(room >= 0)
    half, x = np.sqrt(room[cell, slot]), centres[cell, 1]
    return _clipped(cell, rows[cell, slot], np.ceil(x - half - 0.5), np.floor(x + half - 0.5) + 1, centres, shape)


def polygon_runs(
    polygons: np.ndarray, centres: np.ndarray, origin: tuple[int, int], shape: tuple[int, ...]
) -> np.ndarray:
    """Give the runs of shapely polygons, in an image whose first pixel is at the (y, x) `origin`."""
    parts, cell_of_part = shapely.get_parts(polygons, return_index=True)
    rings, part_of_ring = shapely.get_rings(parts, return_index=True)
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    x, y = (corners - origin[::-1]).T - 0.5
    edge = np.flatnonzero(ring[:-1] == ring[1:])
    first, last = (np.clip(np.ceil(end(y[edge], y[edge + 1])), 0, shape[0]) for end in (np.minimum, np.maximum))
    counts = (last - first).astype(np.int64)
    edge = np.repeat(edge, counts)
    row = np.repeat(first - (counts.cumsum() - counts), counts) + np.arange(len(edge))
    crossing = x[edge] + (row - y[edge]) * (x[edge + 1] - x[edge]) / (y[edge + 1] - y[edge])
    cell = cell_of_part[part_of_ring[ring[edge]]]
    # Along a row, a cell's edges alternate between entering and leaving it.
    order = np.lexsort((crossing, row, cell))
    enter, leave = order[::2], order[1::2]
    return _clipped(
        cell[enter], row[enter], np.ceil(crossing[enter]), np.ceil(crossing[leave]), centres - origin, shape
    )


def _clipped(
    cell: np.ndarray, row: np.ndarray, start: np.ndarray, stop: np.ndarray, centres: np.ndarray, shape: tuple[int, ...]
) -> np.ndarray:
    """Cut runs to the image. A cell too small to hold a pixel's centre gets the pixel under its own."""
    runs = np.column_stack([cell, row, np.maximum(start, 0), np.minimum(stop, shape[1])]).astype(np.int64)
    runs = runs[(runs[:, 1] >= 0) & (runs[:, 1] < shape[0]) & (runs[:, 2] < runs[:, 3])]
    bare = np.flatnonzero(np.bincount(runs[:, 0], minlength=len(centres)) == 0)
    y, x = np.clip(centres[bare], 0, np.subtract(shape, 1)).astype(np.int64).T
    return np.concatenate([runs, np.column_stack([bare, y, x, x + 1])])
