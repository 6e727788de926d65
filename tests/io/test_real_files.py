"""Files from scanners and other programs, against their own libraries and tables."""

import json

import numpy as np
import pandas as pd
import pytest
import shapely
import tifffile
from slides import by_hand

import sandi_sc as ss
from sandi_sc._elements.images import get_images

FIELD = "inform/FIHC4__0929309_HP_IM3_2"


@pytest.fixture
def formats(shared_data):
    return shared_data / "formats"


def blank(height, width):
    return by_hand(np.broadcast_to(np.uint8(0), (1, height, width)))


@pytest.mark.parametrize(
    ("name", "channels", "pixel_size", "n_levels"),
    [
        ("qptiff/small_vectra.qptiff", ["DAPI", "FITC", "Cy3"], 0.4965, 1),
        (f"{FIELD}_component_data.tif", ["Alexa 594", "Cy3", "Cy5", "DAPI", "FITC"], 0.4971, 1),
        ("svs/CMU-1-Small-Region.svs", ["r", "g", "b"], 0.499, 1),
        ("ome_tiff_mcmicro/test.ome.tiff", ["CHAN_0", "CHAN_1"], None, 4),
        # These two name no channel, and give their size in "pixel".
        ("ome_tiff_pyramid/2048x2048_ome6_tiled.ome.tif", [f"channel_{i}" for i in range(3)], None, 2),
        ("ome_tiff_pyramid/64x64.ome.tif", [f"channel_{i}" for i in range(4)], None, 1),
    ],
)
def test_tiff_files(formats, name, channels, pixel_size, n_levels):
    (image,) = get_images(sdata := ss.io.read_images(formats / name))
    assert (image.channels, image.pixel_size) == (channels, pytest.approx(pixel_size, abs=1e-4))
    levels = [own["image"] for own in sdata[image.key].values()] if n_levels > 1 else [sdata[image.key]]
    assert len(levels) == n_levels
    for index, level in enumerate(levels):
        expected = tifffile.imread(formats / name, level=index)
        np.testing.assert_array_equal(level, np.moveaxis(expected, -1, 0) if name.endswith("svs") else expected)


def test_a_hyperstack_and_a_wrong_description(formats):
    with pytest.warns(ss.SandiWarning, match="25 focal planes"):
        (image,) = get_images(ss.io.read_images(formats / "imagej_hyperstack"))
    np.testing.assert_array_equal(image.pixels, tifffile.imread(formats / "imagej_hyperstack/zcyx.tiff").max(axis=0))
    with pytest.warns(ss.SandiWarning, match=r"description is of \(19, 4430, 3552\)"):
        (image,) = get_images(ss.io.read_images(formats / "ome_tiff_mcmicro/rename_test.ome.tiff"))
    assert (image.channels, image.shape, image.pixel_size) == (["Channel 0", "Channel 1"], (512, 512), None)


def test_an_mcd_file_equals_its_text_exports(formats):
    exports = get_images(ss.io.read_images(sorted(formats.glob("imc_mcd/*.txt"))))
    for image, export in zip(get_images(ss.io.read_images(formats / "imc_mcd")), exports, strict=True):
        assert (image.key, image.channels, image.pixel_size) == (export.key, export.channels, 1)
        np.testing.assert_allclose(image.pixels, export.pixels, atol=1e-3, rtol=1e-6)


@pytest.mark.parametrize("table", ["cell_seg_data", "comma_cell_seg_data"])
def test_an_inform_field_agrees_with_its_own_table(formats, table):
    sdata = ss.io.read_images(formats / "inform")
    ss.io.add_masks(sdata, formats / "inform")
    ss.io.add_points(sdata, formats / f"{FIELD}_{table}.txt")
    ss.im.quantify(sdata)
    ss.io.add_references(sdata, formats / f"{FIELD}_{table}.txt")
    theirs = pd.read_csv(formats / f"{FIELD}_cell_seg_data.txt", sep="\t", index_col="Cell ID")
    obs = sdata["sandi"].obs.assign(dapi=sdata["sandi"].X[:, 3]).set_index("instance_id")
    dapi = theirs["Entire Cell DAPI Mean (Normalized Counts, Total Weighting)"]
    assert obs["reference_label"].dropna().to_dict() == theirs["Phenotype"].dropna().to_dict()
    np.testing.assert_allclose(obs["Entire_Cell_DAPI_Mean_Normalized_Counts_Total_Weighting"][dapi.index], dapi)
    assert obs["dapi"].corr(dapi) > 0.95
    with pytest.raises(ValueError, match="give it to `ss.io.add_masks`"):
        ss.io.read_images(formats / f"{FIELD}_binary_seg_maps.tif")


def test_qupath_objects(formats):
    sdata, path = blank(1440, 1920), formats / "qupath_geojson/Single_cells.geojson"
    ss.io.add_masks(sdata, path)
    ss.im.quantify(sdata)
    ss.io.add_references(sdata, path)
    cells = [own for own in json.loads(path.read_text())["features"] if own["properties"]["objectType"] == "cell"]
    areas = [shapely.geometry.shape(own["geometry"]).area for own in cells]
    np.testing.assert_allclose(sdata["sandi"].obs["area"], areas, rtol=0.1)
    assert list(sdata["sandi"].obs["reference_label"]) == ["single_cells_demo"] * 121
    (key,) = ss.io.add_regions(sdata, other := formats / "qupath_geojson/TD_01_verysmall_mIF.geojson")
    assert sorted(sdata[key]["name"]) == ["class_1"] * 3 + ["class_2"] * 3
    ss.io.add_points(sdata := blank(1440, 1920), other)
    assert sorted(sdata["scan_points"].compute()["name"]) == ["calib1", "calib2", "calib3"]


def test_a_qupath_table_without_centroids(formats):
    with pytest.raises(ValueError, match="no column 'x or Centroid X.*its columns are 'Class', 'Allen CCFv3 X mm'"):
        ss.io.add_points(blank(9, 9), formats / "qupath_tsv/section1.tsv")


@pytest.mark.parametrize(("name", "n_types"), [("cells", 1), ("cells_two_types", 2)])
def test_cell_counter_dots(formats, name, n_types):
    path = formats / f"cell_counter_xml/{name}.xml"
    with pytest.warns(ss.SandiWarning, match="slices; all are put on one plane"):
        ss.io.add_points(sdata := blank(6000, 6000), path)
    points, theirs = sdata["scan_points"].compute(), pd.read_xml(path, xpath=".//Marker", parser="etree")
    np.testing.assert_array_equal(points[["x", "y"]] - 0.5, theirs[["MarkerX", "MarkerY"]])
    assert points["type"].nunique() == n_types
