"""Channels as one colour picture, and outlines on it."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import product

import dask.array as da
import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from scipy import ndimage
from spatialdata import SpatialData

from sandi_sc._elements.images import Image, coarser_levels
from sandi_sc._segmentation.channels import is_colour_picture, nuclear_channels
from sandi_sc._tiles import TILE_SIZE, Box, Job, grid, stream

NUCLEAR_COLOR = "#3552d9"
# White is left to outlines.
MARKER_COLORS = ("#00e600", "#ff2ad4", "#ffc400", "#00e5ff", "#ff3b1f", "#b48cff")
MOST_MARKERS = len(MARKER_COLORS)
SAMPLED_CELLS = 20_000
_SAMPLED_IMAGES, _SAMPLED_TILES = 4, 3
_BLACK, _FULL = 30, 99.8
_PRIMARIES = {"r": "#ff0000", "g": "#00ff00", "b": "#0000ff"}


@dataclass(frozen=True, eq=False)
class Composite:
    """A colour for each channel shown, and the `(2, c)` values at which it is black and at full strength.

    `is_light` tells of a brightfield picture, on which white lines would be lost.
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
            return cls(list(channels), list(_PRIMARIES.values()), np.array([[0] * 3, [top] * 3]), is_light)
        if len(channels) == 1:
            return cls(list(channels), ["#ffffff"], bounds)
        if primaries := _named_primaries(channels):
            return cls(list(channels), primaries, bounds)
        nuclear = nuclear_channels(channels)[:1]
        if len(channels) - len(nuclear) > MOST_MARKERS:
            raise ValueError(f"A picture can show a nuclear stain and {MOST_MARKERS} more `channels`, no more.")
        free = iter(MARKER_COLORS)
        return cls(list(channels), [NUCLEAR_COLOR if name in nuclear else next(free) for name in channels], bounds)

    @property
    def legend(self) -> dict[str, str]:
        """Each channel's colour; a colour picture needs none."""
        return {} if is_colour_picture(self.channels) else dict(zip(self.channels, self.colors, strict=True))

    @property
    def line_color(self) -> str:
        """The colour of outlines: white, but yellow on a light ground, which no common stain is."""
        return "#ffff00" if self.is_light else "#ffffff"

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
        jobs += [Job(_thinned, [(pixels, tiles[index])]) for index in chosen]
    sample = np.hstack([own.reshape(len(channels), -1) for own in stream(jobs, "Sampling")]).astype(np.float32)
    return {name: limits_of(values) for name, values in zip(channels, sample, strict=True)}


def limits_of(values: np.ndarray) -> np.ndarray:
    """Give the black and full values for one channel's pixels."""
    values = values[np.isfinite(values)].astype(np.float32)
    if not len(values):
        return np.zeros(2)
    low, high = np.percentile(values, [_BLACK, _FULL])
    return np.array([low, high if high > low else values.max()])


def standing_out(scores: pd.Series) -> list[str]:
    """List the markers worth showing, given how many standard deviations each lies above the typical cell."""
    # A marker that barely stands out is mostly the neighbours', and would only hide the cell's own.
    return list(scores.index[scores >= min(scores.max(), 0.4 * scores.max(), 2)])


def read_window(array: da.Array, box: Box, step: int = 1, coarser: Sequence[da.Array] = ()) -> np.ndarray:
    """Read every `step`-th pixel of a box, holding no more than the result and a few tiles.

    They come from the smallest of the array and its `coarser` levels that has a pixel for each.
    """
    # A level's sides are rounded to whole pixels.
    fine = [own for own in coarser if all(np.add(own.shape[-2:], 1) * step > array.shape[-2:])]
    level = min([array, *fine], key=lambda own: own.size)
    runs = []
    for span, size, full in zip(box.slices, level.shape[-2:], array.shape[-2:], strict=True):
        indices = (2 * np.arange(span.start, span.stop, step) + 1) * size // (2 * full)
        runs.append(np.split(indices, np.flatnonzero(np.diff(indices // TILE_SIZE)) + 1))
    jobs = [
        Job(partial(_picked, y - y[0], x - x[0]), [(level, Box(y[0], x[0], y[-1] + 1, x[-1] + 1))])
        for y, x in product(*runs)
    ]
    parts = iter(list(stream(jobs, "Reading")))
    return np.block([[next(parts) for _ in runs[1]] for _ in runs[0]])


def read_channels(sdata: SpatialData, image: Image, rows: Sequence[int], box: Box, step: int) -> np.ndarray:
    """Read a window of some of an image's channels, from its pyramid if it has one."""
    finest, *coarser = [level[list(rows)] for level in (image.pixels, *coarser_levels(sdata.images[image.key]))]
    return read_window(finest, box, step, coarser)


def edges_of(labels: np.ndarray) -> np.ndarray:
    """Mask the one-pixel lines between different labels."""
    edges = np.zeros(labels.shape, bool)
    edges[1:] |= labels[1:] != labels[:-1]
    edges[:, 1:] |= labels[:, 1:] != labels[:, :-1]
    return edges


def thickened(edges: np.ndarray) -> np.ndarray:
    """Make lines two pixels wide."""
    return ndimage.binary_dilation(edges, np.ones((2, 2), bool))


def _named_primaries(channels: Sequence[str]) -> list[str]:
    """Give the colours of channels that differ only by naming one, as `scan_R` and `scan_G` do; otherwise none."""
    found = [re.fullmatch(r"(.*[\W_])?(r|g|b|red|green|blue)", name.lower()) for name in channels]
    named = [own for own in found if own]
    is_one_picture = len(named) == len(found) and len({own[1] for own in named}) == 1
    return [_PRIMARIES[own[2][0]] for own in named] if is_one_picture else []


def _picked(rows: np.ndarray, columns: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return pixels[..., rows[:, None], columns]


def _thinned(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., ::4, ::4].copy()
