"""The whole pipeline on simulated raw cycles, checked against the truth and handed to the scverse tools."""

import logging
import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import scanpy as sc
import spatialdata_plot  # noqa: F401  (adds `.pl` to SpatialData)
import squidpy as sq
from anndata import AnnData
from matplotlib.figure import Figure
from sklearn.metrics import adjusted_rand_score, f1_score
from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._elements.notes import KEY
from sandi_sc._elements.table import pixel_positions
from sandi_sc._files import replacing
from sandi_sc._pipeline.options import Options
from sandi_sc._pipeline.outputs import Outputs
from sandi_sc._pipeline.run import Listener, run, write_report
from sandi_sc._registration.motion import Motion
from sandi_sc.datasets import SimulatedCycles

RULES = """\
Tumour: PanCK+
Fibroblast: SMA+
Macrophage: CD68+
B cell: CD20+
CD4 T cell: CD3+ CD4+
Treg: CD3+ CD4+ FOXP3+
PD1+CD8+: CD3+ CD8+ PD1+
PD1-CD8+: CD3+ CD8+ PD1-
NK cell: CD56+ CD3-
"""
_NOTICE = "SIMULATED.txt"


class Check(NamedTuple):
    """A figure measured against the simulator's truth, and whether it is as good as it should be."""

    name: str
    value: float
    is_good: bool


def demo(out: Path, tell: Listener, *, size: int = 512, seed: int = 0) -> list[Check]:
    """Simulate, run, read the store back and plot, all in the folder `out`; an earlier demo there is replaced."""
    out = out.expanduser().resolve()
    if out.exists() and not (out / _NOTICE).exists() and (not out.is_dir() or any(out.iterdir())):
        raise FileExistsError(f"{out} holds other files. Choose a new folder for the demo.")
    tell("simulate", "started")
    out.mkdir(parents=True, exist_ok=True)
    (out / _NOTICE).write_text("All data here are simulated. `sandi-sc demo` made them, and replaces them.\n")
    (out / "rules.txt").write_text(RULES)
    shutil.rmtree(out / "raw", ignore_errors=True)
    truth = ss.datasets.cycles(out / "raw", size=size, rng=seed)
    tell("simulate", "done")
    outputs = Outputs.at(out)
    options = Options(
        truth.folder, panel=truth.panel, membrane=("CD45", "PanCK", "SMA"), rules=out / "rules.txt", seed=seed
    )
    sdata = run(options, outputs, overwrite=True, tell=tell)
    write_report(sdata, outputs, "sandi_sc demo: simulated data", tell)

    tell("scverse", "started")
    sdata = ss.io.read(outputs.store)
    checks = _checks(sdata, truth, pd.read_csv(outputs.sheets["shifts"]))
    _plot(sdata, out / "overview.png", seed)
    tell("scverse", "done")
    return checks


def _checks(sdata: SpatialData, truth: SimulatedCycles, shifts: pd.DataFrame) -> list[Check]:
    table, shape = sdata.tables[KEY], next(iter(truth.labels.values())).shape
    motions = ([Motion(shape, *row) for row in own[["dy", "dx", "angle"]].to_numpy()] for own in (shifts, truth.shifts))
    error = float(np.max([found.distance(true) for found, true in zip(*motions, strict=True)]))
    cells = truth.cells.set_index(["image", "cell_id"])
    rows, columns = pixel_positions(table).astype(int).T
    under = [(key, truth.labels[key][y, x]) for key, y, x in zip(table.obs["image"], rows, columns, strict=True)]
    true_types = cells["true_type"].reindex(under).fillna("no cell").to_numpy(str)
    overlaps = {key: np.asarray(sdata.labels[f"{key}_overlap"]) for key in truth.labels}
    inside = {cell for cell, y, x in cells[["y", "x"]].itertuples() if overlaps[cell[0]][int(y), int(x)]}
    found = len(inside & set(under)) / len(inside)
    named = table.obs["phenotype"].to_numpy(str)
    right = float(np.mean(named == true_types))
    macro = f1_score(true_types, named, labels=sorted(set(true_types) - {"no cell"}), average="macro")
    agreement = adjusted_rand_score(true_types, table.obs["cluster"])
    return [
        Check("largest registration error, pixels", error, error < 0.5),
        Check("share of the cells found", found, found > 0.85),
        Check("share of phenotypes right", right, right > 0.85),
        Check("macro F1 of the phenotypes", macro, macro > 0.75),
        Check("adjusted Rand index of the clusters", agreement, agreement > 0.6),
    ]


def _plot(sdata: SpatialData, path: Path, seed: int) -> None:
    table: AnnData = sdata.tables[KEY]
    figure = Figure((19, 5.5), layout="constrained")
    cells, embedding, neighbours = figure.subplots(1, 3)
    sc.pl.umap(table, color="phenotype", title="scanpy: UMAP of the markers", ax=embedding, show=False)
    image, region = table.obs[["image", "region"]].iloc[0]
    drawn = sdata.pl.render_labels(region, color="phenotype", table_name=KEY, fill_alpha=1)
    drawn.pl.show(image, ax=cells, title=f"spatialdata-plot: {image}", legend_loc=None)
    logging.getLogger("spatialdata._logging").setLevel(logging.WARNING)
    sq.gr.spatial_neighbors_knn(table, library_key="image")
    sq.gr.nhood_enrichment(table, "phenotype", library_key="image", n_perms=200, seed=seed, show_progress_bar=False)
    names, scores = table.obs["phenotype"].cat.categories, table.uns["phenotype_nhood_enrichment"]["zscore"]
    figure.colorbar(neighbours.imshow(scores, cmap="RdBu_r", vmin=-15, vmax=15), label="z-score")
    neighbours.set_xticks(range(len(names)), names, rotation=90)
    neighbours.set_yticks(range(len(names)), names)
    neighbours.set_title("squidpy: neighbourhood enrichment")
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=110)
