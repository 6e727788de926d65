"""Adding existing segmentations."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
from scipy import ndimage
from spatialdata import SpatialData

from sandi_sc._elements.cells import add_labels
from sandi_sc._elements.images import Image, get_image, image_keys, match_images
from sandi_sc._messages import listing, warn
from sandi_sc._tiles import TILE_SIZE, Job, grid, stream
from sandi_sc.io._images import file_names
from sandi_sc.io._rasters import Source, find_rasters, open_raster

_WORDS = r"(cp_masks|masks?|labels?|seg|segmentation|cells?|nuclei|whole_cell)"
_DECORATION = re.compile(rf"^{_WORDS}[_.\- ]|([_.\- ]{_WORDS})+$", re.IGNORECASE)
_LARGEST_BINARY_MASK = 2**29


def add_masks(sdata: SpatialData, source: Source | Mapping[str, Any]) -> None:
    """Add segmentations made elsewhere, in which each cell's pixels hold its id and the background 0.

    Parameters
    ----------
    source
        A file, a list of files or a folder, matched to the images by name (`a.tif` or `a_mask.tif` for image `a`);
        or a mapping from image name to a file or an array.

    Returns
    -------
    Writes `labels["<image>_cells"]`, with the ids as they are. The connected areas of a black-and-white mask are
    numbered. If an image had other cells, its rows leave the table; references are kept for the next `quantify`.
    """
    keys = image_keys(sdata)
    if isinstance(source, Mapping):
        matched = match_images(sdata, source, keys)
        if unknown := [name for name in source if name not in matched]:
            raise KeyError(f"There is no image {listing(unknown)}; the images are {listing(keys)}.")
        masks = {key: source[name] for name, key in matched.items()}
    else:
        masks = _match_files(sdata, find_rasters(source), keys)
    images = [get_image(sdata, key) for key in keys if key in masks]
    add_labels(sdata, [(image, _checked(masks[image.key], image)) for image in images])


def _match_files(sdata: SpatialData, paths: Sequence[Path], keys: Sequence[str]) -> dict[str, Path]:
    if len(paths) == len(keys) == 1:
        return {keys[0]: paths[0]}
    masks: dict[str, Path] = {}
    for path, (name, stem, *_) in zip(paths, [[*names, names[0]] for names in file_names(paths)], strict=True):
        guesses = [name, _DECORATION.sub("", name), f"{path.parent.name}_{_DECORATION.sub('', stem)}"]
        key = next((key for guess in guesses for key in match_images(sdata, [guess], keys).values()), None)
        if key in masks:
            raise ValueError(f"Both {masks[key]} and {path} could be the mask of image {key!r}. List the files to use.")
        if key is not None:
            masks[key] = path
    if spare := [path.name for path in paths if path not in masks.values()]:
        if bare := [key for key in keys if key not in masks]:
            raise ValueError(
                f"The masks {listing(spare)} match no image by name, and the images {listing(bare)} got none. Rename "
                "the files, or give a mapping from image to file."
            )
        warn(f"The masks {listing(spare)} match no image, and were left out.")
    return masks


def _checked(mask: Any, image: Image) -> Any:
    is_file = isinstance(mask, str) or hasattr(mask, "__fspath__")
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


def _id_range(labels: np.ndarray) -> tuple[float, float]:
    """Give the lowest and highest id; the lowest is NaN if any is no whole number."""
    ids = labels[labels != 0]
    if ids.dtype.kind == "f" and not np.array_equal(ids, np.floor(ids)):
        return np.nan, 0
    return (float(ids.min()), float(ids.max())) if ids.size else (np.inf, 0)
