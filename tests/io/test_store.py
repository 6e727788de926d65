import itertools
import os
import shutil
import sys

import anndata
import numpy as np
import pandas as pd
import pytest
import spatialdata
from slides import by_hand, squares

import sandi_sc as ss
from sandi_sc import _swap

PIXELS = np.random.default_rng(0).integers(0, 255, (2, 40, 60)).astype(np.uint8)


@pytest.fixture
def saved(tmp_path, request):
    sdata = by_hand(PIXELS, squares(), ["CD3", "CD8"], pyramid=getattr(request, "param", False))
    ss.im.quantify(sdata)
    ss.io.write(sdata, tmp_path / "a.zarr")
    return sdata


def pixels_of(sdata):
    return spatialdata.get_pyramid_levels(sdata["scan"], n=0) if hasattr(sdata["scan"], "children") else sdata["scan"]


def test_every_result_survives(classified, tmp_path):
    table = classified["sandi"]
    ss.io.write(classified, tmp_path / "a.zarr")
    table.write_h5ad(tmp_path / "a.h5ad")
    for back in (spatialdata.read_zarr(tmp_path / "a.zarr")["sandi"], anndata.read_h5ad(tmp_path / "a.h5ad")):
        pd.testing.assert_frame_equal(
            back.obs.astype(object), table.obs.astype(object), check_index_type=False, check_column_type=False
        )
        assert ss.Phenotyper.from_sdata(back).classes == ss.Phenotyper.from_sdata(table).classes
        ss.tl.classify(back)
        np.testing.assert_allclose(back.obsm["phenotype_proba"], table.obsm["phenotype_proba"], atol=1e-6)


@pytest.mark.parametrize("saved", [False, True], indirect=True)
def test_saving_over_its_own_store_keeps_the_pixels_where_they_are(saved):
    chunk = next(path for path in (saved.path / "images").rglob("0") if path.is_file())
    inode, again = chunk.stat().st_ino, spatialdata.read_zarr(saved.path)
    again["sandi"] = again["sandi"][::-2]
    (saved.path / "notes.txt").write_text("mine")
    ss.io.write(again, saved.path)
    back = spatialdata.read_zarr(saved.path)
    assert list(back["sandi"].obs["instance_id"]) == list(range(24, 0, -2))
    np.testing.assert_array_equal(pixels_of(back), PIXELS)
    assert chunk.stat().st_ino == inode
    assert (saved.path / "notes.txt").read_text() == "mine"
    assert os.listdir(saved.path.parent) == ["a.zarr"]


def test_an_element_computed_from_the_one_it_replaces(saved):
    saved["scan"] = saved["scan"].copy(data=saved["scan"].data // 2)
    spatialdata.transformations.set_transformation(saved["outlines"], spatialdata.transformations.Identity(), "other")
    for _ in range(2):
        ss.io.write(saved, saved.path)
    for sdata in (saved, ss.io.read(saved.path)):
        np.testing.assert_array_equal(sdata["scan"], PIXELS // 2)
        assert "other" in sdata.coordinate_systems


def test_a_failed_save_leaves_the_old_store(saved):
    saved["sandi"].obs["new"] = 1
    saved["sandi"].uns["unstorable"] = object()
    with pytest.raises(Exception, match="object"):
        ss.io.write(saved, saved.path)
    assert "new" not in spatialdata.read_zarr(saved.path)["sandi"].obs
    assert os.listdir(saved.path.parent) == ["a.zarr"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.parametrize("can_exchange", [True, False])
def test_a_kill_at_any_step_of_the_swap_leaves_old_or_new(tmp_path, monkeypatch, can_exchange):
    target, seen = tmp_path / "store", set()
    if not can_exchange:
        monkeypatch.setattr(_swap, "_exchange", lambda first, second: False)
    for last_call in itertools.count():
        shutil.rmtree(target, ignore_errors=True)
        with _swap.replacing_folder(target) as scratch:
            fill(scratch, "old")
        if not (child := os.fork()):
            die_at(last_call)
            with _swap.replacing_folder(target) as scratch:
                fill(scratch, "new")
            os._exit(0)
        has_finished = os.waitpid(child, 0)[1] == 0
        if not can_exchange:
            _swap.recover_folder(target)
        (content,) = {(target / name).read_text() for name in "ab"}
        seen.add(content)
        if has_finished:
            break
    assert seen == {"old", "new"}
    assert os.listdir(tmp_path) == ["store"]


def fill(folder, text):
    folder.mkdir()
    for name in "ab":
        (folder / name).write_text(text)


def die_at(last_call):
    """End the process, with no cleaning up, just before its nth change to a file."""
    calls = itertools.count()
    changes = ("open", "os.rename", "os.remove", "os.rmdir", "os.mkdir")
    sys.addaudithook(lambda event, _: event in changes and next(calls) == last_call and os._exit(9))


def test_what_is_not_its_own_is_not_replaced(saved, tmp_path):
    other = by_hand(PIXELS[:1])
    with pytest.raises(FileExistsError, match="overwrite=True"):
        ss.io.write(other, saved.path)
    with pytest.raises(FileExistsError, match="not a SpatialData store"):
        ss.io.write(other, tmp_path, overwrite=True)
    with pytest.raises(ValueError, match="inside the store"):
        ss.io.write(other, saved.path / "images" / "b.zarr")
    ss.io.write(other, saved.path, overwrite=True)
    assert not ss.io.read(saved.path).tables


def test_a_partly_read_store_loses_nothing(saved):
    part = spatialdata.read_zarr(saved.path, selection=("tables",))
    with pytest.warns(ss.SandiWarning, match="were kept"):
        ss.io.write(part, saved.path)
    np.testing.assert_array_equal(spatialdata.read_zarr(saved.path)["outlines"], squares())


def test_references_wait_in_the_store_while_there_is_no_table(saved):
    ss.tl.set_references(saved, {"scan_2": "NK/T"})
    with pytest.warns(ss.SandiWarning, match="References are kept"):
        ss.io.add_masks(saved, {"scan": squares() * 2})
    ss.io.write(saved, saved.path)
    back = ss.io.read(saved.path)
    assert not back.tables
    ss.im.quantify(back)
    assert back["sandi"].obs["reference_label"].dropna().to_dict() == {"scan_4": "NK/T"}


def test_references_in_a_table_that_was_not_read_are_not_lost(saved):
    ss.tl.set_references(saved, {"scan_2": "T"})
    saved["theirs"] = anndata.AnnData(np.ones((2, 2)))
    ss.io.write(saved, saved.path)
    part = spatialdata.read_zarr(saved.path, selection=("images", "labels"))
    with pytest.warns(ss.SandiWarning, match="References are kept"):
        ss.io.add_masks(part, {"scan": squares() * 2})
    ss.im.quantify(part)
    ss.io.write(part, saved.path)
    back = ss.io.read(saved.path)
    assert back["sandi"].obs["reference_label"].dropna().to_dict() == {"scan_4": "T"}
    assert "theirs" in back.tables


@pytest.mark.parametrize(
    ("place", "name", "message"),
    [
        ("obs", "tumour grade", "`obs` of the table 'sandi' has 'tumour grade'.*to 'tumour_grade'"),
        ("var", "CD3+", r"`var` of the table 'sandi' has 'CD3\+'"),
        ("obs", "Area", "'area', 'Area', which a store cannot tell apart"),
    ],
)
def test_a_name_that_cannot_be_stored_is_refused_before_anything_is_written(tmp_path, place, name, message):
    sdata = by_hand(PIXELS, squares(), ["CD3", "CD8"])
    ss.im.quantify(sdata)
    getattr(sdata["sandi"], place)[name] = 1
    with pytest.raises(ValueError, match=message):
        ss.io.write(sdata, tmp_path / "new" / "a.zarr")
    assert not list(tmp_path.iterdir())
