"""Train the weights that ship with the package: `python benchmarks/segmentation/train.py OUT.safetensors`."""

import argparse
from collections import deque

import numpy as np
from annotated import CODEX_TRAINING_TILE
from scenes import Scenes

from sandi_sc._nn.device import resolve_device
from sandi_sc._nn.training import seeded
from sandi_sc._segmentation.examples import Example
from sandi_sc._segmentation.network import UNet
from sandi_sc._segmentation.segmenter import Segmenter
from sandi_sc._segmentation.training import BATCH_SIZE, train

# The share of crops that each source gives.
ANNOTATED = {"dsb2018_fluorescence": 0.23, "kromp": 0.14, "dsb2018_brightfield": 0.07}
SIMULATED = {
    "dense_nuclei": 0.13,
    "whole_cells": 0.18,
    "codex_cells": 0.08,
    "codex_nuclei": 0.02,
    "histology": 0.07,
    "immunohistochemistry": 0.05,
    "empty": 0.03,
}
# A scene costs far more to simulate than to crop, so each is kept for a while.
_CROPS_PER_SCENE, _SCENES_KEPT = 24, 400


class Mixture:
    """Chooses the examples of each step."""

    def __init__(self, scenes: Scenes) -> None:
        self.scenes = scenes
        self.kept = {kind: deque(maxlen=_SCENES_KEPT) for kind in SIMULATED}

    def __call__(self) -> list[Example]:
        shares = ANNOTATED | SIMULATED
        return [self._one(kind) for kind in self.scenes.rng.choice(list(shares), BATCH_SIZE, p=list(shares.values()))]

    def _one(self, kind: str) -> Example:
        if kind in ANNOTATED:
            return self.scenes.annotated(kind)
        kept, rng = self.kept[kind], self.scenes.rng
        if len(kept) < 30 or rng.random() < 1 / _CROPS_PER_SCENE:
            kept.append(getattr(self.scenes, kind)())
        return kept[rng.integers(len(kept))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    parser.add_argument("--steps", type=int, default=40_000)
    parser.add_argument("--learning-rate", type=float, default=4e-3)
    parser.add_argument("--start", help="weights to go on from")
    parser.add_argument("--split", choices=["train", "all but test"], default="all but test")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    rng, device = np.random.default_rng(options.seed), resolve_device(options.device)
    mixture = Mixture(Scenes(options.split, rng))
    with seeded(rng, device):
        start = Segmenter.load(options.start) if options.start else Segmenter(UNet(), {"steps": 0})
        network = start.network
        losses = train(
            network, mixture, steps=options.steps, learning_rate=options.learning_rate, device=device, rng=rng
        )
    record = {"steps": start.training["steps"] + options.steps, "codex_expert_tile": CODEX_TRAINING_TILE}
    Segmenter(network, record).save(options.out)
    print(f"Loss fell from {losses[0]:.3f} to {np.mean(losses[-10:]):.3f}.")


if __name__ == "__main__":
    main()
