"""Cycles put on the reference's grid, lazily and tile by tile."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from sandi_sc._registration.motion import Motion, corners
from sandi_sc._registration.resample import covered_pixels, resample
from sandi_sc._tiles import TILE_SIZE, Box, Job, grid, lazy


def warp(plane: da.Array, motion: Motion, shape: tuple[int, int]) -> da.Array:
    """Move a `(y, x)` plane onto a grid of `shape`, by bilinear interpolation. Beyond its edge it is zero."""

    def job(tile: Box) -> Job[np.ndarray]:
        reach = motion.undo(corners(tile.shape) + (tile.top, tile.left))
        (top, left), (bottom, right) = np.floor(reach.min(axis=0)), np.ceil(reach.max(axis=0)) + 1
        source = Box(int(top), int(left), int(bottom), int(right)).clipped(plane.shape)
        source = source if all(source.shape) else Box(0, 0, 1, 1)
        return Job(partial(_warp_tile, motion, tile, source), [(plane, source)])

    return _tiled(job, shape, np.float32)


def overlap(motions: Sequence[Motion], shape: tuple[int, int]) -> da.Array:
    """Mark with 1 the pixels of a grid that every moved image covers."""
    return _tiled(lambda tile: Job(partial(_covered, motions, tile), []), shape, bool)


def _tiled(job: Callable[[Box], Job[np.ndarray]], shape: tuple[int, int], dtype: Any) -> da.Array:
    rows: dict[int, list[Job[np.ndarray]]] = {}
    for tile in grid(shape):
        rows.setdefault(tile.top, []).append(job(tile))
    return lazy(list(rows.values()), da.core.normalize_chunks(TILE_SIZE, shape), dtype)


def _warp_tile(motion: Motion, tile: Box, source: Box, pixels: np.ndarray) -> np.ndarray:
    origin = motion.undo(np.array([tile.top, tile.left])) - (source.top, source.left)
    return np.where(_covered([motion], tile), resample(pixels[None], origin, motion.rotation, tile.shape)[0], 0)


def _covered(motions: Sequence[Motion], tile: Box) -> np.ndarray:
    corner = np.array([tile.top, tile.left])
    return np.logical_and.reduce(
        [covered_pixels(own.undo(corner), own.rotation, own.shape, tile.shape) for own in motions]
    )
