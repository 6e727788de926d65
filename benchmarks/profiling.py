"""Gates and clusters against known types, with default options.

python benchmarks/profiling.py
"""

import os
import warnings
from pathlib import Path

import numpy as np
from sklearn.metrics import adjusted_rand_score, f1_score

import sandi_sc as ss
from sandi_sc._demo import RULES

DATA = Path(os.environ.get("SANDI_SC_DATA", Path(__file__).parents[2] / "shared" / "data"))
# The lymphoma set's classes, for the shipped rules' names.
CLASSES = {
    "B cell": "B",
    "Macrophage": "Macro",
    "Dendritic cell": "Dendritic",
    "NK cell": "NK",
    "Neutrophil": "Granulo",
}
CLASSES |= dict.fromkeys(("T cell", "CD4 T cell", "CD8 T cell", "Treg"), "T")


def simulated(seed: int) -> tuple[float, float, float]:
    sdata = ss.datasets.tissue(4, rng=seed)
    ss.im.quantify(sdata)
    ss.tl.gate(sdata, RULES)
    ss.tl.cluster(sdata)
    obs = sdata["sandi"].obs
    is_right = obs["gate"].astype(str) == obs["true_type"].astype(str)
    return (
        is_right.mean(),
        is_right[obs["gate_confident"]].mean(),
        adjusted_rand_score(obs["true_type"], obs["cluster"]),
    )


def lymphoma(folder: Path) -> None:
    sdata = ss.io.read_images(folder / "images", channel_names=folder / "channels.csv")
    ss.io.add_masks(sdata, folder / "masks")
    ss.io.add_points(sdata, folder / "cells.csv")
    ss.im.quantify(sdata)
    ss.tl.gate(sdata)
    ss.tl.cluster(sdata)
    obs = sdata["sandi"].obs.query("split == 'test'")
    truth, classes = obs["cell_type"].astype(str), sorted(set(CLASSES.values()))
    scores = f1_score(truth, obs["gate"].astype(str).replace(CLASSES), labels=classes, average=None, zero_division=0)
    print("codex_lymphoma, F1 of the shipped rules:", dict(zip(classes, scores.round(2).tolist(), strict=True)))
    count, agreement = len(set(obs["cluster"]) - {"Noise"}), adjusted_rand_score(truth, obs["cluster"])
    print(f"  {count} clusters, {(obs['cluster'] == 'Noise').mean():.0%} noise, adjusted Rand index {agreement:.2f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore", ss.SandiWarning)
    gated, confident, agreement = np.mean([simulated(seed) for seed in range(200, 205)], axis=0)
    print(f"Simulated: {gated:.3f} gated right, {confident:.3f} of the confident; adjusted Rand index {agreement:.2f}")
    lymphoma(DATA / "phenotyping" / "codex_lymphoma")
