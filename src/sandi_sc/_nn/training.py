"""The training loop."""

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import nn

from sandi_sc._messages import progress


@contextmanager
def seeded(rng: np.random.Generator, device: torch.device) -> Iterator[None]:
    """Make torch's random draws and kernels repeatable inside the block, and leave its global state as it was."""
    accelerators = [] if device.type == "cpu" else [device.index or 0]
    seed = int(rng.integers(2**63))
    with (
        torch.random.fork_rng(accelerators, device_type="mps" if device.type == "mps" else "cuda"),
        torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True),
    ):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.default_generators[accelerators[0]].manual_seed(seed)
        elif device.type == "mps":
            torch.mps.manual_seed(seed)
        yield


def fit(
    module: nn.Module,
    batch_loss: Callable[[], torch.Tensor],
    *,
    epochs: int,
    steps_per_epoch: int,
    learning_rate: float,
    weight_decay: float = 0.0,
    one_cycle: bool = False,
    method: Callable[..., torch.optim.Optimizer] = torch.optim.AdamW,
    validation_loss: Callable[[], float] | None = None,
    description: str = "Training",
) -> dict[str, list[float]]:
    """Train `module` with Adam, and leave it in evaluation mode.

    Parameters
    ----------
    batch_loss
        Draws the next batch and returns its loss.
    one_cycle
        Warm the learning rate up, then let it fall along a cosine; otherwise it is constant.
    method
        An optimiser that takes AdamW's options, to use in its place.
    validation_loss
        Called after each epoch. The weights of the epoch with the lowest value are kept.

    Returns
    -------
    The `"training"` and `"validation"` loss of each epoch.
    """
    steps = epochs * steps_per_epoch
    optimiser = method(module.parameters(), lr=learning_rate, weight_decay=weight_decay, fused=True)
    history: dict[str, list[float]] = {"training": [], "validation": []}
    best, losses = None, []
    module.train()
    for step in progress(range(steps), description):
        if one_cycle:
            share = min(1, (step + 1) / (0.05 * steps)) * (1 + math.cos(math.pi * step / steps)) / 2
            optimiser.param_groups[0]["lr"] = learning_rate * share
        optimiser.zero_grad()
        loss = batch_loss()
        loss.backward()
        optimiser.step()
        losses.append(loss.detach())
        if len(losses) < steps_per_epoch:
            continue
        history["training"].append(torch.stack(losses).mean().item())
        losses = []
        if not math.isfinite(history["training"][-1]):
            raise FloatingPointError("Training diverged: the loss is no longer a number.")
        if validation_loss is not None:
            module.eval()
            with torch.no_grad():
                history["validation"].append(validation_loss())
            module.train()
            if history["validation"][-1] == min(history["validation"]):
                best = copy.deepcopy(module.state_dict())
    if best is not None:
        module.load_state_dict(best)
    module.eval()
    return history
