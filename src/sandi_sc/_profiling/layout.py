"""A two-dimensional map of cells by UMAP (McInnes, Healy and Melville 2018, arXiv:1802.03426).

umap-learn compiles for half a minute after an install, and again for seconds in each process; this is one cached loop.
"""

import numba
import numpy as np
from scipy.sparse import csr_array
from sklearn.neighbors import NearestNeighbors

# Points d apart on the map are linked with the chance 1 / (1 + A d^2B): the fit for a `min_dist` of 0.1.
_A, _B = 1.577, 0.895
_EPOCHS = 400
_PUSHES = 5
_LONGEST_STEP = 4.0
_SMOOTHING_STEPS = 30
# The forces are looked up by the leading bits of the squared distance, as a power would take most of the time.
_DROPPED_BITS = 17


def neighbour_graph(features: np.ndarray, n_neighbors: int) -> csr_array:
    """Link each cell to its nearest ones, with a symmetric weight up to 1. The cell itself counts as a neighbour."""
    count = len(features)
    others = min(n_neighbors, count) - 1
    distances, near = NearestNeighbors(n_neighbors=others, algorithm="brute").fit(features).kneighbors()
    # Copies of a cell do not set its scale.
    nearest = np.where(distances > 0, distances, distances[:, -1:]).min(axis=1, keepdims=True)
    beyond = np.maximum(distances - nearest, 0)
    # Bisect for each cell's scale, at which its weights add up to log2(n_neighbors).
    high = np.maximum(10 * beyond[:, -1:], 1e-12)
    low = np.minimum(1e-3 * distances.mean(axis=1, keepdims=True), high)
    for _ in range(24):
        weights = np.exp(-beyond / (scale := (low + high) / 2))
        is_wide = weights.sum(axis=1, keepdims=True) > np.log2(others + 1)
        low, high = np.where(is_wide, low, scale), np.where(is_wide, scale, high)
    one_way = csr_array((weights.ravel(), near.ravel(), np.arange(count + 1) * others), (count, count))
    return one_way + one_way.T - one_way * one_way.T


def lay_out(features: np.ndarray, graph: csr_array, generator: np.random.Generator) -> np.ndarray:
    """Give each cell a position, so that the cells that `graph` links lie together."""
    positions = _start(features, graph, generator)
    links = graph.tocoo()
    heads, tails, weights = links.row.astype(np.int32), links.col.astype(np.int32), links.data
    pull, push = _forces()
    for epoch in range(_EPOCHS):
        # A link of weight 1/n has its turn in every nth epoch.
        due = np.flatnonzero(np.floor((epoch + 1) * weights) > np.floor(epoch * weights))
        strangers = generator.integers(len(positions), size=(len(due), _PUSHES), dtype=np.int32)
        _descend(positions, heads[due], tails[due], strangers, pull, push, np.float32(1 - epoch / _EPOCHS))
    return positions


def _start(features: np.ndarray, graph: csr_array, generator: np.random.Generator) -> np.ndarray:
    """Smooth the first two principal components along the graph.

    That tends towards the spectral layout, and also places groups that have no link to each other.
    """
    centred = features - features.mean(axis=0, dtype=np.float64)
    axes = np.linalg.eigh(centred.T @ centred).eigenvectors
    positions = centred @ axes.take([-1, -2], axis=1, mode="wrap")
    degrees = graph.sum(axis=1)[:, None]
    for _ in range(_SMOOTHING_STEPS):
        positions = graph @ positions / degrees
    positions = 10 * (positions - positions.min(axis=0)) / np.maximum(np.ptp(positions, axis=0), 1e-12)
    return (positions + generator.normal(0, 1e-3, positions.shape)).astype(np.float32)


def _forces() -> np.ndarray:
    """Tabulate attraction and repulsion, as multiples of the offset between two cells."""
    bits = np.arange(2 ** (31 - _DROPPED_BITS)) << _DROPPED_BITS
    squared = (
        np.clip(bits, *np.array([1e-12, 1e12], np.float32).view(np.int32))
        .astype(np.int32)
        .view(np.float32)
        .astype(float)
    )
    pull, push = -2 * _A * _B * squared ** (_B - 1), 2 * _B / (0.001 + squared)
    return (np.stack([pull, push]) / (1 + _A * squared**_B)).astype(np.float32)


@numba.njit(cache=True, nogil=True)
def _descend(
    positions: np.ndarray,
    heads: np.ndarray,
    tails: np.ndarray,
    strangers: np.ndarray,
    pull: np.ndarray,
    push: np.ndarray,
    rate: np.float32,
) -> None:
    """Draw the ends of each link together, and push its head away from some random cells."""
    limit = np.float32(_LONGEST_STEP)
    for link in range(len(heads)):
        head, tail = heads[link], tails[link]
        x, y = positions[head, 0], positions[head, 1]
        dx, dy = x - positions[tail, 0], y - positions[tail, 1]
        force = pull[np.float32(dx * dx + dy * dy).view(np.int32) >> _DROPPED_BITS]
        dx, dy = rate * force * dx, rate * force * dy
        positions[tail, 0] -= dx
        positions[tail, 1] -= dy
        x, y = x + dx, y + dy
        shift_x = shift_y = np.float32(0)
        for turn in range(_PUSHES):
            other = strangers[link, turn]
            if other != head:
                dx, dy = x - positions[other, 0], y - positions[other, 1]
                force = push[np.float32(dx * dx + dy * dy).view(np.int32) >> _DROPPED_BITS]
                shift_x += min(max(force * dx, -limit), limit)
                shift_y += min(max(force * dy, -limit), limit)
        positions[head, 0], positions[head, 1] = x + rate * shift_x, y + rate * shift_y
