import numpy as np
import pytest
import spatialdata
from geopandas import GeoDataFrame
from shapely import Polygon, box
from spatialdata.models import ShapesModel
from spatialdata.transformations import Identity, Scale

import sandi_sc as ss


@pytest.fixture
def sdata():
    sdata = ss.datasets.tissue(2, size=160)
    ss.im.quantify(sdata)
    return sdata


def add(sdata, key, geometries, space="slide1", transformation=None, **columns):
    frame = GeoDataFrame(columns, geometry=geometries)
    sdata.shapes[key] = ShapesModel.parse(frame, transformations={space: transformation or Identity()})


def test_cells_take_the_smallest_shape_through_its_transformation(sdata, tmp_path):
    ring = Polygon(box(0, 0, 120, 160).exterior, [box(1, 120, 40, 159.9).exterior])
    names = ['{"name": "Stroma"}', '{"name": "Tumour/nest"}', None]
    shapes = [ring, box(40, 40, 100, 100), box(60, 0, 160, 30)]
    add(sdata, "drawn", shapes, transformation=Scale([0.5, 0.5], ("x", "y")), classification=names)

    ss.tl.assign_regions(sdata, "drawn", exclude="Tumour/nest")
    ss.io.write(sdata, tmp_path / "store.zarr")

    table = spatialdata.read_zarr(tmp_path / "store.zarr").tables["sandi"]
    first = table[table.obs["image"] == "slide1"]
    x, y = first.obsm["spatial_px"].T
    inside = [(x >= 60) & (y <= 30), (abs(x - 70) <= 30) & (abs(y - 70) <= 30), (x <= 120) & ((x >= 40) | (y <= 120))]
    assert first.obs["compartment"].tolist() == list(np.select(inside, ["drawn", "Tumour/nest", "Stroma"], "Outside"))
    assert table.obs["excluded"].tolist() == (table.obs["compartment"] == "Tumour/nest").tolist()
    assert table.obs["compartment"][table.obs["image"] == "slide2"].isna().all()


def test_each_image_keeps_its_regions_and_exclusions_until_they_are_replaced(sdata):
    for image in ("slide1", "slide2"):
        add(sdata, f"{image}_zones", [box(0, 0, 80, 80)], image, name=[image.upper()])
        add(sdata, f"{image}_folds", [box(0, 0, 40, 80)], image)
        ss.tl.assign_regions(sdata, None, exclude=f"{image}_folds")
        ss.tl.assign_regions(sdata, f"{image}_zones")
    table = sdata.tables["sandi"]
    assert table.obs["compartment"].tolist() == table.obs["image"].str.upper().tolist()
    assert table.obs["excluded"].tolist() == list(table.obsm["spatial"][:, 0] <= 40)
    assert ss.tl.composition(sdata, cluster_key="true_type")["count"].sum() == (~table.obs["excluded"]).sum()

    ss.tl.assign_regions(sdata, None, exclude=[])
    assert not table.obs["excluded"].any()


def test_gates_and_clusters_from_before_an_exclusion_are_dropped(sdata):
    add(sdata, "folds", [box(0, 0, 40, 80)])
    ss.tl.gate(sdata, {"Tumour": "PanCK+"}, thresholds={"PanCK": 10})
    ss.tl.cluster(sdata)
    with pytest.warns(ss.SandiWarning, match="'gate', 'zscore', 'cluster' were dropped"):
        ss.tl.assign_regions(sdata, None, exclude="folds")
    assert not {"gate", "cluster"} & set(sdata.tables["sandi"].obs)


def test_only_a_change_in_exclusions_drops_results(sdata):
    add(sdata, "folds", [box(0, 0, 40, 80)])
    ss.tl.nearest_distance(sdata, "Tumour", cluster_key="true_type")
    ss.tl.assign_regions(sdata, "folds")
    with pytest.warns(ss.SandiWarning, match="distance_to_Tumour.*dropped"):
        ss.tl.assign_regions(sdata, None, exclude="folds")
    ss.tl.nearest_distance(sdata, "Tumour", cluster_key="true_type")
    ss.tl.assign_regions(sdata, None, exclude="folds")
    assert "distance_to_Tumour" in sdata.tables["sandi"].obs


def test_shapes_that_miss_every_cell_are_pointed_out(sdata):
    add(sdata, "far", [box(900, 900, 999, 999)])
    with pytest.warns(ss.SandiWarning, match="No cell lies"):
        ss.tl.assign_regions(sdata, "far")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("lost",), "coordinate system 'global'.*'slide1', 'slide2'"),
        (("nothing",), "no shapes 'nothing'"),
        (("zones", "fold"), "names 'fold'.*'Tumour'"),
        ((None, "Tumour"), "no `shapes_key` says"),
        (("vague",), "name_key"),
        ((None,), "or both"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(sdata, arguments, message):
    add(sdata, "lost", [box(0, 0, 9, 9)], "global")
    add(sdata, "zones", [box(0, 0, 40, 40)], zone=["Tumour"])
    add(sdata, "vague", [box(0, 0, 40, 40)], zone=["Tumour"], author=["A"])
    with pytest.raises((KeyError, ValueError), match=message):
        ss.tl.assign_regions(sdata, *arguments)
    assert not {"compartment", "excluded"} & set(sdata.tables["sandi"].obs)


def test_exclusions_that_a_later_call_lifts_are_pointed_out(sdata):
    add(sdata, "zones", [box(0, 0, 40, 80), box(40, 0, 80, 80)], name=["Fold", "Blur"])
    ss.tl.assign_regions(sdata, "zones", exclude="Fold")
    in_fold = sdata.tables["sandi"].obs["excluded"].sum()
    with pytest.warns(ss.SandiWarning, match=f"exclusion of {in_fold} cells"):
        ss.tl.assign_regions(sdata, "zones", exclude="Blur")
    ss.tl.assign_regions(sdata, "zones", exclude=["Fold", "Blur"])


def test_no_image_costs_a_walk_through_all_elements(sdata, monkeypatch):
    add(sdata, "drawn", [box(0, 0, 40, 40)])
    monkeypatch.setattr(spatialdata.SpatialData, "gen_elements", lambda _: pytest.fail("All elements were walked."))
    ss.tl.assign_regions(sdata, "drawn")
