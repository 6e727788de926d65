"""SANDI's Treg analysis on `mif_lung_phenoptr`, from our phenotypes and from the supplied labels.

Usage: python benchmarks/spatial_treg.py [--draws 10] [--report page.html]
"""

import argparse

import numpy as np
import pandas as pd
from phenotyping import sets

import sandi_sc as ss

TARGET = "FoxP3+"
PAIRS = [("CD8+", "CK+"), ("CD8+", "other"), ("CD8+", "CD68+")]
COLUMNS = ["mean_first", "mean_second", "difference", "ci_low", "ci_high", "p_value"]


def analyse(sdata, key, source):
    counts = sdata.tables["sandi"].obs[key].value_counts()
    for pair in PAIRS:
        frame = ss.tl.compare_distances(sdata, pair, TARGET, cluster_key=key, n_permutations=199)
        yield {
            "pair": " - ".join(pair),
            "source": source,
            **frame.loc["pooled", COLUMNS],
            "specimens_nearer": (frame["difference"][1:] < 0).sum(),
            "n_first": counts[pair[0]],
            "n_targets": counts[TARGET],
        }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--report", help="where to write the report of the last draw")
    arguments = parser.parse_args()
    sdata = sets.load("mif_lung_phenoptr")
    obs = sdata.tables["sandi"].obs
    is_training = (obs["split"] == "train").to_numpy()
    labels = obs["cell_type"][is_training]
    rows = list(analyse(sdata, "cell_type", "supplied labels"))
    ss.tl.embed(sdata, train_cells=is_training)
    for budget in (10, 50):
        for seed in range(arguments.draws):
            ss.tl.set_references(sdata, sets.draw(labels, budget, np.random.default_rng(seed)), replace=True)
            ss.tl.classify(sdata)
            test = sdata.tables["sandi"].obs[~is_training]
            score = sets.f1(test["cell_type"], test["phenotype"])[0]
            rows += [{**row, "test_f1": score} for row in analyse(sdata, "phenotype", f"{budget} references a class")]
    grouped = pd.DataFrame(rows).groupby(["pair", "source"], sort=False)
    summary = grouped.median().assign(lowest=grouped["difference"].min(), highest=grouped["difference"].max())
    print(f"Distances to the nearest {TARGET} cell in µm: medians over draws, and the range of the difference.")
    print(summary.sort_index(level=0, sort_remaining=False).round(3).to_string())
    if arguments.report:
        ss.tl.nearest_distance(sdata, TARGET, max_distance=250)
        ss.report(sdata, arguments.report, title="Distances to FoxP3+ cells in mif_lung_phenoptr")


if __name__ == "__main__":
    main()
