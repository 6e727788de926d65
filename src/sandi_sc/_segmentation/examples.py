"""Training examples: an image with its masks, and randomly altered crops of it with their targets."""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numba
import numpy as np
from scipy import ndimage

from sandi_sc._segmentation.network import BRIGHTFIELD, WHOLE_CELLS, WORKING_DIAMETER, encode

CROP = 96
IGNORED = -1
_USUAL_DIAMETERS = (10.0, 25.0)
# Some crops show cells far too small or too large, from which the network learns to tell their size.
_ANY_DIAMETERS = (4.0, 80.0)
_SHARE_OF_ANY_SIZE = 0.1


def median_diameter(labels: np.ndarray) -> float:
    """Give the diameter of a disc as large as the median object, or the working diameter if there is none."""
    areas = np.unique(labels[labels > 0], return_counts=True)[1]
    return 2 * math.sqrt(np.median(areas) / math.pi) if len(areas) else WORKING_DIAMETER


class Example:
    """Normalised planes `(1 to 3, y, x)` with their cells.

    Parameters
    ----------
    labels
        Small positive ids, 0 for background, and `IGNORED` where nothing is known.
    positive
        By id, 1 if the cell carries the membrane marker, 0 if not, and `IGNORED` if that is unknown.
    """

    def __init__(self, planes: np.ndarray, labels: np.ndarray, positive: np.ndarray | None = None) -> None:
        self.labels = np.ascontiguousarray(labels, np.int32)
        self.diameter = median_diameter(labels)
        unknown = np.full(max(labels.max(), 0) + 1, IGNORED)
        self.positive = (unknown if positive is None else positive).astype(np.float32)
        self.cell_pixels = np.flatnonzero(self.labels > 0)[::16].copy()
        self.pyramid: list[np.ndarray] = [np.ascontiguousarray(planes, np.float32)]
        while self.diameter / 2 ** len(self.pyramid) > _ANY_DIAMETERS[0] and min(self.pyramid[-1].shape[1:]) > 3:
            finer = self.pyramid[-1]
            finer = finer[:, : finer.shape[1] // 2 * 2, : finer.shape[2] // 2 * 2]
            self.pyramid.append(
                (finer[:, ::2, ::2] + finer[:, 1::2, ::2] + finer[:, ::2, 1::2] + finer[:, 1::2, 1::2]) / 4
            )


class Batch(NamedTuple):
    """Network inputs and targets; each is `(batch, ..., y, x)` but `counts`."""

    encoded: np.ndarray
    classes: np.ndarray
    """One-hot background, interior and boundary; all zero where nothing is known."""
    offsets: np.ndarray
    positive: np.ndarray
    log_size: np.ndarray
    cell_weights: np.ndarray
    """Larger in small cells, so that these count nearly as much as large ones; 0 outside cells."""
    counts: np.ndarray


def draw_batch(examples: Sequence[Example], rng: np.random.Generator) -> Batch:
    """Take one altered crop from each example."""
    return Batch(*(np.stack(field) for field in zip(*(_draw(example, rng) for example in examples), strict=True)))


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniform."""
    return low * (high / low) ** rng.random()


def _draw(example: Example, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    diameter = log_uniform(rng, *(_ANY_DIAMETERS if rng.random() < _SHARE_OF_ANY_SIZE else _USUAL_DIAMETERS))
    step = example.diameter / diameter
    angle = rng.uniform(0, 2 * math.pi) if rng.random() < 0.6 else rng.integers(4) * math.pi / 2
    stretch = log_uniform(rng, 0.85, 1.18)
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    matrix = step * rotation * [stretch, (1 if rng.random() < 0.5 else -1) / stretch]
    shape = np.array(example.labels.shape)
    centre = rng.random(2) * shape
    if len(example.cell_pixels) and rng.random() < 0.7:
        pixel = example.cell_pixels[rng.integers(len(example.cell_pixels))]
        centre = np.array(divmod(pixel, shape[1])) + rng.uniform(-0.4, 0.4, 2) * CROP * step
    reach = np.minimum(0.45 * CROP * step, shape / 2)
    level = min(max(math.floor(math.log2(step) + 0.4), 0), len(example.pyramid) - 1)
    clouds = _noise_fields()[1]
    bend = np.stack([_cut(clouds, rng), _cut(clouds, rng)]) * max(rng.uniform(-2, 4), 0)
    centre = np.clip(centre, reach, shape - reach)
    planes, labels, inside = _warp(example.pyramid[level], 2.0**level, example.labels, matrix, centre, bend)
    return encode(_restain(planes, rng), inside), *_targets(labels, example.positive)


@cache
def _noise_fields() -> tuple[np.ndarray, np.ndarray]:
    """White noise and smooth clouds of unit variance to cut from, which is far cheaper than drawing them anew."""
    white = np.random.default_rng(0).standard_normal((768, 768), np.float32)
    clouds = ndimage.gaussian_filter(white, 20, mode="wrap")
    return white, clouds / clouds.std()


def _cut(field: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    top, left = rng.integers(len(field) - CROP, size=2)
    return field[top : top + CROP, left : left + CROP]


def _restain(planes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Change colour, contrast, focus, background and noise as another stain or microscope would."""
    white, clouds = _noise_fields()
    if rng.random() < 0.2:
        planes = ndimage.gaussian_filter(planes, rng.uniform(0.4, 1.3), axes=(1, 2))
    elif rng.random() < 0.12:
        # Deconvolution, or a scanner's sharpening.
        planes += rng.uniform(0.3, 1.5) * (planes - ndimage.gaussian_filter(planes, rng.uniform(1, 3), axes=(1, 2)))
    if len(planes) == BRIGHTFIELD:
        mixing = np.diag(np.exp(rng.normal(0, 0.18, 3))) + rng.normal(0, 0.06, (3, 3))
        planes = np.einsum("ij,jyx->iyx", mixing.astype(np.float32), planes)
    for group in np.split(planes, 2 if len(planes) == WHOLE_CELLS else 1):
        if rng.random() < 0.5:
            group[:] = np.maximum(group, 0) ** log_uniform(rng, 0.7, 1.4)
        if rng.random() < 0.3:
            group *= np.exp(rng.uniform(0, 0.3) * _cut(clouds, rng))
        if rng.random() < 0.3:
            group += log_uniform(rng, 0.01, 0.3) * np.maximum(1 + rng.uniform(0, 0.6) * _cut(clouds, rng), 0)
        if rng.random() < 0.3:
            spread = log_uniform(rng, 0.005, 0.1)
            for plane in group:
                plane += spread * _cut(white, rng) * np.sqrt(np.maximum(plane, 0) + 0.1)
        if rng.random() < 0.05:
            hot_pixels = ndimage.maximum_filter(_cut(white, rng) > rng.uniform(2.8, 3.5), rng.integers(1, 3))
            group += log_uniform(rng, 0.3, 5) * hot_pixels
        if rng.random() < 0.08:
            saturation = rng.uniform(0.5, 1)
            group[:] = np.minimum(group / saturation, 1)
        group *= math.exp(rng.normal(-0.05, 0.4))
    return planes


@numba.njit(cache=True, nogil=True)
def _warp(
    planes: np.ndarray, binning: float, labels: np.ndarray, matrix: np.ndarray, centre: np.ndarray, bend: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Sample a crop from binned planes (bilinear) and full-size labels (nearest), and say where the image is."""
    crop = np.zeros((len(planes), CROP, CROP), np.float32)
    cells = np.zeros((CROP, CROP), np.int32)
    inside = np.zeros((CROP, CROP), np.bool_)
    last_row, last_column = planes.shape[1] - 1, planes.shape[2] - 1
    for i in range(CROP):
        for j in range(CROP):
            down, across = i - CROP / 2 + bend[0, i, j], j - CROP / 2 + bend[1, i, j]
            y = centre[0] + matrix[0, 0] * down + matrix[0, 1] * across
            x = centre[1] + matrix[1, 0] * down + matrix[1, 1] * across
            if not (0 <= y < labels.shape[0] and 0 <= x < labels.shape[1]):
                continue
            inside[i, j], cells[i, j] = True, labels[int(y), int(x)]
            y, x = min(max(y / binning - 0.5, 0), last_row), min(max(x / binning - 0.5, 0), last_column)
            top, left = int(y), int(x)
            bottom, right = min(top + 1, last_row), min(left + 1, last_column)
            for c in range(len(planes)):
                upper = planes[c, top, left] + (x - left) * (planes[c, top, right] - planes[c, top, left])
                lower = planes[c, bottom, left] + (x - left) * (planes[c, bottom, right] - planes[c, bottom, left])
                crop[c, i, j] = upper + (y - top) * (lower - upper)
    return crop, cells, inside


@numba.njit(cache=True, nogil=True)
def _targets(labels: np.ndarray, is_positive: np.ndarray) -> tuple[np.ndarray, ...]:
    """Give the fields of `Batch` after `encoded`. A cell cut by the crop's edge is treated like one at an image's."""
    sums = np.zeros((len(is_positive), 3))
    for i in range(CROP):
        for j in range(CROP):
            cell = labels[i, j]
            if cell > 0:
                sums[cell, 0] += i
                sums[cell, 1] += j
                sums[cell, 2] += 1
    diameters = 2 * np.sqrt(np.maximum(sums[:, 2], 1) / np.pi)
    log_sizes = np.log(diameters / WORKING_DIAMETER)
    maps = np.zeros((8, CROP, CROP), np.float32)
    for i in range(CROP):
        for j in range(CROP):
            cell = labels[i, j]
            if cell <= 0:
                maps[0, i, j] = cell == 0
                continue
            interior = (
                labels[max(i - 1, 0), j] == cell
                and labels[min(i + 1, CROP - 1), j] == cell
                and labels[i, max(j - 1, 0)] == cell
                and labels[i, min(j + 1, CROP - 1)] == cell
            )
            maps[1 if interior else 2, i, j] = 1
            maps[3, i, j] = sums[cell, 0] / sums[cell, 2] - i
            maps[4, i, j] = sums[cell, 1] / sums[cell, 2] - j
            maps[5, i, j] = is_positive[cell]
            maps[6, i, j] = log_sizes[cell]
            maps[7, i, j] = min(WORKING_DIAMETER / diameters[cell], 2.0)
    return maps[:3], maps[3:5], maps[5:6], maps[6:7], maps[7:], np.full(1, (sums[:, 2] > 0).sum(), np.float32)
