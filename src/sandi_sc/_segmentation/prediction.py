"""Running the network on a tile, at the scale where cells have the size that it was trained on."""

import math
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch.nn import functional

from sandi_sc._nn.device import gather_side_by_side, turn_on
from sandi_sc._segmentation.decoding import decode, resize_labels
from sandi_sc._segmentation.field import Field, visible
from sandi_sc._segmentation.levels import Levels
from sandi_sc._segmentation.network import (
    BACKGROUND,
    BOUNDARY,
    INTERIOR,
    LOG_SIZE,
    OUTPUT_PLANES,
    WORKING_DIAMETER,
    UNet,
    encode,
)
from sandi_sc._tiles import Box, Job

# A scale is the number of image pixels, the `block`, that become this many working pixels. Tiles start on whole
# blocks, so they all share one working grid, in step with the network's strides.
WORKING_BLOCK = 16
# In working pixels: what the network sees to each side, plus a large cell's radius.
MARGIN = 80
DIAMETER_RANGE = (3.0, 400.0)
_UNSCALED_DIAMETERS = (10.5, 22.0)
_ENLARGED_TO, _REDUCED_TO = 12.5, 19.5
# Enlarged any further, grains of noise would pass for cells.
_LEAST_ESTIMATE = 6.0
_WINDOW_BLOCKS = 12
_SIZE_ROUNDS = 4
# In blocks of 2 x 2 working pixels: about a quarter of a cell.
_LEAST_EVIDENCE = 12


def block_for(diameter: float) -> int:
    """Choose the scale for cells of this diameter; one that suits the network is left as it is."""
    small, large = _UNSCALED_DIAMETERS
    if small <= diameter <= large:
        return WORKING_BLOCK
    return round(WORKING_BLOCK * diameter / (_ENLARGED_TO if diameter < small else _REDUCED_TO))


def find_cells(
    network: UNet, levels: Levels, block: int, positive_only: bool, pixels: np.ndarray, inside: np.ndarray | None = None
) -> np.ndarray:
    """Label the cells of one tile with a frozen network."""
    planes, inside = visible(levels, pixels, inside)
    labels = decode(*predict(network, planes, inside, block), positive_only)
    height, width = inside.shape
    if block == WORKING_BLOCK:
        return labels[:height, :width]
    return resize_labels(labels, block, WORKING_BLOCK, height, width) * inside


def predict(network: UNet, planes: np.ndarray, inside: np.ndarray, block: int) -> tuple[np.ndarray, np.ndarray]:
    """Give the network's output, laid out as `decode` takes it, and `inside` on the working grid."""
    padding = [(0, -size % block) for size in inside.shape]
    planes, inside = np.pad(planes, [(0, 0), *padding], mode="edge"), np.pad(inside, padding)
    if block != WORKING_BLOCK:
        size = [side // block * WORKING_BLOCK for side in inside.shape]
        planes = functional.interpolate(torch.from_numpy(planes)[None], size, mode="bilinear", antialias=True)[
            0
        ].numpy()
        rows, columns = ((2 * np.arange(side) + 1) * block // (2 * WORKING_BLOCK) for side in size)
        inside = inside.take(rows, 0).take(columns, 1)
    weight = network.head.weight
    encoded = _as_type(torch.from_numpy(encode(planes, inside)).permute(1, 2, 0), weight.dtype)
    with turn_on(weight.device), torch.inference_mode():
        output, _ = network(encoded[None].permute(0, 3, 1, 2).to(weight.device))
        blocks = _as_type(output[0].permute(1, 2, 0), torch.float32).numpy()
    return blocks.reshape(*blocks.shape[:2], OUTPUT_PLANES, 2, 2), inside


def _as_type(values: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    """Give a contiguous copy on the CPU. NumPy asks for large pages, which fill five times faster than torch's."""
    memory = np.empty((*values.shape[:-1], values.shape[-1] * dtype.itemsize), np.uint8)
    return torch.from_numpy(memory).view(dtype).copy_(values)


def estimate_diameters(network: UNet, fields: Sequence[Field]) -> list[float]:
    """Ask the network how large the cells in a few windows are, rescale, and ask again until the answer holds."""
    diameters, unsettled = [WORKING_DIAMETER] * len(fields), set(range(len(fields)))
    for _ in range(_SIZE_ROUNDS):
        blocks = {index: block_for(diameters[index]) for index in sorted(unsettled)}
        jobs = [_size_jobs(network, fields[index], block) for index, block in blocks.items()]
        unsettled = set()
        for (index, block), parts in zip(blocks.items(), gather_side_by_side(jobs, "Measuring cells"), strict=True):
            if len(sizes := np.concatenate(parts)) >= _LEAST_EVIDENCE:
                found = WORKING_DIAMETER * math.exp(np.median(sizes)) * block / WORKING_BLOCK
                diameters[index] = float(np.clip(found, _LEAST_ESTIMATE, DIAMETER_RANGE[1]))
                if abs(math.log(block_for(diameters[index]) / block)) >= 0.15:
                    unsettled.add(index)
    return diameters


def _size_jobs(network: UNet, field: Field, block: int) -> list[Job[np.ndarray]]:
    measure = partial(_log_sizes, network, field.levels, block)
    return [Job(measure, field.reads(box)) for box in _windows(field, _WINDOW_BLOCKS * block)]


def _windows(field: Field, side: int) -> list[Box]:
    if math.prod(field.shape) <= len(field.landmarks) * side**2:
        return [Box(0, 0, *field.shape)]
    corners = np.clip(field.landmarks - side // 2, 0, np.maximum(np.subtract(field.shape, side), 0)).tolist()
    return [Box(top, left, top + side, left + side).clipped(field.shape) for top, left in corners]


def _log_sizes(network: UNet, levels: Levels, block: int, *reads: np.ndarray) -> np.ndarray:
    output, inside = predict(network, *visible(levels, *reads), block)
    maps = output[..., 0, 0]
    in_cell = np.maximum(maps[..., INTERIOR], maps[..., BOUNDARY]) > maps[..., BACKGROUND]
    return maps[in_cell & inside[::2, ::2], LOG_SIZE]
