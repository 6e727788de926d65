"""From a rough motion to an exact one: choosing the channels, places and scales to refine on."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from sandi_sc._registration.motion import Motion
from sandi_sc._registration.overview import Overview
from sandi_sc._registration.refine import Fit, refine

_PATCH_SIZE = 48
_MOST_PATCHES = 256
_MOST_PAIRS = 5
_SAME_STAIN = 0.9


@dataclass(frozen=True)
class Likeness:
    """The channels (fixed, moving) that look alike, best first, that pair's correlation, and where they agree."""

    pairs: list[tuple[int, int]]
    score: float
    agreement: np.ndarray


def polish(fixed: Overview, moving: Overview, motion: Motion) -> tuple[Fit, float]:
    """Refine `motion` from the overview's scale down to single pixels; also give the images' correlation."""
    fit = Fit(motion)
    factors = [fixed.factor]
    while factors[-1] > 1:
        factors.append(1 if factors[-1] <= 8 else math.ceil(factors[-1] / 6))
    likeness = compare(fixed, moving, motion)
    for factor in factors:
        size = min(_PATCH_SIZE, min(*fixed.shape, *moving.shape) // factor // 8 * 2)
        # A few patches settle most fields.
        for count in (5 if factor == 1 else 4, 32):
            centres = _patch_centres(fixed, moving, fit.motion, likeness.agreement, size * factor, count)
            if not len(centres):
                return Fit(fit.motion), likeness.score
            fit = refine(fixed, moving, likeness.pairs, centres, fit.motion, size=size, factor=factor)
            if fit.error < (0.1 if factor == 1 else 0.3 * factor) and fit.places >= 8:
                break
        if factor == fixed.factor:
            likeness = compare(fixed, moving, fit.motion)
    return fit, likeness.score


def compare(fixed: Overview, moving: Overview, motion: Motion) -> Likeness:
    """Compare every channel of one overview with every channel of the other, after `motion`."""
    moved, covered = moving.moved(moving.features, motion, fixed.planes.shape)
    a, b = (fixed.features * covered).reshape(len(fixed.features), -1), moved.reshape(len(moved), -1)
    powers = np.outer(np.einsum("ij,ij->i", a, a), np.einsum("ij,ij->i", b, b))
    correlations = a @ b.T / np.maximum(np.sqrt(powers), 1e-12)
    score = float(np.clip(correlations.max(), 0, 1))
    pairs = _best_pairs(correlations, np.equal.outer(fixed.channels, moving.channels))
    return Likeness(pairs, score, np.sum([fixed.features[i] * moved[j] for i, j in pairs], axis=0))


def _best_pairs(correlations: np.ndarray, is_same: np.ndarray) -> list[tuple[int, int]]:
    """Choose the channels to compare. Filters are offset from each other by a pixel or two, so like goes with like."""
    if (correlations * is_same).max() > correlations.max() / 2:
        eligible, share = is_same, 0.4
    else:
        eligible = (correlations == correlations.max(axis=0)) | (correlations == correlations.max(axis=1)[:, None])
        share = 0.7
    values = np.where(eligible, correlations, -1).ravel()
    best, *others = np.argsort(-values)[: 1 if values.max() > _SAME_STAIN else _MOST_PAIRS]
    chosen = [best, *(index for index in others if values[index] > share * values[best])]
    return [divmod(int(index), correlations.shape[1]) for index in chosen]


def _patch_centres(
    fixed: Overview, moving: Overview, motion: Motion, agreement: np.ndarray, size: int, count: int
) -> np.ndarray:
    """Divide the overlap into `count` by `count` parts, and take from each the place where the images agree most."""
    width = max(size // fixed.factor // 2, 3)
    stride = max(width // 2, 2)
    values = ndimage.uniform_filter(agreement, width)[::stride, ::stride].ravel()
    points = fixed.to_pixels(np.mgrid[: len(agreement) : stride, : agreement.shape[1] : stride].reshape(2, -1).T)
    usable = values > 0.05 * max(values.max(), 0)
    for places, shape in ((points, fixed.shape), (motion.undo(points), moving.shape)):
        for axis, length in enumerate(shape):
            usable &= (places[:, axis] >= size / 4) & (places[:, axis] <= length - size / 4)
    points, values = points[usable], values[usable]
    if not len(points):
        return points
    low = points.min(axis=0)
    parts = ((points - low) // np.maximum((points.max(axis=0) - low + 1) / count, size / 2)).astype(int) @ (count, 1)
    order = np.argsort(-values)
    _, best = np.unique(parts[order], return_index=True)
    return points[order[np.sort(best)[:_MOST_PATCHES]]]
