"""OME-Zarr images: the `multiscales` of NGFF 0.1 to 0.5, alone or as bioformats2raw's series."""

import math
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import zarr

from sandi_sc._tiles import TILE_SIZE
from sandi_sc.io._raster import MICRONS, PlaneChoice, Raster, check_size, named_channels, square_side
from sandi_sc.io._tiff import MOST_CHUNKS

_KINDS = {"time": "T", "channel": "C"}


def is_zarr(path: Path) -> bool:
    """Tell whether a folder is a zarr store."""
    return (path / "zarr.json").is_file() or (path / ".zgroup").is_file()


def is_ome_zarr(path: Path) -> bool:
    """Tell whether a folder is an OME-Zarr image, rather than a SpatialData store, say."""
    return is_zarr(path) and bool({"multiscales", "bioformats2raw.layout"} & set(_described(_group(path))))


def open_ome_zarr(path: Path, planes: PlaneChoice) -> dict[str, Raster]:
    """Open a store's image, or each of its series by number."""
    root = _group(path)
    if "spatialdata_attrs" in root.attrs and "multiscales" not in _described(root):
        raise ValueError("it is a SpatialData store; open it with `ss.io.read`")
    if not isinstance(root, zarr.Group):
        raise ValueError("it is a bare array; give the folder that has its `multiscales`")
    groups = {"": root} if "multiscales" in _described(root) else dict(sorted(root.groups()))
    images = {name: group for name, group in groups.items() if "multiscales" in _described(group)}
    if not images:
        raise ValueError("it has no `multiscales`; of a plate, give the folder of one field")
    rasters = {name: _open_image(group, planes, path.name) for name, group in images.items()}
    return rasters if len(rasters) > 1 else {"": next(iter(rasters.values()))}


def _group(path: Path) -> Any:
    try:
        return zarr.open(path, mode="r")
    except ValueError as error:
        raise ValueError(f"The description of the zarr store {path} is damaged: {error}") from error


def _described(group: Any) -> dict[str, Any]:
    return {**group.attrs, **group.attrs.get("ome", {})}


def _open_image(group: Any, planes: PlaneChoice, name: str) -> Raster:
    described = _described(group)
    pyramid = described["multiscales"][0]
    axes: list[Any] = [{"name": axis} if isinstance(axis, str) else axis for axis in pyramid.get("axes", "tczyx")]
    letters = "".join(_KINDS.get(axis.get("type"), axis["name"][0].upper()) for axis in axes)
    if not letters.endswith("YX"):
        raise ValueError(f"its axes are {letters}, but must end in y and x")
    levels = planes.flatten([_lazy(group[own["path"]], letters) for own in pyramid["datasets"]], letters[:-2], name)
    steps = [step for own in (pyramid["datasets"][0], pyramid) for step in own.get("coordinateTransformations", [])]
    scales = [step["scale"] for step in steps if step["type"] == "scale"]
    sides = [
        math.prod(scale[index] for scale in scales) * MICRONS.get(str(axes[index].get("unit")).lower(), 0)
        for index in ((-1, -2) if scales else ())
    ]
    labels = [channel.get("label") for channel in described.get("omero", {}).get("channels", [])]
    names = named_channels([None if label is None else str(label) for label in labels], len(levels[0]))
    return Raster(levels[0], names, square_side(sides, name), levels[1:])


def _lazy(array: Any, axes: str) -> da.Array:
    height, width = array.shape[-2:]
    check_size(height, width, array.shape[axes.index("C")] if "C" in axes else 1)
    chunks = (*array.chunks[:-2], *(size * max(1, TILE_SIZE // size) for size in array.chunks[-2:]))
    if math.prod(math.ceil(size / chunk) for size, chunk in zip(array.shape, chunks, strict=True)) > MOST_CHUNKS:
        raise ValueError(f"it claims the shape {array.shape}, more than can be read")
    return da.from_array(_Chunks(array), chunks, name=False, fancy=False, meta=np.empty((0,) * array.ndim, array.dtype))


class _Chunks:
    """A zarr array whose codecs' errors name it."""

    def __init__(self, array: Any) -> None:
        self.array, self.shape, self.dtype, self.ndim = array, array.shape, array.dtype, array.ndim

    def __getitem__(self, index: Any) -> np.ndarray:
        try:
            return self.array[index]
        except (RuntimeError, ValueError, EOFError) as error:
            raise ValueError(f"{self.array.store_path} is damaged or truncated: {error}") from error
