import numpy as np
import pandas as pd
import pytest
from raw_cycles import write_files

import sandi_sc as ss

FILES = [f"Bx001_cycle{c}_{w}_s{s}.tif" for s in (1, 2) for c in (1, 2) for w in ("w1DAPI", "w2GFP")]


def channels(sdata):
    return [list(sdata.images[key].c.values) for key in sdata.images if "fov1" in key]


@pytest.fixture
def folder(tmp_path):
    return write_files(tmp_path / "run", FILES)


def test_each_file_lands_in_its_place_and_the_user_is_told(folder, capsys, monkeypatch):
    monkeypatch.delenv("SANDI_SC_QUIET", raising=False)
    sdata = ss.io.read_cycles(folder, pixel_size=0.5)
    assert list(sdata.images) == [f"Bx001_fov{fov}_cycle{cycle}" for fov in (1, 2) for cycle in (1, 2)]
    assert [value for image in sdata.images.values() for value in image.values[:, 0, 0]] == list(range(8))
    assert sorted(sdata.coordinate_systems) == ["Bx001_fov1", "Bx001_fov2"]
    assert "cycle 2: DAPI (w1DAPI), GFP (w2GFP)" in capsys.readouterr().out


@pytest.mark.parametrize(
    "text",
    [
        "cycle,channel,marker\n1,w1DAPI,DAPI\n1,w2GFP,NA\n2,w1DAPI,DAPI\n2,w2GFP,Na/K ATPase\n",
        "Round;Filter;Target\ncycle 1;dapi;DAPI\n;GFP;NA\ncycle 2;w1;DAPI\n;w2;Na/K ATPase\n",
        "cycle,channel,marker\n1,1,DAPI\n1,2,NA\n2,1,DAPI\n2,2,Na/K ATPase\n",
        "cycle,DAPI,GFP\n1,DAPI,NA\n2,DAPI,Na/K ATPase\n",
    ],
)
def test_panel_forms(folder, text):
    (folder / "panel.csv").write_text(text)
    assert channels(ss.io.read_cycles(folder, folder / "panel.csv")) == [["DAPI", "NA"], ["DAPI", "Na/K ATPase"]]


@pytest.mark.parametrize("numbers", [(1, 2, 1, 2), (0, 1, 0, 1), (1, 2, 3, 4)])
def test_multichannel_files_take_their_markers_by_position(tmp_path, numbers):
    write_files(tmp_path, ["A_cycle1_DAPI-CD3.tif", "A_cycle2_DAPI-CD8.tif"], (2, 8, 8))
    panel = pd.DataFrame({"cycle_number": [1, 1, 2, 2], "channel_number": numbers, "marker_name": list("abcd")})
    sdata = ss.io.read_cycles(tmp_path, panel)
    assert list(sdata.images) == ["A_fov1_cycle1", "A_fov1_cycle2"] and channels(sdata) == [["a", "b"], ["c", "d"]]


def test_gaps_in_the_panel_are_named(folder):
    panel = pd.DataFrame({"cycle": [1, 1, 2, 3], "channel": ["DAPI", "GFP", "DAPI", "GFP"], "marker": list("abcd")})
    with pytest.warns(ss.SandiWarning) as caught:
        ss.io.read_cycles(folder, panel)
    assert "d (cycle 3, GFP)" in str(caught[0].message) and "cycle 2: w2GFP" in str(caught[1].message)


@pytest.mark.parametrize(
    ("panel", "message"),
    [
        ({"cycle": [1, 1], "channel": ["GFP", "w2"], "marker": ["a", "b"]}, "both 'a' and 'b'"),
        ({"cycle": [1], "channel": ["RFP"], "marker": ["a"]}, "No row"),
        ({"cycle": ["one"], "channel": ["GFP"], "marker": ["a"]}, "must be a number"),
        ({"cycle": [1], "channel": ["GFP"]}, "no column 'marker'"),
    ],
)
def test_bad_panels(folder, panel, message):
    with pytest.raises(ValueError, match=message):
        ss.io.read_cycles(folder, pd.DataFrame(panel))


def test_missing_files_are_named(folder):
    (folder / FILES[-1]).unlink()
    with pytest.warns(ss.SandiWarning, match="missing for 'Bx001_fov2 cycle 2: w2GFP'"):
        ss.io.read_cycles(folder)


def test_unmatched_files_are_named(folder):
    write_files(folder, ["overview.tif", "Bx001_cycle1_w1DAPI_s1_thumb.tif", "._hidden.tif"])
    with pytest.warns(ss.SandiWarning, match="left out: 'Bx001_cycle1_w1DAPI_s1_thumb.tif', 'overview.tif'.$"):
        assert len(ss.io.read_cycles(folder).images) == 4


@pytest.mark.parametrize(
    "twin", ["Bx001_cycle01_w2GFP_s1.tif", "Bx001_cycle1_w2GFP_s1.tiff", "Bx001_cycle1_w2GFP_s1 (1).tif"]
)
def test_doubled_files_are_refused(folder, twin):
    with pytest.raises(ValueError, match="doubled") as caught:
        ss.io.read_cycles(write_files(folder, [twin]))
    assert twin in str(caught.value) and FILES[1] in str(caught.value)


def test_channels_of_different_sizes_are_refused(folder):
    with pytest.raises(ValueError, match=r"\(8, 8\) and \(9, 8\)"):
        ss.io.read_cycles(write_files(folder, FILES[1:2], (9, 8)))


def test_pixel_size_comes_from_the_files_which_must_agree(folder):
    def size(sdata):
        return sdata.attrs["sandi"]["elements"]["Bx001_fov1_cycle2"]["pixel_size"]

    assert size(ss.io.read_cycles(folder)) is None
    write_files(folder, FILES[:1], imagej=True, resolution=(4, 4), metadata={"unit": "um"})
    assert np.isclose(size(ss.io.read_cycles(folder)), 0.25)
    write_files(folder, FILES[2:3], imagej=True, resolution=(2, 2), metadata={"unit": "um"})
    with pytest.raises(ValueError, match="differ in pixel size"):
        ss.io.read_cycles(folder)
    assert size(ss.io.read_cycles(folder, pixel_size=2)) == 2


def test_other_names_need_a_pattern(tmp_path):
    write_files(tmp_path, ["a b.1.DAPI.tif", "a b.2.DAPI.tif"])
    with pytest.raises(ValueError, match="`pattern`"):
        ss.io.read_cycles(tmp_path)
    sdata = ss.io.read_cycles(tmp_path, pattern="{specimen}.{cycle}.{channel}.tif")
    assert list(sdata.images) == ["a_b_fov1_cycle1", "a_b_fov1_cycle2"]
