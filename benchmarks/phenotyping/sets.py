"""The annotated data sets, read through the public API, and draws of references from their training splits."""

import os
from pathlib import Path

import numpy as np
from sklearn.metrics import f1_score

import sandi_sc as ss

DATA = Path(os.environ.get("SANDI_SC_DATA", Path(__file__).parents[3] / "shared" / "data")) / "phenotyping"
# As each set's SOURCE.md states it; the files themselves hold none.
PIXEL_SIZES = {
    "ovarian_mihc": 0.44,
    "codex_lymphoma": None,
    "mif_lung_phenoptr": 0.5,
    "mibi_crc_hartmann": 0.39,
    "he_brca_m2c": 0.5,
}


def load(name, masks=True):
    folder = DATA / name
    channels = folder / "channels.csv"
    sdata = ss.io.read_images(folder / "images", PIXEL_SIZES[name], channels if channels.exists() else None)
    if masks and (folder / "masks").exists():
        ss.io.add_masks(sdata, folder / "masks")
    ss.io.add_points(sdata, folder / "cells.csv")
    ss.im.quantify(sdata)
    return sdata


def draw(labels, budget, rng):
    """Draw references from a Series of labels. A float is a share, stratified; an int is a number a class."""
    chosen = []
    for _, own in labels.groupby(labels, observed=True):
        count = max(1, round(budget * len(own))) if isinstance(budget, float) else min(budget, len(own))
        chosen += list(rng.choice(own.index, count, replace=False))
    return labels[chosen]


def f1(truth, predicted):
    """Give weighted and macro F1 over the true classes."""
    truth, predicted = np.asarray(truth, str), np.asarray(predicted, str)
    classes, counts = np.unique(truth, return_counts=True)
    scores = f1_score(truth, predicted, labels=classes, average=None, zero_division=0)
    return np.average(scores, weights=counts), scores.mean()


def phenotyped(table, references, **options):
    """Give a copy of a table, classified from these references alone."""
    table = table.copy()
    ss.tl.set_references(table, references, replace=True)
    ss.tl.classify(table, **options)
    return table


def split(table):
    """Give the true types of the training cells and of the test cells."""
    return (table.obs["cell_type"][table.obs["split"] == part].astype(str) for part in ("train", "test"))


def show(title, frame, digits=3):
    """Print a frame as a Markdown table."""
    cell = lambda value: f"{value:.{digits}f}" if isinstance(value, float) else str(value)  # noqa: E731
    frame = frame.reset_index()
    rows = [list(frame.columns), ["---"] * frame.shape[1], *frame.itertuples(index=False)]
    print(f"\n## {title}\n", *(f"| {' | '.join(map(cell, row))} |" for row in rows), sep="\n", flush=True)
