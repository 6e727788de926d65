"""The paper's recipe on its ovarian set, beside its Table 2."""

import time

import numpy as np
from sets import draw, f1, load

import sandi_sc as ss

TABLE_2 = {0.01: 0.820, 0.03: 0.817, 0.1: 0.845, 1.0: 0.846}


def main(seeds, draws):
    sdata = load("ovarian_mihc")
    obs = sdata["sandi"].obs
    truth, is_train = obs["cell_type"].copy(), obs["split"] == "train"
    scores = {(recipe, share): [] for recipe in ("paper", "default") for share in TABLE_2}
    seconds = []
    for seed in range(seeds):
        start = time.process_time()
        ss.tl.embed(sdata, recipe="paper", train_cells=is_train, rng=seed)
        seconds.append(time.process_time() - start)
        for (recipe, share), found in scores.items():
            rng = np.random.default_rng(seed)
            for _ in range(draws if share < 1 else 1):
                table = sdata["sandi"].copy()
                ss.tl.set_references(table, draw(truth[is_train], share, rng))
                ss.tl.classify(table, recipe=recipe)
                found.append(f1(truth[~is_train], table.obs["phenotype"][~is_train])[0])
    print("| Weighted F1 |", " | ".join(f"{share:.0%}" for share in TABLE_2), "|\n|---|---|---|---|---|")
    print("| The paper's Table 2 |", " | ".join(f"{score:.3f}" for score in TABLE_2.values()), "|")
    for recipe in ("paper", "default"):
        means = " | ".join(f"{np.mean(scores[recipe, share]):.3f}" for share in TABLE_2)
        print(f"| Paper's embedding, {recipe} classifier | {means} |")
    print(f"\nEmbedding took {np.mean(seconds):.0f} CPU seconds.")
