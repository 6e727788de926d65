"""Two descriptions of a cell that need no network: the colours in its rings, and its texture."""

import numba
import numpy as np
from sklearn.cluster import MiniBatchKMeans

from sandi_sc._phenotyping.contrastive import PATCH, RESOLUTION, radii, rings
from sandi_sc._phenotyping.projection import fit_projection, project

TEXTURE_PATCH = 40
TEXTURE_RESOLUTION = 15
_COLOURS = 24
_SAMPLED_PIXELS = 12_000
# The far tails of a ring are numbers so small that processors are slow to multiply them.
_COLOUR_RINGS, _TEXTURE_RINGS = (
    np.where(weights > 1e-12, weights, np.float32(0))
    for weights in (rings(PATCH, RESOLUTION, 4).numpy(), rings(TEXTURE_PATCH - 2, TEXTURE_RESOLUTION, 5).numpy())
)
_OFFSETS = np.arange(TEXTURE_PATCH - 2, dtype=np.float32) + 1.5 - TEXTURE_PATCH / 2
# Twice each pixel's direction from the middle, as its cosine and sine.
_BEARINGS = np.stack([part(2 * np.arctan2(_OFFSETS, _OFFSETS[:, None]).ravel()) for part in (np.cos, np.sin)])


def fit_palette(patches: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Find the usual mixtures of stains in `(n, 24, 24, c)` patches; give a projection from a pixel to their scores."""
    inside = np.flatnonzero(radii(PATCH, RESOLUTION).numpy() < 0.65)
    cells, places = rng.integers(len(patches), size=_SAMPLED_PIXELS), rng.choice(inside, _SAMPLED_PIXELS)
    pixels = np.sqrt(np.maximum(patches.reshape(len(patches), PATCH**2, -1)[cells, places], 0))
    whiten = fit_projection(pixels, 0.7)
    groups = MiniBatchKMeans(_COLOURS, n_init=2, random_state=int(rng.integers(2**31))).fit(project(pixels, whiten))
    scores = whiten @ groups.cluster_centers_.T
    scores[-1] -= (groups.cluster_centers_**2).sum(axis=1) / 2
    return (scores / max(groups.inertia_ / len(pixels), 1e-3)).astype(np.float32)


def colour_shares(patches: np.ndarray, palette: np.ndarray) -> np.ndarray:
    """Give the root of each palette colour's share of each ring; a pixel's shares are the softmax of its scores."""
    pixels = np.ascontiguousarray(patches).reshape(len(patches), PATCH**2, -1)
    return np.sqrt(_ring_shares(pixels, np.array(palette, order="C"), _COLOUR_RINGS)).reshape(len(patches), -1)


def texture(patches: np.ndarray) -> np.ndarray:
    """Describe each ring of grey `(n, 40, 40)` patches: edge strength, roundness, elongation and contrast."""
    moments = _ring_moments(np.ascontiguousarray(patches), _TEXTURE_RINGS, _BEARINGS)
    energy, edges, cos, sin, radial, mean, square = moments
    total = energy + 1e-5
    contrast = np.sqrt(np.maximum(square - mean**2, 0))
    return np.hstack([np.log(edges + 1e-3), radial / total, np.hypot(cos, sin) / total, np.log(contrast + 1e-2)])


def sharpness(patches: np.ndarray) -> np.ndarray:
    """Give the log ratio of fine to coarse curvature in grey `(n, 40, 40)` patches, which falls out of focus."""
    fine, coarse = (_curvature(np.ascontiguousarray(patches), step) + 1e-6 for step in (2, 6))
    return np.log(fine / coarse)


# Compiled, since array operations on these maps take longer than the network.
@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _ring_shares(pixels: np.ndarray, palette: np.ndarray, weights: np.ndarray) -> np.ndarray:
    n_cells, n_pixels, n_channels = pixels.shape
    n_colours = palette.shape[1]
    shares = np.empty((n_cells, n_colours, len(weights)), np.float32)
    roots, scores = np.empty((n_channels, n_pixels), np.float32), np.empty((n_colours, n_pixels), np.float32)
    highest, total, scaled = [np.empty(n_pixels, np.float32) for _ in range(3)]
    for cell in range(n_cells):
        for i in range(n_pixels):
            for channel in range(n_channels):
                roots[channel, i] = pixels[cell, i, channel]
        for channel in range(n_channels):
            for i in range(n_pixels):
                roots[channel, i] = np.sqrt(max(roots[channel, i], np.float32(0)))
        for i in range(n_pixels):
            highest[i], total[i] = -1e30, 0
        for colour in range(n_colours):
            line = scores[colour]
            for i in range(n_pixels):
                line[i] = palette[n_channels, colour]
            for channel in range(n_channels):
                factor = palette[channel, colour]
                for i in range(n_pixels):
                    line[i] += factor * roots[channel, i]
            for i in range(n_pixels):
                highest[i] = max(highest[i], line[i])
        for colour in range(n_colours):
            for i in range(n_pixels):
                scores[colour, i] = _exp(scores[colour, i] - highest[i])
                total[i] += scores[colour, i]
        for ring in range(len(weights)):
            for i in range(n_pixels):
                scaled[i] = weights[ring, i] / total[i]
            for colour in range(n_colours):
                shares[cell, colour, ring] = _dot(scores[colour], scaled)
    return shares


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _ring_moments(patches: np.ndarray, weights: np.ndarray, bearings: np.ndarray) -> np.ndarray:
    """Average seven maps of each patch's gradients and values over each ring."""
    size = patches.shape[1] - 2
    moments, maps = np.empty((7, len(patches), len(weights)), np.float32), np.empty((7, size * size), np.float32)
    half = np.float32(0.5)
    for cell in range(len(patches)):
        patch = patches[cell]
        for y in range(size):
            for x in range(size):
                i = np.uint64(y * size + x)
                maps[2, i], maps[3, i] = patch[y + 2, x + 1] - patch[y, x + 1], patch[y + 1, x + 2] - patch[y + 1, x]
                maps[5, i] = patch[y + 1, x + 1]
        for j in range(size * size):
            dy, dx = half * maps[2, j], half * maps[3, j]
            energy, cos, sin = dy * dy + dx * dx, dy * dy - dx * dx, dy * (dx + dx)
            maps[0, j], maps[1, j], maps[2, j], maps[3, j] = energy, np.sqrt(energy), cos, sin
            maps[4, j], maps[6, j] = cos * bearings[0, j] + sin * bearings[1, j], maps[5, j] * maps[5, j]
        for kind in range(7):
            for ring in range(len(weights)):
                moments[kind, cell, ring] = _dot(maps[kind], weights[ring])
    return moments


@numba.njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _curvature(patches: np.ndarray, step: int) -> np.ndarray:
    """Average the size of the Laplacian over each patch, but for a rim of 6 pixels."""
    size, totals = TEXTURE_PATCH - 12, np.zeros(len(patches), np.float32)
    for cell in range(len(patches)):
        total = np.float32(0)
        for y in range(6, 6 + size):
            above, line, below = patches[cell, y - step, 6:], patches[cell, y, 6:], patches[cell, y + step, 6:]
            left, right = patches[cell, y, 6 - step :], patches[cell, y, 6 + step :]
            for x in range(size):
                total += abs(above[x] + below[x] + left[x] + right[x] - np.float32(4) * line[x])
        totals[cell] = total / size**2
    return totals


@numba.njit(cache=True, nogil=True, fastmath=True, inline="always")
def _dot(values: np.ndarray, weights: np.ndarray) -> np.float32:
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i] * weights[i]
    return total


@numba.njit(cache=True, nogil=True, fastmath=True, inline="always")
def _exp(value: np.float32) -> np.float32:
    """Give the exponential of a value up to 0, within 1e-5, in a form that runs on many values at a time."""
    one, x = np.float32(1), max(value, np.float32(-32)) * np.float32(1 / 32)
    power = one + x * (one + x * (np.float32(1 / 2) + x * (np.float32(1 / 6) + x * np.float32(1 / 24))))
    for _ in range(5):
        power *= power
    return power
