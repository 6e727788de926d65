import json
import shutil
from dataclasses import replace

import anndata
import numpy as np
import pandas as pd
import pytest
import tifffile

import sandi_sc as ss
from sandi_sc._pipeline.fingerprints import fingerprint
from sandi_sc._pipeline.options import Options
from sandi_sc._pipeline.outputs import Outputs
from sandi_sc._pipeline.run import _fingerprints, run
from sandi_sc._pipeline.steps import READ_OPTIONS, steps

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
        ({"cycles": True, "channel_names": None, "z": 0}, "`z` cannot be used with raw cycles"),
        ({"label_key": "kind"}, "no effect without `references`"),
        ({"exports": ("pdf",)}, "must be one of"),
        ({"exports": ("phenotyper",)}, "no phenotyper to export"),
    ],
)
def test_mistakes_are_found_before_any_work(plain, change, message):
    options, outputs = plain
    with pytest.raises(ValueError, match=message):
        steps_done(replace(options, **change), outputs)
    assert not outputs.store.parent.exists()


def test_options_that_are_not_given_leave_the_fingerprints_of_stores_valid(tmp_path, monkeypatch):
    monkeypatch.setattr(ss, "__version__", "0.1.0")
    (tmp_path / "input").write_text("x")
    options = Options(tmp_path / "input", cycles=True, device="cpu", exports=("h5ad",))
    prints = _fingerprints(options, fingerprint(options, READ_OPTIONS))
    assert (prints["classify"], prints["cluster"]) == ("f97e48ea9bf81c6a6693", "d9b78a0bc413681862d1")
    assert fingerprint(replace(options, z=0), READ_OPTIONS) != prints["read"]


def people_labels(outputs):
    return ss.io.read(outputs.store)["sandi"].obs.query("reference_source == 'user'")["reference_label"].to_dict()


def test_a_files_references_follow_the_file_and_leave_other_labels(plain, tmp_path):
    options, outputs = plain
    mask = tifffile.imread(options.masks / "slide1.tif")
    ids = np.unique(mask)[1:]
    a, b, c, d = (f"slide1_{cell}" for cell in ids[:4])

    def write_dots(*names):
        y, x = np.transpose([np.argwhere(mask == cell)[0] for cell in ids[: len(names)]])
        pd.DataFrame({"x": x, "y": y, "kind": names}).to_csv(options.references, index=False)

    options = replace(options, references=tmp_path / "dots.csv", label_key="kind")
    write_dots("T", "B", "B")
    steps_done(options, outputs, until="quantify")
    assert people_labels(outputs) == {a: "T", b: "B", c: "B"}

    sdata = ss.io.read(outputs.store)
    ss.tl.set_references(sdata, {b: "corrected", d: "mine"})
    ss.io.write(sdata, outputs.store)
    assert steps_done(options, outputs, until="quantify") == []
    write_dots("NK")
    assert steps_done(options, outputs, until="quantify") == ["references"]
    assert people_labels(outputs) == {a: "NK", b: "corrected", d: "mine"}

    write_dots("Treg")
    assert steps_done(replace(options, pixel_size=0.5), outputs, until="quantify")[0] == "read"
    assert people_labels(outputs) == {a: "Treg", b: "corrected", d: "mine"}
    assert steps_done(replace(options, pixel_size=0.5, references=None, label_key=None), outputs, until="cells") == []
    assert people_labels(outputs) == {b: "corrected", d: "mine"}


def test_the_shipped_rules_do_not_join_a_files_types(plain, tmp_path):
    options, outputs = plain
    y, x = np.argwhere(tifffile.imread(options.masks / "slide1.tif"))[0]
    pd.DataFrame({"x": [x], "y": [y], "class": ["mine"]}).to_csv(tmp_path / "dots.csv", index=False)
    sdata = run(replace(options, references=tmp_path / "dots.csv", phenotypes=True), outputs, until="gate")
    assert "gate" in sdata["sandi"].obs and list(sdata["sandi"].obs["reference_label"].dropna()) == ["mine"]


def test_a_saved_phenotyper_names_the_cells(plain, classified, tmp_path):
    options, outputs = plain
    ss.Phenotyper.from_sdata(classified).save(tmp_path / "model")
    options = replace(options, phenotyper=tmp_path / "model", phenotypes=True)
    with pytest.raises(ValueError, match="The phenotyper needs the markers"):
        steps_done(replace(options, channel_names=None), outputs)
    assert steps_done(options, outputs, until="predict") == ["read", "cells", "quantify", "gate", "predict"]
    assert steps_done(replace(options, exports=("phenotyper",)), outputs, until="predict") == ["phenotyper"]
    exported = ss.Phenotyper.load(outputs.exports / "phenotyper" / "panel.sandi")
    shutil.rmtree(outputs.exports)

    by_hand = ss.io.read_images(options.source, channel_names=options.channel_names)
    ss.io.add_masks(by_hand, options.masks)
    ss.im.quantify(by_hand)
    exported.predict(by_hand)
    cells = pd.read_csv(outputs.sheets["cells"])
    assert list(cells["phenotype"]) == list(by_hand["sandi"].obs["phenotype"]) and "is_reference" not in cells
    steps_done(replace(options, phenotyper=None, phenotypes=False), outputs, until="classify")
    assert "phenotype" not in pd.read_csv(outputs.sheets["cells"])


def test_exports_are_reused_until_outdated(plain, tmp_path):
    options, outputs = plain
    kinds, folder = ["geojson", "images", "masks", "h5ad"], outputs.exports
    options = replace(options, exports=tuple(kinds))
    assert steps_done(options, outputs, until="gate")[-4:] == kinds
    for kind, name in (("images", "slide1.ome.tif"), ("masks", "slide1_mask.ome.tif")):
        assert np.array_equal(tifffile.imread(folder / kind / name), tifffile.imread(tmp_path / kind / "slide1.tif"))
    features = json.loads((folder / "geojson" / "slide1.geojson").read_text())["features"]
    assert len(features) == anndata.read_h5ad(folder / "h5ad" / "cells.h5ad").n_obs
    assert steps_done(options, outputs, until="gate") == []

    (folder / "masks" / "slide1_mask.ome.tif").unlink()
    (folder / "geojson" / "mine.geojson").write_text("mine")
    options = replace(options, seed=1, exports=("images", "masks"))
    with pytest.warns(ss.SandiWarning, match="was outdated and is removed") as told:
        assert steps_done(options, outputs, until="gate") == ["gate", "masks"]
    removed = " ".join(str(own.message) for own in told)
    assert [kind for kind in kinds if str(folder / kind) in removed] == ["geojson", "h5ad"]
    assert not (folder / "h5ad").exists()
    with pytest.raises(ValueError, match="Give a copy"):
        steps_done(replace(options, masks=folder / "masks"), outputs)
    left = sorted(path.name for path in folder.glob("*/*"))
    assert left == ["mine.geojson", "slide1.ome.tif", "slide1_mask.ome.tif"]


def test_exports_keep_out_of_the_input_and_of_other_peoples_folders(plain):
    options, outputs = plain
    options = replace(options, exports=("images",))
    with pytest.raises(ValueError, match="read as input"):
        steps_done(options, Outputs.at(options.source / "out"))
    outputs.exports.mkdir(parents=True)
    with pytest.raises(FileExistsError, match="No earlier run made"):
        steps_done(options, outputs)


@pytest.mark.filterwarnings("error:The cells do not fall:sandi_sc.SandiWarning")
def test_shipped_gates_warn_only_where_the_phenotypes_depend_on_them(classified, tmp_path):
    classified["sandi"].X[:, list(classified["sandi"].var_names).index("CD20")] = 1
    gate = next(step for step in steps(Options(tmp_path)) if step.name == "gate")
    gate.run(classified, Options(tmp_path, references=tmp_path))
    with pytest.warns(ss.SandiWarning, match="do not fall .* 'CD20'"):
        gate.run(classified, Options(tmp_path, phenotypes=False))


@pytest.mark.parametrize(
    ("shape", "metadata", "message"),
    [((3, 8, 8), {}, "one panel"), ((2, 8, 8), {"PhysicalSizeX": 1, "PhysicalSizeY": 1}, "cannot mix µm")],
)
def test_unlike_images_are_refused_before_any_work(tmp_path, shape, metadata, message):
    for name, size, own in (("a", (2, 8, 8), {}), ("b", shape, metadata)):
        pixels = np.zeros(size, "u2")
        tifffile.imwrite(
            tmp_path / f"{name}.ome.tif", pixels, photometric="minisblack", metadata={"axes": "CYX", **own}
        )
    with pytest.raises(ValueError, match=message):
        steps_done(Options(tmp_path), Outputs.at(tmp_path / "out"), stop_at="cells")
