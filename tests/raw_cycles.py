"""Small cycles with known motions, made without the library's own geometry."""

import numpy as np
import tifffile
from scipy import ndimage
from spatialdata import SpatialData
from spatialdata.models import Image2DModel


def scene(seed, shape=(192, 192), cells=90):
    """Textured blobs on black."""
    rng = np.random.default_rng(seed)
    seeds = np.zeros(shape)
    seeds[tuple(rng.integers(0, shape, (cells, 2)).T)] = rng.uniform(0.5, 1.5, cells)
    return 50_000 * ndimage.gaussian_filter(seeds, 3) * np.exp(2 * ndimage.gaussian_filter(rng.normal(size=shape), 1.2))


def displaced(plane, dy=0.0, dx=0.0, angle=0.0):
    """Give the image that a counter-clockwise turn by `angle`, then a move by (dy, dx), puts back on `plane`."""
    back = ndimage.shift(plane, (-dy, -dx), order=3)
    return ndimage.rotate(back, -angle, reshape=False, order=3) if angle else back


def photographed(plane, seed=0):
    return np.clip(plane + np.random.default_rng([1, seed]).normal(100, 5, plane.shape), 0, None).astype(np.uint16)


def as_cycles(images, pyramid=False):
    """Make an object by hand from `{key: {channel: plane}}`, with each image's own camera noise."""
    return SpatialData(
        images={
            key: Image2DModel.parse(
                photographed(np.stack(list(planes.values())), seed),
                dims=("c", "y", "x"),
                c_coords=list(planes),
                scale_factors=[2] if pyramid else None,
            )
            for seed, (key, planes) in enumerate(images.items())
        }
    )


def write_files(folder, names, shape=(8, 8), **options):
    """Write a TIFF for each name, filled with its position in the list."""
    for value, name in enumerate(names):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        tifffile.imwrite(folder / name, np.full(shape, value, np.uint16), photometric="minisblack", **options)
    return folder
