"""Gates and clusters against known types, with default options, and our map beside scanpy's.

python benchmarks/profiling.py [types] [maps]
"""

import json
import os
import sys
import warnings
from pathlib import Path

import numpy as np
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score, f1_score

import sandi_sc as ss
from sandi_sc._demo import RULES
from sandi_sc._profiling.clusters import find_clusters
from sandi_sc._profiling.scaling import for_clustering

DATA = Path(os.environ.get("SANDI_SC_DATA", Path(__file__).parents[2] / "shared" / "data"))
COHORTS = range(200, 205)
# The lymphoma set's classes, for the shipped rules' names.
CLASSES = {
    "B cell": "B",
    "Macrophage": "Macro",
    "Dendritic cell": "Dendritic",
    "NK cell": "NK",
    "Neutrophil": "Granulo",
}
CLASSES |= dict.fromkeys(("T cell", "CD4 T cell", "CD8 T cell", "Treg"), "T")


def real(name: str):
    folder = DATA / "phenotyping" / name
    channels = folder / "channels.csv"
    sdata = ss.io.read_images(folder / "images", channel_names=channels if channels.exists() else None)
    ss.io.add_masks(sdata, folder / "masks")
    ss.io.add_points(sdata, folder / "cells.csv")
    ss.im.quantify(sdata)
    return sdata["sandi"]


def tissue(seed: int):
    sdata = ss.datasets.tissue(4, rng=seed)
    ss.im.quantify(sdata)
    return sdata["sandi"]


def simulated(seed: int) -> tuple[float, float, float]:
    ss.tl.gate(table := tissue(seed), RULES)
    ss.tl.cluster(table)
    obs = table.obs
    is_right = obs["gate"].astype(str) == obs["true_type"].astype(str)
    return (
        is_right.mean(),
        is_right[obs["gate_confident"]].mean(),
        adjusted_rand_score(obs["true_type"], obs["cluster"]),
    )


def lymphoma() -> None:
    ss.tl.gate(table := real("codex_lymphoma"))
    ss.tl.cluster(table)
    obs = table.obs.query("split == 'test'")
    truth, classes = obs["cell_type"].astype(str), sorted(set(CLASSES.values()))
    scores = f1_score(truth, obs["gate"].astype(str).replace(CLASSES), labels=classes, average=None, zero_division=0)
    print("codex_lymphoma, F1 of the shipped rules:", dict(zip(classes, scores.round(2).tolist(), strict=True)))
    count, agreement = len(set(obs["cluster"]) - {"Noise"}), adjusted_rand_score(truth, obs["cluster"])
    print(f"  {count} clusters, {(obs['cluster'] == 'Noise').mean():.0%} noise, adjusted Rand index {agreement:.2f}")


def types() -> None:
    gated, confident, agreement = np.mean([simulated(seed) for seed in COHORTS], axis=0)
    print(f"Simulated: {gated:.3f} gated right, {confident:.3f} of the confident; adjusted Rand index {agreement:.2f}")
    lymphoma()


def map_scores(table, truth_key: str, seed: int) -> list[float]:
    """Give trustworthiness and the adjusted Rand index, ours and then scanpy's, from the same values and HDBSCAN."""
    import scanpy as sc

    ss.tl.cluster(table, rng=seed)
    used = table.uns["sandi"]["cluster"]["parameters"]
    features = for_clustering(table[:, json.loads(used["markers"])].X, np.zeros(table.n_obs, int))
    sc.pp.neighbors(theirs := sc.AnnData(features), use_rep="X", transformer="sklearn", random_state=seed)
    sc.tl.umap(theirs, min_dist=0.1, random_state=seed)
    sample, is_named = np.random.default_rng(seed).permutation(table.n_obs)[:2000], table.obs[truth_key].notna()
    scores = []
    for positions in (table.obsm["X_umap"], theirs.obsm["X_umap"]):
        clusters = find_clusters(positions, used["min_cluster_size"])
        scores.append(trustworthiness(features[sample], positions[sample], n_neighbors=15))
        scores.append(adjusted_rand_score(table.obs[truth_key][is_named], clusters[is_named]))
    return scores


def maps() -> None:
    def show(name, scores):
        print(name, *(f"{own.mean():.3f} ({own.min():.2f}-{own.max():.2f})" for own in np.array(scores).T), flush=True)

    print("Trustworthiness and adjusted Rand index, ours and then scanpy's: mean (least-most)")
    show("Simulated, 5 cohorts", [map_scores(tissue(seed), "true_type", 0) for seed in COHORTS])
    for name in ("codex_lymphoma", "mibi_crc_hartmann", "mif_lung_phenoptr"):
        table = real(name)
        show(f"{name}, 3 seeds", [map_scores(table, "cell_type", seed) for seed in range(3)])


if __name__ == "__main__":
    warnings.simplefilter("ignore", ss.SandiWarning)
    for part in sys.argv[1:] or ("types", "maps"):
        {"types": types, "maps": maps}[part]()
