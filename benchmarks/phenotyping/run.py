"""Every figure of docs/benchmarks.md: `python benchmarks/phenotyping/run.py [PART ...]`."""

import argparse
import time
import warnings

import accuracy
import active
import cohort
import comparisons
import matplotlib.pyplot as plt
import numpy as np
import own_segmentation
import pandas as pd
import paper_table
import speed
from sets import PIXEL_SIZES, load, show

import sandi_sc as ss


def measure(options):
    results = {name: [] for name in ("accuracy", "controls", "novelty", "doubtful", "active", "seconds")}
    for name in PIXEL_SIZES:
        sdata = load(name)
        table = sdata["sandi"]
        for seed in range(options.seeds):
            start, rng = time.process_time(), np.random.default_rng(seed)
            ss.tl.embed(sdata, train_cells=table.obs["split"] == "train", rng=seed)
            found = {
                "seconds": [{"CPU seconds to embed": time.process_time() - start}],
                "accuracy": accuracy.accuracy(table, options.draws, rng),
                "controls": accuracy.controls(table, options.draws, rng) if seed == 0 else [],
                "novelty": accuracy.novelty(table, 2, rng),
                "doubtful": accuracy.doubtful(table, 4, rng),
                "active": (
                    row
                    for strategy, runs in {"default": 3, "paper": 1, "entropy": 1, "random": 4}.items()
                    for _ in range(runs)
                    for row in active.active_learning(table, strategy, rng)
                ),
            }
            for part, rows in found.items():
                results[part] += [{"set": name, **row} for row in rows]
    return {part: pd.DataFrame(rows) for part, rows in results.items()}


def default_recipe(options):
    results = measure(options)
    means = results["accuracy"].groupby(["set", "budget"], sort=False).mean()
    show("Ovarian set", means.loc["ovarian_mihc"].loc[[*accuracy.SHARES, "all"], ["weighted", "macro"]].T)
    at_ten = means.xs("10 a class", level="budget").drop(columns="references")
    at_ten.loc["mean"] = at_ten.mean()
    show("Ten references a class", at_ten)
    best = (
        results["controls"]
        .groupby(["set", "budget", "control"], sort=False)
        .mean()
        .groupby(["set", "budget"], sort=False)
        .max()
    )
    show("Beside the best control", means[["weighted", "macro"]].join(best, how="right", rsuffix=", best control"))
    others = [results[part].groupby("set", sort=False).mean() for part in ("novelty", "doubtful", "seconds")]
    show("Novelty (AUROC), doubtful references and time", pd.concat(others, axis=1))
    curves = results["active"].pivot_table("weighted", ["strategy", "labels"], "set")[list(PIXEL_SIZES)]
    curves["mean"] = curves.mean(axis=1)
    show("Active learning", curves[curves.index.get_level_values("labels").isin([12, 18, 30, 48, 60, 102])])
    needed = curves["mean"]["default"] >= curves["mean"]["random"].iloc[-1]
    print(
        f"\nThe default reaches the score of 102 random labels with {needed.idxmax() if needed.any() else 'over 60'}."
    )
    if options.figure:
        plot_curves(means, curves, options.figure)


def plot_curves(means, curves, path):
    figure, axes = plt.subplots(2, len(PIXEL_SIZES), figsize=(13, 5.2), layout="constrained")
    for name, above, below in zip(PIXEL_SIZES, *axes, strict=True):
        budgets = means.loc[name].loc[list(accuracy.BUDGETS)].set_index("references")[["weighted", "macro"]]
        budgets.plot(
            ax=above, logx=True, marker="o", title=name, legend=above is axes[0, 0], xlabel="references, equal by class"
        )
        rounds = curves[name].unstack("strategy").sort_index()
        rounds.plot(ax=below, legend=below is axes[1, 0], xlabel="labels, from none")
    axes[0, 0].set_ylabel("F1")
    axes[1, 0].set_ylabel("weighted F1")
    figure.savefig(path, dpi=80)


PARTS = {
    "default": default_recipe,
    "cohort": lambda options: cohort.main(),
    "segmentation": lambda options: own_segmentation.main(options.seeds, options.draws),
    "paper": lambda options: paper_table.main(options.seeds, 2 * options.draws),
    "comparisons": lambda options: comparisons.main(options.epochs, options.draws),
    "speed": lambda options: speed.main(),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--draws", type=int, default=10)
    parser.add_argument("--epochs", type=int, default=20, help="for each of the paper's comparisons")
    parser.add_argument("--figure", help="where to save the curves")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    for part in arguments.parts or PARTS:
        PARTS[part](arguments)
