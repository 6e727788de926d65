"""Channels as one colour picture, and outlines on it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import dask.array as da
import numpy as np
from matplotlib.colors import to_rgb

from sandi_sc._elements.images import Image
from sandi_sc._segmentation.channels import is_colour_picture, nuclear_channels
from sandi_sc._tiles import Box, Job, grid, stream

NUCLEAR_COLOR = "#3552d9"
MARKER_COLORS = ("#00e600", "#ff2ad4", "#ffc400", "#00e5ff", "#ff3b1f", "#e8e8e8")
MOST_MARKERS = len(MARKER_COLORS)
_SAMPLED_IMAGES, _SAMPLED_TILES = 4, 3
_BLACK, _FULL = 30, 99.8


@dataclass(frozen=True, eq=False)
class Composite:
    """A colour for each channel shown, and the `(2, c)` values at which it is black and at full strength.

    `is_light` tells of a brightfield picture, on which lines must be dark.
    """

    channels: list[str]
    colors: list[str]
    limits: np.ndarray
    is_light: bool = False

    @classmethod
    def of(cls, channels: Sequence[str], limits: Mapping[str, np.ndarray]) -> "Composite":
        """Colour these channels: a nuclear stain blue, the only channel white, and a colour picture as it is."""
        bounds = np.array([limits[name] for name in channels]).T
        if is_colour_picture(channels):
            top = 255 if 1 < bounds.max() <= 255 else max(bounds.max(), 1)
            is_light = bool(bounds[0].mean() > 0.3 * top)
            return cls(list(channels), ["#ff0000", "#00ff00", "#0000ff"], np.array([[0] * 3, [top] * 3]), is_light)
        if len(channels) == 1:
            return cls(list(channels), ["#ffffff"], bounds)
        nuclear = nuclear_channels(channels)[:1]
        if len(channels) - len(nuclear) > MOST_MARKERS:
            raise ValueError(f"A picture can show a nuclear stain and {MOST_MARKERS} more `channels`, no more.")
        free = iter(MARKER_COLORS)
        return cls(list(channels), [NUCLEAR_COLOR if name in nuclear else next(free) for name in channels], bounds)

    @property
    def legend(self) -> dict[str, str]:
        """Each channel's colour; a colour picture needs none."""
        return {} if is_colour_picture(self.channels) else dict(zip(self.channels, self.colors, strict=True))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """Turn `(..., c)` values into `(..., 3)` colours from 0 to 1; NaN is black."""
        low, high = self.limits
        strength = np.clip(np.nan_to_num((values - low) / np.where(high > low, high - low, np.inf)), 0, 1)
        return np.clip(strength @ np.array([to_rgb(color) for color in self.colors]), 0, 1).astype(np.float32)


def contrast_limits(images: Sequence[Image], channels: Sequence[str]) -> dict[str, np.ndarray]:
    """Give each channel's black and full values, the same for all images, so that a dim one looks dim."""
    jobs = []
    for image in images[:: math.ceil(len(images) / _SAMPLED_IMAGES)]:
        tiles, pixels = grid(image.shape), image.select(channels)
        # The middles of equal parts: a slide's first and last tiles are glass.
        chosen = np.unique(((np.arange(_SAMPLED_TILES) + 0.5) * len(tiles) / _SAMPLED_TILES).astype(int))
        jobs += [Job(partial(_thinned, 4, (0, 0)), [(pixels, tiles[index])]) for index in chosen]
    sample = np.hstack([own.reshape(len(channels), -1) for own in stream(jobs, "Sampling")]).astype(np.float32)
    return {name: limits_of(values) for name, values in zip(channels, sample, strict=True)}


def limits_of(values: np.ndarray) -> np.ndarray:
    """Give the black and full values for one channel's pixels."""
    values = values[np.isfinite(values)].astype(np.float32)
    if not len(values):
        return np.zeros(2)
    low, high = np.percentile(values, [_BLACK, _FULL])
    return np.array([low, high if high > low else values.max()])


def read_window(array: da.Array, box: Box, step: int = 1) -> np.ndarray:
    """Read every `step`-th pixel of a box, holding no more than the result and a few tiles."""
    tiles = [
        Box(own.top + box.top, own.left + box.left, own.bottom + box.top, own.right + box.left)
        for own in grid(box.shape)
    ]
    jobs = [
        Job(partial(_thinned, step, ((box.top - own.top) % step, (box.left - own.left) % step)), [(array, own)])
        for own in tiles
    ]
    rows: dict[int, list[np.ndarray]] = {}
    for tile, part in zip(tiles, stream(jobs, "Reading"), strict=True):
        rows.setdefault(tile.top, []).append(part)
    return np.block(list(rows.values()))


def edges_of(labels: np.ndarray) -> np.ndarray:
    """Mask the one-pixel lines between different labels."""
    edges = np.zeros(labels.shape, bool)
    edges[1:] |= labels[1:] != labels[:-1]
    edges[:, 1:] |= labels[:, 1:] != labels[:, :-1]
    return edges


def _thinned(step: int, start: tuple[int, int], pixels: np.ndarray) -> np.ndarray:
    return pixels[..., start[0] :: step, start[1] :: step].copy()
