"""Cells, references and regions from other programs, and results for them."""

import json
import uuid

import anndata
import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from formats import feature, write_cell_counter, write_features
from slides import by_hand, squares, state

import sandi_sc as ss
from sandi_sc._elements.images import get_image


@pytest.fixture
def sdata(tmp_path):
    (tmp_path / "images").mkdir()
    for name in ("a.ome", "b 2"):
        pixels = np.random.default_rng(0).integers(0, 255, (2, 40, 60)).astype(np.uint8)
        tifffile.imwrite(tmp_path / "images" / f"{name}.tif", pixels, metadata={"axes": "CYX"})
    return ss.io.read_images(tmp_path / "images", 0.5, ["CD3", "CD8"])


@pytest.fixture
def measured(sdata):
    ss.io.add_masks(sdata, {"a": squares(), "b 2": squares()})
    ss.im.quantify(sdata)
    return sdata


def references(sdata):
    return sdata["sandi"].obs["reference_label"].dropna().to_dict()


@pytest.mark.parametrize(
    "text",
    [
        "image,x,y\na,12,30\n",
        "Image;X (µm);Y (µm)\na;6,25;15,25\n",
        "Image\tObject type\tCentroid X μm\tCentroid Y μm\na.ome.tif - Image0\tCell\t6.25\t15.25\na\tImage\tNaN\tNaN\n",
        "Image\tCentroid X px\tCentroid Y px\na.ome.tif\t12.5\t30.5\n",
        "Sample Name\tCell X Position\tCell Y Position\tNucleus Area (pixels)\na.im3\t12\t30\t9\n",
        "Sample Name\tCell X Position\tCell Y Position\tNucleus Area (square microns)\na.im3\t6.25\t15.25\t9\n",
    ],
)
def test_each_programs_units_give_one_place(sdata, tmp_path, text):
    (tmp_path / "cells.txt").write_text(text, encoding="utf-8")
    ss.io.add_points(sdata, tmp_path / "cells.txt")
    assert sdata["a_points"].compute()[["x", "y"]].to_numpy().tolist() == [[12.5, 30.5]]


def test_points_with_a_blank_column_are_saved(sdata, tmp_path):
    (tmp_path / "cells.csv").write_text("image,x,y,note,count\na,1,2,,#N/A\nb 2,3,4,fold,#N/A\n")
    ss.io.add_points(sdata, tmp_path / "cells.csv")
    ss.io.write(sdata, tmp_path / "a.zarr")
    ss.im.quantify(sdata, diameter=4)
    assert sdata["sandi"].obs["note"].dropna().to_dict() == {"b_2_1": "fold"}


def test_microns_need_a_pixel_size(sdata, tmp_path):
    with pytest.raises(ValueError, match="in µm, but the pixel size of 'b_2' is unknown"):
        ss.io.add_points(ss.io.read_images(tmp_path / "images" / "b 2.tif"), pd.DataFrame({"x_um": [1], "y_um": [1]}))


def test_inform_measures_a_slides_fields_from_its_corner(tmp_path):
    tifffile.imwrite(tmp_path / "s_[1000,2000]_component_data.tif", np.zeros((2, 40, 60), np.float32))
    tifffile.imwrite(tmp_path / "s_[1000,2000]_composite_image.tif", np.zeros((40, 60, 3), np.uint8))
    (tmp_path / "s_[1000,2000]_cell_seg_data.txt").write_text(
        "Sample Name\tAnnotation ID\tCell X Position\tCell Y Position\tArea (square microns)\n"
        "s.qptiff\ts_[1000,2000]\t990\t2005\t1\n"
    )
    sdata = ss.io.read_images(tmp_path, 0.5)
    ss.io.add_points(sdata, tmp_path)
    (points,), (_,) = sdata.points.values(), sdata.images
    assert points.compute()[["x", "y"]].to_numpy().tolist() == [[10, 30]]


def test_dots_name_their_cells_and_the_rest_wait(measured, tmp_path):
    dots = {"NA": [(2, 2), (3, 3), (8, 8), (21, 1)], "": [(12, 2), (22, 2)]}
    with pytest.warns(ss.SandiWarning, match="3 of 6 dots.*NA on b_2 at x = 8, y = 8"):
        ss.io.add_references(measured, write_cell_counter(tmp_path / "dots.xml", "b 2.tif", dots))
    assert references(measured) == {"b_2_1": "NA", "b_2_2": "Type 2"}
    with pytest.warns(ss.SandiWarning):
        ss.io.add_masks(measured, {"b 2": squares(side=1) + np.pad([[99]], [(8, 31), (8, 51)])})
        ss.im.quantify(measured)
    assert references(measured) == {"b_2_99": "NA"}


def test_references_are_corrected_replaced_and_may_come_first(sdata, tmp_path):
    dots = shapely.MultiPoint([(2, 2), (12, 2)])
    write_features(tmp_path / "a.geojson", [feature(dots, "annotation", "B"), feature(dots, "annotation", name="x")])
    ss.io.add_references(sdata, tmp_path / "a.geojson")
    ss.io.add_masks(sdata, {"a": squares()})
    ss.im.quantify(sdata, image_key="a")
    ss.io.add_references(sdata, {"a": pd.DataFrame({"x": [13, 22], "y": 3, "Cell Type": ["T", None]})})
    ss.im.quantify(sdata, image_key="a")
    assert references(sdata) == {"a_1": "B", "a_2": "T"}
    ss.io.add_references(sdata, {"a": pd.DataFrame({"x": [22], "y": 3, "mine": "M"})}, label_key="mine", replace=True)
    ss.im.quantify(sdata, image_key="a")
    assert references(sdata) == {"a_3": "M"}


def test_geojson_gives_masks_classes_and_regions(sdata, tmp_path):
    cells = [feature(shapely.box(10 * i, 0, 10 * i + 6, 6), "cell", "B") for i in range(3)]
    cells[1]["properties"]["classification"] = {"names": ["CD3", "CD8"]}
    tumour = feature(shapely.box(0, 0, 18, 40), "annotation", "Tumor", childObjects=cells[:2])
    path = write_features(tmp_path / "a_detections.geojson", [tumour, cells[2]])
    ss.io.add_masks(sdata, path)
    ss.io.add_points(sdata, path)
    ss.im.quantify(sdata, image_key="a")
    ss.tl.assign_regions(sdata, ss.io.add_regions(sdata, path))
    ss.io.write(sdata, tmp_path / "a.zarr")
    np.testing.assert_array_equal(sdata["a_cells"], squares() * (squares() <= 3))
    obs = ss.io.read(tmp_path / "a.zarr")["sandi"].obs[["classification", "compartment"]]
    assert obs.to_numpy().tolist() == [["B", "Tumor"], ["CD3: CD8", "Tumor"], ["B", "Outside"]]


@pytest.mark.parametrize("add", ["add_masks", "add_points", "add_references", "add_regions"])
def test_objects_of_another_image_change_nothing(measured, tmp_path, add):
    before, far = state(measured), shapely.box(100, 0, 110, 10)
    path = write_features(tmp_path / "a.geojson", [feature(far, "cell", "B"), feature(far, "annotation", "B")])
    with pytest.raises(ValueError, match="outside image 'a'"):
        getattr(ss.io, add)(measured, path)
    with pytest.raises(ValueError, match="mapping from image to file"):
        getattr(ss.io, add)(measured, path.rename(tmp_path / "c.geojson"))
    assert state(measured) == before


@pytest.fixture(scope="module")
def ragged():
    """Cells with holes and islands, across the seams of four tiles."""
    labels = np.zeros((1030, 1050), np.uint32)
    labels[1012:, 1010:] = np.random.default_rng(0).choice([0, 7, 7, 70_000, 4_000_000_000], (18, 40))
    labels[:5, :5], labels[2, 2] = 3, 0
    pixels = np.random.default_rng(0).integers(0, 9, (2, *labels.shape)).astype(np.uint16)
    sdata = by_hand(pixels, labels, ["CD3", "γ/δ"])
    ss.io.set_pixel_size(sdata, 0.5)
    ss.im.quantify(sdata)
    sdata["sandi"].obs["phenotype"] = pd.Categorical(["NK/T", "NA", "Unassigned", "NA"])
    return sdata, pixels, labels


def test_outlines_hold_exactly_their_cells_pixels(ragged, tmp_path):
    sdata, _, labels = ragged
    ss.io.write_geojson(sdata, tmp_path)
    features = json.loads((tmp_path / "scan.geojson").read_text())["features"]
    y, x = np.mgrid[1005:1030, 1005:1050] + 0.5
    for own, cell in zip(features, np.unique(labels)[1:], strict=True):
        outline = shapely.geometry.shape(own["geometry"])
        assert outline.is_valid and uuid.UUID(own["id"]) and own["properties"]["name"] == f"scan_{cell}"
        np.testing.assert_array_equal(shapely.contains_xy(outline, x, y), labels[1005:, 1005:] == cell)
    assert [own["properties"].get("classification", {}).get("name") for own in features] == ["NK/T", "NA", None, "NA"]
    assert features[0]["properties"]["measurements"]["CD3: Mean"] == pytest.approx(sdata["sandi"].X[0, 0], 1e-5)
    again = by_hand(np.zeros((1, *labels.shape)))
    ss.io.add_masks(again, tmp_path)
    np.testing.assert_array_equal(again["scan_cells"], np.searchsorted(np.unique(labels), labels))


def test_points_and_filtered_tables_are_exported(sdata, tmp_path):
    ss.io.add_points(sdata, pd.DataFrame({"image": "a", "x": [3, 20, 30], "y": 5}))
    ss.im.quantify(sdata, image_key="a", diameter=4)
    sdata["sandi"] = sdata["sandi"][[2, 0]].copy()
    ss.io.write_geojson(sdata, tmp_path, cluster_key=None)
    features = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert {own["properties"]["name"]: own["geometry"]["coordinates"][0] for own in features} == {
        "a_1": 3.5,
        "a_3": 30.5,
    }
    with pytest.raises(ValueError, match="points, which have no masks"):
        ss.io.write_masks(sdata, tmp_path, image_key="a")


def test_images_and_masks_are_pyramids_that_read_back(ragged, tmp_path):
    sdata, pixels, labels = ragged
    ss.io.write_images(sdata, tmp_path)
    ss.io.write_masks(sdata, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["scan.ome.tif", "scan_mask.ome.tif"]
    means = pixels.reshape(2, 515, 2, 525, 2).mean(axis=(2, 4)).round()
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "scan.ome.tif", level=1), means)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "scan_mask.ome.tif", level=1), labels[::2, ::2])
    again = ss.io.read_images(tmp_path / "scan.ome.tif")
    ss.io.add_masks(again, tmp_path / "scan_mask.ome.tif")
    assert (get_image(again, "scan").channels, get_image(again, "scan").pixel_size) == (["CD3", "γ/δ"], 0.5)
    np.testing.assert_array_equal(get_image(again, "scan").pixels, pixels)
    np.testing.assert_array_equal(again["scan_cells"], labels)


def test_a_table_comes_back_from_h5ad_and_its_labels_from_csv(measured, tmp_path):
    ss.tl.set_references(measured, {"a_5": "None", "b_2_24": "CD4+"})
    ss.io.write_h5ad(measured, tmp_path / "cells.h5ad")
    saved = anndata.read_h5ad(tmp_path / "cells.h5ad")
    assert saved.obs["reference_label"].dropna().to_dict() == references(measured)
    np.testing.assert_array_equal(saved.X, measured["sandi"].X)
    ss.io.write_csv(measured, tmp_path / "cells.csv")
    ss.io.add_references(measured, tmp_path / "cells.csv", label_key="reference_label", replace=True)
    assert references(measured) == {"a_5": "None", "b_2_24": "CD4+"}


@pytest.mark.parametrize("has_table", [False, True])
def test_a_type_is_one_type_however_it_is_typed(sdata, tmp_path, has_table):
    ss.io.add_masks(sdata, {"a": squares()})
    if has_table:
        ss.im.quantify(sdata, image_key="a")
    sheet = pd.DataFrame(
        {"x": [2, 3, 12, 22, 52], "y": 2, "type": ["t cell", "T cell", "T cell", "Tcell", "unassigned"]}
    )
    write_features(tmp_path / "a.geojson", [feature(shapely.Point(32, 2), "annotation", "T CELL")])
    for source in ({"a": sheet}, tmp_path / "a.geojson"):
        with pytest.warns(ss.SandiWarning, match="letter case.*became 'T cell'"):
            ss.io.add_references(sdata, source)
    ss.im.quantify(sdata, image_key="a")
    with pytest.warns(ss.SandiWarning, match="'t Cell' became 'T cell'"):
        ss.tl.set_references(sdata, {"a_5": "t Cell"})
    assert references(sdata) == {f"a_{cell}": "T cell" for cell in range(1, 6)}
    ss.tl.set_references(sdata, dict.fromkeys(references(sdata), "T Cell"))
    assert set(references(sdata).values()) == {"T Cell"}
