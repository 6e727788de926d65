"""How often two types are neighbours, against shuffled labels."""

import numpy as np
from scipy import sparse


def join_counts(graph: sparse.spmatrix, types: np.ndarray, n_types: int) -> np.ndarray:
    """Count one image's edges from each type to each type.

    Returns
    -------
    `(3, n_types, n_types)`: the count, and its exact mean and variance over all permutations of `types`. Each adds up
    over images.
    """
    entries = sparse.coo_matrix(graph)
    is_edge = (entries.row != entries.col) & (entries.data != 0)
    source, target, n = entries.row[is_edge], entries.col[is_edge], len(types)
    pairs = types[source].astype(np.int64) * n_types + types[target]
    count = np.bincount(pairs, minlength=n_types**2).reshape(n_types, n_types)
    edges = sparse.csr_matrix((np.ones(len(source), bool), (source, target)), shape=(n, n))
    outward, inward = (np.bincount(ends, minlength=n).astype(float) for ends in (source, target))

    # The square of a count is a sum over pairs of edges, which can share their cells in these ways.
    same = float(len(source))
    opposed = float(edges.multiply(edges.T).count_nonzero())
    one_source, one_target = outward @ (outward - 1), inward @ (inward - 1)
    chained = 2 * (outward @ inward - opposed)
    apart = same**2 - same - opposed - one_source - one_target - chained
    sizes = np.bincount(types, minlength=n_types).astype(float)
    alike = np.eye(n_types)

    def chance(sources: int, targets: int) -> np.ndarray:
        """Give the chance that so many distinct cells have the row's type, and so many the column's."""
        ways = _falling(sizes[:, None], sources) * _falling(sizes - sources * alike, targets)
        return ways / max(float(_falling(np.array(float(n)), sources + targets)), 1)

    mean = same * chance(1, 1)
    square = (
        (same + opposed * alike) * chance(1, 1)
        + (one_source + chained * alike) * chance(1, 2)
        + one_target * chance(2, 1)
        + apart * chance(2, 2)
    )
    variance = square - mean**2
    return np.stack([count, mean, np.where(variance > 1e-14 * square, variance, 0)])


def z_scores(counts: np.ndarray) -> np.ndarray:
    """Standardise the result of `join_counts`; NaN where shuffling changes nothing, as for an absent type."""
    count, mean, variance = counts
    return np.divide(count - mean, np.sqrt(variance), out=np.full_like(mean, np.nan), where=variance > 0)


def _falling(values: np.ndarray, terms: int) -> np.ndarray:
    return np.prod([np.maximum(values - term, 0) for term in range(terms)], axis=0)
