"""Adding existing segmentations."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from scipy import ndimage
from spatialdata import SpatialData

from sandi_sc._elements.cells import add_labels
from sandi_sc._elements.images import Image, get_images
from sandi_sc._measurement.painting import painted
from sandi_sc._messages import warn
from sandi_sc._tiles import TILE_SIZE, Job, grid, stream
from sandi_sc.io._file_names import files_by_image, given_by_image
from sandi_sc.io._inform import SEGMENTATION, exports_of_kind
from sandi_sc.io._qupath import CELL_KINDS, GEOJSON_SUFFIXES, check_on_image, is_geojson, read_objects
from sandi_sc.io._rasters import Source, find_files, images_or_masks, is_path, is_raster, open_raster

_LARGEST_BINARY_MASK = 2**29


def add_masks(sdata: SpatialData, source: Source | Mapping[str, Any]) -> None:
    """Add segmentations made elsewhere: images of cell ids on a background of 0, inForm's maps, or QuPath's GeoJSON.

    Parameters
    ----------
    source
        A file, a list of files or a folder, matched to the images by name (`a.tif` or `a_mask.tif` for image `a`);
        or a mapping from image name to a file or an array.

    Returns
    -------
    Writes `labels["<image>_cells"]`, with the ids as they are. Outlines, and the connected areas of a black-and-white
    mask, are numbered from 1. If an image had other cells, its rows leave the table; references are kept for the next
    `quantify`.
    """
    if isinstance(source, Mapping):
        masks = given_by_image(sdata, source)
    else:
        paths = find_files(source, holds_masks, "image files or GeoJSON", _only_masks)
        masks = files_by_image(sdata, paths, "mask")
    images = [image for image in get_images(sdata) if image.key in masks]
    add_labels(sdata, [(image, _checked(masks[image.key], image)) for image in images])


def holds_masks(path: Path) -> bool:
    """Tell whether a folder's file may be a segmentation."""
    return is_raster(path) or is_geojson(path)


def _only_masks(paths: list[Path]) -> list[Path]:
    return exports_of_kind(images_or_masks(paths, masks=True), SEGMENTATION)


def _checked(mask: Any, image: Image) -> Any:
    is_file = is_path(mask)
    if is_file and Path(mask).suffix.lower() in GEOJSON_SUFFIXES:
        return _from_outlines(Path(mask).expanduser(), image)
    title = f"The mask {Path(mask).name}" if is_file else f"The mask of {image.key!r}"
    planes = open_raster(mask, as_labels=True).pixels if is_file else da.asarray(mask, chunks=TILE_SIZE)
    if planes.ndim == 3 and len(planes) > 1:
        raise ValueError(f"{title} has {len(planes)} channels, but must be one plane of cell ids, not a picture.")
    labels = planes[0] if planes.ndim == 3 else planes
    if labels.shape != image.shape:
        raise ValueError(f"{title} has the shape {labels.shape}, but image {image.key!r} has {image.shape}.")
    ranges = np.array(list(stream([Job(_id_range, [(labels, box)]) for box in grid(labels.shape)], "Checking")))
    lowest, highest = ranges[:, 0].min(), ranges[:, 1].max()
    if not lowest > 0 or highest > np.iinfo(np.uint32).max:
        raise ValueError(f"{title} must hold whole numbers from 0 to 4,294,967,295: a cell's id, or 0 for background.")
    if lowest != highest or highest not in (1, 255, 65535):
        return labels
    if labels.size > _LARGEST_BINARY_MASK:
        raise ValueError(f"{title} is black and white. Give each cell an id of its own.")
    numbered, count = ndimage.label(labels.compute())
    if count > 1:
        warn(f"{title} is black and white, so its {count:,} connected areas were numbered as cells.")
    return numbered if count > 1 else labels


def _from_outlines(path: Path, image: Image) -> da.Array:
    areas = read_objects(path).query("is_area")
    if (cells := areas[areas["kind"].isin([*CELL_KINDS, ""])]).empty:
        if (cells := areas[areas["kind"] == "annotation"]).empty:
            raise ValueError(f"{path.name} holds no outlines of cells. For points, use `ss.io.add_points`.")
        warn(
            f"{path.name} has no detections, so its {len(cells):,} annotations were taken for cells. If they are areas "
            "of tissue, use `ss.io.add_regions`."
        )
    check_on_image(polygons := cells["geometry"].to_numpy(), image, path)
    return painted(polygons, np.arange(1, len(cells) + 1), image.shape)


def _id_range(labels: np.ndarray) -> tuple[float, float]:
    """Give the lowest and highest id; the lowest is NaN if any is no whole number."""
    ids = labels[labels != 0]
    if ids.dtype.kind == "f" and not np.array_equal(ids, np.floor(ids)):
        return np.nan, 0
    return (float(ids.min()), float(ids.max())) if ids.size else (np.inf, 0)
