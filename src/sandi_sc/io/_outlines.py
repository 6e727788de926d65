"""From labels to polygons, tile by tile. Pixel `i` spans `i` to `i + 1`."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import contourpy
import dask.array as da
import numpy as np
import shapely
from scipy import ndimage

from sandi_sc._tiles import Box, Job, grid, stream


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
