"""Segmenting a whole image, with our network or with any function."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np

from sandi_sc._segmentation.field import Field, visible
from sandi_sc._segmentation.levels import Levels
from sandi_sc._segmentation.network import UNet
from sandi_sc._segmentation.prediction import (
    MARGIN,
    ONE_MODEL_AT_A_TIME,
    WORKING_BLOCK,
    block_for,
    estimate_diameter,
    find_cells,
)
from sandi_sc._segmentation.stitching import label_by_tiles
from sandi_sc._tiles import TILE_SIZE

LabelFunction = Callable[[np.ndarray], np.ndarray]
_LEAST_FUNCTION_MARGIN = 96


class Segmentation(NamedTuple):
    """Lazy uint32 labels, how many cells they hold, and the diameter in pixels that was given or estimated."""

    labels: da.Array
    cells: int
    diameter: float | None


def segment_with_network(
    field: Field, network: UNet, diameter: float | None = None, positive_only: bool = False, tile_size: int = TILE_SIZE
) -> Segmentation:
    """Find cells with a frozen network; the result does not depend on `tile_size`."""
    diameter = estimate_diameter(network, field) if diameter is None else diameter
    block = block_for(diameter)
    # A tile is at most `tile_size` working pixels wide, and twice as many image pixels.
    tile = block * max(1, min(tile_size // WORKING_BLOCK, 2 * tile_size // block))
    label = partial(find_cells, network, field.levels, block, positive_only)
    return Segmentation(*label_by_tiles(field, label, tile, block * MARGIN // WORKING_BLOCK), diameter)


def segment_with_function(
    field: Field, function: LabelFunction, diameter: float | None = None, tile_size: int = TILE_SIZE
) -> Segmentation:
    """Find cells with a function from a normalised tile `(c, y, x)` to its labels `(y, x)`."""
    margin = max(_LEAST_FUNCTION_MARGIN, math.ceil(3 * (diameter or 0)))
    return Segmentation(*label_by_tiles(field, partial(_call, function, field.levels), tile_size, margin), diameter)


def _call(function: LabelFunction, levels: Levels, pixels: np.ndarray, inside: np.ndarray | None = None) -> np.ndarray:
    planes, inside = visible(levels, pixels, inside)
    if levels.brightfield:
        # Other models expect colours, not optical densities.
        planes = np.clip(np.nan_to_num(pixels / levels.zero[:, None, None], nan=1), 0, 1).astype(np.float32)
    with ONE_MODEL_AT_A_TIME:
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
