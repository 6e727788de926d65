"""The U-Net and the planes that it reads."""

import copy
from typing import cast

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.nn.utils import fuse_conv_bn_eval

# An image has one, two or three planes, and their number says what is asked for.
NUCLEI, WHOLE_CELLS, BRIGHTFIELD = 1, 2, 3
INPUT_PLANES = 7
SIGNAL_PLANES = 4
STRIDE = 8
WIDTHS = (16, 48, 80)
# Cells are brought to about this many pixels across before the network sees them.
WORKING_DIAMETER = 17.0
# What the network says of each pixel: logits of the three classes; the way to its cell's centre, in `OFFSET_UNIT`s;
# the logit that the cell carries the membrane marker; the logarithm of the cell's diameter over `WORKING_DIAMETER`.
BACKGROUND, INTERIOR, BOUNDARY, ROW_OFFSET, COLUMN_OFFSET, POSITIVE, LOG_SIZE = range(7)
OUTPUT_PLANES = 7
OFFSET_UNIT = 8.0


def encode(planes: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Turn normalised planes `(1 to 3, y, x)` into the network's input `(7, y, x)`, blank where not `inside`."""
    # The logarithm keeps dim cells visible beside bright ones.
    if len(planes) == BRIGHTFIELD:
        density = planes.mean(0)
        red, blue = 2 * (planes[::2] - density) / (0.3 + np.maximum(density, 0))
        signals = {0: _compress(density), 2: red, 3: blue}
    else:
        signals = dict(enumerate(_compress(planes)))
    # In memory the planes come last, as the network wants them.
    encoded = np.zeros((*inside.shape, INPUT_PLANES), np.float32).transpose(2, 0, 1)
    for index, signal in signals.items():
        encoded[index] = signal * inside
    encoded[SIGNAL_PLANES + len(planes) - 1] = inside
    return encoded


def _compress(values: np.ndarray) -> np.ndarray:
    return np.log1p(4 * np.clip(values, -0.15, 10))


class _Convolution(nn.Sequential):
    def __init__(self, inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> None:
        super().__init__(
            nn.Conv2d(inputs, outputs, kernel, stride, padding=1, bias=False),
            nn.BatchNorm2d(outputs),
            nn.ReLU(inplace=True),
        )


class _Residual(nn.Sequential):
    def __init__(self, width: int) -> None:
        super().__init__(_Convolution(width, width), _Convolution(width, width))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return features + super().forward(features)


class UNet(nn.Module):
    """A U-Net that works at half resolution and below, and predicts each 2 x 2 block of pixels at once."""

    def __init__(self) -> None:
        super().__init__()
        fine, middle, coarse = WIDTHS
        self.down_fine = nn.Sequential(_Convolution(INPUT_PLANES, fine, 4, 2), _Convolution(fine, fine))
        self.down_middle = nn.Sequential(_Convolution(fine, middle, 3, 2), _Convolution(middle, middle))
        self.bottleneck = nn.Sequential(_Convolution(middle, coarse, 3, 2), _Residual(coarse), _Residual(coarse))
        self.narrow_coarse = nn.Conv2d(coarse, middle, 1)
        self.up_middle = _Convolution(middle, middle)
        self.narrow_middle = nn.Conv2d(middle, fine, 1)
        self.up_fine = _Convolution(fine, 2 * fine)
        self.head = nn.Conv2d(2 * fine, 4 * OUTPUT_PLANES, 1)
        # The paper's two side tasks, which only shape the bottleneck during training.
        self.count_head = nn.Conv2d(coarse, 1, 1)
        self.autoencoder_head = nn.Sequential(nn.Conv2d(coarse, SIGNAL_PLANES * 4, 1), nn.PixelShuffle(2))

    def forward(self, encoded: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Give the output, not yet pixel-shuffled, and the bottleneck; the sides must be multiples of `STRIDE`."""
        fine = self.down_fine(encoded)
        middle = self.down_middle(fine)
        coarse = self.bottleneck(middle)
        middle = self.up_middle(_doubled(self.narrow_coarse(coarse)).add_(middle))
        fine = self.up_fine(_doubled(self.narrow_middle(middle)).add_(fine))
        return self.head(fine), coarse

    def frozen(self, device: torch.device) -> "UNet":
        """Copy the network for prediction, with each batch norm folded into its convolution."""
        network = copy.deepcopy(self).eval()
        for block in list(network.modules()):
            if isinstance(block, _Convolution):
                convolution, norm = cast(nn.Conv2d, block[0]), cast(nn.BatchNorm2d, block[1])
                block[0], block[1] = fuse_conv_bn_eval(convolution, norm), nn.Identity()
        return network.requires_grad_(False).to(fastest_dtype(device)).placed(device)

    def placed(self, device: torch.device) -> "UNet":
        """Move the network to `device`, in the memory layout that convolves fastest."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def _doubled(features: torch.Tensor) -> torch.Tensor:
    return functional.interpolate(features, scale_factor=2.0)


def fastest_dtype(device: torch.device) -> torch.dtype:
    """Choose bfloat16 on a processor built for it; elsewhere it is emulated and slow, or not needed."""
    built_for_it = device.type == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if built_for_it else torch.float32
