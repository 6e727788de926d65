"""Situations that users of similar tools have reported, where they span several steps.

Those within one step are tested with it: seams and empty glass with segmentation, poor cycles with registration, and
so on.
"""

import socket

import anndata
import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from raw_cycles import displaced, photographed, scene
from slides import by_hand, some_references, squares
from spatialdata import read_zarr

import sandi_sc as ss
from sandi_sc._elements.images import get_image

NAMES = ["DAPI (1)", "Na/K ATPase", "NA"]


@pytest.mark.parametrize("pyramid", [False, True])
def test_channel_names_serve_every_step_and_survive_it(tmp_path, pyramid):
    pixels = np.stack([photographed(scene(seed)) for seed in range(3)])
    sdata = by_hand(pixels, channels=NAMES, pyramid=pyramid)
    ss.io.set_pixel_size(sdata, 0.5)
    ss.im.segment(sdata, "DAPI (1)")
    ss.im.quantify(sdata)
    ss.tl.gate(sdata, {"B cells": "NA+", "other": "NA-"}, thresholds={"NA": 200})
    ss.tl.nearest_distance(sdata, "B cells", cluster_key="gate")
    ss.pl.segmentation(sdata, channels=["Na/K ATPase"])
    ss.io.write(sdata, tmp_path / "a.zarr")
    ss.io.write_images(saved := read_zarr(tmp_path / "a.zarr"), tmp_path)
    assert get_image(ss.io.read_images(tmp_path), "scan").channels == list(saved["sandi"].var_names) == NAMES
    assert "distance_to_B_cells" in saved["sandi"].obs and "B cells" in set(saved["sandi"].obs["gate"])


def test_cycles_with_different_numbers_of_channels(tmp_path):
    for cycle, names in {1: ["DAPI", "CD3", "CD8"], 2: ["DAPI", "CD3"], 3: ["DAPI"]}.items():
        planes = np.stack([photographed(displaced(scene(index), 3 * cycle), cycle) for index in range(len(names))])
        metadata = {"axes": "CYX", "Channel": {"Name": names}}
        tifffile.imwrite(tmp_path / f"a_fov1_cycle{cycle}.ome.tif", planes, photometric="minisblack", metadata=metadata)
    sdata = ss.io.read_cycles(tmp_path)
    np.testing.assert_allclose(ss.im.register(sdata, 1)["dy"], [0, 3, 6], atol=0.1)
    ss.io.add_points(sdata, pd.DataFrame({"x": [90], "y": [90]}))
    ss.im.quantify(sdata, diameter=8)
    var = sdata["sandi"].var
    assert var.index.is_unique and list(var["cycle"]) == [1, 1, 1, 2, 2, 3]
    assert list(var["marker"]) == ["DAPI", "CD3", "CD8", "DAPI", "CD3", "DAPI"]


def test_without_a_pixel_size_no_export_claims_microns(tmp_path):
    sdata = by_hand(np.ones((1, 40, 60), np.uint8), squares())
    ss.im.quantify(sdata)
    ss.io.write_csv(sdata, tmp_path / "cells.csv")
    ss.io.write_images(sdata, tmp_path)
    assert sdata["sandi"].uns["sandi"]["unit"] == "px" and "x_um" not in pd.read_csv(tmp_path / "cells.csv")
    assert "PhysicalSize" not in tifffile.tiffcomment(tmp_path / "scan.ome.tif")


def test_a_large_image_reaches_the_model_in_tiles():
    sizes = []

    def model(tile):
        sizes.append(max(tile.shape))
        return np.zeros(tile.shape[1:], np.uint8)

    tile = photographed(scene(0, (1000, 1000), 2000))
    sdata = by_hand(da.tile(da.from_array(tile[None]), (1, 5, 6)), channels=["DAPI"])
    with pytest.warns(ss.SandiWarning, match="No cells"):
        ss.im.segment(sdata, model=model)
    assert len(sizes) > 4 and max(sizes) < 2500


def test_the_defaults_work_offline(monkeypatch):
    def refuse(*_):
        pytest.fail("The network was used.")

    monkeypatch.setattr(socket.socket, "connect", refuse)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    sdata = ss.datasets.tissue(1, size=160)
    ss.im.segment(sdata)
    ss.im.quantify(sdata)
    ss.tl.embed(sdata, epochs=1)
    assert sdata["sandi"].n_obs > 20 and np.isfinite(sdata["sandi"].obsm["X_sandi"]).all()


def test_a_filtered_and_reordered_table_works_and_saves(embedded, tmp_path):
    table = embedded["sandi"]
    embedded["sandi"] = kept = table[(table.obs["true_type"] != "Tumour").to_numpy()][::-1]
    ss.tl.set_references(embedded, some_references(kept, 5))
    ss.tl.classify(embedded)
    ss.io.write(embedded, tmp_path / "a.zarr")
    ss.io.write_h5ad(embedded, tmp_path / "a.h5ad")
    for saved in (read_zarr(tmp_path / "a.zarr")["sandi"], anndata.read_h5ad(tmp_path / "a.h5ad")):
        assert saved.obs["phenotype"].astype(str).to_dict() == kept.obs["phenotype"].astype(str).to_dict()


def test_b_cells_among_cd4_cells_keep_their_own_type(classified):
    table = classified["sandi"]
    b_cells = table[(table.obs["true_type"] == "B cell") & ~table.obs["is_reference"]]
    cd4 = pd.Series(b_cells[:, "CD4"].X.ravel(), b_cells.obs_names)
    most_spilt_on = cd4.groupby(b_cells.obs["image"], observed=True).rank(pct=True) > 0.75
    assert most_spilt_on.sum() >= 10 and (b_cells.obs["phenotype"][most_spilt_on] == "B cell").mean() > 0.9


def test_the_enrichment_figure_copes_with_types_that_an_image_lacks(classified):
    obs = classified["sandi"].obs
    obs["sparse"] = obs["true_type"].astype(object).where(np.arange(len(obs)) % 5 > 0)
    obs.loc[obs.index[1], "sparse"] = "only one"
    obs["sparse"] = obs["sparse"].astype("category").cat.add_categories("none at all")
    frame = ss.tl.neighborhood_enrichment(classified, cluster_key="sparse")
    assert frame.isna().any().any()
    ax = ss.pl.enrichment(frame)
    ax.figure.canvas.draw()
    assert "only one" in [label.get_text() for label in ax.get_yticklabels()]
