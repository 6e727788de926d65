"""Distances between the cells of one image."""

import numpy as np
from scipy import sparse
from scipy.spatial import cKDTree

_SPACING_SAMPLE = 20_000


def search_tree(positions: np.ndarray) -> cKDTree:
    """Index positions in the way that is quickest to build."""
    return cKDTree(positions, balanced_tree=False, compact_nodes=False)


def nearest_distances(positions: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Give each cell's distance to the nearest target other than itself, or infinity where there is none."""
    tree = search_tree(positions[is_target])
    distances = np.empty(len(positions))
    distances[~is_target] = tree.query(positions[~is_target])[0]
    distances[is_target] = tree.query(positions[is_target], k=[2])[0][:, 0]
    return distances


def neighbour_links(positions: np.ndarray, n_neighs: int, radius: float | None) -> tuple[np.ndarray, sparse.csr_array]:
    """Link each cell to its `n_neighs` nearest, or else to all within `radius`.

    Returns
    -------
    An order of the cells in which neighbours lie close in memory, and the graph of the cells in that order.
    """
    count = len(positions)
    if count < 2:
        return np.arange(count), sparse.csr_array((count, count))
    order = search_tree(positions).indices
    tree = search_tree(positions[order])
    if radius is not None:
        pairs = tree.query_pairs(radius, output_type="ndarray").astype(np.int32)
        one_way = sparse.csr_array((np.ones(len(pairs), bool), tuple(pairs.T)), (count, count))
        return order, one_way + one_way.T
    n_neighs = min(n_neighs, count - 1)
    near = tree.query(tree.data, n_neighs + 1)[1]
    # Among cells at one spot, a cell need not come first in its own list, or be in it at all.
    is_self = near == np.arange(count)[:, None]
    is_self[:, -1] |= ~is_self.any(axis=1)
    starts = np.arange(count + 1) * n_neighs
    return order, sparse.csr_array((np.ones(starts[-1], bool), near[~is_self], starts), (count, count))


def clearances(positions: np.ndarray, is_hidden: np.ndarray) -> np.ndarray:
    """Give how far around each cell the tissue is known: to the box around all cells, or to a hidden cell."""
    to_edge = np.minimum(positions - positions.min(axis=0), positions.max(axis=0) - positions).min(axis=1)
    if not is_hidden.any():
        return to_edge
    # A hidden area begins somewhat before its first cell, and erring short only costs a little precision.
    margin = 2 * np.nan_to_num(spacing(search_tree(positions)))
    return np.clip(search_tree(positions[is_hidden]).query(positions)[0] - margin, 0, to_edge)


def spacing(tree: cKDTree) -> float:
    """Give the median distance between a cell and its nearest neighbour, or NaN if no two cells are apart."""
    gaps = tree.query(tree.data[:: tree.n // _SPACING_SAMPLE + 1], k=[2])[0]
    gaps = gaps[(gaps > 0) & np.isfinite(gaps)]
    return float(np.median(gaps)) if len(gaps) else np.nan
