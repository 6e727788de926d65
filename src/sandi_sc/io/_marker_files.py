"""A folder with one file a marker, as one image."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import dask.array as da
import numpy as np

from sandi_sc._messages import listing
from sandi_sc._segmentation.channels import nuclear_channels
from sandi_sc.io._raster import Raster
from sandi_sc.io._rasters import stem_of


def marker_names(paths: Sequence[Path]) -> list[str]:
    """Give the files' names without the words that all of them start or end with."""
    words = [re.split(r"([_ ]+)", stem_of(path)) for path in paths]
    start = len(os.path.commonprefix(words))
    end = len(os.path.commonprefix([own[start:][::-1] for own in words]))
    names = ["".join(own[start : len(own) - end]).strip("_ ") for own in words]
    return names if all(names) else [stem_of(path) for path in paths]


def look_like_markers(paths: Sequence[Path], rasters: Sequence[Raster]) -> bool:
    """Tell whether these are single planes of one size, of which some but not all are named as a nuclear stain."""
    if {raster.pixels.shape for raster in rasters} != {(1, *rasters[0].pixels.shape[1:])}:
        return False
    names = marker_names(paths)
    # Where last words repeat, as in a_DAPI, a_CD3, b_DAPI and b_CD3, the folder holds several fields.
    is_one_field = len({re.split(r"[_ .-]", name)[-1].lower() for name in names}) == len(names)
    # H3 is more often a core or a well than the histone.
    stains = [name for name in nuclear_channels(names) if not re.search(r"(?<![a-z])h3", name, re.IGNORECASE)]
    return is_one_field and 0 < len(stains) < len(names)


def stacked(paths: Sequence[Path], rasters: Sequence[Raster]) -> Raster:
    """Stack one plane from each file."""
    for path, raster in zip(paths, rasters, strict=True):
        if raster.pixels.shape != (1, *rasters[0].pixels.shape[1:]):
            raise ValueError(
                f"With one file a marker, each must be one plane of one size, but {path} has the shape "
                f"{raster.pixels.shape} and {paths[0].name} {rasters[0].pixels.shape}."
            )
    sizes = {raster.pixel_size: path.name for path, raster in zip(paths, rasters, strict=True) if raster.pixel_size}
    size = next(iter(sizes), None)
    if not np.allclose(list(sizes), size or 0, rtol=1e-3):
        raise ValueError(f"The files {listing(sizes.values())} of {paths[0].parent} differ in pixel size.")
    levels = zip(*([raster.pixels, *raster.coarser] for raster in rasters), strict=False)
    pixels, *coarser = [da.concatenate(planes) for planes in levels if len({plane.shape for plane in planes}) == 1]
    return Raster(pixels, marker_names(paths), size, coarser)
