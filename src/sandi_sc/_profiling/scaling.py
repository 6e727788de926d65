"""Putting markers on a common scale."""

import numpy as np

from sandi_sc._profiling.groups import rows_by_group

# Debris would otherwise be further from every cell than any two types are from each other.
_LARGEST_Z = 6


def zscores(values: np.ndarray, counted: np.ndarray | slice = slice(None)) -> np.ndarray:
    """Standardise each column by its `counted` rows. NaN stays NaN, and a constant becomes 0."""
    return np.column_stack([_standardised(own, own[counted]) for own in values.T])


def for_clustering(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Standardise, within each group (numbered from 0), the arcsinh of the signal above background.

    That keeps bright cells of one type from spreading further than dim types lie apart.
    """
    result = np.empty(values.shape, np.float32)
    for rows in rows_by_group(groups):
        for column, own in enumerate(values.T):
            compressed = _compressed(own[rows])
            result[rows, column] = _standardised(compressed, compressed).clip(-_LARGEST_Z, _LARGEST_Z)
    return result


def _standardised(values: np.ndarray, sample: np.ndarray) -> np.ndarray:
    if not len(sample := sample[np.isfinite(sample)].astype(np.float64)):
        return np.full(len(values), np.nan, np.float32)
    scores = (values - sample.mean()) / (sample.std() if np.ptp(sample) else 1)
    return np.where(np.isfinite(values), scores, np.nan).astype(np.float32)


def _compressed(values: np.ndarray) -> np.ndarray:
    if not (is_known := np.isfinite(values)).any():
        return values
    floor, top = np.percentile(values[is_known], [2, 99])
    return np.arcsinh(np.maximum(values - floor, 0) / ((top - floor) / 4 or 1))
