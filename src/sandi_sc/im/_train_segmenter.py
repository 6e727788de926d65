"""Adapting the segmenter to the user's own masks."""

import math
import numbers
from collections.abc import Mapping

import dask.array as da
import numpy as np
from spatialdata import SpatialData

from sandi_sc._elements.cells import CellsKey, candidate_cells, find_cells, find_image, get_labels, get_shapes
from sandi_sc._elements.images import Image, ImageKey, get_images
from sandi_sc._elements.notes import get_notes
from sandi_sc._files import PathLike
from sandi_sc._measurement.painting import painted
from sandi_sc._messages import counted, warn
from sandi_sc._nn.device import resolve_device
from sandi_sc._segmentation.fine_tuning import MaskedTile, fine_tune, masked_tiles
from sandi_sc._segmentation.segmenter import Segmenter
from sandi_sc.im._segmenter_input import Channels, as_segmenter, choose_stains, open_fields

# Bounds the memory of training: a tile takes at most 20 MB.
_MOST_TILES = 48


def train_segmenter(
    sdata: SpatialData,
    nucleus: Channels = None,
    membrane: Channels = None,
    *,
    complete: bool = True,
    steps: int = 1000,
    model: Segmenter | PathLike | None = None,
    image_key: ImageKey = None,
    cells_key: CellsKey = None,
    brightfield: bool | None = None,
    device: str = "auto",
    rng: int | np.random.Generator | None = 0,
) -> Segmenter:
    """Fine-tune the segmenter on your own masks, which takes about a minute on a CPU.

    Parameters
    ----------
    sdata
        Images with masks, as from `ss.io.add_masks`: labels or polygons. It is left as it is.
    nucleus, membrane, brightfield
        As for `segment`, which should be given the same channels later.
    complete
        Whether every wanted cell has a mask, so that all else is background. Say `False` if you outlined only some.
    steps
        How many batches of 16 crops to train on.
    model
        The segmenter, or its file, to start from; by default the one that comes with the package.
    image_key
        The images to learn from; by default those that have masks that `segment` did not make.
    cells_key
        The labels or shapes that hold the masks, or a mapping from image to them, where that is not clear.
    device
        `"auto"`, `"cpu"`, `"cuda"` or `"mps"`.
    rng
        The seed; the same one gives the same weights on the same machine.

    Returns
    -------
    A segmenter to pass to `segment` as `model`, or to keep with its `save` method.
    """
    if isinstance(steps, bool) or not isinstance(steps, numbers.Integral) or steps < 1:
        raise ValueError(f"`steps` is a positive whole number, not {steps!r}.")
    start, resolved, generator = as_segmenter(model), resolve_device(device), np.random.default_rng(rng)
    masked = _masked_images(sdata, image_key, cells_key)
    chosen = [choose_stains(image, nucleus, membrane, brightfield) for image, _ in masked]
    frozen, most = start.network.frozen(resolved), math.ceil(_MOST_TILES / max(len(masked), 1))
    tiles: list[MaskedTile] = []
    for (image, masks), stains in zip(masked, chosen, strict=True):
        if (field := open_fields(sdata, [image], [stains])[0][0]) is not None:
            tiles += masked_tiles(field, masks, frozen, complete, most, generator)
    cells, others = sum(tile.masked for tile in tiles), sum(tile.unmasked for tile in tiles)
    if not cells:
        raise ValueError(
            "There are no masks to learn from. Add yours with `ss.io.add_masks`; to learn from cells that `segment` "
            "found and you corrected, name their images with `image_key`."
        )
    if complete and others > cells:
        warn(
            f"The masks hold {counted(cells, 'cell')}, but about {others:,} more lie around them and will be learnt as "
            "background. If you outlined only some of the cells that you want, say `complete=False`."
        )
    network, losses = fine_tune(start.network, tiles, int(steps), resolved, generator)
    return Segmenter(network, {"cells": cells, "steps": int(steps), "loss": round(losses[-1], 3)})


def _masked_images(sdata: SpatialData, image_key: ImageKey, cells_key: CellsKey) -> list[tuple[Image, da.Array]]:
    if image_key is None and isinstance(cells_key, Mapping):
        image_key = list(cells_key)
    images, masked = get_images(sdata, image_key), []
    for image in images:
        if image_key is None and cells_key is None:
            if not candidate_cells(sdata, image):
                continue
            key = find_cells(sdata, image)
            if key in sdata.points or get_notes(sdata, key).get("segmentation"):
                continue
        elif image_key is None and image is not find_image(sdata, str(cells_key), images):
            continue
        masked.append((image, _masks(sdata, find_cells(sdata, image, cells_key), image)))
    return masked


def _masks(sdata: SpatialData, key: str, image: Image) -> da.Array:
    if key in sdata.points:
        raise ValueError(f"{key!r} holds points, but training needs outlines. Add them with `ss.io.add_masks`.")
    if key in sdata.labels:
        return get_labels(sdata, key, image)
    polygons = get_shapes(sdata, key, image).to_numpy()
    return painted(polygons, np.arange(1, len(polygons) + 1), image.shape)
