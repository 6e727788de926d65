"""Embedding a cohort by the default method: four blocks of features, each of which is the best on some kind of panel.

Markers: the cell's own means. Learnt: the contrastive network. Colours: mixtures of stains in rings. Texture: edges and
size. The classifier weighs the blocks by the evidence of the references.
"""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import torch
from torch import nn

from sandi_sc._nn.device import torch_threads, turn_on
from sandi_sc._nn.training import seeded
from sandi_sc._phenotyping import contrastive, descriptors
from sandi_sc._phenotyping.cohort import Cohort
from sandi_sc._phenotyping.encoder import Encoder, network_arrays, without_seed
from sandi_sc._phenotyping.levels import contrast, positive_level, slide_levels
from sandi_sc._phenotyping.projection import fit_projection, project
from sandi_sc._phenotyping.sampling import diverse_subset
from sandi_sc._phenotyping.stained_cells import TEXTURE_SPAN, StainCutter, StainedCells, batch_size, mean_stains

_TRAINING_CELLS = 3000
# Cells times channels: their patches are held in memory.
_TRAINING_PLANES = 240_000
# They come from at most this much of the images, which spares decoding a whole slide for them.
_TRAINING_PIXELS = 2**25
_BLOCKS = ("markers", "learnt", "colours", "texture")


def fit_and_encode(
    cohort: Cohort,
    training: np.ndarray,
    brightfield: bool,
    rng: np.random.Generator,
    device: torch.device,
    epochs: int | None,
) -> tuple[Encoder, dict[str, list[float]], np.ndarray, np.ndarray]:
    """Train on a diverse subset of the rows `training`; give the encoder, its losses, and what `encode` gives."""
    levels = slide_levels(cohort, brightfield)
    stains = mean_stains(cohort, levels)
    batches = np.zeros(len(training)) if cohort.batches is None else cohort.batches[training]
    by_batch = [stains[training[batches == batch]] for batch in np.unique(batches)]
    arrays = {
        name: np.median([measure(own) for own in by_batch], axis=0)
        for name, measure in {"level": positive_level, "contrast": contrast}.items()
    }
    cells = StainedCells(cohort, levels, stains, arrays)
    subset = _training_cells(cells, training, rng)
    learnt, history = _learn(cells, subset, rng, device, epochs or contrastive.EPOCHS)
    blocks = [learnt[name].shape[1] for name in _BLOCKS]
    settings = {"recipe": "default", "brightfield": brightfield, "blocks": blocks, "training_cells": len(subset)}
    encoder = Encoder(settings, arrays | learnt)
    return encoder, history, *_encode(encoder, cells, device)


def _training_cells(cells: StainedCells, allowed: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    count = min(_TRAINING_CELLS, _TRAINING_PLANES // cells.markers.shape[1])
    subset = allowed[diverse_subset(cells.markers[allowed], count, rng)]
    near = cells.cohort.only(allowed).beside(subset, _TRAINING_PIXELS, TEXTURE_SPAN / 2, rng)
    return subset if len(near) == len(allowed) else near[diverse_subset(cells.markers[near], count, rng)]


def _learn(
    cells: StainedCells, subset: np.ndarray, rng: np.random.Generator, device: torch.device, epochs: int
) -> tuple[dict[str, np.ndarray], dict[str, list[float]]]:
    """Fit the network, the palette and each block's projection."""
    few, n_channels = cells.cohort.only(subset), cells.markers.shape[1]
    patches, grey = few.map(cells.cutter, TEXTURE_SPAN / 2, "Cutting patches")
    # Steps this small gain little from a second thread, and stall whenever another program holds its core.
    with seeded(rng, device), torch_threads(1):
        network, history = contrastive.train(patches, device, epochs)
    arrays = {"palette": descriptors.fit_palette(patches, rng), **network_arrays(network)}
    n_batches = len(subset) // batch_size(n_channels) + 1
    parts = zip(np.array_split(patches, n_batches), np.array_split(grey, n_batches), strict=True)
    learnt, colours, texture, _ = _describe(network, arrays["palette"], device, parts)
    arrays["learnt_centre"] = learnt.mean(axis=0)
    texture = np.column_stack([texture, cells.sizes[subset]])
    spread = texture.std(axis=0) + 0.01
    # Many markers say more than three colours, which matters where there are no references to weigh the blocks by.
    arrays["markers"] = fit_projection(cells.markers[subset], 0.3, spread=max(1, n_channels / 3))
    arrays["learnt"] = fit_projection(_directions(learnt, arrays["learnt_centre"]), 0, 32)
    arrays["colours"] = fit_projection(colours, 0.6, 32)
    arrays["texture"] = fit_projection(texture / spread, 0, 16) / np.append(spread, 1)[:, None].astype(np.float32)
    return arrays, history


def encode(encoder: Encoder, cohort: Cohort, device: torch.device) -> tuple[np.ndarray, np.ndarray]:
    """Give each cell's features, and the log ratio of fine to coarse detail in it, which falls out of focus."""
    levels = slide_levels(cohort, encoder.settings["brightfield"])
    return _encode(encoder, StainedCells(cohort, levels, mean_stains(cohort, levels), encoder.arrays), device)


def _encode(encoder: Encoder, cells: StainedCells, device: torch.device) -> tuple[np.ndarray, np.ndarray]:
    network = encoder.load_into(without_seed(contrastive.CellNetwork, len(encoder.arrays["level"]))).to(device)
    encode_tile = partial(_encode_tile, network, encoder.arrays, device)
    features, sharpness = cells.cohort.map(
        lambda number, rows: partial(encode_tile, cells.cutter(number, rows), cells.markers[rows], cells.sizes[rows]),
        TEXTURE_SPAN / 2,
        "Embedding",
    )
    return features, sharpness


def _encode_tile(
    network: nn.Module,
    arrays: dict[str, np.ndarray],
    device: torch.device,
    cutter: StainCutter,
    markers: np.ndarray,
    sizes: np.ndarray,
    centres: np.ndarray,
    pixels: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    learnt, colours, texture, sharpness = _describe(network, arrays["palette"], device, cutter.batches(centres, pixels))
    blocks = (markers, _directions(learnt, arrays["learnt_centre"]), colours, np.column_stack([texture, sizes]))
    return np.hstack([project(block, arrays[name]) for block, name in zip(blocks, _BLOCKS, strict=True)]), sharpness


def _describe(
    network: nn.Module, palette: np.ndarray, device: torch.device, batches: Iterable[Sequence[np.ndarray]]
) -> list[np.ndarray]:
    described = []
    for colour, grey in batches:
        with turn_on(device), torch.inference_mode():
            learnt = network(contrastive.central_views(torch.from_numpy(colour)).to(device)).cpu().numpy()
        sharpness = descriptors.sharpness(grey)
        described.append([learnt, descriptors.colour_shares(colour, palette), descriptors.texture(grey), sharpness])
    return [np.concatenate(parts) for parts in zip(*described, strict=True)]


def _directions(learnt: np.ndarray, centre: np.ndarray) -> np.ndarray:
    centred = learnt - centre
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6)
