"""Grey levels: one normalisation for a whole image, from a sample of its pixels."""

import math
from dataclasses import dataclass

import numpy as np

_SAMPLE_BLOCKS = 2**16
# Full scale is never less than this many standard deviations of the noise, so that noise alone stays dim.
_LEAST_SIGNAL_TO_NOISE = 12
_LEAST_OPTICAL_DENSITY = 0.25


def sampling_step(shape: tuple[int, ...]) -> int:
    """Choose the spacing of sampled blocks: even, and wider for a larger image."""
    return 2 * max(1, round(math.sqrt(shape[-2] * shape[-1] / _SAMPLE_BLOCKS) / 2))


def sample_blocks(pixels: np.ndarray, step: int) -> np.ndarray:
    """Take a 2 x 2 block every `step` pixels of `(c, y, x)`, as `(c, 4, rows, columns)`."""
    rows, columns = (np.arange(0, size, step) for size in pixels.shape[-2:])
    below, beside = np.minimum(rows + 1, pixels.shape[-2] - 1), np.minimum(columns + 1, pixels.shape[-1] - 1)
    corners = [pixels[:, y[:, None], x] for y in (rows, below) for x in (columns, beside)]
    return np.stack(corners, axis=1).astype(np.float32)


@dataclass(frozen=True)
class Levels:
    """How the channels of one image become the planes that a model reads, with 0 for background and 1 for bright.

    Attributes
    ----------
    zero, span
        For each channel, the background and the distance from it to full scale. In brightfield, the value of clear
        glass and the optical density of full scale.
    groups
        For each plane, the channels whose maximum it is.
    """

    zero: np.ndarray
    span: np.ndarray
    groups: tuple[tuple[int, ...], ...]
    brightfield: bool

    @classmethod
    def fit(cls, blocks: np.ndarray, groups: tuple[tuple[int, ...], ...], brightfield: bool) -> "Levels":
        """Find the levels from sampled blocks `(c, 4, ...)`; blocks that hold NaN are left out."""
        channels = [_finite(channel.reshape(4, -1)) for channel in blocks]
        if brightfield:
            zero = np.array([max(np.percentile(channel.mean(0), 99), 1e-6) for channel in channels])
            density = _optical_density(blocks.reshape(3, 4, -1), zero[:, None, None]).mean(0)
            span = np.full(3, max(_full_scale(_finite(density), 0), _LEAST_OPTICAL_DENSITY))
        else:
            zero = np.array([np.percentile(channel.mean(0), 1) for channel in channels])
            span = np.array([_full_scale(channel, low) or 1 for channel, low in zip(channels, zero, strict=True)])
        return cls(zero.astype(np.float32), span.astype(np.float32), groups, brightfield)

    def apply(self, pixels: np.ndarray) -> np.ndarray:
        """Turn channels `(c, y, x)` into float32 planes; a pixel without a value becomes background."""
        zero, values = self.zero[:, None, None], pixels.astype(np.float32)
        values = (_optical_density(values, zero) if self.brightfield else values - zero) / self.span[:, None, None]
        values[~np.isfinite(values)] = 0
        return np.stack([values[list(group)].max(0) for group in self.groups])


def _finite(blocks: np.ndarray) -> np.ndarray:
    kept = blocks[:, np.isfinite(blocks).all(0)]
    return kept if kept.size else np.zeros((4, 1), np.float32)


def _optical_density(values: np.ndarray, glass: np.ndarray) -> np.ndarray:
    # The added stray light bounds the density of black pixels.
    return -np.log((np.maximum(values / glass, 0) + 0.04) / 1.04)


def _full_scale(blocks: np.ndarray, zero: float) -> float:
    """Measure how far bright cells rise above `zero`, however few of them there are."""
    means, darkest = blocks.mean(0), blocks.min(0)
    # This difference cancels any gradient across a block, and has the standard deviation of one pixel's noise.
    twist = (blocks[0] - blocks[1] - blocks[2] + blocks[3]) / 2
    noise = 1.4826 * np.median(np.abs(twist))
    # Stray counts leave most differences zero, as cells on a blank ground do, but they hardly ever fill a block.
    if not noise and np.count_nonzero(darkest > np.median(means)) < 0.05 * np.count_nonzero(twist):
        noise = twist.std()
    # A hot pixel does not lift a block's darkest value.
    signal = means[darkest > np.median(means) + 5 * noise]
    bright = max(np.percentile(means, 99.7), np.percentile(signal, 80) if len(signal) >= 4 else zero)
    return float(max(bright - zero, _LEAST_SIGNAL_TO_NOISE * noise))
