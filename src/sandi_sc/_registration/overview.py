"""A cycle reduced to a few hundred pixels in which every object counts alike, however bright it is."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
from scipy import ndimage

from sandi_sc._registration.motion import Motion
from sandi_sc._registration.pixels import Pixels, binned, hold_if_small, read
from sandi_sc._registration.resample import covered_pixels, resample
from sandi_sc._tiles import TILE_SIZE, Box, grid

_BACKGROUND_WIDTH = 9


def overview_factor(shape: tuple[int, ...]) -> int:
    """Choose the binning that leaves about 256 pixels a side, or up to 512 for a slide."""
    side = math.sqrt(shape[-2] * shape[-1])
    return max(1, min(round(side / 256), 16), round(side / 512))


class Overview:
    """An image, with its reduced copy.

    Attributes
    ----------
    channels
        The names of the filters or stains, by which those of two cycles are paired.
    planes
        The binned channels.
    features
        The same, with the background taken away and the local contrast evened out. Noise stays near zero.
    """

    def __init__(self, image: Pixels, channels: Sequence[str], factor: int) -> None:
        self.channels = np.array([name.lower() for name in channels], dtype=object)
        self.image, self.factor = hold_if_small(image), factor
        self.shape: tuple[int, int] = (image.shape[1], image.shape[2])
        self.planes, noise = _reduce(self.image, factor)
        self.features = np.stack([_features(*channel) for channel in zip(self.planes, noise / factor, strict=True)])

    @cached_property
    def projection(self) -> np.ndarray:
        """All channels in one plane."""
        return self.features.sum(axis=0)

    @cached_property
    def coverage(self) -> float:
        """The share of the field in which some channel shows more than noise."""
        return float((binned(self.features**2, 4).max(axis=0) > 0.45).mean())

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Convert points of the overview to points of the image."""
        return to_pixels(points, self.factor)

    def moved(self, planes: np.ndarray, motion: Motion, shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Put `planes` of this overview on another's grid. Also return which pixels they cover; the rest are zero."""
        origin = to_binned(motion.undo(self.to_pixels(np.zeros(2))), self.factor)
        covered = covered_pixels(origin, motion.rotation, self.planes.shape[1:], (shape[-2], shape[-1]))
        return resample(planes, origin, motion.rotation, covered.shape) * covered, covered


def to_pixels(points: np.ndarray, factor: int) -> np.ndarray:
    """Convert points of a binned grid to points of the image."""
    return points * factor + (factor - 1) / 2


def to_binned(points: np.ndarray, factor: int) -> np.ndarray:
    """Convert points of the image to points of a binned grid."""
    return (points - (factor - 1) / 2) / factor


def _reduce(image: Pixels, factor: int) -> tuple[np.ndarray, np.ndarray]:
    shape = (image.shape[1] // factor, image.shape[2] // factor)
    tiles = grid(shape, max(TILE_SIZE // factor, 1))
    boxes = [Box(tile.top * factor, tile.left * factor, tile.bottom * factor, tile.right * factor) for tile in tiles]
    results = read(image, [(partial(_reduce_tile, factor=factor), box) for box in boxes])
    planes = np.empty((len(image), *shape), np.float32)
    for tile, (reduced, _) in zip(tiles, results, strict=True):
        planes[(..., *tile.slices)] = reduced
    return planes, np.median([noise for _, noise in results], axis=0)


def _reduce_tile(pixels: np.ndarray, factor: int) -> tuple[np.ndarray, np.ndarray]:
    """Bin a tile, and estimate each channel's noise from second differences along a few rows."""
    rows = binned(pixels[:, :: max(pixels[0].size // 3000, 1)], 1)
    roughness = np.abs(np.diff(rows, 2, append=rows[..., -1:], prepend=rows[..., :1])).reshape(len(pixels), -1)
    return binned(pixels, factor), np.median(roughness, axis=1) * 1.4826 / math.sqrt(6)


def _features(plane: np.ndarray, noise: float) -> np.ndarray:
    # Slopes carry on past the edge, so that uneven light leaves no frame for the search to lock on to.
    margin = _BACKGROUND_WIDTH // 2
    smooth = np.pad(plane, margin + 1, mode="reflect", reflect_type="odd")
    smooth = smooth[:-2] + 2 * smooth[1:-1] + smooth[2:]
    smooth = (smooth[:, :-2] + 2 * smooth[:, 1:-1] + smooth[:, 2:]) / 16
    detail = (smooth - ndimage.uniform_filter(smooth, _BACKGROUND_WIDTH))[margin:-margin, margin:-margin]
    energy = np.maximum(ndimage.uniform_filter(detail**2, _BACKGROUND_WIDTH), 0)
    floor = max(float(noise) ** 2, 1e-4 * float(energy.mean()), (1e-5 * float(np.abs(plane).max())) ** 2, 1e-30)
    return detail / np.sqrt(energy + floor)
