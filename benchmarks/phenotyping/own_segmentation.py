"""Phenotypes on our own segmentation of the lung set, against those on its supplied masks."""

import numpy as np
import pandas as pd
from sets import draw, f1, load, phenotyped, show, split

import sandi_sc as ss


def main(seeds, draws):
    supplied, own = load("mif_lung_phenoptr"), load("mif_lung_phenoptr")
    # Naming every point lets the same cell be found in both tables.
    points = supplied["sandi"].obs[["image", "cell_type", "split"]].assign(name=supplied["sandi"].obs_names)
    points[["x", "y"]] = supplied["sandi"].obsm["spatial_px"] - 0.5
    ss.im.segment(own)
    ss.io.add_points(own, points)
    ss.im.quantify(own)
    found = own["sandi"].obs["name"].dropna().astype(str)
    in_own = pd.Series(found.index, found.to_numpy())
    train, test = (part[part.index.isin(in_own.index)] for part in split(supplied["sandi"]))
    training_images = set(points["image"][points["split"] == "train"])
    scores = []
    for seed in range(seeds):
        for sdata in (supplied, own):
            ss.tl.embed(sdata, train_cells=sdata["sandi"].obs["image"].isin(training_images), rng=seed)
        rng = np.random.default_rng(seed)
        for _ in range(draws):
            references = draw(train, 10, rng)
            with_supplied = phenotyped(supplied["sandi"], references).obs["phenotype"][test.index]
            with_own = phenotyped(own["sandi"], references.rename(in_own)).obs["phenotype"][in_own[test.index]]
            scores.append({"supplied masks": f1(test, with_supplied)[0], "our masks": f1(test, with_own)[0]})
    result = pd.DataFrame(scores).mean().to_frame("weighted F1").T
    result["share of cells missed"] = 1 - len(found) / len(points)
    show("Own segmentation of mif_lung_phenoptr, matched test cells, ten references a class", result)
