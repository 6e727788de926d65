import shutil
import threading

import numpy as np
import pytest
import tifffile
import zarr
from raw_cycles import write_files

import sandi_sc as ss
from sandi_sc._app.tasks import Cancelled, Task
from sandi_sc._app.workbench import Workbench
from sandi_sc._elements.journal import Journal, Reference
from sandi_sc._messages import progress
from sandi_sc.io._store import is_store, read_as_saved


def finished(workbench):
    workbench._task.wait()
    return workbench.state()["task"]


@pytest.fixture
def workbench(tmp_path):
    truth = ss.datasets.cycles(tmp_path / "it's raw", n_fields=1, size=128)
    truth.cells.to_csv(tmp_path / "points.csv", index=False)
    workbench = Workbench()
    workbench.open(truth.folder)
    workbench.configure({"pixel_size": "0,25", "reference_cycle": 1, "points": str(tmp_path / "points.csv")})
    return workbench


def test_the_code_shown_does_the_same(workbench):
    workbench.rename_marker(1, "CD3'); raise SystemExit #")
    workbench.run("gate")
    assert finished(workbench)["outcome"] == "done"
    project, names = workbench.state()["project"], {}
    with pytest.warns(ss.SandiWarning):
        exec(project["script"].partition("ss.tl.embed")[0], names)
    ours, theirs = ss.io.read(project["exports"]["store"])["sandi"], names["sdata"]["sandi"]
    assert list(ours.var_names) == list(theirs.var_names)
    assert list(ours.obs["reference_label"].astype(str)) == list(theirs.obs["reference_label"].astype(str))
    np.testing.assert_allclose(ours.X, theirs.X)
    np.testing.assert_allclose(ours.obsm["spatial"], theirs.obsm["spatial"])


def test_reopening_resumes_and_a_new_run_keeps_unsaved_labels(workbench):
    workbench.run("quantify")
    assert list(finished(workbench)["steps"]) == ["read", "register", "cells", "quantify"]
    project = workbench.state()["project"]
    sdata = ss.io.read(project["exports"]["store"])
    cell = sdata["sandi"].obs_names[5]
    Journal(sdata).record({cell: Reference("Treg")}, ["Treg"])

    again = Workbench()
    assert again.open(project["out"])["project"] == project
    assert again.configure({"pixel_size": 0.3})["project"]["isOutdated"]
    again.run("quantify")
    assert finished(again)["outcome"] == "done"
    assert read_as_saved(project["exports"]["store"])["sandi"].obs["reference_label"].dropna().to_dict() == {
        cell: "Treg"
    }


def test_a_cancelled_run_keeps_its_saved_steps(workbench, monkeypatch):
    has_begun = threading.Event()

    def endless(*_, **__):
        for _ in progress(iter(int, 1), "Training"):
            has_begun.set()

    monkeypatch.setattr(ss.tl, "embed", endless)
    workbench.run()
    assert has_begun.wait(300)
    assert workbench.state()["task"]["loops"][0]["text"] == "Training"
    with pytest.raises(ValueError, match="busy"):
        workbench.configure({"pixel_size": 1})
    workbench.cancel()
    assert finished(workbench)["outcome"] == "cancelled"
    done = [name for name, is_done in workbench.state()["project"]["steps"] if is_done]
    assert done == ["read", "register", "cells", "quantify"]


def test_a_store_made_elsewhere_gets_only_the_steps_that_it_lacks(tmp_path):
    ss.io.write(ss.datasets.tissue(1, size=96), tmp_path / "own.zarr")
    workbench = Workbench()
    workbench.open(tmp_path / "own.zarr")
    workbench.run("gate")
    assert list(finished(workbench)["steps"]) == ["quantify", "gate"]
    obs = ss.io.read(tmp_path / "own.zarr")["sandi"].obs
    assert "gate" in obs
    assert not np.any(obs.get("is_reference", False))


def test_unreadable_names_can_be_mended_on_the_page(tmp_path):
    workbench = Workbench()
    workbench.open(write_files(tmp_path / "raw", ["x1-y1.tif", "x2-y1.tif"]))
    assert "No stained cycle was found" in workbench.configure({"cycles": True})["project"]["problem"]
    project = workbench.configure({"pattern": "x{cycle}-y{fov}"})["project"]
    assert project["problem"] is None
    assert [own["cycle"] for own in project["overview"]["fields"][0]["rounds"]] == [1, 2]


def test_results_go_neither_among_the_images_nor_over_other_results(workbench, store):
    with pytest.raises(ValueError, match="among the images"):
        workbench.move_results(workbench.state()["project"]["source"] + "/out")
    with pytest.raises(ValueError, match="already holds results"):
        workbench.move_results(str(store))
    with pytest.raises(ValueError, match="is a file"):
        workbench.move_results(str(store / "zarr.json"))
    with pytest.raises(ValueError, match="need a folder"):
        workbench.move_results(" ")


@pytest.fixture
def study(tmp_path):
    """A folder of images, masks and channel names."""
    masks = np.kron(np.arange(1, 17).reshape(4, 4), np.pad(np.ones((8, 8), int), 2)).astype("u2")
    pixels = np.random.default_rng(0).poisson(20, (2, *masks.shape)).astype("u2")
    for name, array in {"images": pixels, "masks": masks}.items():
        (tmp_path / "old/study" / name).mkdir(parents=True)
        tifffile.imwrite(tmp_path / "old/study" / name / "a.tif", array, metadata={"axes": "CYX"[-array.ndim :]})
    (tmp_path / "old/study/channels.csv").write_text("name\nPIN\nCDH\n")
    return tmp_path / "old/study"


def opened(path):
    workbench = Workbench()
    return workbench, workbench.open(path)["project"]


@pytest.mark.parametrize("typed", ["{}", "'{}'", "{}/masks/.."])
def test_masks_beside_the_images_are_taken_for_masks(study, typed):
    _, project = opened(typed.format(study))
    assert (project["source"], project["settings"]["masks"]) == (str(study / "images"), str(study / "masks"))
    assert project["overview"]["markers"] == ["PIN", "CDH"]
    assert project["out"] == f"{study}_results"


def test_edited_markers_outlast_the_app_and_settings_a_move(study, tmp_path):
    opened(study)[0].rename_marker(0, "Insulin")
    workbench, project = opened(study)
    assert project["overview"]["markers"] == ["Insulin", "CDH"]
    workbench.configure({"pixel_size": 2})
    workbench.run("cells")
    assert finished(workbench)["outcome"] == "done"
    shutil.move(study.parent, tmp_path / "new")
    workbench, project = opened(tmp_path / "new/study")
    assert not project["isOutdated"]
    assert (project["settings"]["pixel_size"], project["overview"]["markers"]) == (2, ["Insulin", "CDH"])
    assert workbench.rename_marker(1, "Ecad")["project"]["isOutdated"]


@pytest.mark.parametrize("setting", ["pixel_size", "rules"])
def test_results_of_other_settings_stay_outdated_after_a_cancelled_run(study, monkeypatch, setting):
    def cancel(*_, **__):
        raise Cancelled

    for name in ("old", "new"):
        (study / f"{name}.txt").write_text(f"{name}: PIN+")
    workbench, _ = opened(study)
    workbench.configure({"rules": str(study / "old.txt")})
    workbench.run("gate")
    assert finished(workbench)["outcome"] == "done"
    workbench.configure({setting: 2 if setting == "pixel_size" else str(study / "new.txt")})
    with monkeypatch.context() as patched:
        patched.setattr(*((ss.io, "add_masks") if setting == "pixel_size" else (ss.tl, "gate")), cancel)
        workbench.run("gate")
        assert finished(workbench)["outcome"] == "cancelled"
    assert workbench.state()["project"]["isOutdated"]
    reopened = opened(study)[1]
    assert reopened["isOutdated"] or reopened["settings"][setting] is None
    workbench.run("gate")
    assert finished(workbench)["outcome"] == "done" and not workbench.state()["project"]["isOutdated"]


def test_the_code_shown_runs_to_its_end_with_the_saved_labels(study, monkeypatch):
    classified = []
    monkeypatch.setattr(ss.tl, "embed", lambda _: None)
    monkeypatch.setattr(ss.tl, "cluster", lambda _: None)
    monkeypatch.setattr(ss.tl, "classify", classified.append)
    workbench, _ = opened(study)
    workbench.run("quantify")
    assert finished(workbench)["outcome"] == "done"
    project = workbench.state()["project"]
    assert "\nss.tl.classify" not in project["script"]
    sdata = ss.io.read(project["exports"]["store"])
    labels = dict(zip(sdata["sandi"].obs_names[:2], ["NK/T", "B"], strict=True))
    ss.tl.set_references(sdata, labels)
    ss.io.write(sdata, sdata.path)
    workbench, project = opened(study)
    exec(project["script"], {})
    assert len(classified) == 1
    written = ss.io.read(f"{study}_results/from_python/data.zarr")
    assert written["sandi"].obs["reference_label"].dropna().to_dict() == labels
    assert "set_references" not in workbench.configure({"masks": ""})["project"]["script"]


def test_other_zarr_data_is_not_saved_results(store, tmp_path):
    zarr.open_group(tmp_path / "plate.zarr").attrs["plate"] = {}
    zarr.create_array(tmp_path / "bare.zarr", shape=(8, 8), dtype="u1")
    image = next(path for path in (store / "images").iterdir() if path.is_dir())
    assert is_store(store)
    assert not any(map(is_store, (image, tmp_path / "plate.zarr", tmp_path / "bare.zarr")))
    assert "of a plate" in opened(tmp_path / "plate.zarr")[1]["problem"]


def test_a_message_names_the_field_on_the_page(study):
    workbench, _ = opened(study / "images")
    workbench.run("cells")
    assert "“Nuclear channels”" in finished(workbench)["message"]


def test_a_failure_is_put_in_words():
    task = Task("run", lambda _: open("/no/such/sheet.csv").read(), lambda: None)  # noqa: SIM115
    task.wait()
    assert task.describe()["message"] == "No such file or directory: /no/such/sheet.csv"


def test_reading_a_store_after_a_crash_gives_the_unsaved_labels(store):
    sdata = ss.io.read(store)
    cell = sdata["sandi"].obs_names[5]
    Journal(sdata).record({cell: Reference("Treg")}, ["Treg"])
    with pytest.warns(ss.SandiWarning, match="lacks 1 of the label edits"):
        sdata = ss.io.read(store)
    assert sdata["sandi"].obs["reference_label"].dropna().to_dict() == {cell: "Treg"}
    ss.tl.set_references(sdata, {cell: "B"})
    ss.io.write(sdata, store)
    assert ss.io.read(store)["sandi"].obs["reference_label"].dropna().to_dict() == {cell: "B"}


def test_a_phenotyper_is_saved_only_with_phenotypes(store):
    workbench, _ = opened(store)
    workbench.save(["phenotyper"])
    assert finished(workbench)["outcome"] == "failed"
    workbench.save(["phenotyper", "sheets"])
    assert (task := finished(workbench))["outcome"] == "done" and "no phenotypes" in task["notices"][0]
