"""From labels to polygons and back, tile by tile. Pixel `i` spans `i` to `i + 1`."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import contourpy
import dask.array as da
import numpy as np
import shapely
from scipy import ndimage

from sandi_sc._measurement.runs import polygon_runs
from sandi_sc._tiles import TILE_SIZE, Box, Job, grid, lazy, stream


def painted(polygons: np.ndarray, ids: np.ndarray, shape: tuple[int, int]) -> da.Array:
    """Make lazy labels in which a pixel has the id of the last polygon that holds its centre."""
    tree = shapely.STRtree(polygons)
    rows: dict[int, list[Job[np.ndarray]]] = defaultdict(list)
    for tile in grid(shape):
        own = np.sort(tree.query(shapely.box(tile.left, tile.top, tile.right, tile.bottom)))
        rows[tile.top].append(Job(partial(_paint, polygons[own], ids[own], tile, shape), []))
    return lazy(list(rows.values()), da.core.normalize_chunks(TILE_SIZE, shape), np.uint32)


def _paint(polygons: np.ndarray, ids: np.ndarray, tile: Box, shape: tuple[int, int]) -> np.ndarray:
    labels = np.zeros(tile.shape, np.uint32)
    if len(polygons):
        runs = polygon_runs(polygons, shapely.get_coordinates(shapely.centroid(polygons))[:, ::-1], (0, 0), shape)
        runs = runs[(tile.top <= runs[:, 1]) & (runs[:, 1] < tile.bottom)] - (0, tile.top, tile.left, tile.left)
        for cell, row, start, stop in runs[np.argsort(runs[:, 0], kind="stable")].clip(0).tolist():
            labels[row, start:stop] = ids[cell]
    return labels


def outlines(labels: da.Array) -> Iterator[tuple[int, shapely.Geometry]]:
    """Yield each label's id, and an outline that holds the centres of its pixels and of no others."""
    # With a row and a column in common, the pieces of a cell in neighbouring tiles join without a seam.
    boxes = [Box(own.top, own.left, own.bottom + 1, own.right + 1).clipped(labels.shape) for own in grid(labels.shape)]
    pieces: dict[int, list[bytes]] = defaultdict(list)
    for found in stream([Job(partial(_trace, box), [(labels, box)]) for box in boxes], "Outlining cells"):
        for cell, piece in found.items():
            pieces[cell].append(piece)
    for cell in sorted(pieces):
        parts = shapely.from_wkb(pieces.pop(cell))
        yield cell, parts[0] if len(parts) == 1 else shapely.simplify(shapely.union_all(parts), 0)


def _trace(box: Box, labels: np.ndarray) -> dict[int, bytes]:
    """Give the outlines within a tile as WKB, which is several times smaller than shapely's objects."""
    ids = np.union1d(labels[labels > 0], [0])
    numbered = np.pad(np.searchsorted(ids, labels), 1)
    found = {}
    for number, (rows, columns) in enumerate(ndimage.find_objects(numbered), 1):
        mask = numbered[rows.start - 1 : rows.stop + 1, columns.start - 1 : columns.stop + 1] == number
        corner = (box.left + columns.start - 1.5, box.top + rows.start - 1.5)
        parts = []
        for points, starts in zip(*contourpy.contour_generator(z=mask).filled(0.5, 2), strict=True):
            shell, *holes = np.split(points + corner, starts[1:-1])
            parts.append(shapely.Polygon(shell, holes))
        found[int(ids[number])] = shapely.simplify(parts[0] if len(parts) == 1 else shapely.MultiPolygon(parts), 0).wkb
    return found
