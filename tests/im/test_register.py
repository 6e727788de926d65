import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from raw_cycles import as_cycles, displaced, scene
from spatialdata.transformations import get_transformation

import sandi_sc as ss

TISSUE, MARKER, BLANK = scene(0), scene(10), np.zeros((192, 192))
MOTION = ["dy", "dx", "angle"]


def cycle(dy=0.0, dx=0.0, angle=0.0, dapi=TISSUE, **markers):
    return {name: displaced(plane, dy, dx, angle) for name, plane in {"DAPI": dapi, **markers}.items()}


def two_cycles(**options):
    return as_cycles(
        {"a_fov1_cycle1": cycle(CD3=MARKER), "a_fov1_cycle2": cycle(10.5, -6.25, 1, CD8=MARKER)}, **options
    )


def inside(sdata, channel):
    return sdata["a_fov1"].sel(c=channel).values[sdata["a_fov1_overlap"].values > 0]


def add_cells(sdata, x=95.5, y=95.5):
    ss.io.add_points(sdata, pd.DataFrame({"image": "a_fov1", "x": [x, 50], "y": [y, 60]}))
    ss.im.quantify(sdata, diameter=8)
    return sdata["sandi"]


@pytest.mark.parametrize("pyramid", [False, True])
def test_motions_stack_overlap_and_transformations_agree(pyramid):
    sdata = two_cycles(pyramid=pyramid)
    shifts = ss.im.register(sdata)
    assert list(shifts)[:8] == ["specimen", "fov", "cycle", *MOTION, "score", "status"]
    np.testing.assert_allclose(shifts[MOTION], [[0, 0, 0], [10.5, -6.25, 1]], atol=0.05)
    assert list(sdata["a_fov1"].c.values) == ["DAPI", "CD3", "DAPI_cycle2", "CD8"]
    assert np.corrcoef(inside(sdata, "CD3"), inside(sdata, "CD8"))[0, 1] > 0.98
    assert inside(sdata, "CD8").min() > 0 and abs(len(inside(sdata, "CD8")) - 181.5 * 185.75) < 200

    dot = np.zeros((192, 192))
    dot[50, 140] = 1
    raw = displaced(dot, 10.5, -6.25, 1)
    centre = [(raw * axis).sum() / raw.sum() + 0.5 for axis in np.indices(raw.shape)]
    matrix = get_transformation(sdata["a_fov1_cycle2"], "a_fov1").to_affine_matrix(("y", "x"), ("y", "x"))
    np.testing.assert_allclose(matrix @ [*centre, 1], [50.5, 140.5, 1], atol=0.15)
    assert add_cells(sdata).var[["marker", "cycle"]].to_numpy().tolist() == [
        ["DAPI", 1],
        ["CD3", 1],
        ["DAPI", 2],
        ["CD8", 2],
    ]


def test_the_papers_recipe_gives_one_shift_a_cycle():
    fields = {
        f"a_fov{fov}_cycle{k}": cycle(8 * (k - 1), -14 * (k - 1), dapi=scene(fov)) for fov in (1, 2) for k in (1, 2)
    }
    moved = ss.im.register(as_cycles(fields), recipe="paper").query("cycle == 2")
    np.testing.assert_allclose(moved[MOTION], [[8, -14, 0]] * 2, atol=1)
    assert sorted(moved["status"]) == ["consensus", "ok"]


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_failed_cycle_is_nan_and_spares_the_rest(recipe, tmp_path):
    sdata = as_cycles(
        {"a_fov1_cycle1": cycle(), "a_fov1_cycle2": cycle(dapi=scene(5), CD8=MARKER), "a_fov1_cycle3": cycle(4)}
    )
    with pytest.warns(ss.SandiWarning, match="failed for 'a_fov1 cycle 2'"):
        shifts = ss.im.register(sdata, recipe=recipe)
    assert list(shifts["status"]) == ["ok", "failed", "ok"] and shifts[MOTION].iloc[1].isna().all()
    with pytest.warns(ss.SandiWarning, match="NaN"):
        table = add_cells(sdata)
    assert np.isnan(table.X).all(axis=0).tolist() == [False, True, True, False] and not table.obs["complete"].any()
    ss.io.write(sdata, tmp_path / "a.zarr")


def specimen_with(last, motions=((6, -9), (6.4, -9.2))):
    images = {"a_fov9_cycle1": {"DAPI": last[0]}, "a_fov9_cycle2": {"DAPI": last[1]}}
    for fov, motion in enumerate(motions, 1):
        images |= {f"a_fov{fov}_cycle1": cycle(dapi=scene(fov)), f"a_fov{fov}_cycle2": cycle(*motion, dapi=scene(fov))}
    return as_cycles(images)


@pytest.mark.parametrize("content", [BLANK, 10 * scene(4, cells=4)], ids=["glass", "dust"])
def test_an_empty_field_takes_the_consensus(content):
    with pytest.warns(ss.SandiWarning, match="'a_fov9 cycle 2' showed too little"):
        row = ss.im.register(specimen_with((content, content))).iloc[-1]
    assert row["status"] == "consensus"
    np.testing.assert_allclose(row[MOTION].astype(float), [6.2, -9.1, 0], atol=0.05)


def test_no_consensus_for_unrelated_tissue_or_from_fields_that_disagree():
    for sdata in (specimen_with((scene(7), scene(8))), specimen_with((BLANK, BLANK), ((6, -9), (-20, 5)))):
        with pytest.warns(ss.SandiWarning, match="failed for 'a_fov9 cycle 2'"):
            assert list(ss.im.register(sdata)["status"]) == ["ok"] * 5 + ["failed"]


def test_a_poor_first_cycle_is_not_the_reference():
    sdata = as_cycles({"a_fov1_cycle1": cycle(dapi=BLANK), "a_fov1_cycle2": cycle(), "a_fov1_cycle3": cycle(5, 5)})
    with pytest.warns(ss.SandiWarning, match="cycle 1|on cycle 2"):
        shifts = ss.im.register(sdata)
    assert list(shifts["status"]) == ["failed", "ok", "ok"] and set(shifts["reference"]) == {2}


def test_a_cycle_is_reached_through_its_neighbour():
    images = [cycle(), cycle(5, 0, CD3=MARKER), {"CD3": displaced(MARKER, -3, 8)}]
    shifts = ss.im.register(as_cycles({f"a_fov1_cycle{k}": own for k, own in enumerate(images, 1)}))
    np.testing.assert_allclose(shifts[MOTION].iloc[2], [-3, 8, 0], atol=0.1)


def test_unlike_stains_are_matched_with_a_caution():
    sdata = as_cycles({"a_fov1_cycle1": cycle(), "a_fov1_cycle2": {"H3": displaced(TISSUE, 3, 4)}})
    with pytest.warns(ss.SandiWarning, match="share no channel"):
        assert ss.im.register(sdata)["dx"].iloc[1] == pytest.approx(4, abs=0.1)


def test_what_one_field_lacks_is_nan_there():
    sdata = as_cycles({"a_fov1_cycle1": cycle(CD3=MARKER), "a_fov1_cycle2": cycle(3), "a_fov2_cycle1": cycle()})
    with pytest.warns(ss.SandiWarning, match="'a_fov2 cycle 2': there is no image"):
        ss.im.register(sdata)
    assert np.isnan(sdata["a_fov2"].values).all(axis=(1, 2)).tolist() == [False, True, True]


def with_quench(quench):
    stained = cycle(-7, 3, GFP=0.3 * MARKER + scene(11))
    return as_cycles({"a_fov1_cycle1": cycle(GFP=MARKER), "a_fov1_cycle1_quench": quench, "a_fov1_cycle2": stained})


def test_the_quench_image_is_aligned_and_subtracted_except_from_nuclei():
    sdata = with_quench(cycle(5, 9, GFP=0.3 * MARKER))
    assert list(ss.im.register(sdata)["quench"]) == ["", "ok"]
    covered = sdata["a_fov1_overlap"].values > 0
    assert np.abs(inside(sdata, "GFP_cycle2") - scene(11)[covered]).mean() < 5
    assert np.abs(inside(sdata, "DAPI_cycle2") - inside(sdata, "DAPI")).mean() < 8
    ss.im.register(sdata, subtract_quench=False)
    assert inside(sdata, "GFP_cycle2").min() > 50


def test_a_flat_quench_image_needs_no_alignment_but_an_unrelated_one_is_not_used():
    assert list(ss.im.register(with_quench({"DAPI": BLANK, "GFP": BLANK}))["quench"]) == ["", "flat"]
    sdata = with_quench({"DAPI": scene(20), "GFP": scene(21)})
    with pytest.warns(ss.SandiWarning, match="No background was subtracted"):
        ss.im.register(sdata)
    assert inside(sdata, "GFP_cycle2").min() > 50


def test_another_reference_moves_points_and_references_along(tmp_path):
    sdata = two_cycles()
    ss.im.register(sdata)
    name = add_cells(sdata).obs_names[0]
    ss.tl.set_references(sdata, {name: "T"})
    ss.io.write(sdata, tmp_path / "a.zarr")
    sdata = ss.io.read(tmp_path / "a.zarr")
    with pytest.warns(ss.SandiWarning, match="dropped"):
        shifts = ss.im.register(sdata, reference_cycle=2)
    ss.im.quantify(sdata, diameter=8)
    np.testing.assert_allclose(sdata["sandi"].obsm["spatial"][0], 96 + shifts[["dx", "dy"]].iloc[0], atol=0.01)
    assert sdata["sandi"].obs["reference_label"].iloc[0] == "T"
    ss.io.write(sdata, tmp_path / "a.zarr")


def test_cells_lie_inside_the_overlap_and_go_with_their_stack():
    sdata = two_cycles()
    ss.im.register(sdata)
    ss.im.segment(sdata, diameter=12)
    cells = sdata["a_fov1_cells"].values > 0
    assert cells.any() and sdata["a_fov1_overlap"].values[cells].all()
    with pytest.warns(ss.SandiWarning, match="'a_fov1_cells' were dropped"):
        ss.im.register(sdata, 2)
    assert list(sdata.labels) == ["a_fov1_overlap"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"reference_cycle": 0}, r"has the cycles \[1, 2\]"),
        ({"recipe": "fast"}, "'default', 'paper'"),
        ({"max_angle": -1}, "0 to 20"),
        ({"max_angle": 1, "recipe": "paper"}, "no turns"),
        ({"image_key": "b"}, "fields are 'a_fov1'"),
    ],
)
def test_bad_options_change_nothing(options, message):
    sdata = two_cycles()
    with pytest.raises((ValueError, KeyError), match=message):
        ss.im.register(sdata, **options)
    assert len(sdata.images) == 2 and not sdata.attrs


def test_real_cycles():
    folder = Path(os.environ.get("SANDI_SC_DATA", "../shared/data")) / "registration" / "codex_ramces"
    if not folder.is_dir():
        pytest.skip("Real cycles are found through SANDI_SC_DATA.")
    shifts = ss.im.register(ss.io.read_cycles(folder))
    # They come drift-corrected to about a pixel.
    assert list(shifts["status"]) == ["ok"] * 7 and shifts[["dy", "dx"]].abs().max(axis=None) < 1.5
