"""Density clusters on a two-dimensional map."""

import numpy as np
from hdbscan import HDBSCAN
from sklearn.neighbors import NearestNeighbors

NOISE = -1
_VOTERS = 7


def find_clusters(positions: np.ndarray, min_size: int) -> np.ndarray:
    """Give HDBSCAN's clusters, numbered from 0, the largest first; the rest is `NOISE`."""
    if len(positions) < 2 * min_size:
        return np.full(len(positions), NOISE)
    labels = HDBSCAN(min_size, min_samples=min(min_size, 15), core_dist_n_jobs=1).fit_predict(
        positions.astype(np.float64)
    )
    ranks = np.argsort(np.argsort(-np.bincount(labels[labels != NOISE]), kind="stable"))
    return np.append(ranks, NOISE)[labels]


def follow_neighbours(
    features: np.ndarray, known: np.ndarray, positions: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Place further cells by the `known` ones most like them, on the columns that each has (those not NaN).

    Returns
    -------
    Each cell's position, among those neighbours that are in its cluster, and that cluster.
    """
    near = np.empty((len(features), min(_VOTERS, len(known))), np.int64)
    packed = np.packbits(np.isfinite(features), axis=1)
    _, firsts, kinds = np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_index=True, return_inverse=True)
    for kind, first in enumerate(firsts):
        columns = np.isfinite(features[first])
        index = NearestNeighbors(n_neighbors=near.shape[1], algorithm="brute").fit(known[:, columns])
        near[kinds == kind] = index.kneighbors(features[kinds == kind][:, columns], return_distance=False)
    votes = labels[near]
    chosen = np.take_along_axis(votes, (votes[:, :, None] == votes[:, None]).sum(axis=2).argmax(axis=1)[:, None], 1)
    agree = (votes == chosen)[:, :, None]
    return (positions[near] * agree).sum(axis=1) / agree.sum(axis=1), chosen[:, 0]
