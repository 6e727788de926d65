"""Distances between the cells of one image."""

import numpy as np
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
