"""Putting markers on a common scale."""

import numpy as np

# Debris would otherwise be further from every cell than any two types are from each other.
_LARGEST_Z = 6


def zscores(values: np.ndarray) -> np.ndarray:
    """Standardise each column. NaN stays NaN, and a constant becomes 0."""
    known = np.ma.masked_invalid(values.astype(np.float64))
    spread = np.where(known.ptp(axis=0).filled(0) > 0, known.std(axis=0).filled(1), 1)
    return ((known - known.mean(axis=0)) / spread).filled(np.nan).astype(np.float32)


def for_clustering(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Standardise, within each group, the square root of the signal above background.

    The root keeps bright cells of one type from spreading further than dim types lie apart.
    """
    result = np.empty(values.shape, np.float32)
    for group in np.unique(groups):
        some = values[groups == group]
        floor = [np.percentile(own[np.isfinite(own)], 2) if np.isfinite(own).any() else 0 for own in some.T]
        result[groups == group] = zscores(np.sqrt(np.maximum(some - floor, 0)))
    return np.clip(result, -_LARGEST_Z, _LARGEST_Z)
