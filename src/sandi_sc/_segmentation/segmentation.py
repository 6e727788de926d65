"""Segmenting a whole image, with our network or with any function."""

import math
import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np

from sandi_sc._nn.device import gather_side_by_side
from sandi_sc._segmentation.field import Field, visible
from sandi_sc._segmentation.levels import Levels
from sandi_sc._segmentation.network import UNet
from sandi_sc._segmentation.prediction import (
    MARGIN,
    WORKING_BLOCK,
    block_for,
    estimate_diameters,
    find_cells,
)
from sandi_sc._segmentation.stitching import stitch, tile_jobs
from sandi_sc._tiles import TILE_SIZE, gather_each

LabelFunction = Callable[[np.ndarray], np.ndarray]
_LEAST_FUNCTION_MARGIN = 96
# Another's model may not be thread-safe, and spreads over all cores by itself.
_ONE_MODEL_AT_A_TIME = threading.Lock()


class Segmentation(NamedTuple):
    """Lazy uint32 labels, how many cells they hold, and the diameter in pixels that was given or estimated."""

    labels: da.Array
    cells: int
    diameter: float | None


def segment_with_network(
    fields: Sequence[Field],
    network: UNet,
    diameter: float | None = None,
    positive_only: bool = False,
    tile_size: int = TILE_SIZE,
) -> list[Segmentation]:
    """Find cells with a frozen network; the result does not depend on `tile_size`."""
    diameters = estimate_diameters(network, fields) if diameter is None else [diameter] * len(fields)
    jobs = []
    for field, block in zip(fields, map(block_for, diameters), strict=True):
        # A tile is at most `tile_size` working pixels wide, and twice as many image pixels.
        tile = block * max(1, min(tile_size // WORKING_BLOCK, 2 * tile_size // block))
        label = partial(find_cells, network, field.levels, block, positive_only)
        jobs.append(tile_jobs(field, label, tile, block * MARGIN // WORKING_BLOCK))
    found = zip(gather_side_by_side(jobs, "Finding cells"), fields, diameters, strict=True)
    return [Segmentation(*stitch(tiles, field.shape), own) for tiles, field, own in found]


def segment_with_function(
    fields: Sequence[Field], function: LabelFunction, diameter: float | None = None, tile_size: int = TILE_SIZE
) -> list[Segmentation]:
    """Find cells with a function from a normalised tile `(c, y, x)` to its labels `(y, x)`."""
    margin = max(_LEAST_FUNCTION_MARGIN, math.ceil(3 * (diameter or 0)))
    jobs = [tile_jobs(field, partial(_call, function, field.levels), tile_size, margin) for field in fields]
    found = zip(gather_each(jobs, "Finding cells"), fields, strict=True)
    return [Segmentation(*stitch(tiles, field.shape), diameter) for tiles, field in found]


def _call(function: LabelFunction, levels: Levels, pixels: np.ndarray, inside: np.ndarray | None = None) -> np.ndarray:
    planes, inside = visible(levels, pixels, inside)
    if levels.brightfield:
        # Other models expect colours, not optical densities.
        planes = np.clip(np.nan_to_num(pixels / levels.zero[:, None, None], nan=1), 0, 1).astype(np.float32)
    with _ONE_MODEL_AT_A_TIME:
        returned = function(planes)
    if not hasattr(returned, "shape"):
        raise TypeError(f"`model` must return one array of labels, but returned a {type(returned).__name__}.")
    labels = np.asarray(returned)
    if labels.shape != inside.shape:
        raise ValueError(
            f"`model` returned shape {labels.shape} for a tile of {planes.shape}; expected {inside.shape}."
        )
    if labels.dtype.kind not in "iu" or labels.min() < 0:
        raise ValueError(
            f"`model` returned {labels.dtype} values from {labels.min()} to {labels.max()}; it must return integers, "
            "0 for background and one positive number for each cell."
        )
    return consecutive(labels * inside)


def consecutive(labels: np.ndarray) -> np.ndarray:
    """Renumber non-negative labels from 1 as int32, however large their ids."""
    ids = np.unique(np.append(np.unique(labels), labels.dtype.type(0)))
    return np.searchsorted(ids, labels).astype(np.int32)
