"""Wall seconds of the table steps beside their peers, on simulated cells with 12 markers in one image.

python benchmarks/speed/tables.py

Cold is the first call in a new process with an empty numba cache, with the imports that it needs once the SpatialData
object is there. Warm is the second call.
"""

import logging
import os
import tempfile
import warnings

import numpy as np
import pandas as pd
from timing import in_new_process, seconds, show

import sandi_sc as ss

SIZES = (10_000, 1_000_000)
MARKERS = ["DAPI", "PanCK", "SMA", "CD3", "CD4", "CD8", "FOXP3", "CD20", "CD68", "CD56", "PD1", "Ki67"]
TYPES = {
    "Tumour": (0.40, "PanCK Ki67"),
    "Stroma": (0.18, "SMA"),
    "CD4 T cell": (0.10, "CD3 CD4"),
    "CD8 T cell": (0.10, "CD3 CD8 PD1"),
    "Treg": (0.03, "CD3 CD4 FOXP3"),
    "B cell": (0.07, "CD20"),
    "Macrophage": (0.10, "CD68"),
    "NK cell": (0.02, "CD56"),
}


def simulated(n_cells):
    """Scatter a cell to each 100 µm², with a tumour and a fold drawn over them."""
    import geopandas
    import shapely
    from anndata import AnnData
    from spatialdata import SpatialData
    from spatialdata.models import PointsModel, ShapesModel, TableModel

    rng, side = np.random.default_rng(0), 10 * np.sqrt(n_cells)
    types = rng.choice(len(TYPES), n_cells, p=[share for share, _ in TYPES.values()])
    is_positive = np.array([np.isin(MARKERS, ["DAPI", *markers.split()]) for _, markers in TYPES.values()])
    means = (3 + 40 * is_positive[types]) * rng.lognormal(0, 0.3, (n_cells, len(MARKERS)))
    positions, ids = side * rng.random((n_cells, 2)), np.arange(n_cells)
    obs = {
        "image": pd.Categorical.from_codes(0 * ids, ["cells"]),
        "id": ids,
        "phenotype": pd.Categorical.from_codes(types, list(TYPES)),
    }
    table = AnnData(
        means.astype(np.float32),
        pd.DataFrame(obs, ids.astype(str)),
        pd.DataFrame(index=MARKERS),
        obsm={"spatial": positions},
        uns={"sandi": {"unit": "µm"}},
    )
    outlines = shapely.buffer(shapely.points(side * np.array([[0.4, 0.4], [0.9, 0.9]])), [0.35 * side, 0.05 * side], 64)
    return SpatialData(
        points={"cells": PointsModel.parse(positions)},
        shapes={"areas": ShapesModel.parse(geopandas.GeoDataFrame({"name": ["tumour", "fold"]}, geometry=outlines))},
        tables={"table": TableModel.parse(table, region="cells", region_key="image", instance_key="id")},
    )


def scanpy_clusters(sdata):
    import scanpy as sc
    from hdbscan import HDBSCAN

    cells = sc.AnnData(sc.pp.scale(np.arcsinh(sdata["table"].X[:, 1:] / 10)))
    # Exact neighbours, as ours are; at this size they are also quicker than scanpy's default search.
    sc.pp.neighbors(cells, use_rep="X", transformer="sklearn")
    sc.tl.umap(cells, min_dist=0.1)
    HDBSCAN(cells.n_obs // 200, min_samples=15).fit(cells.obsm["X_umap"].astype(float))


def squidpy_distances(sdata):
    import squidpy as sq

    sq.tl.var_by_distance(sdata["table"], "Treg", "phenotype")


def squidpy_enrichment(sdata):
    import squidpy as sq

    sq.gr.spatial_neighbors_knn(sdata["table"])
    sq.gr.nhood_enrichment(sdata["table"], "phenotype", seed=0, show_progress_bar=False)


STEPS = {
    "`cluster`": lambda sdata: ss.tl.cluster(sdata),
    "scanpy's `neighbors` and `umap`, and hdbscan": scanpy_clusters,
    "`gate`": lambda sdata: ss.tl.gate(sdata),
    "`nearest_distance`": lambda sdata: ss.tl.nearest_distance(sdata, "Treg"),
    "squidpy's `var_by_distance`": squidpy_distances,
    "`neighborhood_enrichment`": lambda sdata: ss.tl.neighborhood_enrichment(sdata),
    "squidpy's graph and `nhood_enrichment`, 1,000 permutations": squidpy_enrichment,
    "`compare_distances`": lambda sdata: ss.tl.compare_distances(sdata, ("CD4 T cell", "CD8 T cell"), "Treg"),
    "`composition`": lambda sdata: ss.tl.composition(sdata),
    "`assign_regions`": lambda sdata: ss.tl.assign_regions(sdata, "areas", exclude="fold"),
}
TOO_SLOW_WHEN_LARGE = (scanpy_clusters, squidpy_enrichment)


def cold_and_warm(name, n_cells):
    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    sdata = simulated(n_cells)
    return [seconds(lambda: STEPS[name](sdata)) for _ in range(2)]


def measure(name, n_cells):
    if n_cells == SIZES[-1] and STEPS[name] in TOO_SLOW_WHEN_LARGE:
        return ["skipped"] * 2
    with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
        return in_new_process(cold_and_warm, name, n_cells)


if __name__ == "__main__":
    os.environ["SANDI_SC_QUIET"] = "1"
    rows = [[time for n_cells in SIZES for time in measure(name, n_cells)] for name in STEPS]
    columns = [f"{n_cells:,} cells, {state}" for n_cells in SIZES for state in ("cold", "warm")]
    show("Seconds", pd.DataFrame(rows, list(STEPS), columns))
    print("\nA peer is skipped where its two calls would take over a minute.")
