"""Putting markers on a common scale."""

import numpy as np


def zscores(values: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
    """Standardise each column, over all rows or within each group. NaN stays NaN, and a constant becomes 0."""
    result = np.empty(values.shape, np.float32)
    for rows in [slice(None)] if groups is None else [groups == group for group in np.unique(groups)]:
        some = np.ma.masked_invalid(values[rows].astype(np.float64))
        spread = some.std(axis=0).filled(0)
        result[rows] = ((some - some.mean(axis=0)) / np.where(some.ptp(axis=0).filled(0) > 0, spread, 1)).filled(np.nan)
    return result
