"""Speed of quantify, embed and classify, beside baselines timed in the same run."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import spatialdata
import torch
from anndata import concat
from sets import draw, load, show
from spatialdata.models import Image2DModel, Labels2DModel

import sandi_sc as ss
from sandi_sc._phenotyping.paper import PaperEncoder


def seconds(call, repeats=3):
    """Give the best wall and CPU time."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter(), time.process_time()
        call()
        times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
    return np.min(times, axis=0)


def row(ours, baseline):
    return {
        "ours, s": ours[0],
        "baseline, s": baseline[0],
        "ratio": baseline[0] / ours[0],
        "CPU ratio": baseline[1] / ours[1],
    }


def grid_of_cells(n_channels, dtype):
    """Make 10,000 round cells on 2048² pixels of noise."""
    rng = np.random.default_rng(0)
    (row_of, y), (column_of, x) = (np.divmod(axis, 20.48) for axis in np.ogrid[:2048, :2048])
    labels = ((row_of * 100 + column_of + 1) * (np.hypot(y - 10, x - 10) < 8.5)).astype(np.uint32)
    pixels = rng.poisson(20, (n_channels, 2048, 2048)).astype(dtype)
    image = Image2DModel.parse(pixels, dims=("c", "y", "x"), chunks=(1, 1024, 1024))
    cells = Labels2DModel.parse(labels, dims=("y", "x"), chunks=(1024, 1024))
    return spatialdata.SpatialData(images={"image": image}, labels={"cells": cells})


def quantify():
    sdata = grid_of_cells(20, np.uint16)
    baseline = seconds(lambda: spatialdata.aggregate(values=sdata["image"], by=sdata["cells"], agg_func="mean"), 2)
    return row(seconds(lambda: ss.im.quantify(sdata), 5), baseline)


def embed(sdata):
    """Time the paper's encoder on cells in a zarr store, against nine passes over patches that are in memory."""
    with tempfile.TemporaryDirectory() as folder:
        ss.io.write(sdata, Path(folder) / "cells.zarr")
        table = sdata["sandi"]
        ss.tl.embed(sdata, "paper", train_cells=table.obs_names[:200], epochs=1)
        ss.tl.set_references(sdata, dict(zip(table.obs_names, "ab", strict=False)))
        ss.tl.classify(sdata)
        model = ss.Phenotyper.from_sdata(sdata)
        ours = seconds(lambda: ss.tl.embed(sdata, encoder=model))
    network, patches = PaperEncoder(table.n_vars).eval(), torch.rand(table.n_obs, table.n_vars, 28, 28)

    @torch.inference_mode()
    def nine_passes():
        for batch in patches.split(256):
            torch.cat([network(batch[..., y : y + 20, x : x + 20]) for y in (0, 4, 8) for x in (0, 4, 8)], dim=1)

    return row(ours, seconds(nine_passes, 2))


def reclassify():
    sdata = ss.datasets.tissue(4)
    ss.im.quantify(sdata)
    ss.tl.embed(sdata)
    own = sdata["sandi"]
    table = concat([own] * (100_000 // own.n_obs + 1), index_unique="-", uns_merge="first")[:100_000].copy()
    ss.tl.set_references(table, draw(table.obs["true_type"], 10, np.random.default_rng(0)))
    labels = iter(table.obs["true_type"][~table.obs["is_reference"]].items())
    label_and_classify = seconds(lambda: (ss.tl.set_references(table, dict([next(labels)])), ss.tl.classify(table)))
    suggest = seconds(lambda: ss.tl.suggest_references(table))
    return pd.DataFrame(
        [label_and_classify, suggest], ["set_references and classify", "suggest_references"], ["s", "CPU s"]
    )


def main():
    lung, rgb = load("mif_lung_phenoptr"), grid_of_cells(3, np.uint8)
    ss.im.quantify(rgb)
    rows = {
        "quantify, 2048² × 20, 10,000 cells / spatialdata.aggregate": quantify(),
        "embed, lung set, 16,830 cells / nine passes": embed(lung),
        "embed, 2048² × 3, 10,000 simulated cells / nine passes": embed(rgb),
    }
    show("Speed", pd.DataFrame.from_dict(rows, orient="index"), digits=2)
    show("100,000 cells", reclassify(), digits=2)
