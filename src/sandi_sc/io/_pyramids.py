"""Keeping a file's coarser levels, from which viewers draw a whole slide."""

from collections.abc import Sequence

import dask.array as da
from spatialdata.transformations import get_transformation, set_transformation
from spatialdata.transformations._utils import compute_coordinates
from xarray import DataArray, Dataset, DataTree


def with_levels(image: DataArray, coarser: Sequence[da.Array]) -> DataTree:
    """Make a multiscale image from a parsed one and its coarser `(c, y, x)` levels, computing nothing."""
    arrays = [DataArray(level, {"c": image.coords["c"].values}, image.dims) for level in (image.data, *coarser)]
    tree = DataTree.from_dict({f"scale{index}": Dataset({"image": array}) for index, array in enumerate(arrays)})
    set_transformation(tree, dict(get_transformation(image, get_all=True)), set_all=True)
    return compute_coordinates(tree)
