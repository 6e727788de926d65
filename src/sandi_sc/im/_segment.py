"""Finding the cells of each image."""

import numbers
from collections.abc import Callable
from functools import partial

import dask.array as da
import numpy as np
from spatialdata import SpatialData

from sandi_sc._elements.cells import add_labels
from sandi_sc._elements.images import ImageKey, get_images
from sandi_sc._elements.notes import keys_with_role, set_notes
from sandi_sc._files import PathLike
from sandi_sc._messages import listing, warn
from sandi_sc._nn.device import resolve_device
from sandi_sc._segmentation.field import Field
from sandi_sc._segmentation.prediction import DIAMETER_RANGE
from sandi_sc._segmentation.segmentation import (
    LabelFunction,
    Segmentation,
    segment_with_function,
    segment_with_network,
)
from sandi_sc._segmentation.segmenter import Segmenter
from sandi_sc._tiles import TILE_SIZE
from sandi_sc.im._segmenter_input import Channels, as_segmenter, choose_stains, open_fields


def segment(
    sdata: SpatialData,
    nucleus: Channels = None,
    membrane: Channels = None,
    positive_only: bool = False,
    diameter: float | None = None,
    model: Segmenter | PathLike | LabelFunction | None = None,
    *,
    image_key: ImageKey = None,
    brightfield: bool | None = None,
    device: str = "auto",
) -> None:
    """Outline every cell, tile by tile, with a U-Net whose weights come with the package.

    Parameters
    ----------
    sdata
        The object with the images.
    nucleus
        The channel, or channels, that show nuclei. By default the first one named like a nuclear stain (DAPI,
        Hoechst, DNA1, H3...), or the only one. RGB brightfield needs none.
    membrane
        Membrane or cytoplasm channels. With them the outlines are of whole cells, without them of nuclei.
    positive_only
        Keep only the cells that carry a `membrane` marker, such as the immune cells for `"CD45"`.
    diameter
        The typical width in pixels of what is outlined. By default it is estimated for each image.
    model
        A segmenter from `train_segmenter`, or its file. Or any function from a float32 tile `(c, y, x)` to integer
        labels `(y, x)`. The tile holds the nucleus and, if given, the membrane, with background at 0 and bright cells
        near 1; or red, green and blue from 0 to 1.
    image_key
        The images to segment; by default all but raw cycles.
    brightfield
        Whether an image of three channels shows stains on a light ground. By default its pixels tell.
    device
        `"auto"`, `"cpu"`, `"cuda"` or `"mps"`.

    Returns
    -------
    Nothing. Writes for each image:

    - `labels["<image>_cells"]`: uint32 ids from 1, inside the image's overlap labels if it has them. Earlier cells,
      and their rows in the table, are replaced.
    - `attrs["sandi"]["elements"]["<image>_cells"]["segmentation"]`: the channels and the diameter that were used.
    """
    images = get_images(sdata, image_key)
    if positive_only and membrane is None:
        raise ValueError("`positive_only` keeps the cells that carry a marker; name that marker with `membrane`.")
    find = _finder(model, _checked_diameter(diameter), positive_only, device)
    chosen = [choose_stains(image, nucleus, membrane, brightfield) for image in images]
    opened = open_fields(sdata, images, chosen)
    fields = {
        index: field
        for index, (field, stains) in enumerate(opened)
        if field is not None and (stains.membrane or not positive_only)
    }
    found = dict(zip(fields, find(list(fields.values())), strict=True))
    results = [
        found.get(index) or Segmentation(da.zeros(image.shape, np.uint32, chunks=TILE_SIZE), 0, None)
        for index, image in enumerate(images)
    ]
    if empty := [image.key for image, result in zip(images, results, strict=True) if not result.cells]:
        warn(f"No cells were found in {listing(empty)}.")
    add_labels(sdata, [(image, result.labels) for image, result in zip(images, results, strict=True)])
    for image, (_, stains), result in zip(images, opened, results, strict=True):
        key = next(key for key in keys_with_role(sdata, "cells", image.key) if key in sdata.labels)
        record = {
            "nucleus": stains.nucleus,
            "membrane": stains.membrane,
            "brightfield": stains.brightfield,
            "positive_only": bool(positive_only),
            "diameter": result.diameter,
            "model": "shipped" if model is None else getattr(model, "__name__", str(model)),
        }
        set_notes(sdata, key, segmentation=record)


def _checked_diameter(diameter: object) -> float | None:
    if diameter is None:
        return None
    smallest, largest = DIAMETER_RANGE
    if not isinstance(diameter, numbers.Real) or not smallest <= float(diameter) <= largest:
        raise ValueError(f"`diameter` is a cell's width in pixels, {smallest:g} to {largest:g}, not {diameter!r}.")
    return float(diameter)


def _finder(
    model: Segmenter | PathLike | LabelFunction | None, diameter: float | None, positive_only: bool, device: str
) -> Callable[[list[Field]], list[Segmentation]]:
    resolved = resolve_device(device)
    if not callable(model):
        network = as_segmenter(model).network.frozen(resolved)
        return partial(segment_with_network, network=network, diameter=diameter, positive_only=positive_only)
    if positive_only:
        raise ValueError("`positive_only` needs a Segmenter; a function does not say which cells carry the marker.")
    return partial(segment_with_function, function=model, diameter=diameter)
