"""Sub-pixel refinement: one rigid motion fitted to many small patches, with an estimate of its error.

Each patch gives the slope and curvature of its cross-correlation, and Newton's method moves all patches together.
Frequencies are weighted by the coherence of the two images, the maximum-likelihood weighting of generalised
cross-correlation, which adapts to noise, blur and different stains. Patches count as far as they agree with the rest.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import fft, ndimage

from sandi_sc._registration.motion import Motion, corners
from sandi_sc._registration.overview import Overview, to_binned, to_pixels
from sandi_sc._registration.pixels import windows
from sandi_sc._registration.resample import resample

_BANDS = 12
_HIGHEST_FREQUENCY = 0.36
_BACKGROUND_WIDTH = 13
_SLACK = 6
_MOST_STEPS = 12


@dataclass(frozen=True)
class Fit:
    """A refined motion.

    Attributes
    ----------
    error
        Its standard error at the image's corners, in pixels, from leaving out each neighbourhood in turn.
    misfit
        The typical distance by which a patch is still off: what a rigid motion cannot explain.
    places
        How many separate neighbourhoods support it.
    """

    motion: Motion
    error: float = math.inf
    misfit: float = math.inf
    places: int = 0


def refine(
    fixed: Overview,
    moving: Overview,
    pairs: Sequence[tuple[int, int]],
    centres: np.ndarray,
    motion: Motion,
    *,
    size: int,
    factor: int,
) -> Fit:
    """Improve `motion` on patches of `size` binned pixels around `centres` of the fixed image.

    `pairs` holds the channels (fixed, moving) to compare.
    """
    middle = (size - 1) / 2
    origins = np.rint(to_binned(centres, factor) - middle).astype(int)
    centres = to_pixels(origins + middle, factor)
    margin = _SLACK + math.ceil(middle * abs(motion.rotation[1, 0]))
    sources = np.rint(to_binned(motion.undo(centres), factor) - middle).astype(int) - margin
    inner = (slice(None), slice(margin, -margin), slice(margin, -margin))
    targets = [_spectra(_detail(fixed, i, origins - margin, size + 2 * margin, factor)[inner]) for i, _ in pairs]
    surroundings = [_detail(moving, j, sources, size + 2 * margin, factor) for _, j in pairs]
    _, neighbourhoods = np.unique(origins // size @ (2**20, 1), return_inverse=True)

    for _ in range(_MOST_STEPS):
        starts = to_binned(motion.undo(to_pixels(origins, factor)), factor) - sources
        measured = [
            _slopes(target, _spectra(resample(around, starts, motion.rotation, (size, size))), size)
            for target, around in zip(targets, surroundings, strict=True)
        ]
        slopes, curvatures = _pooled(measured)
        levers = _levers(centres, motion)
        solution = _solve(slopes * factor, curvatures, levers, neighbourhoods, factor)
        if solution is None:
            return Fit(motion)
        step, covariance, misfit, places = solution
        at_corners = _levers(motion.apply(corners(motion.shape)), motion)
        error = float(np.sqrt(np.einsum("pij,jk,pik->p", at_corners, covariance, at_corners)).mean())
        length = float(np.linalg.norm(levers @ step, axis=1).max())
        step *= min(1.0, 2 * factor / max(length, 1e-12))
        angle = motion.angle + math.degrees(step[2])
        motion = Motion(motion.shape, motion.dy + float(step[0]), motion.dx + float(step[1]), angle)
        if length < (0.03 if factor == 1 else 0.2 * factor):
            break
    return Fit(motion, math.hypot(error, length), misfit, places)


def _detail(overview: Overview, channel: int, origins: np.ndarray, size: int, factor: int) -> np.ndarray:
    if factor == overview.factor:
        return windows(overview.features[channel], origins, size, 1)
    patches = windows(overview.image[channel], origins, size, factor)
    return patches - ndimage.uniform_filter(patches, (1, _BACKGROUND_WIDTH, _BACKGROUND_WIDTH))


@dataclass(frozen=True)
class _Frequencies:
    taper: np.ndarray
    kept: np.ndarray
    angular: np.ndarray
    products: np.ndarray
    bands: np.ndarray


@cache
def _frequencies(size: int) -> _Frequencies:
    taper = np.sin(np.pi * (np.arange(size) + 0.5) / size)
    frequencies = np.stack(np.meshgrid(fft.fftfreq(size), fft.rfftfreq(size), indexing="ij"), axis=-1).reshape(-1, 2)
    radii = np.linalg.norm(frequencies, axis=1)
    # The first column of a real spectrum holds every frequency twice.
    kept = np.flatnonzero((radii < _HIGHEST_FREQUENCY) & ((frequencies[:, 1] > 0) | (frequencies[:, 0] > 0)))
    angular = (2 * np.pi * frequencies[kept]).astype(np.float32)
    bands = np.eye(_BANDS, dtype=np.float32)[(radii[kept] / _HIGHEST_FREQUENCY * _BANDS).astype(int)]
    products = (angular[:, :, None] * angular[:, None, :]).reshape(-1, 4)
    return _Frequencies(np.outer(taper, taper).astype(np.float32), kept, angular, products, bands)


def _spectra(patches: np.ndarray) -> np.ndarray:
    """Transform patches, each scaled to unit power so that bright debris weighs no more than a cell."""
    frequencies = _frequencies(patches.shape[-1])
    spectra = fft.rfft2(patches * frequencies.taper).reshape(len(patches), -1)[:, frequencies.kept]
    return spectra / np.maximum(np.linalg.norm(spectra, axis=1, keepdims=True), 1e-15)


def _slopes(fixed: np.ndarray, moving: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Give each patch's log-likelihood slope (n, 2) and curvature (n, 2, 2) with respect to its shift."""
    frequencies = _frequencies(size)
    cross = moving * fixed.conj()
    terms = np.stack([cross.real, np.abs(fixed) ** 2, np.abs(moving) ** 2])
    likeness = np.maximum(terms[0].sum(axis=1), 0) ** 2
    shared, fixed_power, moving_power = likeness @ terms @ frequencies.bands
    power = np.sqrt(fixed_power * moving_power) + 1e-15
    coherence = np.clip(shared / power, 0, 0.98)
    weights = frequencies.bands @ (coherence / (1 - coherence**2) / power * frequencies.bands.sum(axis=0))

    gains = weights * (frequencies.angular**2).sum(axis=1)
    shared, fixed_power, moving_power = (terms @ gains).astype(np.float64)
    power = np.sqrt(fixed_power * moving_power) + 1e-15
    correlation = np.clip(shared / power, 0, 0.95)
    sharpness = (frequencies.bands @ coherence**2 * (frequencies.angular**2).sum(axis=1)).mean()
    trust = correlation**2 / (1 - correlation**2) / power * sharpness
    slopes = (cross.imag * weights) @ frequencies.angular * trust[:, None]
    curvatures = ((cross.real * weights) @ frequencies.products * trust[:, None]).reshape(-1, 2, 2)
    return slopes, curvatures


def _pooled(measured: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Add up the channels. Among three or more, none outweighs the typical one: each filter has its own offset."""
    slopes, curvatures = (np.stack(part) for part in zip(*measured, strict=True))
    strength = np.maximum(np.einsum("cnii->c", curvatures), 1e-30)
    shares = np.minimum(np.median(strength) / strength, 1) if len(strength) > 2 else np.ones(len(strength))
    return np.tensordot(shares, slopes, 1), np.tensordot(shares, curvatures, 1)


def _levers(points: np.ndarray, motion: Motion) -> np.ndarray:
    """Tell how each point moves with `dy`, `dx` and the angle in radians."""
    arms = points - motion.apply(motion.centre)
    levers = np.zeros((len(points), 2, 3))
    levers[:, :, :2] = np.eye(2)
    levers[:, 0, 2], levers[:, 1, 2] = -arms[:, 1], arms[:, 0]
    return levers


def _solve(
    slopes: np.ndarray, curvatures: np.ndarray, levers: np.ndarray, neighbourhoods: np.ndarray, factor: int
) -> tuple[np.ndarray, np.ndarray, float, int] | None:
    """Take a robust Newton step. Also give its jackknife covariance, the misfit and the supporting places."""
    strength = np.trace(curvatures, axis1=1, axis2=2)
    if not (strength > 0).any():
        return None
    strength = np.maximum(strength, 1e-9 * strength.max())
    across = levers.transpose(0, 2, 1)
    pulls, stiffness = (across @ slopes[:, :, None])[:, :, 0], across @ curvatures @ levers
    # Keeps the equations solvable where a single patch is left, and the error then comes out huge.
    slack = 1e-9 * np.diag(np.abs(np.diagonal(stiffness, axis1=1, axis2=2)).sum(axis=0) + strength.sum())
    # The strongest patches count alike here, so that a few specks of dust cannot outvote the tissue.
    votes = np.minimum(strength, 0.1 * strength.max())
    step = np.zeros(levers.shape[2])
    for _ in range(4):
        offsets = 2 * np.linalg.norm(slopes - curvatures @ levers @ step, axis=1) / strength
        order = np.argsort(offsets)
        misfit = float(offsets[order[np.searchsorted(np.cumsum(votes[order]), votes.sum() / 2)]])
        weights = 1 / (1 + (offsets / (3 * misfit + 0.1 * factor)) ** 2)
        total = np.tensordot(weights, stiffness, 1) + slack
        step = np.linalg.solve(total, weights @ pulls)
    if np.linalg.eigvalsh(total)[0] <= 0:
        return None

    members = (neighbourhoods == np.arange(neighbourhoods.max() + 1)[:, None]) * weights
    without = total - np.tensordot(members, stiffness, 1)
    changes = np.linalg.solve(without, (members @ (pulls - stiffness @ step))[:, :, None])[:, :, 0]
    support = members @ strength
    return step, changes.T @ changes, misfit, int((support > 0.05 * support.max()).sum())
