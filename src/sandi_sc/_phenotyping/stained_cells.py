"""Cells as the default recipe sees them: marker means and patches in amounts of stain, on one scale for all slides."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from sandi_sc._phenotyping import contrastive, descriptors
from sandi_sc._phenotyping.cohort import Cohort
from sandi_sc._phenotyping.levels import Levels, batch_gains, exposure_gain
from sandi_sc._phenotyping.patches import Cutter

# The sides of the two patches, in cell diameters.
TEXTURE_SPAN = descriptors.TEXTURE_PATCH / descriptors.TEXTURE_RESOLUTION
_PATCH_SPAN = contrastive.PATCH / contrastive.RESOLUTION


def batch_size(n_channels: int) -> int:
    """Choose how many cells to describe at a time."""
    return min(128, 12_800 // n_channels)


def mean_stains(cohort: Cohort, levels: list[Levels]) -> np.ndarray:
    """Give each cell's mean amount of each stain."""
    stains = np.zeros_like(cohort.means)
    for slide, own in zip(cohort.slides, levels, strict=True):
        stains[slide.rows] = np.maximum(own.stain(cohort.means[slide.rows]), 0)
    return stains


class StainedCells:
    """A cohort's cells with their staining brought to the `level` and `contrast` in an encoder's `arrays`."""

    def __init__(
        self, cohort: Cohort, levels: list[Levels], stains: np.ndarray, arrays: Mapping[str, np.ndarray]
    ) -> None:
        level = arrays["level"]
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
                gains = batch_gains(stains[members] * self.gains[members], level, arrays["contrast"])
                # In brightfield the ratio of the channels is the hue, which tells one chromogen from another.
                self.gains[members] *= np.exp(np.log(gains).mean()) if levels[0].brightfield else gains
        # Dim channels are raised only part of the way, so that one with no positive cell stays quiet.
        strength = level / np.median(level)
        self.markers = np.arcsinh(5 * stains * self.gains / level) * strength**0.25
        self.gains *= np.sqrt(strength) / level

    def cutter(self, number: int, rows: np.ndarray) -> "StainCutter":
        """Give the cutter for some cells of one slide."""
        return StainCutter(self.levels[number], self.gains[rows], self.cohort.slides[number].diameter)


@dataclass(frozen=True, eq=False)
class StainCutter:
    """Cuts the colour and the grey patch of some cells, in amounts of stain. `gains` has a row for each."""

    levels: Levels
    gains: np.ndarray
    diameter: float

    def batches(self, centres: np.ndarray, pixels: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield the patches of a few cells at a time."""
        colour = Cutter(pixels, _PATCH_SPAN * self.diameter, contrastive.PATCH)
        weights = self.gains.mean(axis=0) / len(pixels)
        plane = np.zeros(pixels.shape[1:], np.float32)
        for channel, weight in zip(pixels, weights, strict=True):
            plane += channel * weight
        grey_levels = Levels(self.levels.brightfield, (self.levels.ground @ weights)[None])
        grey = Cutter(plane[None], TEXTURE_SPAN * self.diameter, descriptors.TEXTURE_PATCH)
        contrast = weights.sum() if self.levels.brightfield else 1
        # Arithmetic on whole lines runs on vectors, where on a few channels at a time it would not.
        along_lines = Levels(self.levels.brightfield, np.tile(self.levels.ground, contrastive.PATCH))
        count = batch_size(len(pixels))
        for start in range(0, len(centres), count):
            rows = slice(start, start + count)
            patches = colour(centres[rows])
            lines = along_lines.stain(patches.reshape(*patches.shape[:2], -1))
            lines *= np.tile(self.gains[rows, None], contrastive.PATCH)
            # Hot pixels and debris would otherwise outweigh all else in a patch.
            patches = lines.clip(-1, 20, out=lines).reshape(patches.shape)
            yield patches, (contrast * grey_levels.stain(grey(centres[rows]))[..., 0]).clip(-1, 20)

    def __call__(self, centres: np.ndarray, pixels: np.ndarray) -> list[np.ndarray]:
        """Give the patches of all the cells."""
        return [np.concatenate(kind) for kind in zip(*self.batches(centres, pixels), strict=True)]
