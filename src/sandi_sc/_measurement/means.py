"""Marker means, areas and centres of all cells of an image, a tile at a time."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import dask.array as da
import numba
import numpy as np
import shapely

from sandi_sc._measurement.runs import disc_runs, label_runs, polygon_runs
from sandi_sc._tiles import Box, Job, around, grid, split_by_tile


@dataclass(frozen=True)
class Totals:
    """Sums over some pixels of some cells. `geometry` holds the area, and the sums of y and of x."""

    ids: np.ndarray
    sums: np.ndarray
    counts: np.ndarray
    geometry: np.ndarray


@dataclass(frozen=True)
class Measures:
    """Each cell's means, area in pixels and (y, x) centre as index + 0.5, in the order of the ids."""

    ids: np.ndarray
    means: np.ndarray
    areas: np.ndarray
    centres: np.ndarray


def label_jobs(pixels: da.Array, labels: da.Array) -> list[Job[Totals]]:
    """Measure a label image. A cell that crosses a seam is put together by `combine`."""
    return [Job(partial(_of_labels, box), [(pixels, box), (labels, box)], in_layers=True) for box in grid(labels.shape)]


def disc_jobs(pixels: da.Array, centres: np.ndarray, diameter: float) -> list[Job[Totals]]:
    """Measure a disc around each (y, x) centre; a cell's id is its row."""
    return [
        Job(
            partial(_of_discs, rows, centres[rows] - (box.top, box.left), diameter / 2), [(pixels, box)], in_layers=True
        )
        for rows, box in around(centres, diameter / 2 + 1, pixels.shape)
    ]


def polygon_jobs(pixels: da.Array, polygons: np.ndarray, centres: np.ndarray) -> list[Job[Totals]]:
    """Measure shapely polygons with these (y, x) centres; a cell's id is its row."""
    jobs = []
    for rows in split_by_tile(centres, pixels.shape):
        left, top, right, bottom = (int(edge) for edge in shapely.total_bounds(polygons[rows]))
        box = Box(top, left, bottom + 1, right + 1).clipped(pixels.shape)
        jobs.append(
            Job(partial(_of_polygons, rows, polygons[rows], centres[rows], box), [(pixels, box)], in_layers=True)
        )
    return jobs


def combine(parts: Sequence[Totals], n_channels: int) -> Measures:
    """Add up what the jobs found. A mean is NaN where none of the cell's pixels is a finite number."""
    ids, rows = np.unique(np.concatenate([np.empty(0, np.int64), *(part.ids for part in parts)]), return_inverse=True)
    sums, counts, geometry = (np.zeros((len(ids), width)) for width in (n_channels, n_channels, 3))
    start = 0
    for part in parts:
        own = rows[start : start + len(part.ids)]
        sums[own] += part.sums
        counts[own] += part.counts
        geometry[own] += part.geometry
        start += len(own)
    means = np.divide(sums, counts, out=np.full_like(sums, np.nan), where=counts > 0)
    return Measures(ids, means.astype(np.float32), geometry[:, 0], geometry[:, 1:] / geometry[:, :1])


def _of_labels(box: Box, layers: list[np.ndarray], labels: list[np.ndarray]) -> Totals:
    return _totals(*label_runs(labels[0]), layers, (box.top, box.left))


def _of_discs(ids: np.ndarray, centres: np.ndarray, radius: float, layers: list[np.ndarray]) -> Totals:
    return _totals(ids, disc_runs(centres, radius, layers[0].shape[1:]), layers)


def _of_polygons(
    ids: np.ndarray, polygons: np.ndarray, centres: np.ndarray, box: Box, layers: list[np.ndarray]
) -> Totals:
    return _totals(ids, polygon_runs(polygons, centres, (box.top, box.left), box.shape), layers)


def _totals(ids: np.ndarray, runs: np.ndarray, layers: list[np.ndarray], origin: tuple[int, int] = (0, 0)) -> Totals:
    cell, row, start, stop = runs.T
    length = (stop - start).astype(np.float64)
    moments = (length, length * (row + 0.5 + origin[0]), length * ((start + stop) / 2 + origin[1]))
    geometry = np.column_stack([np.bincount(cell, moment, len(ids)) for moment in moments])
    planes = [plane for layer in layers for plane in layer]
    sums, counts = np.zeros((len(planes), len(ids))), np.tile(geometry[:, 0], (len(planes), 1))
    for plane, own_sums, own_counts in zip(planes, sums, counts, strict=True):
        dtype = {"bool": np.uint8, "float16": np.float32}.get(plane.dtype.name, plane.dtype.newbyteorder("="))
        _add_runs(plane.astype(dtype, copy=False), runs, own_sums, own_counts)
    return Totals(ids, sums.T, counts.T, geometry)


@numba.njit(cache=True, nogil=True, fastmath={"reassoc"})
def _add_runs(plane: np.ndarray, runs: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> None:
    for run in range(len(runs)):
        # Unsigned indices spare the test for negative ones, which is most of the work.
        cell, row, start, stop = runs[run, 0], np.uint64(runs[run, 1]), np.uint64(runs[run, 2]), np.uint64(runs[run, 3])
        total = 0.0
        for column in range(start, stop):
            total += plane[row, column]
        if not np.isfinite(total):
            total = 0.0
            for column in range(start, stop):
                if np.isfinite(plane[row, column]):
                    total += plane[row, column]
                else:
                    counts[cell] -= 1
        sums[cell] += total
