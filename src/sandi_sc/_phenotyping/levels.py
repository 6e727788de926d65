"""Bringing slides to one scale of staining, without assuming that they hold the same cell types."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from sandi_sc._phenotyping.cohort import Cohort
from sandi_sc._tiles import split_by_tile

_SAMPLED_TILES = 6
_CELLS_PER_TILE = 150
_REACH = 1.5
_GRID = np.linspace(-_REACH, _REACH, 9)
_FEWEST_FOR_GAIN = 30


@dataclass(frozen=True, eq=False)
class Levels:
    """How one slide's raw values become amounts of stain: `ground` is each channel's value where there is none."""

    brightfield: bool
    ground: np.ndarray

    def stain(self, values: np.ndarray) -> np.ndarray:
        """Turn `(..., c)` values into optical density, or into fluorescence above the background."""
        if not self.brightfield:
            return values - self.ground
        dark = self.ground.mean() / 56 + 1e-12
        return np.log(self.ground + dark) - np.log(np.maximum(values, 0) + dark)


def slide_levels(cohort: Cohort, brightfield: bool) -> list[Levels]:
    """Find each slide's ground in pixels near its cells, which leaves out the padding of scanners and registration."""
    sample = []
    for slide in cohort.slides:
        tiles = split_by_tile(cohort.centres[slide.rows], slide.pixels.shape)
        for rows in tiles[:: len(tiles) // _SAMPLED_TILES + 1]:
            sample.append(slide.rows[rows[:: len(rows) // _CELLS_PER_TILE + 1]])
    few = cohort.only(np.concatenate(sample))
    (values,) = few.map(lambda number, _: partial(_probe, few.slides[number].diameter), _REACH, "Sampling")
    order, levels = few.rows, []
    for slide in few.slides:
        own = values[np.searchsorted(order, slide.rows)].reshape(-1, values.shape[-1])
        own = own[np.isfinite(own).all(axis=1)]
        own = own[own.any(axis=1)] if brightfield else own
        ground = np.percentile(own, 90 if brightfield else 8, axis=0) if len(own) else np.zeros(own.shape[1])
        levels.append(Levels(brightfield, ground.astype(np.float32)))
    return levels


def _probe(diameter: float, centres: np.ndarray, pixels: np.ndarray) -> list[np.ndarray]:
    y, x = (
        np.clip(centres[:, [axis]] + _GRID * diameter, 0, pixels.shape[axis + 1] - 1).astype(int) for axis in (0, 1)
    )
    values = pixels[:, y[:, :, None], x[:, None]].reshape(len(pixels), len(centres), -1)
    return [values.transpose(1, 2, 0).astype(np.float32)]


def positive_level(stains: np.ndarray) -> np.ndarray:
    """Give each channel's mean stain in the cells that carry most of it."""
    level = np.percentile(stains, 99.5, axis=0)
    return np.maximum(level, max(1e-3 * level.max(), 1e-12)).astype(np.float32)


def exposure_gain(stains: np.ndarray, expected: np.ndarray) -> float:
    """Give the factor that undoes another exposure or bit depth of a whole slide; 1 unless all channels call for it."""
    ratios = positive_level(stains) / expected
    if ratios.max() < (0.5 if len(stains) >= _FEWEST_FOR_GAIN else 0.05):
        return float(1 / ratios.max())
    return float(1 / np.median(ratios)) if np.median(ratios) > 2 else 1.0


def contrast(stains: np.ndarray) -> np.ndarray:
    """Give how many times brighter each channel's positive cells are than its dim ones, whatever its gain."""
    level = positive_level(stains)
    return (level / (np.percentile(stains, 30, axis=0) + 0.01 * level)).astype(np.float32)


def batch_gains(stains: np.ndarray, expected: np.ndarray, expected_contrast: np.ndarray) -> np.ndarray:
    """Give the factor for each channel that brings a batch's positive cells to the `expected` level.

    A channel whose brightest cells fall far below those of the other channels, and stand out less than expected, has
    no positive cells there, and takes the others' factor.
    """
    if len(stains) < _FEWEST_FOR_GAIN:
        return np.ones_like(expected)
    ratios = positive_level(stains) / expected
    usual = np.median(ratios[ratios >= ratios.max() / 5])
    is_absent = (ratios < usual / 8) | ((ratios < usual / 2) & (contrast(stains) < expected_contrast / 2))
    return (1 / np.where(is_absent, usual, ratios)).astype(np.float32)
