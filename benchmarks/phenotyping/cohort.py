"""A simulated cohort: 200 images with staining drift, two groups, and references from one slide."""

import numpy as np
import pandas as pd
from scipy.stats import mannwhitneyu
from sets import draw, f1, phenotyped, show

import sandi_sc as ss


def main(n_images=200):
    groups = np.array(["control", "treated"] * (n_images // 2))
    lacks_b_cells = np.arange(n_images) % 8 >= 6
    abundance = [
        {"Treg": 2 if group == "treated" else 1, "B cell": 0 if lacking else 1}
        for group, lacking in zip(groups, lacks_b_cells, strict=True)
    ]
    sdata = ss.datasets.tissue(n_images, size=320, drift=0.35, abundance=abundance, rng=2027)
    ss.im.quantify(sdata)
    obs = sdata["sandi"].obs
    images = [f"slide{number + 1}" for number in range(n_images)]
    counts = pd.crosstab(obs["image"], obs["true_type"])
    teacher = counts.min(axis=1).idxmax()
    references = draw(obs["true_type"][obs["image"] == teacher].astype(str), 10, np.random.default_rng(0))
    calls = {"truth": obs["true_type"]}
    for name, batch_key in {"default": None, 'batch_key="image"': "image"}.items():
        ss.tl.embed(sdata, batch_key=batch_key)
        calls[name] = phenotyped(sdata["sandi"], references).obs["phenotype"]
    rows = {}
    for name, called in calls.items():
        shares = pd.crosstab(obs["image"], called, normalize="index").loc[images]
        control, treated = (shares["Treg"][groups == group] for group in ("control", "treated"))
        rows[name] = {
            "weighted F1": f1(obs["true_type"], called)[0],
            "Treg share, treated / control": treated.mean() / control.mean(),
            "p": f"{mannwhitneyu(control, treated).pvalue:.0e}",
            "B cells where absent, mean %": 100 * shares["B cell"][lacks_b_cells].mean(),
            "worst image %": 100 * shares["B cell"][lacks_b_cells].max(),
        }
    title = f"Simulated cohort of {n_images} images, {len(obs):,} cells, {len(references)} references from one image"
    show(title, pd.DataFrame.from_dict(rows, orient="index"))
