"""The loss of the segmentation network, and its training."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch.nn import functional

from sandi_sc._nn.training import fit
from sandi_sc._segmentation.examples import Batch, Example, draw_batch
from sandi_sc._segmentation.muon import Muon
from sandi_sc._segmentation.network import OFFSET_UNIT, SIGNAL_PLANES, STRIDE, UNet, fastest_dtype

BATCH_SIZE = 16
_STEPS_PER_EPOCH = 50
# The first three terms, with cross-entropy at weight 1 and the L2 penalty as weight decay, are the paper's loss.
_TERM_WEIGHTS = {"jaccard": 0.5, "count": 0.05, "autoencoder": 0.05, "offsets": 0.6, "positive": 0.6, "size": 0.3}
_WEIGHT_DECAY = 0.04


def loss_terms(network: UNet, batch: Batch, device: torch.device) -> dict[str, torch.Tensor]:
    """Compute each term of the loss, unweighted."""
    encoded, classes, offsets, positive, log_size, weights, counts = (
        torch.from_numpy(field).to(device) for field in batch
    )
    with torch.autocast(device.type, torch.bfloat16, enabled=fastest_dtype(device) == torch.bfloat16):
        output, bottleneck = network(encoded.contiguous(memory_format=torch.channels_last))
        density, rebuilt = network.count_head(bottleneck).float(), network.autoencoder_head(bottleneck).float()
    maps = functional.pixel_shuffle(output.contiguous(), 2).float()
    class_logits, found_offsets, positive_logits, found_size = maps.split([3, 2, 1, 1], dim=1)
    known = classes.sum(1, keepdim=True)
    log_shares = class_logits.log_softmax(1)
    shares = log_shares.exp() * known
    common = (shares * classes).sum((0, 2, 3))
    either = shares.sum((0, 2, 3)) + classes.sum((0, 2, 3)) - common
    counted = (density * functional.avg_pool2d(known, STRIDE)).sum((2, 3)) / 8
    misses = (found_offsets * OFFSET_UNIT - offsets).square().sum(1, keepdim=True).add(0.05).sqrt()
    marker = functional.binary_cross_entropy_with_logits(positive_logits, positive.clamp(min=0), reduction="none")
    return {
        "cross_entropy": -(log_shares * classes * (1 + weights)).mean() * 3,
        "jaccard": 1 - ((common + 1) / (either + 1)).mean(),
        "count": ((counted - counts) / (counts + 10)).square().mean(),
        "autoencoder": functional.mse_loss(rebuilt, functional.avg_pool2d(encoded[:, :SIGNAL_PLANES], STRIDE // 2)),
        "offsets": (misses * weights.square()).mean(),
        "positive": (marker * weights * (positive >= 0)).mean() * 3,
        "size": ((found_size - log_size).abs() * (weights > 0)).mean() * 3,
    }


def train(
    network: UNet,
    choose: Callable[[], Sequence[Example]],
    *,
    steps: int,
    learning_rate: float,
    device: torch.device,
    rng: np.random.Generator,
    keep_statistics: bool = False,
) -> list[float]:
    """Train `network` in place on crops of the examples that `choose` gives for each step.

    Parameters
    ----------
    keep_statistics
        Leave the batch norms' means and variances as they are, which a few images would distort.

    Returns
    -------
    The mean loss of each stretch of about 50 steps.
    """

    def batch_loss() -> torch.Tensor:
        network.train(not keep_statistics)
        terms = loss_terms(network, draw_batch(choose(), rng), device)
        return terms["cross_entropy"] + sum(weight * terms[name] for name, weight in _TERM_WEIGHTS.items())

    epochs = max(1, round(steps / _STEPS_PER_EPOCH))
    network.placed(device)
    history = fit(
        network,
        batch_loss,
        epochs=epochs,
        steps_per_epoch=steps // epochs,
        learning_rate=learning_rate,
        weight_decay=_WEIGHT_DECAY,
        one_cycle=True,
        method=Muon,
        description="Training the segmenter",
    )
    network.cpu()
    return history["training"]
