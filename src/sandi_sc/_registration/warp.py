"""Cycles put on the reference's grid, lazily and tile by tile."""

from collections.abc import Sequence
from functools import partial

import dask.array as da
import numpy as np

from sandi_sc._registration.motion import Motion, corners
from sandi_sc._registration.resample import covered_pixels, resample
from sandi_sc._tiles import Box, Job, lazy


def warp(plane: da.Array, motion: Motion, shape: tuple[int, int]) -> da.Array:
    """Move a `(y, x)` plane onto a grid of `shape`, by bilinear interpolation. Beyond its edge it is zero."""

    def job(tile: Box) -> Job[np.ndarray]:
        reach = _sources(motion, tile)
        (top, left), (bottom, right) = np.floor(reach.min(axis=0)), np.ceil(reach.max(axis=0)) + 1
        source = Box(int(top), int(left), int(bottom), int(right)).clipped(plane.shape)
        source = source if all(source.shape) else Box(0, 0, 1, 1)
        return Job(partial(_warp_tile, motion, tile, source), [(plane, source)])

    return lazy(job, shape, np.float32)


def overlap(motions: Sequence[Motion], shape: tuple[int, int]) -> da.Array:
    """Mark with 1 the pixels of a grid that every moved image covers."""
    return lazy(lambda tile: Job(partial(_covered, motions, tile), []), shape, bool)


def _warp_tile(motion: Motion, tile: Box, source: Box, pixels: np.ndarray) -> np.ndarray:
    if motion == Motion(motion.shape) and source == tile:
        return pixels.astype(np.float32)
    origin = _sources(motion, tile)[0] - (source.top, source.left)
    warped = resample(pixels[None], origin, motion.rotation, tile.shape)[0]
    if not _covers(motion, tile):
        warped[~_covered([motion], tile)] = 0
    return warped


def _covers(motion: Motion, tile: Box) -> bool:
    reach = _sources(motion, tile)
    return bool((reach >= 0).all() and (reach <= np.subtract(motion.shape, 1)).all())


def _covered(motions: Sequence[Motion], tile: Box) -> np.ndarray:
    covered = np.ones(tile.shape, bool)
    for motion in motions:
        if not _covers(motion, tile):
            covered &= covered_pixels(_sources(motion, tile)[0], motion.rotation, motion.shape, tile.shape)
    return covered


def _sources(motion: Motion, tile: Box) -> np.ndarray:
    """Find where a tile's corners come from."""
    return motion.undo(corners(tile.shape) + (tile.top, tile.left))
