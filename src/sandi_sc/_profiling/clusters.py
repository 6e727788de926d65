"""Density clusters on a two-dimensional map."""

from collections.abc import Iterator

import numpy as np
from hdbscan import HDBSCAN
from scipy.sparse import csr_array
from sklearn.neighbors import NearestNeighbors

from sandi_sc._profiling.groups import rows_by_group

NOISE = -1
_VOTERS = 7
_CELLS_A_LANDMARK = 100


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
    features: np.ndarray, known: np.ndarray, graph: csr_array, positions: np.ndarray, labels: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Place further cells by the `known` ones most like them, on the columns that each has (those not NaN).

    Returns
    -------
    Each cell's position, among those neighbours that are in its cluster, and that cluster.
    """
    placed, chosen = np.empty((len(features), 2), np.float32), np.empty(len(features), labels.dtype)
    is_measured = np.isfinite(features)
    packed = np.packbits(is_measured, axis=1)
    for alike in rows_by_group(np.unique(packed.view(f"V{packed.shape[1]}").ravel(), return_inverse=True)[1]):
        columns = is_measured[alike[0]]
        for rows, near in _neighbours(features[alike][:, columns], known[:, columns], graph):
            votes = labels[near]
            winner = np.take_along_axis(votes, (votes[:, :, None] == votes[:, None]).sum(2).argmax(1)[:, None], 1)
            agree = (votes == winner)[:, :, None]
            placed[alike[rows]] = (positions[near] * agree).sum(axis=1) / agree.sum(axis=1)
            chosen[alike[rows]] = winner[:, 0]
    return placed, chosen


def _neighbours(features: np.ndarray, known: np.ndarray, graph: csr_array) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Give batches of rows, and the known cells nearest to each.

    Many cells are first sorted by their nearest landmark. Each is then compared only with the known cells of that
    landmark, and with those that `graph` links to them.
    """
    if len(features) <= len(known):
        yield np.arange(len(features)), _nearest(features, known, _VOTERS)
        return
    landmarks = np.arange(0, len(known), _CELLS_A_LANDMARK)
    homes, known_homes = (_nearest(cells, known[landmarks], 1)[:, 0] for cells in (features, known))
    for home, rows in enumerate(rows_by_group(homes)):
        if len(rows):
            members = np.append(np.flatnonzero(known_homes == home), landmarks[home])
            candidates = np.union1d(members, graph[members].indices)
            yield rows, candidates[_nearest(features[rows], known[candidates], _VOTERS)]


def _nearest(features: np.ndarray, known: np.ndarray, count: int) -> np.ndarray:
    index = NearestNeighbors(n_neighbors=min(count, len(known)), algorithm="brute").fit(np.ascontiguousarray(known))
    return index.kneighbors(np.ascontiguousarray(features), return_distance=False)
