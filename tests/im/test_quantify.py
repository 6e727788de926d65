import numpy as np
import pandas as pd
import pytest
import shapely
from geopandas import GeoDataFrame
from scipy import ndimage
from skimage.measure import regionprops_table
from slides import by_hand, squares, state
from spatialdata.models import Image2DModel, Labels2DModel, PointsModel, ShapesModel
from spatialdata.transformations import Scale, Sequence, Translation

import sandi_sc as ss
from sandi_sc._elements.cells import add_labels
from sandi_sc._elements.images import get_image

PIXELS = np.random.default_rng(0).integers(0, 255, (2, 40, 60)).astype(np.uint8)


@pytest.mark.filterwarnings("ignore:Some cells are over 50 times")
@pytest.mark.parametrize(("dtype", "pyramid", "chunks"), [("u2", False, (1, 500, 700)), ("f4", True, (2, 1024, 1024))])
def test_equals_regionprops_across_seams(dtype, pyramid, chunks):
    rng = np.random.default_rng(0)
    labels = ndimage.label(ndimage.uniform_filter(rng.random((1100, 1200)), 25) > 0.51)[0].astype(np.uint32) * 977
    pixels = (rng.random((2, 1100, 1200)) * 60000).astype(dtype)
    sdata = by_hand(pixels, labels, pyramid=pyramid, chunks=chunks)
    ss.im.quantify(sdata)
    table = sdata["sandi"]
    expected = pd.DataFrame(
        regionprops_table(
            labels // 977, np.moveaxis(pixels, 0, -1).astype(float), ("label", "area", "centroid", "intensity_mean")
        )
    )
    np.testing.assert_array_equal(table.obs["instance_id"], expected["label"] * 977)
    np.testing.assert_array_equal(table.obs["area"], expected["area"])
    np.testing.assert_allclose(table.X, expected.filter(like="intensity"), rtol=1e-6)
    np.testing.assert_allclose(table.obsm["spatial"], expected[["centroid-1", "centroid-0"]] + 0.5)


def test_more_cells_than_16_bits_and_no_background():
    labels = np.arange(1, 300 * 300 + 1, dtype=np.uint32).reshape(300, 300)
    sdata = by_hand(labels[None].astype(np.float32), labels)
    ss.im.quantify(sdata)
    np.testing.assert_array_equal(sdata["sandi"].X[:, 0], sdata["sandi"].obs["instance_id"])
    assert sdata["sandi"].n_obs == 90_000


def test_shapes_and_moved_labels_give_what_plain_labels_do():
    plain = by_hand(PIXELS, squares())
    ss.im.quantify(plain)
    move = Sequence([Scale([2, 2], ("y", "x")), Translation([-4, -6], ("y", "x"))])
    coarse = np.pad(squares()[::2, ::2], ((2, 0), (3, 0)))
    boxes = [shapely.box(x + 3, y + 2, x + 6, y + 5) for y in range(0, 20, 5) for x in range(0, 30, 5)]
    other = by_hand(PIXELS)
    other["moved"] = Labels2DModel.parse(coarse, dims=("y", "x"), transformations={"global": move})
    other["boxes"] = ShapesModel.parse(
        GeoDataFrame(geometry=boxes, index=range(1, 25)), transformations={"global": move}
    )
    with pytest.raises(ValueError, match="Choose with `cells_key`"):
        ss.im.quantify(other)
    for key in ("moved", "boxes"):
        ss.im.quantify(other, cells_key=key)
        np.testing.assert_allclose(other["sandi"].X, plain["sandi"].X)
        np.testing.assert_allclose(other["sandi"].obsm["spatial"], plain["sandi"].obsm["spatial"])
        assert set(other["sandi"].obs["area"]) == {36}


def test_points_are_measured_in_discs():
    sdata = by_hand(PIXELS)
    centres = np.array([[0.2, 0.7], [30.5, 20.5], [59.9, 39.1]])
    sdata["dots"] = PointsModel.parse(centres)
    ss.im.quantify(sdata, diameter=7.3)
    y, x = np.indices((40, 60)) + 0.5
    expected = [PIXELS[:, np.hypot(x - own[0], y - own[1]) <= 3.65].mean(axis=1) for own in centres]
    np.testing.assert_allclose(sdata["sandi"].X, expected, rtol=1e-6)


@pytest.mark.parametrize(("modality", "pixel_size"), [("fluorescence", 1.0), ("ihc", 0.3)])
def test_the_disc_is_as_large_as_a_cell(modality, pixel_size):
    areas = []
    for masks in (True, False):
        sdata = ss.datasets.tissue(1, size=320, modality=modality, pixel_size=pixel_size, masks=masks, rng=3)
        ss.im.quantify(sdata)
        areas.append(sdata["sandi"].obs["area"].median())
    assert np.sqrt(areas[1] / areas[0]) == pytest.approx(1, abs=0.25)


def test_nan_pixels_are_left_out():
    pixels = PIXELS.astype(np.float32)
    pixels[0, :6, :6], pixels[1, 0, 10], pixels[1, 1, 10] = np.nan, np.nan, np.inf
    sdata = by_hand(pixels, squares(), ["CD3", "CD8"])
    with pytest.warns(ss.SandiWarning, match=r"only NaN pixels for 'CD3' in 1 cell\."):
        ss.im.quantify(sdata)
    table, second = sdata["sandi"], pixels[1, :6, 10:16]
    assert list(table.obs["complete"][:2]) == [False, True]
    assert table.X[1, 1] == pytest.approx(second[np.isfinite(second)].mean())


def two_images(second_channels, second_labels):
    sdata = by_hand(PIXELS, channels=["CD3", "CD8"])
    sdata["zoom"] = Image2DModel.parse(PIXELS[::-1], dims=("c", "y", "x"), c_coords=second_channels)
    ss.io.add_masks(sdata, {"scan": squares(), "zoom": second_labels})
    return sdata


def test_channels_are_matched_by_name():
    sdata = two_images(["cd8", "CD3"], squares())
    ss.im.quantify(sdata)
    np.testing.assert_array_equal(sdata["sandi"].X[:24], sdata["sandi"].X[24:])
    sdata = two_images(["CD8", "CD4"], squares())
    before = state(sdata)
    with pytest.raises(ValueError, match="'CD3', 'CD4'"):
        ss.im.quantify(sdata)
    assert state(sdata) == before
    ss.im.quantify(sdata, channels=["CD8"])
    assert sdata["sandi"].shape == (48, 1)


def test_fields_without_cells():
    sdata = two_images(["CD8", "CD3"], squares() * 0)
    with pytest.raises(ValueError, match="no cells in 'zoom'"):
        ss.im.quantify(sdata, image_key="zoom")
    with pytest.warns(ss.SandiWarning, match="no cells in 'zoom'"):
        ss.im.quantify(sdata)
    assert sdata["sandi"].n_obs == 24


def test_running_again_drops_results_and_keeps_the_users_work(classified):
    before = classified["sandi"].obs.copy()
    classified["sandi"].obs["note"] = np.arange(len(before))
    with pytest.warns(ss.SandiWarning, match="'embed', 'classify' were dropped"):
        ss.im.quantify(classified, image_key="slide2")
    table = classified["sandi"][before.index]
    assert "phenotype" not in table.obs and "X_sandi" not in table.obsm
    assert list(table.obs["note"]) == list(range(len(before)))
    assert table.obs["reference_label"].dropna().to_dict() == before["reference_label"].dropna().to_dict()


def test_references_follow_their_cells_through_new_segmentations():
    sdata = by_hand(PIXELS)
    ss.io.add_masks(sdata, {"scan": squares()})
    ss.im.quantify(sdata)
    given = {"scan_1": "T", "scan_2": "B", "scan_3": "NK/T", "scan_4": "T"}
    ss.tl.set_references(sdata, given)
    # The first two cells merge, the third is lost, and the rest are renumbered.
    changed = np.select([np.isin(squares(), (1, 2)), squares() > 3], [50, squares().astype(int) + 100], 0)
    for labels, expected, lost in ((changed, {"scan_104": "T"}, 3), (squares(), given, 0)):
        with pytest.warns(ss.SandiWarning) as caught:
            ss.io.add_masks(sdata, {"scan": labels})
            ss.im.quantify(sdata)
        assert sdata["sandi"].obs["reference_label"].dropna().to_dict() == expected
        assert any("3 of 4 references" in str(warning.message) for warning in caught) == bool(lost)


def test_references_of_filtered_cells_come_back():
    sdata = by_hand(PIXELS, squares())
    ss.im.quantify(sdata)
    ss.tl.set_references(sdata, {"scan_1": "T", "scan_9": "B"})
    sdata["sandi"] = sdata["sandi"][5:].copy()
    ss.im.quantify(sdata)
    assert sdata["sandi"].obs["reference_label"].dropna().to_dict() == {"scan_1": "T", "scan_9": "B"}


def test_cells_that_a_cycle_missed_are_left_out():
    sdata = by_hand(PIXELS)
    add_labels(sdata, [(get_image(sdata, "scan"), np.indices((40, 60))[1] >= 13)], role="overlap")
    ss.io.add_points(sdata, pd.DataFrame({"x": [3, 13, 30], "y": 20, "type": ["a", "b", "c"]}))
    with pytest.warns(ss.SandiWarning, match="2 of the 3 cells"):
        ss.im.quantify(sdata, diameter=6)
    assert sdata["sandi"].obs["type"].to_dict() == {"scan_3": "c"}
    assert sdata["sandi"].shape == (1, 2)


def test_references_follow_a_crop():
    sdata = by_hand(PIXELS, squares())
    ss.im.quantify(sdata)
    ss.tl.set_references(sdata, {"scan_1": "cut off", "scan_16": "T", "scan_24": "B"})
    crop = sdata.query.bounding_box(("x", "y"), [20, 10], [60, 40], "global")
    with pytest.raises(ValueError, match="changed size"):
        ss.tl.embed(crop, "paper")
    for _ in range(2):
        with pytest.warns(ss.SandiWarning, match="1 of 3 references"):
            ss.im.quantify(crop)
        assert crop["sandi"].obs["reference_label"].dropna().to_dict() == {"scan_16": "T", "scan_24": "B"}


def test_edits_to_imported_columns_stay_until_new_points_come():
    sdata, points = by_hand(PIXELS), pd.DataFrame({"x": [2, 12], "y": 2, "type": ["a", "b"]})
    ss.io.add_masks(sdata, {"scan": squares()})
    ss.io.add_points(sdata, points)
    ss.im.quantify(sdata)
    sdata["sandi"].obs.loc["scan_1", "type"] = "b"
    ss.im.quantify(sdata)
    assert list(sdata["sandi"].obs["type"].dropna()) == ["b", "b"]
    with pytest.warns(ss.SandiWarning, match="quantify"):
        ss.io.add_points(sdata, points.assign(type="c"))
    assert sdata["sandi"].obs["type"].isna().all()
    ss.im.quantify(sdata)
    assert list(sdata["sandi"].obs["type"].dropna()) == ["c", "c"]


def test_a_users_own_phenotype_column_stays():
    sdata = by_hand(PIXELS, squares())
    ss.im.quantify(sdata)
    sdata["sandi"].obs["phenotype"] = "mine"
    ss.im.quantify(sdata)
    assert set(sdata["sandi"].obs["phenotype"]) == {"mine"}


def test_a_label_far_too_large_for_a_cell_is_named_until_it_is_called_background(tmp_path):
    labels = squares(side=3)
    sdata = by_hand(PIXELS, np.where(labels, labels, 99))
    with pytest.warns(ss.SandiWarning, match="up to 243 times.*: 'scan_99'. Erase"):
        ss.im.quantify(sdata)
    ss.report(sdata, tmp_path / "page.html")
    assert (tmp_path / "page.html").read_text(encoding="utf-8").count("scan_99") == 2
    ss.tl.set_references(sdata, {"scan_99": "Background"})
    ss.im.quantify(sdata)


@pytest.mark.parametrize(("typed", "meant"), [("cd3", "CD3_1977"), ("CD31-19", "CD31_19")])
def test_a_close_channel_name_is_suggested_first(typed, meant):
    with pytest.raises(ValueError, match=f"Did you mean '{meant}'. It has"):
        ss.im.quantify(by_hand(PIXELS, squares(), ["CD31_19", "CD3_1977"]), channels=[typed])


def test_the_disc_does_not_jump_between_two_rims():
    y, x = np.indices((240, 240)) % 40 - 19.5
    radius, areas = np.hypot(y, x), []
    noise = np.random.default_rng(0).normal(size=radius.shape)
    for nucleus in np.linspace(0.3, 1.5, 7):
        sdata = by_hand((nucleus * (radius < 6) + 0.8 * (radius < 14) + noise)[None])
        sdata["dots"] = PointsModel.parse(20 + 40.0 * np.indices((6, 6)).reshape(2, -1).T)
        ss.im.quantify(sdata)
        areas.append(sdata["sandi"].obs["area"].iloc[0])
    assert np.abs(np.diff(np.log(areas) / 2)).max() < 0.25
