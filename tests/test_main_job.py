"""From files to phenotypes to the other scverse tools, on real images."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
import scanpy as sc
import spatialdata
import spatialdata_plot  # noqa: F401
import squidpy as sq

import sandi_sc as ss


@pytest.mark.parametrize(("name", "least"), [("codex_lymphoma", 0.8), ("mif_lung_phenoptr", 0.7)])
def test_real_images(shared_data, tmp_path, name, least):
    folder = shared_data / "phenotyping" / name
    channels = folder / "channels.csv"
    sdata = ss.io.read_images(folder / "images", channel_names=channels if channels.exists() else None)
    ss.io.add_masks(sdata, folder / "masks")
    ss.io.add_points(sdata, folder / "cells.csv")
    ss.im.quantify(sdata)
    ss.tl.embed(sdata, epochs=2)
    truth = sdata["sandi"].obs.query("split == 'train'")["cell_type"].astype(str)
    ss.tl.set_references(sdata, truth.sample(frac=1, random_state=0).groupby(truth).head(10))
    ss.tl.classify(sdata)
    ss.io.write(sdata, tmp_path / "result.zarr")

    sdata = spatialdata.read_zarr(tmp_path / "result.zarr")
    table = sdata["sandi"]
    assert (table.obs["phenotype"].astype(str) == truth.reindex(table.obs_names))[truth.index].mean() > least
    few = table[:: table.n_obs // 600].copy()
    sc.pp.neighbors(few, use_rep="X_sandi")
    sc.tl.umap(few)
    assert np.isfinite(few.obsm["X_umap"]).all()
    sq.gr.spatial_neighbors_knn(table, library_key="image")
    sq.gr.nhood_enrichment(
        table, "phenotype", library_key="image", n_perms=20, seed=0, n_jobs=1, show_progress_bar=False
    )
    assert np.median(np.diag(table.uns["phenotype_nhood_enrichment"]["zscore"])) > 3
    image = table.obs["image"].iloc[0]
    axes = sdata.pl.render_labels(f"{image}_cells", color="phenotype").pl.show(coordinate_systems=image, return_ax=True)
    assert axes.get_legend().get_texts()
    plt.close("all")
    ss.io.write(sdata, tmp_path / "result.zarr")
