"""An image made ready for segmentation: its lazy channels, their levels, and where there is something to see."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import dask.array as da
import numpy as np

from sandi_sc._segmentation.levels import Levels, sample_blocks, sampling_step
from sandi_sc._tiles import TILE_SIZE, Box, Job, gather_each, grid

_LANDMARKS = 6
_VISIBLE = 0.3


@dataclass(frozen=True)
class Field:
    """Channels `(c, y, x)` to segment.

    Attributes
    ----------
    inside
        Non-zero where cells may lie, or `None` for everywhere.
    landmarks
        A few positions (y, x) spread over the stained parts.
    """

    pixels: da.Array
    inside: da.Array | None
    levels: Levels
    landmarks: np.ndarray

    @classmethod
    def from_sample(
        cls,
        pixels: da.Array,
        inside: da.Array | None,
        sample: np.ndarray,
        groups: tuple[tuple[int, ...], ...],
        brightfield: bool = False,
    ) -> "Field":
        """Set the levels and landmarks from what `survey` gave; `groups` is as in `Levels`."""
        levels = Levels.fit(sample, groups, brightfield)
        planes = levels.apply(sample.mean(1))
        brightness = planes.mean(0) if brightfield else planes[0]
        stained = np.argwhere(brightness >= min(_VISIBLE, brightness.max()))
        spread = ((np.arange(_LANDMARKS) + 0.5) / _LANDMARKS * len(stained)).astype(int)
        return cls(pixels, inside, levels, stained[spread] * sampling_step(pixels.shape))

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.pixels.shape[-2:]

    def reads(self, box: Box) -> list[tuple[da.Array, Box]]:
        """List what a job reads to see `box`, which are the last arguments of `visible`."""
        return _reads(self.pixels, self.inside, box)


def survey(images: Sequence[tuple[da.Array, da.Array | None]]) -> list[np.ndarray]:
    """Sample each `(pixels, inside)` on a regular grid, as `(c, 4, rows, columns)`; NaN where cells may not lie."""
    jobs, widths = [], []
    for pixels, inside in images:
        step = sampling_step(pixels.shape)
        size = step * math.ceil(TILE_SIZE / step)
        jobs.append([Job(partial(_sample, step), _reads(pixels, inside, box)) for box in grid(pixels.shape, size)])
        widths.append(math.ceil(pixels.shape[-1] / size))
    return [
        np.block([parts[start : start + width] for start in range(0, len(parts), width)])
        for parts, width in zip(gather_each(jobs, "Measuring brightness"), widths, strict=True)
    ]


def visible(levels: Levels, pixels: np.ndarray, inside: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Give a tile's normalised planes, and the mask of where it was imaged and may hold cells."""
    allowed = np.ones(pixels.shape[1:], bool) if inside is None else inside != 0
    if pixels.dtype.kind == "f":
        allowed &= ~np.isnan(pixels[list(levels.groups[0])]).all(0)
    return levels.apply(pixels), allowed


def _reads(pixels: da.Array, inside: da.Array | None, box: Box) -> list[tuple[da.Array, Box]]:
    return [(array, box) for array in (pixels, inside) if array is not None]


def _sample(step: int, pixels: np.ndarray, inside: np.ndarray | None = None) -> np.ndarray:
    blocks = sample_blocks(pixels, step)
    if inside is not None:
        blocks[..., ~sample_blocks(inside[None], step).all((0, 1))] = np.nan
    return np.where(np.isfinite(blocks), blocks, np.nan)
