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
    """Standardise, within each group, the arcsinh of the signal above background.

    That keeps bright cells of one type from spreading further than dim types lie apart.
    """
    result = np.empty(values.shape, np.float32)
    for group in np.unique(groups):
        result[groups == group] = zscores(np.column_stack([_compressed(own) for own in values[groups == group].T]))
    return np.clip(result, -_LARGEST_Z, _LARGEST_Z)


def _compressed(values: np.ndarray) -> np.ndarray:
    if not (is_known := np.isfinite(values)).any():
        return values
    floor, top = np.percentile(values[is_known], [2, 99])
    return np.arcsinh(np.maximum(values - floor, 0) / ((top - floor) / 4 or 1))
