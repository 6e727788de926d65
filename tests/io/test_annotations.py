"""Masks, points, metadata and pixel size."""

import numpy as np
import pandas as pd
import pytest
import tifffile
from slides import squares, state
from spatialdata import get_centroids
from spatialdata.models import Image2DModel, ShapesModel
from spatialdata.transformations import get_transformation

import sandi_sc as ss


@pytest.fixture
def sdata(tmp_path):
    (tmp_path / "images").mkdir()
    (tmp_path / "masks").mkdir()
    for name in ("a", "b 2"):
        pixels = np.random.default_rng(0).integers(0, 255, (2, 40, 60)).astype(np.uint8)
        tifffile.imwrite(tmp_path / "images" / f"{name}.tif", pixels)
        tifffile.imwrite(tmp_path / "masks" / f"{name}_mask.tif", squares() * 70_000)
    return ss.io.read_images(tmp_path / "images", channel_names=["CD3", "CD8"])


def test_masks_match_by_name_and_keep_their_ids(sdata, tmp_path):
    ss.io.add_masks(sdata, tmp_path / "masks")
    ss.im.quantify(sdata)
    assert list(sdata["sandi"].obs_names[[0, 23, 24]]) == ["a_70000", "a_1680000", "b_2_70000"]


def test_a_black_and_white_mask_is_numbered(sdata):
    with pytest.warns(ss.SandiWarning, match="24 connected areas"):
        ss.io.add_masks(sdata, {"a": (squares() > 0) * np.uint8(255)})
    np.testing.assert_array_equal(sdata["a_cells"], squares())


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        (squares().T, "has the shape"),
        (squares() / 7, "whole numbers"),
        (-squares().astype(int), "whole numbers"),
        (np.ones((3, 40, 60)), "3 channels"),
    ],
)
def test_a_bad_mask_changes_nothing(sdata, mask, message):
    before = state(sdata)
    with pytest.raises(ValueError, match=message):
        ss.io.add_masks(sdata, {"a": squares(), "b 2": mask})
    assert state(sdata) == before


@pytest.mark.parametrize(
    "text",
    [
        "image,x,y,cell_id,type,area\na,2.5,3,7,NA,1\nb 2,59,39,7,NK/T,2\n",
        "\ufeffCells of 3 May\n\n Image ;X;Y;Cell ID;type;area\nA.tif;2,5;3;7;NA;1\n;;;;;\nB 2;59;39;7; NK/T ;2\n",
        "image\tx\ty\tcell_id\ttype\tarea\r\na\t2.5\t3\t7\tNA\t1\r\nb_2\t59\t39\t7\tNK/T\t2\r\n",
    ],
)
def test_points_as_people_save_them(sdata, tmp_path, text):
    (tmp_path / "cells.csv").write_text(text, encoding="utf-8")
    ss.io.add_points(sdata, tmp_path / "cells.csv")
    ss.im.quantify(sdata, diameter=4)
    table = sdata["sandi"]
    assert list(table.obs_names) == ["a_7", "b_2_7"]
    assert list(table.obs["type"]) == ["NA", "NK/T"]
    assert list(table.obs["area_imported"]) == [1, 2]
    np.testing.assert_allclose(table.obsm["spatial"], [[3, 3.5], [59.5, 39.5]])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"x": [1, 60]}, "outside image 'b_2'"),
        ({"y": [1, np.nan]}, "needs a plain number"),
        ({"image": ["a", "c"]}, "not here: 'c'"),
        ({"image": ["a", "a"], "cell_id": [4, 4]}, "more than once"),
    ],
)
def test_bad_points_change_nothing(sdata, change, message):
    before = state(sdata)
    with pytest.raises(ValueError, match=message):
        ss.io.add_points(sdata, pd.DataFrame({"image": ["a", "b 2"], "x": [1, 2], "y": [1, 2], **change}))
    assert state(sdata) == before


def test_points_give_their_columns_to_the_cells_of_a_mask(sdata):
    ss.io.add_masks(sdata, {"a": squares()})
    ss.io.add_points(sdata, pd.DataFrame({"image": "a", "x": [15, 1, 8], "y": [0, 31, 8], "type": ["B", "T", "none"]}))
    with pytest.warns(ss.SandiWarning, match="1 of the 3 points"):
        ss.im.quantify(sdata, image_key="a")
    assert sdata["sandi"].obs["type"].dropna().to_dict() == {"a_2": "B", "a_19": "T"}


def test_metadata_reaches_obs_before_or_after_quantify(sdata, tmp_path):
    ss.io.add_masks(sdata, tmp_path / "masks")
    ss.io.add_metadata(
        sdata, pd.DataFrame({"Image": ["b 2", "a"], "specimen": ["s1", "s1"], "patient": ["007", "008"]})
    )
    ss.im.quantify(sdata)
    (tmp_path / "sheet.csv").write_text("Specimen,Age (years)\nS1,61\n")
    ss.io.add_metadata(sdata, tmp_path / "sheet.csv")
    rows = sdata["sandi"].obs[["image", "specimen", "patient", "Age_years"]].drop_duplicates()
    assert rows.to_numpy().tolist() == [["a", "s1", "008", 61], ["b_2", "s1", "007", 61]]
    with pytest.raises(ValueError, match="several different rows"):
        ss.io.add_metadata(sdata, pd.DataFrame({"image": ["a", "a"], "group": [1, 2]}))


def test_a_late_pixel_size_equals_an_early_one(sdata, tmp_path):
    ss.io.add_masks(sdata, tmp_path / "masks")
    ss.im.quantify(sdata)
    assert sdata["sandi"].uns["sandi"]["unit"] == "px"
    with pytest.raises(ValueError, match="cannot mix"):
        ss.io.set_pixel_size(sdata, {"a": 0.5})
    ss.io.set_pixel_size(sdata, 2)
    ss.io.set_pixel_size(sdata, {"a": 0.5})
    table = sdata["sandi"]
    assert table.uns["sandi"]["unit"] == "µm"
    assert list(table.obs["area"].unique()) == [9, 144]
    centroids = get_centroids(sdata["a_cells"], "a").compute()[["x", "y"]]
    np.testing.assert_allclose(table.obsm["spatial"][:24], centroids)


@pytest.mark.parametrize("pyramid", [False, True])
def test_the_pixel_size_of_a_subset_leaves_its_parent_alone(sdata, pyramid):
    places = {"a": get_transformation(sdata["a"], "a")}
    sdata["extra"] = Image2DModel.parse(
        np.ones((1, 8, 8)), scale_factors=[2] if pyramid else None, transformations=dict(places)
    )
    sdata["ring"] = ShapesModel.parse(np.ones((1, 2)), geometry=0, radius=1, transformations=dict(places))
    ss.io.add_points(sdata, pd.DataFrame({"image": ["a"], "x": 1, "y": 1}))
    subset = sdata.filter_by_coordinate_system("a")
    ss.io.set_pixel_size(subset, {"a": 3})
    for key in ("a", "extra", "ring", "a_points"):
        scales = [
            get_transformation(own[key], "a").to_affine_matrix(("y", "x"), ("y", "x"))[0, 0] for own in (sdata, subset)
        ]
        assert scales == [1, 3]


def test_a_folder_of_images_and_masks_serves_both(sdata, tmp_path):
    both = ss.io.read_images(tmp_path)
    ss.io.add_masks(both, tmp_path)
    assert list(both.images) == list(sdata.images)
    np.testing.assert_array_equal(both["a_cells"], squares() * 70_000)
