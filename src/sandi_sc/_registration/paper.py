"""Registration as published for CycloNET: one shift a cycle, from masked cross-correlation in a single field."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_otsu
from skimage.registration import phase_cross_correlation

from sandi_sc._registration.motion import Motion
from sandi_sc._registration.pixels import Pixels, binned, read
from sandi_sc._registration.polish import compare
from sandi_sc._registration.specimen import Alignment, Field, Placement, Round, overview_of, stained_rounds
from sandi_sc._tiles import Box

_DOWNSAMPLING = 2
_TRIALS = 7
_CROP_SHARE = 0.75
_LARGEST_SIDE = 4096
# An object is cell-sized within this factor of the typical area.
_SIZE_FACTOR = 10
_LEAST_SCORE = 0.15


def align_specimen_as_published(
    fields: Mapping[int, Field], reference: int | None, rng: np.random.Generator
) -> dict[int, Alignment]:
    """Find each round's shift in the fullest field that has it, and give that shift to all fields."""
    first = stained_rounds(*fields.values())[0] if reference is None else Round(reference)
    if lacking := [fov for fov, frames in fields.items() if first not in frames]:
        raise ValueError(
            f"The paper's recipe needs cycle {first.cycle} in every field, but field {lacking[0]} lacks it."
        )
    fullest = sorted(fields, key=lambda fov: -overview_of(fields[fov], first, first).coverage)
    shifts: dict[Round, tuple[int, np.ndarray | None]] = {}
    alignments = {}
    for fov in fullest:
        frames, fixed = fields[fov], overview_of(fields[fov], first, first)
        placements = {first: Placement(Motion(fixed.shape), 1.0, 0.0, "ok")}
        for visit in sorted(set(frames) - {first}):
            moving = overview_of(frames, visit, first)
            if visit not in shifts:
                shifts[visit] = fov, find_shift(fixed.image, moving.image, rng)
            source, shift = shifts[visit]
            motion = Motion(moving.shape, *(() if shift is None else shift.tolist()))
            score = compare(fixed, moving, motion).score
            if source == fov and score < _LEAST_SCORE:
                shifts[visit] = fov, None
            if shifts[visit][1] is None:
                placements[visit] = Placement(motion, score, math.nan, "failed", "the random crops find no match")
            else:
                placements[visit] = Placement(motion, score, math.nan, "ok" if source == fov else "consensus")
        alignments[fov] = Alignment(first, placements)
    return alignments


def find_shift(fixed: Pixels, moving: Pixels, rng: np.random.Generator) -> np.ndarray | None:
    """Give the mean (dy, dx) over random crops, without outliers; `None` if most crops disagree."""
    shape = np.minimum(fixed.shape[1:], moving.shape[1:])
    corner = np.maximum(shape - _LARGEST_SIDE, 0) // 2
    middle = Box(*corner.tolist(), *np.minimum(shape, corner + _LARGEST_SIDE).tolist())
    planes = [
        _projection(read(image, [(partial(binned, factor=_DOWNSAMPLING), middle)])[0]) for image in (fixed, moving)
    ]
    masks = [_cell_mask(plane) for plane in planes]
    size = (np.array(planes[0].shape) * _CROP_SHARE).astype(int)
    trials = []
    for top, left in rng.integers(0, planes[0].shape - size + 1, (_TRIALS, 2)):
        target, source, target_mask, source_mask = (
            a[top : top + size[0], left : left + size[1]] for a in planes + masks
        )
        if target_mask.any() and source_mask.any():
            trials.append(
                phase_cross_correlation(target, source, reference_mask=target_mask, moving_mask=source_mask)[0]
            )
    if not trials:
        return None
    kept = np.array(trials)[np.linalg.norm(trials - np.median(trials, axis=0), axis=1) <= 3]
    return kept.mean(axis=0) * _DOWNSAMPLING if 2 * len(kept) > _TRIALS else None


def _projection(planes: np.ndarray) -> np.ndarray:
    low, middle, upper, high = np.percentile(planes, [1, 50, 85, 99.5], axis=(1, 2), keepdims=True)
    # Debris must not set the scale, or it alone would pass the threshold.
    high = np.where(upper > middle, np.minimum(high, middle + 8 * (upper - middle)), high)
    return np.clip((planes - low) / np.maximum(high - low, 1e-12), 0, 1).max(axis=0).astype(np.float32)


def _cell_mask(plane: np.ndarray) -> np.ndarray:
    """Mark the objects of about a cell's size, with a rim of background that gives the correlation their outlines."""
    smooth = ndimage.gaussian_filter(plane, 1)
    objects, count = ndimage.label(smooth > threshold_otsu(smooth))
    if not count:
        return objects > 0
    areas = np.bincount(objects.ravel())[1:]
    typical = np.percentile(areas, 75)
    is_cell = (areas >= typical / _SIZE_FACTOR) & (areas <= typical * _SIZE_FACTOR)
    return ndimage.binary_dilation(np.append(False, is_cell)[objects], iterations=3)
