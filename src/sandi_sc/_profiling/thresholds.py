"""Where a marker's negative cells end and its positive ones begin."""

from typing import NamedTuple

import numpy as np
from skimage.filters import threshold_otsu

from sandi_sc._profiling.groups import rows_by_group

# The square root suits most markers; the others find very few or very many positive cells.
_POWERS = (0.5, 1.0, 0.2)
# Cutting one bell or one skewed hump in two leaves the halves 2 to 4 standard deviations apart.
_LEAST_SEPARATION = 5.0
_MOST_CROWDING = 0.35
_MOST_DEBRIS = 0.04
_OUTLIER_SPREADS = 8.0
_FEWEST_CELLS = 100
_MOST_DRIFT = 3.0


class Cut(NamedTuple):
    """A threshold, the typical values below and above it, and whether the cells fall into two groups there."""

    threshold: float
    negative: float
    positive: float
    is_split: bool = True

    @property
    def contrast(self) -> float:
        """How much brighter a positive cell is than a negative one."""
        return self.positive - self.negative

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
    if (cut := _split(values, _LEAST_SEPARATION)) is not None:
        # A few specks of debris can outshine the positive cells, which then show as a second, larger group below.
        rest = values[values <= cut.threshold]
        few = len(values) - len(rest)
        lower = _split(rest, _LEAST_SEPARATION + 1) if few < _MOST_DEBRIS * len(values) else None
        return lower if lower is not None and (rest > lower.threshold).sum() > 2 * few else cut
    low, middle, high = np.percentile(values, [16, 50, 84])
    return cut_at(values, float(middle + _OUTLIER_SPREADS * max(high - middle, middle - low)), is_split=False)


def _split(values: np.ndarray, separation: float) -> Cut | None:
    """Find a cut at which cells are scarce, with positive cells `separation` standard deviations from the negative."""
    floor, top = np.percentile(values, [2, 99.7])
    for power in _POWERS if top > floor else ():
        cut = cut_at(values, float(floor + _otsu(np.clip(values - floor, 0, top - floor) ** power) ** (1 / power)))
        width = (cut.threshold - cut.negative) / 3
        at_threshold, at_negative = ((np.abs(values - own) <= width).sum() for own in (cut.threshold, cut.negative))
        is_far = cut.contrast > separation * values[values <= cut.threshold].std()
        if is_far and at_negative >= max(5, 0.03 * len(values)) and at_threshold < _MOST_CROWDING * at_negative:
            return cut
    return None


def _otsu(values: np.ndarray) -> float:
    """Give the point midway between Otsu's two classes; scikit-image's threshold hugs the lower one across a gap."""
    is_low = values <= threshold_otsu(values)
    return float(values[is_low].mean() + values[~is_low].mean()) / 2


def find_cuts(values: np.ndarray, groups: np.ndarray) -> list[Cut]:
    """Give each group (numbered from 0) a cut of its own if its cells show one, and else the usual one."""
    if not groups.any():
        return [find_cut(values)]
    members = [values[rows] for rows in rows_by_group(groups)]
    own = {group: find_cut(some) for group, some in enumerate(members) if np.isfinite(some).sum() >= _FEWEST_CELLS}
    split = sorted((cut for cut in own.values() if cut.is_split), key=lambda cut: cut.contrast)
    if not split:
        return [find_cut(values)] * len(members)
    usual = split[len(split) // 2]
    own = {group: cut for group, cut in own.items() if cut.is_split and _is_stain(cut, usual)}
    if len(own) < len(members) and (pooled := find_cut(values)).is_split:
        usual = pooled
    return [own.get(group, usual) for group in range(len(members))]


def _is_stain(cut: Cut, usual: Cut) -> bool:
    """Tell a weaker stain from a split in the background: it is not far weaker, or its background is weak in step."""
    in_step = (
        min(cut.negative, usual.negative) > 0 and 2 * cut.contrast / cut.negative > usual.contrast / usual.negative
    )
    return in_step or cut.contrast * _MOST_DRIFT > usual.contrast
