"""Two descriptions of a cell that need no network: the colours in its rings, and its texture."""

import numpy as np
import torch
from sklearn.cluster import MiniBatchKMeans

from sandi_sc._phenotyping.contrastive import PATCH, RESOLUTION, radii, rings
from sandi_sc._phenotyping.projection import fit_projection, project

TEXTURE_PATCH = 40
TEXTURE_RESOLUTION = 15
_COLOURS = 24
_SAMPLED_PIXELS = 12_000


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


def colour_shares(patches: torch.Tensor, palette: torch.Tensor) -> torch.Tensor:
    """Give the root of each palette colour's share of each ring."""
    pixels = patches.flatten(1, 2).clamp(min=0).sqrt().transpose(1, 2)
    shares = torch.softmax(palette[:-1].T @ pixels + palette[-1:].T, dim=1)
    return (shares @ rings(PATCH, RESOLUTION, 4).T.to(patches.device)).sqrt().flatten(1)


def texture(patches: torch.Tensor) -> torch.Tensor:
    """Describe each ring of grey `(n, 40, 40)` patches: edge strength, roundness, elongation and contrast."""
    dy, dx = patches[:, 2:, 1:-1] - patches[:, :-2, 1:-1], patches[:, 1:-1, 2:] - patches[:, 1:-1, :-2]
    grey, size = patches[:, 1:-1, 1:-1], TEXTURE_PATCH - 2
    offsets = torch.arange(size) + 0.5 - size / 2
    bearing = 2 * torch.atan2(offsets, offsets[:, None]).flatten()
    plain = rings(size, TEXTURE_RESOLUTION, 5)
    plain, by_cos, by_sin = (
        weights.T.to(patches.device) for weights in (plain, plain * bearing.cos(), plain * bearing.sin())
    )
    energy, cos, sin, grey = (maps.flatten(1) / 4 for maps in (dy**2 + dx**2, dy**2 - dx**2, 2 * dy * dx, 4 * grey))
    total = energy @ plain + 1e-5
    measures = [
        torch.log(energy.sqrt() @ plain + 1e-3),
        (cos @ by_cos + sin @ by_sin) / total,
        torch.hypot(cos @ plain, sin @ plain) / total,
        torch.log((grey**2 @ plain - (grey @ plain) ** 2).clamp(min=0).sqrt() + 1e-2),
    ]
    return torch.cat(measures, dim=1)


def sharpness(patches: torch.Tensor) -> torch.Tensor:
    """Give the log ratio of fine to coarse curvature in grey `(n, 40, 40)` patches, which falls out of focus."""

    def curvature(step: int) -> torch.Tensor:
        middle, before, after = (slice(6 + shift, TEXTURE_PATCH - 6 + shift) for shift in (0, -step, step))
        around = patches[:, before, middle] + patches[:, after, middle] + patches[:, middle, before]
        return (around + patches[:, middle, after] - 4 * patches[:, middle, middle]).abs().mean((1, 2)) + 1e-6

    return torch.log(curvature(2) / curvature(6))
