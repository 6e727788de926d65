"""Polygons as a lazy label image."""

from functools import partial

import dask.array as da
import numpy as np
import shapely

from sandi_sc._measurement.runs import polygon_runs
from sandi_sc._tiles import Box, Job, lazy


def painted(polygons: np.ndarray, ids: np.ndarray, shape: tuple[int, int]) -> da.Array:
    """Make lazy labels in which a pixel has the id of the last polygon that holds its centre."""
    tree = shapely.STRtree(polygons)

    def job(tile: Box) -> Job[np.ndarray]:
        own = np.sort(tree.query(shapely.box(tile.left, tile.top, tile.right, tile.bottom)))
        return Job(partial(_paint, polygons[own], ids[own], tile, shape), [])

    return lazy(job, shape, np.uint32)


def _paint(polygons: np.ndarray, ids: np.ndarray, tile: Box, shape: tuple[int, int]) -> np.ndarray:
    labels = np.zeros(tile.shape, np.uint32)
    if len(polygons):
        runs = polygon_runs(polygons, shapely.get_coordinates(shapely.centroid(polygons))[:, ::-1], (0, 0), shape)
        runs = runs[(tile.top <= runs[:, 1]) & (runs[:, 1] < tile.bottom)] - (0, tile.top, tile.left, tile.left)
        for cell, row, start, stop in runs[np.argsort(runs[:, 0], kind="stable")].clip(0).tolist():
            labels[row, start:stop] = ids[cell]
    return labels
