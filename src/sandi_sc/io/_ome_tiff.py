"""Images and masks as pyramidal OME-TIFF files, for viewers such as QuPath and Fiji."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.array as da
import numpy as np
import tifffile
import zarr
from spatialdata import SpatialData

from sandi_sc._elements.cells import CellsKey, find_cells, get_labels, get_shapes
from sandi_sc._elements.images import Image, ImageKey, get_images
from sandi_sc._files import PathLike, replacing
from sandi_sc._measurement.painting import painted
from sandi_sc._tiles import TILE_SIZE, Job, grid, stream

_BUFFER_BYTES = 2**25

Halving = Callable[[np.ndarray], np.ndarray]


def write_images(sdata: SpatialData, folder: PathLike, *, image_key: ImageKey = None) -> None:
    """Write each image as `<folder>/<image>.ome.tif`, with its channel names and pixel size, replacing such a file.

    Of raw cycles, the aligned stacks are written. Each level of the pyramid holds the means of 2 × 2 pixels.
    """
    for image in get_images(sdata, image_key):
        # OME has neither bits, half floats nor 64-bit integers.
        dtype = image.pixels.dtype
        wider = {"bool": np.uint8, "float16": np.float32, "int64": float, "uint64": float}.get(dtype.name, dtype)
        _write(image.pixels.astype(wider), image.channels, image, _means, Path(folder) / f"{image.key}.ome.tif")


def write_masks(
    sdata: SpatialData, folder: PathLike, *, image_key: ImageKey = None, cells_key: CellsKey = None
) -> None:
    """Write each image's cells as `<folder>/<image>_mask.ome.tif`, replacing such a file.

    A cell's pixels hold its `instance_id`, as 32 bits, on the image's grid. `cells_key` is as for `ss.im.quantify`.
    """
    masks = {
        image: _labels(sdata, image, find_cells(sdata, image, cells_key)) for image in get_images(sdata, image_key)
    }
    for image, labels in masks.items():
        _write(labels[None].astype(np.uint32), ["cells"], image, _corners, Path(folder) / f"{image.key}_mask.ome.tif")


def _labels(sdata: SpatialData, image: Image, key: str) -> da.Array:
    if key in sdata.labels:
        return get_labels(sdata, key, image)
    if key in sdata.points:
        raise ValueError(f"The cells of {image.key!r} are points, which have no masks. Run `ss.im.segment` first.")
    shapes = get_shapes(sdata, key, image)
    if shapes.index.dtype.kind not in "iu" or not 0 < shapes.index.min() <= shapes.index.max() < 2**32:
        raise ValueError(f"The ids of {key!r} cannot be a mask's values, which are whole numbers from 1.")
    return painted(shapes.to_numpy(), shapes.index.to_numpy(), image.shape)


def _write(pixels: da.Array, channels: list[str], image: Image, halve: Halving, path: Path) -> None:
    metadata: dict[str, Any] = {"axes": "CYX", "Name": image.key, "Channel": {"Name": channels}}
    if image.pixel_size:
        metadata |= {"PhysicalSizeX": image.pixel_size, "PhysicalSizeY": image.pixel_size}
    n_coarser = max(0, math.ceil(math.log2(max(image.shape) / TILE_SIZE)))
    with (
        replacing(path) as scratch,
        TemporaryDirectory(prefix=".levels-", dir=scratch.parent) as levels,
        tifffile.TiffWriter(scratch, bigtiff=True, ome=True) as writer,
    ):
        for level in range(n_coarser + 1):
            # The next level waits on disk, so that each is computed once and none is held in memory.
            halved = _waiting_level(pixels, Path(levels) / str(level)) if level < n_coarser else None
            writer.write(
                _tiles(pixels, halve, halved, f"Writing {path.name}"),
                shape=pixels.shape,
                dtype=pixels.dtype,
                tile=(TILE_SIZE, TILE_SIZE),
                compression="zlib",
                photometric="minisblack",
                buffersize=_BUFFER_BYTES,
                **({"subfiletype": 1} if level else {"subifds": n_coarser or None, "metadata": metadata}),
            )
            if halved is not None:
                pixels = da.from_zarr(halved)


def _waiting_level(pixels: da.Array, folder: Path) -> Any:
    shape = (len(pixels), *(math.ceil(side / 2) for side in pixels.shape[1:]))
    return zarr.create_array(folder, shape=shape, dtype=pixels.dtype, chunks=(1, TILE_SIZE // 2, TILE_SIZE // 2))


def _tiles(pixels: da.Array, halve: Halving, halved: Any, description: str) -> Iterator[np.ndarray]:
    """Yield tiles in a TIFF's order, and meanwhile fill the next level, if there is one."""
    planes, places = list(pixels), list(product(range(len(pixels)), grid(pixels.shape)))
    jobs = [Job(partial(_with_half, None if halved is None else halve), [(planes[c], box)]) for c, box in places]
    for (channel, box), (tile, half) in zip(places, stream(jobs, description), strict=True):
        if half is not None:
            halved[channel, box.top // 2 : (box.bottom + 1) // 2, box.left // 2 : (box.right + 1) // 2] = half
        yield tile


def _with_half(halve: Halving | None, tile: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    return np.array(tile), None if halve is None else halve(tile)


def _means(tile: np.ndarray) -> np.ndarray:
    even = np.pad(tile, [(0, side % 2) for side in tile.shape], "edge").astype(np.result_type(tile, np.float32))
    means = (even[::2, ::2] + even[::2, 1::2] + even[1::2, ::2] + even[1::2, 1::2]) / 4
    return (means if tile.dtype.kind == "f" else means.round()).astype(tile.dtype)


def _corners(tile: np.ndarray) -> np.ndarray:
    return tile[::2, ::2].copy()
