"""Embedding a cohort by the default method: four blocks of features, each of which is the best on some kind of panel.

Markers: the cell's own means. Learnt: the contrastive network. Colours: mixtures of stains in rings. Texture: edges and
size. The classifier weighs the blocks by the evidence of the references.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from sandi_sc._nn.device import turn_on
from sandi_sc._nn.training import seeded
from sandi_sc._phenotyping import contrastive, descriptors
from sandi_sc._phenotyping.cohort import Cohort
from sandi_sc._phenotyping.encoder import Encoder, network_arrays, without_seed
from sandi_sc._phenotyping.levels import Levels, batch_gains, exposure_gain, positive_level, slide_levels
from sandi_sc._phenotyping.patches import Cutter
from sandi_sc._phenotyping.projection import fit_projection, project
from sandi_sc._phenotyping.sampling import diverse_subset

_TRAINING_CELLS = 3000
_BATCH = 128
_PATCH_SPAN = contrastive.PATCH / contrastive.RESOLUTION
_TEXTURE_SPAN = descriptors.TEXTURE_PATCH / descriptors.TEXTURE_RESOLUTION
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
    stains = _stains(cohort, levels)
    level = positive_level(stains[training])
    if cohort.batches is not None:
        batches = [training[cohort.batches[training] == batch] for batch in np.unique(cohort.batches[training])]
        level = np.median([positive_level(stains[rows]) for rows in batches], axis=0)
    cells = _Cells(cohort, levels, stains, level)
    subset = training[diverse_subset(cells.markers[training], _TRAINING_CELLS, rng)]
    few = cohort.only(subset)
    cuts = few.map(lambda number, rows: cells.cutter(number, rows).flat, _TEXTURE_SPAN / 2, "Cutting patches")
    patches, grey = _Cutter.unflatten(cuts)
    with seeded(rng, device):
        network, history = contrastive.train(patches, device, epochs or contrastive.EPOCHS)
    arrays = {"level": level, "palette": descriptors.fit_palette(patches, rng), **network_arrays(network)}
    palette = torch.from_numpy(arrays["palette"]).to(device)
    batches_ = zip(*(np.array_split(own, len(own) // _BATCH + 1) for own in (patches, grey)), strict=True)
    learnt, colours, texture = map(
        np.concatenate, zip(*(_describe(network, palette, *own) for own in batches_), strict=True)
    )
    arrays["learnt_centre"] = learnt.mean(axis=0)
    texture = np.column_stack([texture, cells.sizes[subset]])
    spread = texture.std(axis=0) + 0.01
    # Many markers say more than three colours, which matters where there are no references to weigh the blocks by.
    arrays["markers"] = fit_projection(cells.markers[subset], 0.3, spread=max(1, len(level) / 3))
    arrays["learnt"] = fit_projection(_directions(learnt, arrays["learnt_centre"]), 0, 32)
    arrays["colours"] = fit_projection(colours, 0.6, 32)
    arrays["texture"] = fit_projection(texture / spread, 0, 16) / np.append(spread, 1)[:, None].astype(np.float32)
    blocks = [arrays[name].shape[1] for name in _BLOCKS]
    encoder = Encoder({"recipe": "default", "brightfield": brightfield, "blocks": blocks}, arrays)
    return encoder, history, *_encode(encoder, cells, device)


def encode(encoder: Encoder, cohort: Cohort, device: torch.device) -> tuple[np.ndarray, np.ndarray]:
    """Give each cell's features, and the log ratio of fine to coarse detail in it, which falls out of focus."""
    levels = slide_levels(cohort, encoder.settings["brightfield"])
    return _encode(encoder, _Cells(cohort, levels, _stains(cohort, levels), encoder.arrays["level"]), device)


def _stains(cohort: Cohort, levels: list[Levels]) -> np.ndarray:
    stains = np.zeros_like(cohort.means)
    for slide, own in zip(cohort.slides, levels, strict=True):
        stains[slide.rows] = np.maximum(own.stain(cohort.means[slide.rows]), 0)
    return stains


class _Cells:
    """A cohort's cells with their staining brought to the positive `level` of the training cells."""

    def __init__(self, cohort: Cohort, levels: list[Levels], stains: np.ndarray, level: np.ndarray) -> None:
        self.cohort, self.levels = cohort, levels
        self.gains, self.sizes = np.ones_like(stains), np.zeros(len(stains), np.float32)
        for slide, own in zip(cohort.slides, levels, strict=True):
            self.sizes[slide.rows] = np.log(np.maximum(cohort.areas[slide.rows] / slide.diameter**2, 0.01))
            if len(slide.rows) and not own.brightfield:
                self.gains[slide.rows] = exposure_gain(stains[slide.rows], level)
        if cohort.batches is not None:
            rows = cohort.rows
            for batch in np.unique(cohort.batches[rows]):
                members = rows[cohort.batches[rows] == batch]
                self.gains[members] *= batch_gains(stains[members] * self.gains[members], level)
        # Dim channels are raised only part of the way, so that one with no positive cell stays quiet.
        strength = level / np.median(level)
        self.markers = np.arcsinh(5 * stains * self.gains / level) * strength**0.25
        self.gains *= np.sqrt(strength) / level

    def cutter(self, number: int, rows: np.ndarray) -> "_Cutter":
        return _Cutter(self.levels[number], self.gains[rows], self.cohort.slides[number].diameter)


@dataclass(frozen=True, eq=False)
class _Cutter:
    """Cuts the colour and the grey patch of some cells, in amounts of stain. `gains` has a row for each."""

    levels: Levels
    gains: np.ndarray
    diameter: float

    def batches(self, centres: np.ndarray, pixels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        colour = Cutter(pixels, _PATCH_SPAN * self.diameter, contrastive.PATCH)
        weights = self.gains.mean(axis=0) / len(pixels)
        plane = np.zeros(pixels.shape[1:], np.float32)
        for channel, weight in zip(pixels, weights, strict=True):
            plane += channel * weight
        grey_levels = Levels(self.levels.brightfield, (self.levels.ground @ weights)[None])
        grey = Cutter(plane[None], _TEXTURE_SPAN * self.diameter, descriptors.TEXTURE_PATCH)
        contrast = weights.sum() if self.levels.brightfield else 1
        for start in range(0, len(centres), _BATCH):
            rows = slice(start, start + _BATCH)
            # Hot pixels and debris would otherwise outweigh all else in a patch.
            patches = (self.levels.stain(colour(centres[rows])) * self.gains[rows, None, None]).clip(-1, 20)
            yield patches, (contrast * grey_levels.stain(grey(centres[rows]))[..., 0]).clip(-1, 20)

    def flat(self, centres: np.ndarray, pixels: np.ndarray) -> np.ndarray:
        batches = self.batches(centres, pixels)
        return np.concatenate([np.hstack([own.reshape(len(own), -1) for own in both[::-1]]) for both in batches])

    @staticmethod
    def unflatten(cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        grey, colour = np.split(cuts, [descriptors.TEXTURE_PATCH**2], axis=1)
        side = descriptors.TEXTURE_PATCH
        return colour.reshape(len(cuts), contrastive.PATCH, contrastive.PATCH, -1).copy(), grey.reshape(-1, side, side)


def _encode(encoder: Encoder, cells: _Cells, device: torch.device) -> tuple[np.ndarray, np.ndarray]:
    arrays, rows = encoder.arrays, cells.cohort.rows
    network = encoder.load_into(without_seed(contrastive.CellNetwork, len(arrays["level"]))).to(device)
    results = cells.cohort.map(
        lambda number, own: partial(_encode_tile, network, arrays, cells.cutter(number, own), cells.sizes[own], device),
        _TEXTURE_SPAN / 2,
        "Embedding",
    )
    return np.hstack([project(cells.markers[rows], arrays["markers"]), results[:, :-1]]), results[:, -1].copy()


def _encode_tile(
    network: nn.Module,
    arrays: dict[str, np.ndarray],
    cutter: _Cutter,
    sizes: np.ndarray,
    device: torch.device,
    centres: np.ndarray,
    pixels: np.ndarray,
) -> np.ndarray:
    palette = torch.tensor(arrays["palette"], device=device)
    described = [_describe(network, palette, *both) for both in cutter.batches(centres, pixels)]
    learnt, colours, texture = map(np.concatenate, zip(*described, strict=True))
    blocks = (_directions(learnt, arrays["learnt_centre"]), colours, np.column_stack([texture, sizes]))
    projected = [project(block, arrays[name]) for block, name in zip(blocks, _BLOCKS[1:], strict=True)]
    return np.column_stack([*projected, descriptors.sharpness(texture)])


def _describe(network: nn.Module, palette: torch.Tensor, patches: np.ndarray, grey: np.ndarray) -> list[np.ndarray]:
    with turn_on(palette.device), torch.inference_mode():
        colour, plain = (torch.from_numpy(own).to(palette.device) for own in (patches, grey))
        learnt = network(contrastive.central_views(colour))
        return [
            own.cpu().numpy()
            for own in (learnt, descriptors.colour_shares(colour, palette), descriptors.texture(plain))
        ]


def _directions(learnt: np.ndarray, centre: np.ndarray) -> np.ndarray:
    centred = learnt - centre
    return centred / (np.linalg.norm(centred, axis=1, keepdims=True) + 1e-6)
