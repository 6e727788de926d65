"""SANDI as published (Zhang et al., eBioMedicine 2023): twin encoders that tell crops of one cell from those of two."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from sandi_sc._nn.training import fit

PATCH = 28
CROP = 20
PIXEL_SIZE = 0.44
EPOCHS = 100
_BATCH = 256
_PASSES_PER_EPOCH = 5
_FEATURES = 32

Views = Callable[[torch.Tensor], torch.Tensor]
PairLoss = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]


class PaperEncoder(nn.Module):
    """The encoder of the paper's Fig. 1c, from a `(c, 20, 20)` crop to 32 features."""

    def __init__(self, n_channels: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for index, (before, after) in enumerate([(n_channels, 8), (8, 16), (16, 16), (16, 32)]):
            layers += [nn.Conv2d(before, after, 3), nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
            layers += [nn.MaxPool2d(2)] * (index % 2)
        self.convolutions = nn.Sequential(*layers)
        self.dense = nn.Linear(32 * 2 * 2, _FEATURES)
        self.finish = nn.Sequential(nn.Dropout(0.5), nn.BatchNorm1d(_FEATURES), nn.ReLU())

    def forward(self, crops: torch.Tensor) -> torch.Tensor:
        """Encode crops."""
        return self.finish(self.dense(self.convolutions(crops).flatten(1)))

    def nine_crops(self) -> nn.Module:
        """Give a network for evaluation from a `(c, 28, 28)` patch to the `(32, 3, 3)` features of its nine crops.

        The crops lie 4 pixels apart, as do the outputs of the two poolings, so one pass over the patch gives them all.
        """
        fuse: Callable[..., nn.Module] = nn.utils.fuse_conv_bn_eval
        layers = list(self.eval().convolutions)
        dense = nn.Conv2d(32, _FEATURES, 2, device="meta").eval()
        dense.weight, dense.bias = nn.Parameter(self.dense.weight.detach().view(_FEATURES, 32, 2, 2)), self.dense.bias
        fused: list[nn.Module] = []
        for first in (0, 7):
            fused += [fuse(layers[first], layers[first + 1]), nn.ReLU(inplace=True)]
            fused += [fuse(layers[first + 3], layers[first + 4]), _Halve(), nn.ReLU(inplace=True)]
        return nn.Sequential(*fused, fuse(dense, self.finish[1]), nn.ReLU())


class _Halve(nn.Module):
    """Max pooling by 2, several times faster than torch's, which also finds where each maximum lies."""

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        rows = torch.maximum(maps[:, :, ::2], maps[:, :, 1::2])
        return torch.maximum(rows[..., ::2], rows[..., 1::2])


class CombinedLoss(nn.Module):
    """Equation 5: the similarity branch's weighted cross-entropy plus NT-Xent."""

    def __init__(self, positive_weight: float = 0.7, negative_weight: float = 0.3) -> None:
        super().__init__()
        self.weights = positive_weight, negative_weight
        self.similarity = nn.Sequential(
            *(nn.Linear(2 * _FEATURES, 16), nn.BatchNorm1d(16), nn.ReLU()),
            *(nn.Linear(16, 4), nn.BatchNorm1d(4), nn.ReLU()),
            nn.Linear(4, 1),
        )

    def forward(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        """Score the features of two crops of each cell; the next cell's crop makes the negative pair."""
        pairs = torch.cat([first.repeat(2, 1), torch.cat([second, second.roll(1, 0)])], dim=1)
        same, different = self.similarity(pairs).chunk(2)
        entropy = self.weights[0] * functional.softplus(-same) + self.weights[1] * functional.softplus(different)
        return entropy.mean() + nt_xent(first, second, temperature=0.1)


def nt_xent(first: torch.Tensor, second: torch.Tensor, temperature: float) -> torch.Tensor:
    """Equation 4: each view must pick out the other view of its cell among all the rest."""
    vectors = functional.normalize(torch.cat([first, second]), dim=1)
    similarity = (vectors @ vectors.T / temperature).fill_diagonal_(-math.inf)
    return functional.cross_entropy(similarity, torch.arange(len(vectors), device=vectors.device).roll(len(first)))


def random_crops(patches: torch.Tensor) -> torch.Tensor:
    """Cut one randomly placed and flipped `(c, 20, 20)` crop from each `(28, 28, c)` patch."""
    steps = torch.arange(CROP)
    rows, columns = torch.randint(PATCH - CROP + 1, (2, len(patches), 1)) + torch.where(
        torch.rand(2, len(patches), 1) < 0.5, steps, steps.flip(0)
    )
    index = (torch.arange(len(patches))[:, None, None] * PATCH + rows[:, :, None]) * PATCH + columns[:, None]
    pixels = patches.flatten(0, 2).index_select(0, index.flatten().to(patches.device))
    return pixels.view(len(patches), CROP, CROP, -1).permute(0, 3, 1, 2)


def train(
    patches: np.ndarray, device: torch.device, epochs: int, views: Views = random_crops, loss: PairLoss | None = None
) -> tuple[PaperEncoder, dict[str, list[float]]]:
    """Train on `(n, 28, 28, c)` patches between 0 and 1, a fifth of which choose the best epoch. Uses torch's seed."""
    encoder, loss = PaperEncoder(patches.shape[-1]), loss or CombinedLoss()
    model = nn.ModuleList([encoder, *([loss] if isinstance(loss, nn.Module) else [])])
    model.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    pixels = torch.from_numpy(patches).to(device)
    held_out, training = torch.randperm(len(pixels)).tensor_split([max(2, len(pixels) // 5)])
    # Fixed crops, so that epochs differ by their weights alone.
    checks = [
        torch.cat([views(pixels[rows]), views(pixels[rows])])
        for rows in held_out.tensor_split(math.ceil(len(held_out) / _BATCH))
    ]

    def batch_loss() -> torch.Tensor:
        batch = pixels[training[torch.randperm(len(training))[:_BATCH]]]
        return loss(*encoder(torch.cat([views(batch), views(batch)])).chunk(2))

    history = fit(
        model,
        batch_loss,
        epochs=epochs,
        steps_per_epoch=math.ceil(_PASSES_PER_EPOCH * len(training) / min(_BATCH, len(training))),
        learning_rate=1e-3,
        validation_loss=lambda: float(np.mean([loss(*encoder(crops).chunk(2)).item() for crops in checks])),
    )
    return encoder, history
