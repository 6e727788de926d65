"""Teaching a trained network the user's own masks."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import dask.array as da
import numpy as np
import torch
from scipy import ndimage

from sandi_sc._nn.training import seeded
from sandi_sc._segmentation.examples import IGNORED, Example, median_diameter
from sandi_sc._segmentation.field import Field, visible
from sandi_sc._segmentation.levels import Levels
from sandi_sc._segmentation.network import WHOLE_CELLS, UNet
from sandi_sc._segmentation.prediction import DIAMETER_RANGE, block_for, find_cells
from sandi_sc._segmentation.segmentation import consecutive
from sandi_sc._segmentation.training import BATCH_SIZE, train
from sandi_sc._tiles import Job, grid, stream

_LEARNING_RATE = 6e-4
# Normalised brightness under which an unmasked pixel is safely background.
_DARK = 0.05


class MaskedTile(NamedTuple):
    """A training example, how many cells its masks hold, and how many others the starting network finds in it."""

    example: Example
    masked: int
    unmasked: int


def masked_tiles(
    field: Field, masks: da.Array, network: UNet, complete: bool, most: int, rng: np.random.Generator
) -> list[MaskedTile]:
    """Read at most `most` of the tiles that hold masks. `complete` says that whatever has no mask is background."""
    boxes = grid(field.shape)
    has_masks = list(stream((Job(_has_masks, [(masks, box)]) for box in boxes), "Finding masks"))
    chosen = rng.permutation(np.flatnonzero(has_masks))[:most]
    prepare = partial(_masked_tile, network, field.levels, complete)
    jobs = (Job(prepare, [(masks, boxes[index]), *field.reads(boxes[index])]) for index in chosen)
    return [tile for tile in stream(jobs, "Reading masks") if tile.masked]


def fine_tune(
    network: UNet, tiles: Sequence[MaskedTile], steps: int, device: torch.device, rng: np.random.Generator
) -> tuple[UNet, list[float]]:
    """Train a copy of `network`, and give it with its losses."""
    odds = np.sqrt([tile.masked for tile in tiles])

    def choose() -> list[Example]:
        return [tiles[index].example for index in rng.choice(len(tiles), BATCH_SIZE, p=odds / odds.sum())]

    tuned = copy.deepcopy(network)
    with seeded(rng, device):
        losses = train(
            tuned, choose, steps=steps, learning_rate=_LEARNING_RATE, device=device, rng=rng, keep_statistics=True
        )
    return tuned, losses


def _has_masks(masks: np.ndarray) -> bool:
    return bool((masks > 0).any())


def _masked_tile(network: UNet, levels: Levels, complete: bool, masks: np.ndarray, *reads: np.ndarray) -> MaskedTile:
    planes, inside = visible(levels, *reads)
    masks = consecutive(np.maximum(masks, 0) * inside)
    diameter = float(np.clip(median_diameter(masks), *DIAMETER_RANGE))
    find = partial(find_cells, network, levels, block_for(diameter))
    found = find(False, *reads)
    is_unmasked = _share_covered(found, masks > 0) < 0.5
    is_unmasked[0] = False
    known = inside
    if not complete:
        beside_masks = ndimage.binary_dilation(masks > 0, iterations=max(1, round(diameter / 6)))
        known = inside & ((masks > 0) | (~is_unmasked[found] & (beside_masks | (planes.max(0) < _DARK))))
    # Masks do not say which cells carry the marker, so the network keeps its own opinion, and `positive_only` with it.
    positive = _share_covered(masks, find(True, *reads) > 0) > 0.5 if len(planes) == WHOLE_CELLS else None
    if positive is not None:
        positive = np.where(_share_covered(masks, found > 0) > 0.5, positive, IGNORED)
    example = Example(planes, np.where(known, masks, IGNORED), positive)
    return MaskedTile(example, int(masks.max()), int(is_unmasked.sum()))


def _share_covered(labels: np.ndarray, cover: np.ndarray) -> np.ndarray:
    return np.bincount(labels.ravel(), cover.ravel()) / np.maximum(np.bincount(labels.ravel()), 1)
