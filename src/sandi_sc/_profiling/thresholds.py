"""Where a marker's negative cells end and its positive ones begin."""

from typing import NamedTuple

import numpy as np
from skimage.filters import threshold_otsu

# The square root suits most markers; the others find very few or very many positive cells.
_POWERS = (0.5, 1.0, 0.2)
# Cutting one bell or one skewed hump in two leaves the halves 2 to 4 standard deviations apart.
_LEAST_SEPARATION = 5.0
_MOST_CROWDING = 0.35
_OUTLIER_SPREADS = 8.0
_FEWEST_CELLS = 100
# Staining differs between slides by less than this factor; a split beyond it is of something else.
_MOST_DRIFT = 3.0


class Cut(NamedTuple):
    """A threshold, the typical values below and above it, and whether the cells fall into two groups there."""

    threshold: float
    negative: float
    positive: float
    is_split: bool = True

    def margins(self, values: np.ndarray) -> np.ndarray:
        """Scale values to -1 at the typical negative cell, 0 at the threshold and 1 at the typical positive one."""
        reach = np.where(values > self.threshold, self.positive - self.threshold, self.threshold - self.negative)
        return (values - self.threshold) / np.maximum(reach, 1e-12)


def cut_at(values: np.ndarray, threshold: float, is_split: bool = True) -> Cut:
    """Describe the cells on either side of a threshold."""
    below, above = values[values <= threshold], values[values > threshold]
    negative = float(np.median(below)) if len(below) else threshold - abs(threshold)
    return Cut(threshold, negative, float(np.median(above)) if len(above) else 2 * threshold - negative, is_split)


def find_cut(values: np.ndarray) -> Cut:
    """Split a marker by Otsu's method. If that gives no two distinct groups, only far outliers are positive."""
    values = values[np.isfinite(values)].astype(np.float64)
    if not len(values):
        return Cut(np.inf, 0.0, np.inf, is_split=False)
    floor, top = np.percentile(values, [2, 99.7])
    for power in _POWERS if top > floor else ():
        threshold = float(floor + threshold_otsu(np.clip(values - floor, 0, top - floor) ** power) ** (1 / power))
        cut = cut_at(values, _mid_gap(values, threshold))
        if _is_distinct(values, cut):
            return cut
    low, middle, high = np.percentile(values, [16, 50, 84])
    return cut_at(values, float(middle + _OUTLIER_SPREADS * max(high - middle, middle - low)), is_split=False)


def _is_distinct(values: np.ndarray, cut: Cut) -> bool:
    """Tell whether the positive cells lie far from the negative ones, and cells are scarce at the threshold."""
    width = (cut.threshold - cut.negative) / 3
    at_threshold, at_negative = ((np.abs(values - level) <= width).sum() for level in (cut.threshold, cut.negative))
    is_far = cut.positive - cut.negative > _LEAST_SEPARATION * values[values <= cut.threshold].std()
    return bool(is_far and at_negative >= max(5, 0.03 * len(values)) and at_threshold < _MOST_CROWDING * at_negative)


def _mid_gap(values: np.ndarray, threshold: float) -> float:
    """Move a threshold to the middle of the gap that it lies in; Otsu's method takes the gap's lower end."""
    above = values[values > threshold]
    return float(values[values <= threshold].max() + above.min()) / 2 if len(above) else threshold


def find_cuts(values: np.ndarray, groups: np.ndarray) -> list[Cut]:
    """Give each group (numbered from 0) a cut of its own if its cells show one, and else the usual one."""
    pooled = find_cut(values)
    if not groups.any():
        return [pooled]
    members = np.split(values[np.argsort(groups, kind="stable")], np.cumsum(np.bincount(groups))[:-1])
    own = [find_cut(some) if np.isfinite(some).sum() >= _FEWEST_CELLS else None for some in members]
    split = [cut for cut in own if cut is not None and cut.is_split]
    if not split:
        return [pooled] * len(members)
    usual = sorted(split, key=lambda cut: cut.positive - cut.negative)[len(split) // 2]
    cuts = []
    for cut in own:
        if (
            cut is not None
            and cut.is_split
            and (cut.positive - cut.negative) * _MOST_DRIFT > usual.positive - usual.negative
        ):
            cuts.append(cut)
        else:
            cuts.append(pooled if pooled.is_split else usual)
    return cuts
