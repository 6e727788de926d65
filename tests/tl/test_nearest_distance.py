import numpy as np
import pandas as pd
import pytest
from cohorts import saved_and_read, scattered, table_of
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from spatialdata import SpatialData
from spatialdata.models import ShapesModel, TableModel
from spatialdata.transformations import Scale

import sandi_sc as ss


@pytest.fixture
def table():
    return table_of({"a": ([[0, 0], [3, 4], [9, 12]], ["NK/T", "NK T", "NK/T"]), "b": ([[0, 1]], ["NK T"])})


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.sampled_from([None, 3, 5.0]), st.sampled_from([["T"], ["T", "B"]]))
def test_equals_brute_force(seed, max_distance, to):
    rng = np.random.default_rng(seed)
    names = ["T", "B", "other", "Background", None]
    images = {
        key: (rng.integers(0, 12, (size, 2)), rng.choice(names, size)) for key, size in [("a", 30), ("b", 4), ("c", 1)]
    }
    table = table_of({**images, "d": ([[0, 0], [1, 1]], ["T", "B"])})
    table.obs["excluded"] = (rng.random(table.n_obs) < 0.2) & (table.obs["image"] != "d")
    table = table[rng.permutation(table.n_obs)]
    counted = (~table.obs["excluded"] & (table.obs["phenotype"] != "Background")).to_numpy()
    image = table.obs["image"].cat.codes.to_numpy()
    allowed = (image[:, None] == image) & ~np.eye(table.n_obs, dtype=bool) & counted[:, None]
    allowed &= counted & table.obs["phenotype"].isin(to).to_numpy()
    expected = np.where(allowed, cdist(table.obsm["spatial"], table.obsm["spatial"]), np.inf).min(axis=1)

    ss.tl.nearest_distance(table, to, max_distance, "found")

    np.testing.assert_allclose(table.obs["found"], np.where(expected <= (max_distance or 1e9), expected, np.nan))


def test_awkward_names_get_separate_keys_that_can_be_saved(table, tmp_path):
    for name in ("NK/T", "NK T", "NK/T"):
        ss.tl.nearest_distance(table, name)

    for read in saved_and_read(table, tmp_path):
        assert list(read.obs.filter(like="distance")) == ["distance_to_NK_T_2", "distance_to_NK_T"]
        np.testing.assert_array_equal(read.obs["distance_to_NK_T"], [15, 5, 15, np.nan])
        np.testing.assert_array_equal(read.obs["distance_to_NK_T_2"], [5, np.nan, 10, np.nan])


def test_an_unknown_pixel_size_is_asked_for(table):
    table.uns["sandi"]["unit"] = "px"
    for unit in (None, "µm"):
        with pytest.raises(ValueError, match="set_pixel_size.*unit='px'"):
            ss.tl.nearest_distance(table, "NK/T", unit=unit)
    ss.tl.nearest_distance(table, "NK/T", unit="px")
    assert table.obs["distance_to_NK_T"].iloc[0] == 15


def test_distances_are_in_micrometres_and_go_when_the_pixel_size_changes():
    sdata = ss.datasets.tissue(1, size=96)
    ss.im.quantify(sdata)
    ss.tl.nearest_distance(sdata, "Fibroblast", key_added="um", cluster_key="true_type")
    ss.tl.nearest_distance(sdata, "Fibroblast", key_added="px", cluster_key="true_type", unit="px")
    obs = sdata.tables["sandi"].obs
    np.testing.assert_allclose(obs["um"], obs["px"] * 0.5)

    with pytest.warns(ss.SandiWarning, match="dropped"):
        ss.io.set_pixel_size(sdata, 0.25)
    assert "um" not in obs


def test_a_table_made_elsewhere_takes_its_positions_and_images_from_its_shapes():
    positions, types = scattered(np.random.default_rng(0), {"T": 5, "B": 9})
    scale = {"global": Scale([2, 2], ("x", "y"))}
    table = table_of({"cells": (positions, types)}, unit=None)
    del table.obsm["spatial"]
    table.obs = pd.DataFrame({"where": table.obs["image"], "id": range(14), "kind": table.obs["phenotype"]})
    sdata = SpatialData(
        shapes={"cells": ShapesModel.parse(positions, geometry=0, radius=1, transformations=scale)},
        tables={"table": TableModel.parse(table, region="cells", region_key="where", instance_key="id")},
    )
    with pytest.raises(ValueError, match="unit='µm'"):
        ss.tl.nearest_distance(sdata, "T", cluster_key="kind")

    ss.tl.nearest_distance(sdata, "T", cluster_key="kind", unit="um")

    expected = 2 * cdist(positions[types == "B"], positions[types == "T"]).min(axis=1)
    np.testing.assert_allclose(sdata.tables["table"].obs["distance_to_T"][types == "B"], expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"to": "Treg"}, "'Treg'.*'NK T', 'NK/T'"),
        ({"to": []}, "names no type"),
        ({"max_distance": -1}, "positive"),
        ({"max_distance": np.nan}, "positive"),
        ({"key_added": "a/b"}, "cannot be stored"),
        ({"key_added": "phenotype"}, "other steps need"),
        ({"cluster_key": "kind"}, "not in obs"),
        ({"unit": "mm"}, "must be one of"),
    ],
)
def test_bad_options_are_named_and_change_nothing(table, options, message):
    with pytest.raises((KeyError, ValueError), match=message):
        ss.tl.nearest_distance(table, **{"to": "NK/T", **options})
    assert list(table.obs) == ["image", "phenotype"]
    assert table.uns == {"sandi": {"unit": "µm"}}


def test_images_are_never_guessed(table):
    table.obs = table.obs.rename(columns={"image": "slide"})
    with pytest.raises(ValueError, match="library_key"):
        ss.tl.nearest_distance(table, "NK/T")
