from dataclasses import replace

import pandas as pd
import pytest
import tifffile

import sandi_sc as ss
from sandi_sc._pipeline.options import Options
from sandi_sc._pipeline.outputs import Outputs
from sandi_sc._pipeline.run import run

# A few dozen cells are too few for some markers to show two groups.
pytestmark = pytest.mark.filterwarnings("ignore:The cells (do not fall|form no):sandi_sc.SandiWarning")


def steps_done(options, outputs, stop_at=None, **flags):
    done = []

    def tell(step, state):
        if (step, state) == (stop_at, "started"):
            raise KeyboardInterrupt
        done.extend([step] * (state == "done"))

    run(options, outputs, tell=tell, **flags)
    return done


@pytest.fixture
def plain(tmp_path):
    slide = ss.datasets.tissue(1, size=160)
    for kind, key in (("images", "slide1"), ("masks", "slide1_cells")):
        (tmp_path / kind).mkdir()
        tifffile.imwrite(tmp_path / kind / "slide1.tif", slide[key].values)
    pd.DataFrame({"marker": slide["slide1"].c.values}).to_csv(tmp_path / "channels.csv", index=False)
    options = Options(
        tmp_path / "images", masks=tmp_path / "masks", channel_names=tmp_path / "channels.csv", phenotypes=False
    )
    return options, Outputs.at(tmp_path / "out")


def test_a_stopped_run_of_cycles_resumes(tmp_path):
    truth = ss.datasets.cycles(tmp_path / "raw", 1, size=160)
    options, outputs = Options(truth.folder, panel=truth.panel, phenotypes=False), Outputs.at(tmp_path / "out.zarr")
    with pytest.raises(KeyboardInterrupt):
        steps_done(options, outputs, stop_at="cells")
    assert not list(tmp_path.glob("*.csv"))
    assert steps_done(options, outputs) == ["cells", "quantify", "gate", "cluster"]
    assert len(pd.read_csv(tmp_path / "out_cells.csv")) == ss.io.read(tmp_path / "out.zarr")["sandi"].n_obs
    assert list(pd.read_csv(tmp_path / "out_shifts.csv")["status"]) == ["ok"] * 4


def test_only_what_a_change_touches_is_redone(plain, tmp_path):
    options, outputs = plain
    assert steps_done(options, outputs) == ["read", "cells", "quantify", "gate", "cluster"]
    assert steps_done(options, outputs) == []
    options = replace(options, rules=tmp_path / "rules.txt")
    for name in ("T", "U"):
        options.rules.write_text(f"{name}: CD3+")
        assert steps_done(options, outputs) == ["gate"]
        assert set(pd.read_csv(outputs.sheets["cells"])["gate"]) == {name, "Unassigned"}

    sdata = ss.io.read(outputs.store)
    ss.tl.gate(sdata, {"by hand": "CD3+"})
    ss.tl.set_references(sdata, {(cell := sdata["sandi"].obs_names[5]): "mine"})
    ss.io.write(sdata, outputs.store)
    assert steps_done(options, outputs) == ["gate"]

    image = options.source / "slide1.tif"
    tifffile.imwrite(image, tifffile.imread(image) // 2)
    assert steps_done(replace(options, channel_names=None, rules=None), outputs) == [
        "read",
        "cells",
        "quantify",
        "cluster",
    ]
    assert ss.io.read(outputs.store)["sandi"].obs["reference_label"].dropna().to_dict() == {cell: "mine"}
    assert not outputs.sheets["thresholds"].exists()


def test_a_changed_image_is_read_again(plain):
    options, outputs = plain
    with pytest.raises(KeyboardInterrupt):
        steps_done(options, outputs, stop_at="quantify")
    image = options.source / "slide1.tif"
    tifffile.imwrite(image, tifffile.imread(image) // 2)
    with pytest.raises(KeyboardInterrupt):
        steps_done(options, outputs, stop_at="read")


def test_other_peoples_files_are_not_replaced(plain):
    options, outputs = plain
    outputs.store.parent.mkdir()
    outputs.sheets["cells"].write_text("mine")
    with pytest.raises(FileExistsError, match="'cells.csv'"):
        steps_done(options, outputs)
    assert outputs.sheets["cells"].read_text() == "mine"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"membrane": ("CD45",)}, "no effect"),
        ({"masks": None, "membrane": ("CD54",)}, "no marker 'CD54'"),
        ({"cycles": False, "reference_cycle": 2}, "cannot be used with plain images"),
    ],
)
def test_mistakes_are_found_before_any_work(plain, change, message):
    options, outputs = plain
    with pytest.raises(ValueError, match=message):
        steps_done(replace(options, **change), outputs)
    assert not outputs.store.parent.exists()
