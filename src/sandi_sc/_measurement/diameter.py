"""The size of cells of which only a point is known.

Within a cell, edges run around its centre; beyond it they run any way. The size follows that alignment's mean radius.
"""

from functools import partial

import dask.array as da
import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from sandi_sc._tiles import Job, around

_MOST_POINTS = 300
_FAINTEST_ALIGNMENT = 0.04
_FALL = 0.85
# Measured against masks of CODEX, IMC, MIBI, Vectra and simulated tissue, where it holds within about a fifth.
_DIAMETER_PER_RADIUS = 2.65


def diameter_job(pixels: da.Array, centres: np.ndarray) -> Job[float]:
    """Estimate the diameter in pixels from a cluster of (y, x) centres; NaN if the image shows no cells there."""
    tree = cKDTree(centres)
    spacing = np.median(tree.query(centres[:: len(centres) // 2000 + 1], 2)[0][:, 1])
    reach = int(np.clip(1.2 * spacing, 12, 48))
    densest = centres[max(around(centres, 0, pixels.shape), key=lambda group: len(group[0]))[0]]
    near = densest[np.argsort(np.abs(densest - np.median(densest, axis=0)).max(axis=1))[:_MOST_POINTS]]
    ((_, box),) = around(near, reach, pixels.shape)
    return Job(partial(_diameter, near - (box.top, box.left), reach), [(pixels, box)])


def _diameter(centres: np.ndarray, reach: int, pixels: np.ndarray) -> float:
    if min(pixels.shape[1:]) < 3:
        return np.nan
    direction, energy = np.zeros(pixels.shape[1:], np.complex64), np.full(pixels.shape[1:], 1e-9, np.float32)
    for plane in pixels:
        plane = np.nan_to_num(plane.astype(np.float32), posinf=0, neginf=0)
        dy, dx = np.gradient(ndimage.gaussian_filter(plane / (plane.std() + 1e-30), 1))
        # Squaring doubles the angle, so that rising and falling edges agree.
        direction += (dy + 1j * dx) ** 2
        energy += dy**2 + dx**2
    direction = np.pad(direction / energy, reach + 1)
    side = 2 * reach + 1
    mean = np.mean([direction[y : y + side, x : x + side] for y, x in centres.astype(int) + 1], axis=0)
    y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
    ring = np.hypot(y, x).round().astype(int).ravel()
    aligned = (mean * np.exp(-2j * np.arctan2(x, y))).real.ravel()
    profile = (np.bincount(ring, aligned) / np.bincount(ring))[1 : reach + 1]
    return _DIAMETER_PER_RADIUS * _aligned_radius(profile)


def _aligned_radius(profile: np.ndarray) -> float:
    """Give the mean radius of a profile over the radii 1, 2, 3...; NaN unless it rises and falls.

    A peak or a threshold would jump between rims where there are two, as with a nucleus inside a membrane.
    """
    peak = profile.argmax()
    if not profile[peak] > _FAINTEST_ALIGNMENT or profile[peak:].min() > _FALL * profile[peak]:
        return np.nan
    # Squares keep the noise in the tail from counting.
    return float(np.average(np.arange(1, len(profile) + 1), weights=profile.clip(0) ** 2))
