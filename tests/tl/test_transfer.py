import warnings

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
import spatialdata
from anndata import AnnData
from scipy.spatial.distance import cdist
from spatialdata.models import Labels2DModel, TableModel
from spatialdata.transformations import Scale, Sequence, Translation, get_transformation, set_transformation

import sandi_sc as ss


def simulated(resolution, n_images=1, size=384):
    sdata = ss.datasets.tissue_with_transcripts(n_images, size=size, resolution=resolution)
    ss.im.quantify(sdata)
    obs = sdata.tables["sandi"].obs
    obs["phenotype"] = obs["true_type"]
    ss.tl.nearest_distance(sdata, "Treg")
    return sdata


def annotate(sdata, region, ids):
    obs = pd.DataFrame({"where": pd.Categorical([region] * len(ids)), "id": ids}, [f"row{id_}" for id_ in ids])
    sdata.tables["other"] = TableModel.parse(AnnData(obs=obs), region=region, region_key="where", instance_key="id")
    return sdata.tables["other"]


def test_cells_are_paired_and_their_genes_rank_by_phenotype(tmp_path):
    sdata = simulated("cells", 2)
    ss.tl.transfer(sdata, keys=("phenotype", "distance_to_Treg"))
    ss.io.write(sdata, tmp_path / "store.zarr")
    ours, table = sdata.tables["sandi"], spatialdata.read_zarr(tmp_path / "store.zarr").tables["table"]
    table.write_h5ad(tmp_path / "table.h5ad")

    paired = table.obs.dropna(subset="sandi_cell")
    assert paired["sandi_cell"].is_unique
    assert (paired["sandi_cell"].astype(str) == paired["true_cell"].astype(str)).sum() > 0.99 * table.n_obs
    np.testing.assert_array_equal(paired["distance_to_Treg"], ours.obs["distance_to_Treg"][paired["sandi_cell"]])
    sc.pp.log1p(table)
    sc.tl.rank_genes_groups(table, "phenotype")
    best = table.uns["rank_genes_groups"]["names"][0]
    assert best["Treg"] in ("FOXP3", "IL2RA", "CD4")
    assert best["Tumour"] in ("EPCAM", "KRT8")
    assert best["PD1+CD8+"] in ("PDCD1", "HAVCR2", "CD8A")


def test_spots_get_the_shares_of_the_cells_within_them(tmp_path):
    sdata = simulated("spots", size=640)
    ours, table = sdata.tables["sandi"], sdata.tables["table"]
    ours.obs["phenotype"] = ours.obs["true_type"].isin(["Tumour"]).map({True: "Tumour", False: "T/B/other"})
    ours.obs["excluded"] = ours.obsm["spatial"][:, 0] < 70
    centres = spatialdata.get_centroids(sdata.shapes["slide1_rna"], "slide1").compute()[["x", "y"]]
    inside = (cdist(centres, ours.obsm["spatial"]) <= 27.5) & ~ours.obs["excluded"].to_numpy()

    ss.tl.transfer(sdata, keys=["phenotype", "area"], prefix="image_")

    counts = inside @ pd.get_dummies(ours.obs["phenotype"])[table.uns["image_phenotype_composition"]].to_numpy(int)
    np.testing.assert_array_equal(table.obs["sandi_n_cells"], inside.sum(axis=1))
    np.testing.assert_allclose(table.obsm["image_phenotype_composition"] * inside.sum(axis=1)[:, None], counts)
    np.testing.assert_allclose(table.obs["image_area"].fillna(0) * inside.sum(axis=1), inside @ ours.obs["area"])
    assert (table.obs["image_phenotype"] == "Unassigned").tolist() == list(~inside.any(axis=1))
    ss.io.write(sdata, tmp_path / "store.zarr")
    table.write_h5ad(tmp_path / "table.h5ad")


@pytest.mark.parametrize("scale_factors", [None, [2]])
def test_labels_on_another_grid_are_paired_by_position_not_by_id(scale_factors):
    sdata = simulated("cells", size=192)
    ours = sdata.tables["sandi"]
    labels = sdata.labels["slide1_cells"].to_numpy().repeat(2, 0).repeat(2, 1)
    fine = {"slide1": Scale([0.25, 0.25], ("y", "x"))}
    renamed = np.where(labels > 0, 90_000 - labels, 0).astype(np.uint32)
    sdata.labels["fine"] = Labels2DModel.parse(renamed, dims="yx", transformations=fine, scale_factors=scale_factors)
    other = annotate(sdata, "fine", 90_000 - ours.obs["instance_id"].to_numpy()[::-1])

    ss.tl.transfer(sdata, "other", "area")

    assert other.obs["sandi_cell"].tolist() == list(ours.obs_names[::-1])


def test_large_labels_are_spots():
    sdata = simulated("cells", size=192)
    halves = {"slide1": Scale([48, 48], ("y", "x"))}
    sdata.labels["bins"] = Labels2DModel.parse(np.array([[1, 2], [1, 2]]), dims=("y", "x"), transformations=halves)
    other = annotate(sdata, "bins", [2, 1])
    ss.tl.transfer(sdata, "other", "area")
    x = sdata.tables["sandi"].obsm["spatial"][:, 0]
    assert other.obs["sandi_n_cells"].tolist() == [(x >= 48).sum(), (x < 48).sum()]


def test_a_type_with_one_cell_does_not_stop_scanpy():
    sdata = simulated("cells", size=192)
    ours, table = sdata.tables["sandi"], sdata.tables["table"]
    ours.obs["kind"] = np.where(ours.obs_names == table.obs["true_cell"].iloc[0], "lone", np.arange(ours.n_obs) % 2)
    with pytest.warns(ss.SandiWarning, match="'lone'"):
        ss.tl.transfer(sdata, keys="kind")
    sc.pp.log1p(table)
    sc.tl.rank_genes_groups(table, "kind")


def test_a_wrong_alignment_is_pointed_out_and_none_is_refused():
    sdata = simulated("cells")
    shapes = sdata.shapes["slide1_rna"]
    moved = Sequence([get_transformation(shapes, "slide1"), Translation([9, 6], ("x", "y"))])
    set_transformation(shapes, {"global": moved}, set_all=True)
    with pytest.raises(ValueError, match="'slide1'.*'global'. Align"):
        ss.tl.transfer(sdata)
    set_transformation(shapes, moved, "slide1")
    with pytest.warns(ss.SandiWarning, match="no better than by chance"):
        ss.tl.transfer(sdata, keys="area")


def test_the_targets_own_columns_are_never_replaced():
    sdata = simulated("cells", size=192)
    before = sdata.tables["table"].obs.copy()
    with pytest.raises(ValueError, match="'true_type'.*`prefix`"):
        ss.tl.transfer(sdata, keys=("area", "true_type"))
    assert sdata.tables["table"].obs.equals(before)


@pytest.mark.parametrize("resolution", ["cells", "spots"])
def test_earlier_columns_stay_until_the_matching_changes(resolution, tmp_path):
    sdata = simulated(resolution)
    sdata.tables["sandi"].obs["phenotype"] = "cell"
    ss.tl.transfer(sdata)
    ss.io.write(sdata, tmp_path / "store.zarr")
    sdata = ss.io.read(tmp_path / "store.zarr")
    ours, table = sdata.tables["sandi"], sdata.tables["table"]
    ss.tl.transfer(sdata, keys="area")
    ss.tl.transfer(sdata, keys="area", prefix="image_")
    assert {"phenotype", "area", "image_area"} <= set(table.obs)
    assert ("phenotype_composition" in table.obsm) == (resolution == "spots")

    ours.obs["phenotype"] = np.where(np.arange(ours.n_obs) % 2, "cell", "Background")
    with pytest.warns(ss.SandiWarning, match="'transfer.image_area'.* dropped"):
        ss.tl.transfer(sdata, keys="area", cluster_key="true_type")
    assert {"phenotype", "area", "image_area"} & set(table.obs) == {"area"}


def test_copies_go_when_their_origin_changes_and_only_then(tmp_path):
    sdata = simulated("spots")
    ours = sdata.tables["sandi"]
    ours.obs["phenotype"] = "cell"
    ss.tl.gate(sdata, {"Tumour": "PanCK+"})
    with warnings.catch_warnings(action="ignore"):
        ss.tl.transfer(sdata, keys=("gate", "phenotype", "distance_to_Treg"))
    ss.io.write(sdata, tmp_path / "store.zarr")
    sdata = ss.io.read(tmp_path / "store.zarr")
    table = sdata.tables["table"]
    ss.tl.gate(sdata, {"Tumour": "PanCK+"})
    assert {"gate", "phenotype", "distance_to_Treg"} <= set(table.obs)

    with pytest.warns(ss.SandiWarning, match="of 'transfer.gate' were dropped.*'table'"):
        ss.tl.gate(sdata, {"T cell": "CD3+"})
    assert "gate" not in table.obs and "gate_composition" not in {*table.obsm, *table.uns}
    with pytest.warns(ss.SandiWarning, match="of 'transfer.distance_to_Treg' were dropped"):
        ss.tl.nearest_distance(sdata, "Treg", max_distance=20, cluster_key="true_type")

    sdata.tables["sandi"].obs["excluded"] = np.arange(ours.n_obs) < 50
    with pytest.warns(ss.SandiWarning, match="'transfer.phenotype'.* were dropped"):
        ss.tl.gate(sdata, {"T cell": "CD3+"})
    assert not {"sandi_n_cells", "phenotype"} & set(table.obs)


def test_copied_phenotypes_do_not_outlast_their_references():
    sdata = simulated("cells", size=192)
    ours = sdata.tables["sandi"]
    del ours.obs["phenotype"]
    ours.obsm["X_markers"] = np.log1p(ours.X)
    labels = ours.obs["true_type"].eq("Tumour").map({True: "Tumour", False: "other"})
    ss.tl.set_references(sdata, labels[::3])
    with warnings.catch_warnings(action="ignore"):
        ss.tl.classify(sdata, use_rep="X_markers")
    ss.tl.transfer(sdata, keys=("phenotype", "area"))
    with pytest.warns(ss.SandiWarning) as caught:
        ss.tl.set_references(sdata, labels[1::3])
    assert "'transfer.phenotype' were dropped" in str(caught[-1].message)
    assert {"phenotype", "area"} & set(sdata.tables["table"].obs) == {"area"}

    with warnings.catch_warnings(action="ignore"):
        ss.tl.classify(sdata, use_rep="X_markers")
        ss.tl.transfer(sdata)
        ss.tl.classify(sdata, use_rep="X_markers", max_novelty=0.2)
    assert "phenotype" not in sdata.tables["table"].obs


def test_integer_codes_are_counted_over_spots_not_averaged():
    sdata = simulated("spots", size=640)
    obs, table = sdata.tables["sandi"].obs, sdata.tables["table"]
    obs["leiden"] = np.where(obs["true_type"] == "Tumour", 8, 2)
    obs["dots"] = obs["leiden"].astype(float)
    ss.tl.transfer(sdata, keys=("leiden", "dots"))
    assert set(table.obs["leiden"]) - {"Unassigned"} == {"2", "8"}
    means = table.obsm["leiden_composition"] @ table.uns["leiden_composition"].astype(float)
    np.testing.assert_allclose(means, table.obs["dots"].fillna(0))
