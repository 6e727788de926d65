"""Drawn cells with known outlines, and plain ways to compare labels."""

import dask.array as da
import numpy as np
from scipy import ndimage
from skimage.draw import disk
from spatialdata import SpatialData

from sandi_sc._elements.images import add_image


def discs(shape=(160, 200), diameter=16, spacing=1.6, seed=0):
    """Label a jittered grid of discs."""
    rng, labels, step = np.random.default_rng(seed), np.zeros(shape, np.int32), diameter * spacing
    centres = [
        (y, x) for y in np.arange(step, shape[0] - step / 2, step) for x in np.arange(step, shape[1] - step / 2, step)
    ]
    for cell, centre in enumerate(centres, 1):
        labels[disk(centre + rng.uniform(-0.1, 0.1, 2) * diameter, diameter / 2, shape=shape)] = cell
    return labels


def glowing(labels, seed=0):
    """Image labels as a nuclear stain."""
    rng = np.random.default_rng(seed)
    light = np.append(0, rng.uniform(100, 200, labels.max()))[labels]
    return (ndimage.gaussian_filter(light, 0.8) + rng.normal(20, 3, labels.shape)).astype(np.float32)


def one_image(pixels, channels=("DAPI",), key="a"):
    sdata = SpatialData()
    add_image(sdata, key, da.asarray(np.reshape(pixels, (-1, *np.shape(pixels)[-2:]))), channels, pixel_size=None)
    return sdata


def f1(truth, found):
    """Object F1 at IoU > 0.5, cell by cell."""
    true_ids, found_ids = (np.setdiff1d(labels, [0]) for labels in (truth, found))
    matched = 0
    for cell in true_ids:
        ids, common = np.unique(found[truth == cell], return_counts=True)
        best = ids[common.argmax()]
        matched += best > 0 and common.max() > 0.5 * np.count_nonzero((truth == cell) | (found == best))
    return 2 * matched / (len(true_ids) + len(found_ids))


def same_cells(first, second):
    """Tell whether two label images differ only in their ids."""
    pairs = np.unique(first.astype(np.int64) << 32 | second.astype(np.int64))
    return np.array_equal(first > 0, second > 0) and len(pairs) == len(np.unique(first)) == len(np.unique(second))
