"""Simulated arrangements of cells: real nuclei packed into tissue, and cell bodies grown around nuclei."""

from collections.abc import Iterable
from functools import cache

import numba
import numpy as np
from scipy import ndimage
from skimage.measure import regionprops

from sandi_sc._segmentation.examples import Example, log_uniform

SIDE = 176
_STAMP, _STAMP_DIAMETER = 56, 24


@cache
def _texture(sigma: float) -> np.ndarray:
    field = ndimage.gaussian_filter(
        np.random.default_rng(int(sigma * 10)).standard_normal((900, 900), np.float32), sigma
    )
    return field / field.std()


@cache
def _streaks(kind: int) -> np.ndarray:
    rng = np.random.default_rng(kind)
    straight = ndimage.gaussian_filter(rng.standard_normal((900, 900), np.float32), (0.8 + 0.6 * kind, 7 + 4 * kind))
    bent = np.indices(straight.shape) + 22 * np.stack([_texture(40), _texture(41)]) + 1.5 * _texture(6)
    field = ndimage.map_coordinates(straight, bent, order=1, mode="reflect")
    return field / field.std()


def _cut(field: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    top, left = rng.integers(len(field) - SIDE, size=2)
    return np.rot90(field[top : top + SIDE, left : left + SIDE], rng.integers(4))


def texture(rng: np.random.Generator, *sigmas: float) -> np.ndarray:
    """Smooth noise of unit variance, with one of the given grain sizes."""
    return _cut(_texture(sigmas[rng.integers(len(sigmas))]), rng)


def fibres(rng: np.random.Generator) -> np.ndarray:
    """Wavy streaks like collagen or stromal processes, in patches, about 1 where brightest."""
    patches = np.clip(texture(rng, 8, 20) + rng.uniform(-0.7, 1.2), 0, 1)
    return np.maximum(_cut(_streaks(rng.integers(3)), rng) + rng.uniform(-0.8, 1.5), 0) * patches / 2.5


def cut_out_nuclei(examples: Iterable[Example], rng: np.random.Generator) -> np.ndarray:
    """Collect whole, well-resolved nuclei at one size, as `(n, 2, y, x)`: the outline and the chromatin."""
    stamps = []
    grid = np.indices((_STAMP, _STAMP)) - (_STAMP - 1) / 2
    for example in examples:
        height, width = example.labels.shape
        regions = regionprops(example.labels, example.pyramid[0].mean(0))
        for index in rng.permutation(len(regions))[:16]:
            region = regions[index]
            top, left, bottom, right = region.bbox
            if region.area < 150 or min(top, left, height - bottom, width - right) == 0:
                continue
            step = region.equivalent_diameter_area / _STAMP_DIAMETER
            at = grid * step + np.reshape(region.centroid_local, (2, 1, 1)) + 4
            outline, chromatin = (
                ndimage.map_coordinates(ndimage.gaussian_filter(np.pad(plane, 4).astype("f4"), 0.4 * step), at, order=1)
                for plane in (region.image, region.image_intensity)
            )
            chromatin /= np.maximum(outline, 0.05)
            if (typical := np.median(chromatin[outline > 0.5])) > 0.15:
                stamps.append((ndimage.gaussian_filter(outline, 0.8), np.clip(chromatin / typical, 0, 3)))
    return np.array(stamps, np.float32)


def pack_nuclei(stamps: np.ndarray, rng: np.random.Generator, diameter: float) -> tuple[np.ndarray, np.ndarray]:
    """Lay nuclei out, from scattered to crowded; give their labels and their chromatin."""
    tries = int((SIDE / diameter) ** 2 * (log_uniform(rng, 0.15, 2) if rng.random() < 0.3 else rng.uniform(2, 12)))
    centres = rng.uniform(-4, SIDE + 4, (tries, 2))
    if rng.random() < 0.5:
        at = np.clip(centres, 0, SIDE - 1).astype(int)
        centres = centres[texture(rng, 12, 20)[at[:, 0], at[:, 1]] > rng.uniform(-1.3, 0.3)]
    count = len(centres)
    steps = _STAMP_DIAMETER / diameter / np.exp(rng.normal(0, rng.uniform(0.06, 0.27), count))
    if rng.random() < 0.3:
        # Tumour cells among lymphocytes.
        steps *= np.where(rng.random(count) < rng.uniform(0.05, 0.5), 1 / rng.uniform(1.3, 2), rng.uniform(1, 1.25))
    spindles = rng.random(count) < rng.choice([0, 0.05, 0.2, 0.6], p=[0.35, 0.35, 0.2, 0.1])
    stretches = np.where(spindles, rng.uniform(1.2, 2.2, count), rng.uniform(1, 1.15, count))
    angles = rng.normal(rng.uniform(0, np.pi), log_uniform(rng, 0.3, 6), count)
    # The nuclei of one tissue resemble each other, and neighbours in `stamps` come from one image.
    chosen = (rng.integers(len(stamps)) + rng.integers(rng.choice([30, len(stamps)]), size=count)) % len(stamps)
    shapes = np.column_stack([centres, steps / stretches, steps * stretches, angles])
    spacing = 1.0 if rng.random() < 0.45 else log_uniform(rng, 1, 2)
    return _stamp(stamps, chosen, shapes, spacing, rng.uniform(0.03, 0.3))


@numba.njit(cache=True)
def _stamp(stamps, chosen, shapes, spacing, allowed_overlap):
    labels = np.zeros((SIDE, SIDE), np.int32)
    chromatin = np.zeros((SIDE, SIDE), np.float32)
    taken = np.zeros((SIDE, SIDE), np.bool_)
    placed = 0
    for n in range(len(chosen)):
        y, x, step_along, step_across, angle = shapes[n]
        if taken[min(max(int(y), 0), SIDE - 1), min(max(int(x), 0), SIDE - 1)]:
            continue
        stamp, cos, sin = stamps[chosen[n]], np.cos(angle), np.sin(angle)
        reach = spacing * 0.4 * _STAMP / step_along
        for drawing in (False, True):
            area = overlap = 0
            for i in range(max(int(y - reach), 0), min(int(y + reach) + 1, SIDE)):
                for j in range(max(int(x - reach), 0), min(int(x + reach) + 1, SIDE)):
                    u, v = (cos * (i - y) + sin * (j - x)) * step_along, (cos * (j - x) - sin * (i - y)) * step_across
                    if max(abs(u), abs(v)) >= _STAMP / 2 - 1:
                        continue
                    if stamp[0, int(u / spacing + _STAMP / 2), int(v / spacing + _STAMP / 2)] > 0.5:
                        area += 1
                        overlap += taken[i, j]
                        taken[i, j] |= drawing
                    row, column = int(u + _STAMP / 2), int(v + _STAMP / 2)
                    if drawing and stamp[0, row, column] > 0.5:
                        if labels[i, j] == 0:
                            labels[i, j], chromatin[i, j] = placed, stamp[1, row, column]
                        else:
                            chromatin[i, j] += allowed_overlap * stamp[1, row, column]
            if drawing or area < 8 or overlap > allowed_overlap * area:
                break
            placed += 1
    return labels, chromatin


def grow_cells(nuclei: np.ndarray, rng: np.random.Generator, diameter: float) -> np.ndarray:
    """Give each nucleus a body of its own thickness, off centre, which stops at its neighbours."""
    if not nuclei.any():
        return nuclei
    distance, nearest = ndimage.distance_transform_edt(nuclei == 0, return_indices=True)
    owner = nuclei[tuple(nearest)]
    thickness = (
        diameter * log_uniform(rng, 0.08, 0.55) * np.exp(rng.normal(0, rng.uniform(0.1, 0.35), nuclei.max() + 1))
    )
    reach = np.maximum(thickness[owner] * np.exp(rng.uniform(0, 0.45) * texture(rng, 4, 6)), 1)
    wobble = rng.uniform(0, 0.3) * distance * np.stack([texture(rng, 4), texture(rng, 4)])
    rows, columns = np.clip(np.rint(np.indices(nuclei.shape) + wobble), 0, SIDE - 1).astype(int)
    return np.where(ndimage.gaussian_filter(distance, 0.8) <= reach, owner[rows, columns], nuclei)


def depth_inside(labels: np.ndarray) -> np.ndarray:
    """Distance from each pixel to the nearest border between labels, which is 0.5 beside it."""
    border = np.zeros(labels.shape, bool)
    for view, values in ((border, labels), (border.T, labels.T)):
        differs = values[1:] != values[:-1]
        view[1:] |= differs
        view[:-1] |= differs
    return (ndimage.distance_transform_edt(~border) + 0.5).astype(np.float32)
