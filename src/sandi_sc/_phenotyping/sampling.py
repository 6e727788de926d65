"""A subset of cells in which rare kinds are as well represented as they can be."""

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import pairwise_distances_argmin

_GROUPS = 64
_MOST_SEARCHED = 50_000


def diverse_subset(features: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Give `count` rows, in order: equally many from each group of similar cells, or all of a small group."""
    if len(features) <= count:
        return np.arange(len(features))
    searched = features[rng.permutation(len(features))[:_MOST_SEARCHED]]
    # Seeds favour outlying cells; moving them to their groups' means would lose the rare kinds again.
    seeds, _ = kmeans_plusplus(searched, min(_GROUPS, count), random_state=int(rng.integers(2**31)))
    shuffled = rng.permutation(len(features))
    groups = pairwise_distances_argmin(features, seeds)[shuffled]
    order = np.argsort(groups, kind="stable")
    rank = np.arange(len(order)) - np.searchsorted(groups[order], groups[order])
    return np.sort(shuffled[order[np.argsort(rank, kind="stable")[:count]]])
