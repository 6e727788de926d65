"""Matching one cycle to another: search, refine, and judge the result."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage

from sandi_sc._registration.motion import Motion
from sandi_sc._registration.overview import Overview
from sandi_sc._registration.polish import compare, polish
from sandi_sc._registration.search import search

MAX_ANGLE = 3.0

# Chance gives leads of up to about 1.9, but then with a low score.
_LEAST_LEAD = 1.3
_CLEAR_LEAD = 2.0
_CLEAR_SCORE = 0.3
_MOST_ERROR = 0.5
_MOST_MISFIT = 1.5
_FEWEST_PLACES = 3


@dataclass(frozen=True)
class Match:
    """The motion that puts one image on another.

    Attributes
    ----------
    score
        The correlation, from 0 to 1, of the two most similar channels after the motion.
    error
        The motion's standard error at the image's corners, in pixels.
    problem
        Why the motion cannot be trusted; empty if it can.
    is_distinct
        Whether the images clearly belong together, even if the motion is not known exactly enough.
    """

    motion: Motion
    score: float
    error: float = math.nan
    problem: str = ""
    is_distinct: bool = True


def match(fixed: Overview, moving: Overview, max_angle: float = MAX_ANGLE) -> Match:
    """Find the motion that puts `moving` on `fixed`, within half the field and `max_angle` degrees."""
    first = _attempt(fixed, moving, fixed.projection, moving.projection, max_angle)
    if not first.problem and not first.motion.is_still:
        return first
    # No match, or one that may be of dust on the camera, which does not move with the slide.
    best = first
    for planes in _other_views(fixed, moving, by_channel=bool(first.problem)):
        other = _attempt(fixed, moving, *planes, max_angle)
        if not other.problem and not other.motion.is_still:
            return other
        if best.problem and (not other.problem or other.is_distinct > best.is_distinct):
            best = other
    if best.is_distinct and best.motion.is_still and _agreeing_share(fixed, moving, best.motion) < 0.5:
        return replace(best, problem="only specks that stay with the camera match", is_distinct=False)
    return best


def _attempt(fixed: Overview, moving: Overview, target: np.ndarray, source: np.ndarray, max_angle: float) -> Match:
    peak = search(target, source, moving, max_angle)
    unmatched = f"no match within the search limits, half the field and {max_angle:g}°"
    if peak.lead < _LEAST_LEAD:
        score = compare(fixed, moving, peak.motion).score
        return Match(peak.motion, score, problem=unmatched, is_distinct=False)
    fit, score = polish(fixed, moving, peak.motion)
    if peak.lead < _CLEAR_LEAD and score < _CLEAR_SCORE:
        return Match(fit.motion, score, problem=unmatched, is_distinct=False)
    problem = ""
    if fit.places < _FEWEST_PLACES or not fit.error <= _MOST_ERROR:
        problem = "too little in common to fix the motion to a pixel"
    elif fit.misfit > _MOST_MISFIT:
        problem = f"a turn and a shift leave the tissue {fit.misfit:.1f} pixels off"
    return Match(fit.motion, score, fit.error, problem)


def _other_views(fixed: Overview, moving: Overview, by_channel: bool) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give further planes to search: without what lies on the same pixels in both, then single channels."""
    still = Motion(moving.shape)
    target, (source,) = fixed.projection, moving.moved(moving.projection[None], still, fixed.planes.shape)[0]
    shared, total = (ndimage.uniform_filter(plane, 7) for plane in (target * source, (target**2 + source**2) / 2))
    keep = ~ndimage.maximum_filter(shared > 0.7 * total + 0.02, 5)
    if 0 < (total * keep).sum() < total.sum():
        yield target * keep, moving.projection * fixed.moved(keep[None], Motion(fixed.shape), moving.planes.shape)[0][0]
    if by_channel and max(len(fixed.features), len(moving.features)) > 1:
        yield from zip(fixed.features[:4], moving.features, strict=False)


def _agreeing_share(fixed: Overview, moving: Overview, motion: Motion) -> float:
    """Measure in how much of the area where both images show something they show the same."""
    i, j = compare(fixed, moving, motion).pairs[0]
    target, (source,) = fixed.features[i], moving.moved(moving.features[[j]], motion, fixed.planes.shape)[0]
    shared, *powers = (ndimage.uniform_filter(plane, 9) for plane in (target * source, target**2, source**2))
    power = np.sqrt(np.maximum(powers[0] * powers[1], 0))
    return float(power[shared > 0.4 * power].sum() / max(power.sum(), 1e-12))
