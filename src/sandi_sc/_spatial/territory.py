"""How much tissue each cell stands for."""

import numpy as np
from scipy import ndimage

from sandi_sc._spatial.distances import search_tree, spacing

# In spacings between neighbours. Cells scattered at random leave next to no empty circle of this radius.
_GAP_RADIUS = 4
_MOST_SAMPLES = 2**22


def territories(positions: np.ndarray) -> np.ndarray:
    """Give the area of tissue that is nearer to each cell of an image than to any other; NaN if there is no telling.

    Tissue is the box around the cells, less the lumens and glass that an empty circle can sweep. Areas are counted on
    a grid, so only their sums over many cells are precise.
    """
    tree = search_tree(positions)
    gap, size = spacing(tree), np.ptp(positions, axis=0) if len(positions) else np.zeros(2)
    if np.isnan(gap) or not size.all():
        return np.full(len(positions), np.nan)
    shape = np.ceil(size / max(gap / 2, np.sqrt(size.prod() / _MOST_SAMPLES))).astype(int)
    step, radius = size / shape, _GAP_RADIUS * gap
    samples = positions.min(axis=0) + (np.indices(shape.tolist()).reshape(2, -1).T + 0.5) * step
    distance, nearest = tree.query(samples, distance_upper_bound=radius)
    is_tissue = np.isfinite(distance).reshape(shape)
    if not is_tissue.all():
        # The circles stop at the cells' rims, half a spacing from their centres.
        is_tissue = ndimage.distance_transform_edt(is_tissue, step) > radius - gap / 2
    return np.bincount(nearest[is_tissue.ravel()], minlength=len(positions)) * step.prod()
