"""Linear maps that centre a block of features, even out its variances and give it a set spread."""

import numpy as np

_PART = 8192


def fit_projection(features: np.ndarray, whitening: float, width: int | None = None, spread: float = 1.0) -> np.ndarray:
    """Give a matrix whose last row is the offset.

    `whitening` goes from 0 (none) to 1 (all directions get equal variance). With a `width`, that many principal
    components are kept; without, each column still stands for its own feature. `spread` is the total variance.
    """
    mean = features.mean(axis=0, dtype=np.float64)
    centred = features - mean
    variances, axes = np.linalg.eigh(centred.T @ centred / len(features))
    variances, axes = np.maximum(variances[::-1][:width], 0), axes[:, ::-1][:, :width]
    gains = (variances + 0.005 * variances[0] + 1e-12) ** (-whitening / 2)
    matrix = axes * gains * np.sqrt(spread / max((variances * gains**2).sum(), 1e-12))
    if width is None:
        matrix = matrix @ axes.T
    return np.vstack([matrix, -mean @ matrix]).astype(np.float32)


def project(features: np.ndarray, projection: np.ndarray) -> np.ndarray:
    """Apply a projection."""
    return features @ projection[:-1] + projection[-1]


def in_parts(n_rows: int) -> list[slice]:
    """Split rows so that arithmetic on each part needs little memory, and stays in the processor's cache."""
    return [slice(start, start + _PART) for start in range(0, n_rows, _PART)]
