"""Embedding a cohort by the published method."""

from functools import partial

import numpy as np
import torch
from torch import nn

from sandi_sc._nn.device import turn_on
from sandi_sc._nn.training import seeded
from sandi_sc._phenotyping import paper
from sandi_sc._phenotyping.cohort import Cohort
from sandi_sc._phenotyping.encoder import Encoder, network_arrays, without_seed
from sandi_sc._phenotyping.patches import Cutter

# A patch's side in cell diameters. At the paper's scale, its 28 pixels are taken for that.
SPAN = 1.75
# More than in any of the paper's sets; all training patches are held in memory.
_MOST_TRAINING_CELLS = 20_000
_BATCH = 128


def fit_encoder(
    cohort: Cohort, training: np.ndarray, rng: np.random.Generator, device: torch.device, epochs: int | None
) -> tuple[Encoder, dict[str, list[float]]]:
    """Train on the cells in the rows `training`."""
    patches, scale = training_patches(cohort.only(rng.permutation(training)[:_MOST_TRAINING_CELLS]))
    with seeded(rng, device):
        network, history = paper.train(patches, device, epochs or paper.EPOCHS)
    settings = {"recipe": "paper", "training_cells": len(patches)}
    return Encoder(settings, {"scale": scale, **network_arrays(network)}), history


def training_patches(cohort: Cohort) -> tuple[np.ndarray, np.ndarray]:
    """Give each cell's patch between 0 and 1, and the value of each channel that became 1."""
    (patches,) = cohort.map(lambda number, _: partial(_cut, _span(cohort, number)), SPAN / 2, "Cutting patches")
    if patches.shape[-1] == 3 and all(slide.pixels.dtype == np.uint8 for slide in cohort.slides):
        scale = np.full(3, 255, np.float32)
    else:
        scale = np.percentile(patches[:: len(patches) // 2000 + 1, ::2, ::2], 99.9, axis=(0, 1, 2)).astype(np.float32)
        scale[scale <= 0] = max(float(scale.max()), 1)
    patches /= scale
    return patches.clip(0, 1, out=patches), scale


def encode(encoder: Encoder, cohort: Cohort, device: torch.device) -> np.ndarray:
    """Give the 32 features of each of a cell's nine crops, crop by crop."""
    scale = encoder.arrays["scale"]
    network = encoder.load_into(without_seed(paper.PaperEncoder, len(scale))).nine_crops()
    network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return cohort.map(
        lambda number, _: partial(_encode, network, scale, _span(cohort, number), device), SPAN / 2, "Embedding"
    )[0]


def _span(cohort: Cohort, number: int) -> float:
    span = SPAN * cohort.slides[number].diameter
    # Cell sizes are not known more closely than this, and resampling blurs.
    return paper.PATCH if abs(span / paper.PATCH - 1) < 0.1 else span


def _cut(span: float, centres: np.ndarray, pixels: np.ndarray) -> list[np.ndarray]:
    return [Cutter(pixels, span, paper.PATCH)(centres)]


def _encode(
    network: nn.Module, scale: np.ndarray, span: float, device: torch.device, centres: np.ndarray, pixels: np.ndarray
) -> list[np.ndarray]:
    cut, features = Cutter(pixels, span, paper.PATCH), []
    # Whole rows of factors let the multiplication run on vectors, where three at a time would not.
    factors = torch.from_numpy(np.tile(1 / scale, (paper.PATCH, 1)))
    for start in range(0, len(centres), _BATCH):
        patches = torch.from_numpy(cut(centres[start : start + _BATCH])).mul_(factors).clamp_(0, 1)
        with turn_on(device), torch.inference_mode():
            features.append(
                network(patches.to(device).permute(0, 3, 1, 2)).permute(0, 2, 3, 1).flatten(1).cpu().numpy()
            )
    return [np.concatenate(features)]
