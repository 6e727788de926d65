"""Muon (Jordan et al., 2024), with which the U-Net learns more from each step than with Adam alone."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from sandi_sc._segmentation.network import fastest_dtype

_MOMENTUM = 0.95
_NEWTON_SCHULZ = (3.4445, -4.775, 2.0315)
# The typical size of an entry of Adam's update; matching it lets both share a learning rate.
_ADAM_UPDATE = 0.2


class Muon(torch.optim.AdamW):
    """Moves spatial kernels along their orthogonalised momentum, and all other parameters as AdamW does."""

    def __init__(self, parameters: Iterable[nn.Parameter], **options: Any) -> None:
        self._kernels: list[tuple[nn.Parameter, torch.Tensor]] = []
        others = []
        for parameter in parameters:
            if parameter.ndim == 4 and parameter.shape[-1] > 1:
                self._kernels.append((parameter, torch.zeros_like(parameter)))
            else:
                others.append(parameter)
        super().__init__(others, **options)

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update every parameter, and clear the kernels' gradients."""
        super().step(closure)
        rate, decay = self.param_groups[0]["lr"], self.param_groups[0]["weight_decay"]
        for kernel, momentum in self._kernels:
            if (gradient := kernel.grad) is None:
                continue
            ahead = gradient.lerp(momentum.lerp_(gradient, 1 - _MOMENTUM), _MOMENTUM).permute(0, 2, 3, 1)
            update = _orthogonalised(ahead.flatten(1)).reshape(ahead.shape).permute(0, 3, 1, 2)
            kernel.mul_(1 - rate * decay).add_(update, alpha=-rate * _ADAM_UPDATE * kernel[0].numel() ** 0.5)
            kernel.grad = None


def _orthogonalised(wide: torch.Tensor) -> torch.Tensor:
    """Bring every singular value near 1."""
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = (wide / (wide.norm() + 1e-7)).to(fastest_dtype(wide.device))
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix
