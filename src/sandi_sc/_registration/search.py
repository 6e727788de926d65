"""The coarse search: every shift up to half the field, at a fan of angles, by cross-correlation of overviews."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import fft

from sandi_sc._registration.motion import Motion
from sandi_sc._registration.overview import Overview

# A peak this far ahead, and higher than at the angles beside it, ends the search.
_CERTAIN_LEAD = 3.0
_LONGEST_WAVE = 40


@dataclass(frozen=True)
class Peak:
    """The best motion, and how many times higher its peak is than that of the best different one."""

    motion: Motion
    lead: float


def search(fixed: np.ndarray, moving: np.ndarray, overview: Overview, max_angle: float) -> Peak:
    """Find the motion that best puts the plane `moving`, a plane of `overview`, on the plane `fixed`."""
    extent = np.maximum(fixed.shape, moving.shape)
    padded = [fft.next_fast_len(int(size * 1.5), real=True) for size in extent]
    lags = [np.fft.fftfreq(size, 1 / size) for size in padded]
    rows, columns = (_lag_weights(*axis) for axis in zip(lags, fixed.shape, moving.shape, strict=True))
    weights = np.outer(rows, columns)
    # Glow on bare glass is all that is left at long wavelengths, and would match at any shift.
    spectrum = fft.rfft2(fixed, padded)
    spectrum[np.hypot(fft.fftfreq(padded[0])[:, None], fft.rfftfreq(padded[1])) < 1 / _LONGEST_WAVE] = 0

    # Between two angles, the field's edge moves by two and a half pixels.
    steps = math.ceil(math.radians(max_angle) * extent.max() / 5)
    # A few cells off centre fit nearly as well at another angle, with another shift: that is the same peak.
    reach = 6 + math.ceil(math.radians(max_angle) * extent.max() / 2)
    near = np.arange(-reach, reach + 1)
    highest = np.full(padded, -np.inf, np.float32)
    tops: dict[int, tuple[float, int, int]] = {}
    best = 0
    while untried := [step for step in range(-steps, steps + 1) if step not in tops]:
        step = min(untried, key=lambda step: abs(step - best))
        turn = Motion(overview.shape, angle=max_angle * step / max(steps, 1))
        turned = overview.moved(moving[None], turn, moving.shape)[0][0] if step else moving
        surface = fft.irfft2(spectrum * fft.rfft2(turned, padded).conj(), padded) * weights
        np.maximum(highest, surface, out=highest)
        tops[step] = (float(surface.max()), *divmod(int(surface.argmax()), int(padded[1])))
        best = max(tops, key=tops.__getitem__)
        height, row, column = tops[best]
        others = highest.copy()
        others[np.ix_((row + near) % padded[0], (column + near) % padded[1])] = 0
        lead = height / max(float(others.max()), 1e-12)
        if lead > _CERTAIN_LEAD and {best - 1, best + 1} <= tops.keys():
            break
    dy, dx = float(lags[0][row]) * overview.factor, float(lags[1][column]) * overview.factor
    return Peak(Motion(overview.shape, dy, dx, max_angle * best / max(steps, 1)), lead)


def _lag_weights(lags: np.ndarray, fixed: int, moving: int) -> np.ndarray:
    """Make chance peaks equally high at every shift, and rule out those that leave under half of an axis shared."""
    shared = np.minimum(fixed, moving + lags) - np.maximum(lags, 0)
    return np.where(2 * shared >= min(fixed, moving), 1 / np.sqrt(np.maximum(shared, 1)), 0).astype(np.float32)
