"""Figures that show pixels put the right ones in the right place."""

from collections import defaultdict

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from geopandas import GeoDataFrame
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.colors import to_rgb
from shapely import box
from slides import squares
from spatialdata import SpatialData
from spatialdata.models import Image2DModel, Labels2DModel, PointsModel, ShapesModel, TableModel
from spatialdata.transformations import Identity, Scale, set_transformation

import sandi_sc as ss
from sandi_sc._elements.images import add_image
from sandi_sc._tiles import Box
from sandi_sc.pl._composite import Composite, read_window
from sandi_sc.pl._cutouts import cells_on_images

# By id: the left, top, right and bottom of a square cell, the channel that it is bright in, and its type.
SQUARES = {70_000: ((60, 20, 72, 32), 0, "A"), 5: ((20, 44, 32, 56), 1, "B"), 9: ((0, 0, 12, 12), 1, "B")}


def made_elsewhere(kind, scale_factors=None):
    """Make an image, with its cells on a grid of half the resolution, and a table of another tool's."""
    pixels, labels = np.zeros((2, 64, 96), np.uint16), np.zeros((32, 48), np.uint32)
    for id_, ((left, top, right, bottom), channel, _) in SQUARES.items():
        pixels[channel, top:bottom, left:right] = 900
        labels[top // 2 : bottom // 2, left // 2 : right // 2] = id_
    outlines = GeoDataFrame(geometry=[box(*np.divide(own[0], 2)) for own in SQUARES.values()], index=list(SQUARES))
    double = {"transformations": {"global": Scale([2, 2], ("y", "x"))}}
    sdata = SpatialData(
        images={
            "scan": Image2DModel.parse(pixels, c_coords=["CD3", "CD20"], dims=tuple("cyx"), scale_factors=scale_factors)
        }
    )
    sdata["cells"] = {
        "labels": lambda: Labels2DModel.parse(labels, dims=("y", "x"), scale_factors=scale_factors, **double),
        "shapes": lambda: ShapesModel.parse(outlines, **double),
        "points": lambda: PointsModel.parse(outlines.centroid.get_coordinates().sort_index(), **double),
    }[kind]()
    obs = pd.DataFrame(
        {"on": "cells", "id": list(SQUARES), "phenotype": [own[2] for own in SQUARES.values()]}, list("abc")
    )
    table = AnnData(obs=obs.astype({"on": "category"}))
    sdata.tables["theirs"] = TableModel.parse(table, region="cells", region_key="on", instance_key="id")
    return sdata


@pytest.mark.parametrize(
    ("kind", "scale_factors"), [("labels", None), ("labels", [2]), ("shapes", None), ("points", None)]
)
def test_a_gallery_centres_and_outlines_each_cell_of_an_object_made_elsewhere(kind, scale_factors):
    sdata = made_elsewhere(kind, scale_factors)
    first, second, in_corner = (own.get_array() for own in ss.pl.gallery(sdata, ["a", "b", "c"]).images)

    np.testing.assert_allclose([first[48, 48], second[48, 48]], [to_rgb("#00e600"), to_rgb("#ff2ad4")], atol=0.01)
    np.testing.assert_allclose(np.argwhere((first == 1).all(axis=2)).mean(axis=0), 48, atol=1)
    assert (in_corner[:20] == 0.5).all()
    ss.pl.segmentation(sdata).figure.draw_without_rendering()
    assert len(ss.pl.phenotypes(sdata).collections[0].get_offsets()) == 3


def test_the_map_paints_masks_by_id_in_a_filtered_and_reordered_table():
    sdata = made_elsewhere("labels")
    ss.im.quantify(sdata)
    table = sdata.tables["sandi"] = sdata.tables["sandi"][["scan_70000", "scan_5"]].copy()
    table.obs["phenotype"] = pd.Categorical(["A", "B"])

    picture = ss.pl.phenotypes(sdata).images[0].get_array()

    zoom = len(picture) // 64
    expected = [to_rgb(color) for color in (*table.uns["phenotype_colors"], "white")]
    np.testing.assert_allclose(
        picture[[26 * zoom, 50 * zoom, 6 * zoom], [66 * zoom, 26 * zoom, 6 * zoom]], expected, atol=1e-6
    )


def test_outlines_follow_the_masks_within_a_window():
    picture, outlines = ss.pl.segmentation(made_elsewhere("labels"), window=(50, 10, 90, 40)).images
    rows, columns = np.nonzero(outlines.get_array()[..., 3])
    zoom = outlines.get_array().shape[1] / 40
    assert picture.get_extent() == [50, 90, 40, 10]
    assert [columns.min() / zoom, rows.min() / zoom, columns.max() / zoom, rows.max() / zoom] == [10, 10, 22, 22]


@pytest.mark.parametrize("window", [(0, 0, 0, 9), (200, 0, 300, 9), (1, 2, 3)])
def test_a_bad_window_is_refused(window):
    with pytest.raises(ValueError, match="`window`"):
        ss.pl.segmentation(made_elsewhere("labels"), window=window)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 900), st.integers(0, 900), st.integers(1, 1300), st.integers(1, 1300), st.integers(1, 7))
def test_a_window_read_by_tiles_equals_a_slice(top, left, height, width, step):
    pixels = np.arange(2200**2, dtype=np.int32).reshape(1, 2200, 2200)
    found = read_window(da.from_array(pixels, 700, name=False), Box(top, left, top + height, left + width), step)
    np.testing.assert_array_equal(found, pixels[:, top : top + height : step, left : left + width : step])


def test_cycles_agree_after_alignment_and_not_before(tmp_path):
    truth = ss.datasets.cycles(tmp_path / "raw", 1, size=192)
    sdata = ss.io.read_cycles(truth.folder, truth.panel)
    found = ss.im.register(sdata)

    pictures = [own.get_array()[20:-20, 20:-20] for own in ss.pl.registration(sdata, cycle=2).images]

    before, after = (np.corrcoef(own[..., 0].ravel(), own[..., 1].ravel())[0, 1] for own in pictures)
    assert before < 0.7 < 0.85 < after
    np.testing.assert_allclose(ss.pl.shifts(sdata).images[0].get_array()[0], np.hypot(found["dy"], found["dx"]))
    with pytest.raises(KeyError, match="'2', '3', '4'"):
        ss.pl.registration(sdata, cycle=1)


@pytest.mark.parametrize(("step", "factor"), [(1, 1), (3, 2), (4, 4), (9, 4)])
def test_a_window_comes_from_the_coarsest_level_that_is_fine_enough(step, factor):
    def level(own):  # Each pixel holds its level's factor, and the place of its middle at full resolution.
        y, x = (np.mgrid[: 403 // own, : 2501 // own] + 0.5) * own
        return da.from_array(np.stack([np.full(y.shape, own), y, x]), 500)

    factors, y, x = read_window(level(1), Box(31, 1000, 403, 2501), step, [level(2), level(4)])
    assert (factors == factor).all()
    np.testing.assert_allclose([y, x], np.mgrid[31:403:step, 1000:2501:step] + 0.5, atol=1.5 * (factor - 1))


def test_a_whole_slide_is_drawn_from_its_pyramid(monkeypatch):
    monkeypatch.setattr("sandi_sc.pl._tissue._MOST_PIXELS", 48)
    sdata = made_elsewhere("shapes", [2])
    coarse = sdata["scan"]["scale1"]["image"]
    coarse.data = da.zeros_like(coarse.data)
    whole, part = (ss.pl.segmentation(sdata, window=(0, 0, side, side)).images[0].get_array() for side in (96, 48))
    assert not whole.any() and part.any()


@pytest.mark.parametrize("kind", ["labels", "shapes", "points"])
def test_measuring_and_figures_choose_the_same_of_several_coordinate_systems(kind):
    sdata = made_elsewhere(kind)
    # As a reader leaves it: both in "global", unaligned, and a system that the user made afterwards.
    set_transformation(sdata["cells"], {"global": Identity(), "aligned": Scale([2, 2], ("y", "x"))}, set_all=True)
    set_transformation(sdata["scan"], Identity(), "aligned")
    (drawn,) = cells_on_images(sdata, sdata["theirs"])
    ss.im.quantify(sdata, diameter=4 if kind == "points" else None)
    measured = pd.DataFrame(sdata["sandi"].obsm["spatial_px"], sdata["sandi"].obs["instance_id"]).loc[list(SQUARES)]
    middles = [np.reshape(own[0], (2, 2)).mean(axis=0) for own in SQUARES.values()]
    np.testing.assert_allclose([measured, drawn.centres[:, ::-1]], [middles, middles])


@pytest.mark.parametrize("kind", ["labels", "shapes", "points"])
def test_dark_cells_on_glass_get_bright_marks(kind):
    sdata = made_elsewhere(kind)
    pixels = np.where(sdata["scan"].to_numpy().any(axis=0), 20, 235).astype(np.uint8)
    sdata["scan"] = Image2DModel.parse(np.stack([pixels] * 3), c_coords=list("RGB"), dims=tuple("cyx"))
    for figure in (ss.pl.segmentation(sdata).figure, ss.pl.gallery(sdata, ["a"]).figure):
        figure.canvas.draw()
        red, _, blue, _ = np.asarray(figure.canvas.buffer_rgba(), float).T
        assert (red - blue > 150).sum() > 20


def test_only_the_planes_of_one_picture_take_the_colours_that_they_name():
    limits = defaultdict(lambda: np.array([0, 9]))
    assert Composite.of(["scan_B", "scan_R"], limits).colors == ["#0000ff", "#ff0000"]
    assert Composite.of(["Granzyme B", "HLA-G"], limits).colors == ["#00e600", "#ff2ad4"]


def test_both_maps_start_with_the_image_that_was_read_first():
    sdata = SpatialData()
    for key in ("point8", "point16"):
        add_image(sdata, key, da.ones((1, 40, 60)), ["DAPI"], pixel_size=1)
        ss.io.add_masks(sdata, {key: squares()})
    ss.im.quantify(sdata)
    sdata["sandi"].obs["phenotype"] = "Other"
    titles = {draw(sdata).get_title("left") for draw in (ss.pl.segmentation, ss.pl.phenotypes)}
    assert titles == {"point8 (the first of 2 images)"}
    assert np.ptp(to_rgb(sdata["sandi"].uns["sandi"]["colors"]["values"][0])) < 0.2
