"""The default recipe's network: it learns what stays when a cell is turned, restained or given other neighbours."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from sandi_sc._nn.training import fit
from sandi_sc._phenotyping.paper import nt_xent

# Patches have this many pixels to a cell's diameter; the network sees their middle.
RESOLUTION = 12
PATCH = 24
VIEW = 16
EPOCHS = 20
_STEPS_PER_EPOCH = 25
_BATCH = 64
_WIDTH = 24


def radii(size: int, resolution: float) -> torch.Tensor:
    """Give each pixel's distance from the middle of a patch, in cell diameters."""
    offsets = (torch.arange(size) + 0.5 - size / 2) / resolution
    return torch.hypot(offsets[:, None], offsets)


def rings(size: int, resolution: float, count: int) -> torch.Tensor:
    """Give `(count, pixels)` weights that average over a cell's core, its body, its rim and two rings outside it."""
    middles, widths = torch.tensor([[0, 0.33, 0.52, 0.8, 1.15], [0.22, 0.12, 0.12, 0.18, 0.2]])[:, :count, None]
    return functional.normalize(torch.exp(-(((radii(size, resolution).flatten() - middles) / widths) ** 2)), p=1)


class CellNetwork(nn.Module):
    """From a `(c, 16, 16)` view to 128 features. Averaging over the cell's core and rim keeps it on that cell."""

    def __init__(self, n_channels: int) -> None:
        super().__init__()
        self.colours = _layer(n_channels, _WIDTH, 1)
        self.patterns = nn.Sequential(_layer(_WIDTH, _WIDTH, 2, stride=2), _layer(_WIDTH, 2 * _WIDTH, 3, padding=1))
        self.head = nn.Sequential(nn.Linear(6 * _WIDTH, 128), nn.BatchNorm1d(128), nn.ReLU())
        for name, step in (("fine", 1), ("coarse", 2)):
            core, body, rim = rings(VIEW // step, RESOLUTION / step, 3)
            self.register_buffer(name, torch.stack([0.8 * core + 0.2 * body, (body + rim) / 2]), persistent=False)

    def forward(self, views: torch.Tensor) -> torch.Tensor:
        """Encode views."""
        colours = self.colours(views.contiguous(memory_format=torch.channels_last))
        pairs = (self.fine, colours), (self.coarse, self.patterns(colours))
        pooled = [(weights @ maps.permute(0, 2, 3, 1).flatten(1, 2)).flatten(1) for weights, maps in pairs]
        return self.head(torch.cat(pooled, dim=1))


def _layer(before: int, after: int, kernel: int, stride: int = 1, padding: int = 0) -> nn.Module:
    convolution = nn.Conv2d(before, after, kernel, stride, padding, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True))


def central_views(patches: torch.Tensor) -> torch.Tensor:
    """Give the unaltered view of each `(24, 24, c)` patch."""
    middle = slice((PATCH - VIEW) // 2, (PATCH + VIEW) // 2)
    return patches[:, middle, middle].permute(0, 3, 1, 2)


def random_views(patches: torch.Tensor) -> torch.Tensor:
    """Turn, mirror, zoom, move and restain `(c, 24, 24)` patches, and swap most cells' surroundings for another's."""
    count, n_channels = patches.shape[:2]
    angle, zoom = torch.rand(count) * 2 * math.pi, VIEW / PATCH * torch.exp(0.15 * torch.randn(count))
    cos, sin, mirror = zoom * angle.cos(), zoom * angle.sin(), torch.randint(2, (count,)) * 2 - 1
    dx, dy = 0.08 * torch.randn(2, count)
    motions = torch.stack([cos * mirror, -sin, dx, sin * mirror, cos, dy], dim=1).view(count, 2, 3)
    swap = torch.sigmoid((radii(VIEW, RESOLUTION) - 0.5) / 0.06) * (torch.rand(count, 1, 1, 1) < 0.7)
    # Between three colour channels, a change of ratio is a change of hue, and so of marker.
    spread = 0.06 if n_channels <= 3 else 0.24
    gains = torch.exp(0.4 * torch.randn(count, 1, 1, 1) + spread * torch.randn(count, n_channels, 1, 1))
    motions, swap, gains, haze = (
        values.to(patches.device) for values in (motions, swap, gains, 0.3 * torch.rand(count, 1, 1, 1))
    )
    grid = functional.affine_grid(motions, [count, n_channels, VIEW, VIEW], align_corners=False)
    views = functional.grid_sample(patches, grid, padding_mode="reflection", align_corners=False)
    views = torch.lerp(views, views.roll(1, 0), swap) * gains
    return views + haze * views.mean((2, 3), keepdim=True).roll(2, 0)


def train(patches: np.ndarray, device: torch.device, epochs: int) -> tuple[CellNetwork, dict[str, list[float]]]:
    """Train on `(n, 24, 24, c)` patches, for a number of steps that does not depend on `n`. Uses torch's seed."""
    network, projector = CellNetwork(patches.shape[-1]), nn.Linear(128, 32)
    model = nn.ModuleList([network, projector]).to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    pixels = torch.from_numpy(patches).to(device).permute(0, 3, 1, 2)

    def batch_loss() -> torch.Tensor:
        batch = pixels[torch.randperm(len(pixels))[:_BATCH]]
        views = torch.cat([random_views(batch), random_views(batch)])
        first, second = projector(network(views)).chunk(2)
        return nt_xent(first, second, temperature=0.7)

    history = fit(
        model, batch_loss, epochs=epochs, steps_per_epoch=_STEPS_PER_EPOCH, learning_rate=6e-3, one_cycle=True
    )
    return network, history
