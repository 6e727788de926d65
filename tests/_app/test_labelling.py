import base64
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from slides import by_hand, copy_of, squares
from spatialdata.models import TableModel

import sandi_sc as ss
from sandi_sc._app.calls import answer
from sandi_sc._app.labelling import Labelling
from sandi_sc.io._store import read_as_saved


def sitting_at(store, *types):
    sitting = Labelling(read_as_saved(store))
    for name in types:
        sitting.add_type(name)
    return sitting


def references(sitting):
    with sitting.settled() as table:
        return table.obs["reference_label"].dropna().astype(str).to_dict()


def test_a_line_cut_short_spoils_no_other(store):
    first = sitting_at(store, "A")
    one, two, *_ = first.refit()["suggested"]
    first.label(one, "A")
    with first.labels.journal.path.open("a") as file:
        file.write('\n{"sitting": "cut sh')
    sitting_at(store).label(two, "A")
    assert references(sitting_at(store)) == {one: "A", two: "A"}


def test_the_journal_does_not_undo_later_code(store):
    sdata = read_as_saved(store)
    sitting, cell = Labelling(sdata), sdata["sandi"].obs_names[0]
    sitting.label(cell, "background")
    with sitting.paused():
        ss.tl.set_references(sdata, {cell: "Tumour"})
        ss.io.write(sdata, store)
    assert references(sitting_at(store)) == {cell: "Tumour"}


def test_saving_over_a_colleague_loses_none_of_their_labels(store):
    objects = [read_as_saved(store), ss.io.read(store)]
    cells = objects[0]["sandi"].obs_names[:2]
    for sdata, sitting, cell in zip(objects, list(map(Labelling, objects)), cells, strict=True):
        sitting.label(cell, "background")
        with sitting.settled():
            ss.io.write(sdata, store)
    assert set(references(sitting_at(store))) == set(cells)


def test_a_label_never_goes_to_another_cell_of_the_same_name(store):
    sdata = read_as_saved(store)
    sitting_at(store).label(sdata["sandi"].obs_names[0], "background")
    sdata["sandi"].obsm["spatial_px"] += 5
    fit = Labelling(sdata).refit()
    assert fit["types"][-1]["labels"] == 0
    assert "no cell for 1 label in" in fit["notices"][0]


def test_without_a_store_labels_go_to_the_working_directory(embedded, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    again, cell = copy_of(embedded), embedded["sandi"].obs_names[3]
    Labelling(embedded).label(cell, "background")
    assert references(Labelling(again)) == {cell: "background"}


def test_a_label_that_cannot_be_written_is_not_counted(store):
    sitting = sitting_at(store)
    cell = sitting.refit()["suggested"][0]
    sitting.labels.journal.path.mkdir()
    assert answer(lambda: sitting, "label", {"cell": cell, "label": "background"})["error"].startswith("Is a directory")
    assert sitting.refit()["types"][-1]["labels"] == 0


def test_merging_and_undoing_keep_who_gave_each_reference(store):
    sdata = read_as_saved(store)
    ss.tl.gate(sdata, {"B": "CD20+", "T": "CD3+"}, as_references=True)
    columns = ["reference_label", "reference_source"]
    before, sitting = sdata["sandi"].obs[columns].astype(object), Labelling(sdata)
    sitting.label(before.index[before["reference_label"] == "B"][0], "T")
    assert [own["name"] for own in sitting.rename_type("T", " b ")["types"]] == ["B", "Other", "background"]
    assert set(references(sitting).values()) == {"B", "Other"}
    assert (sdata["sandi"].obs["reference_source"] == "user").sum() == 1
    sitting.undo()
    assert not sitting.undo()["canUndo"]
    with sitting.settled() as table:
        assert table.obs[columns].astype(object).equals(before)


@pytest.mark.parametrize(("name", "cause"), [(" ", "1 to 100"), ("unassigned", "is kept"), ("a", "already a type 'A'")])
def test_unusable_names(store, name, cause):
    with pytest.raises(ValueError, match=cause):
        sitting_at(store, "A").add_type(name)


def test_suggestions_leave_out_skipped_cells_and_other_images(store):
    sitting = sitting_at(store)
    first = sitting.refit(image=1)["suggested"]
    sitting.skip(first[0])
    assert {cell.split("_")[0] for cell in first} == {"slide2"}
    assert first[0] not in sitting.refit(image=1)["suggested"]


def test_the_picture_is_of_the_cell_and_leads_with_its_marker(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = squares((80, 80))
    sdata = by_hand(
        np.stack([labels > 0, labels % 2, 9 * (labels == 28)]).astype(np.uint8), labels, ["DAPI", "odd", "rare"]
    )
    ss.im.quantify(sdata)
    sdata["sandi"].obsm["means"] = sdata["sandi"].X
    picture = Labelling(sdata, use_rep="means").picture("scan_28")
    plane = np.frombuffer(base64.b64decode(dict(picture["planes"])["rare"]), "<f4").reshape(picture["side"], -1)
    outline = np.divmod(np.frombuffer(base64.b64decode(picture["outline"]), "<i4"), picture["outlineSide"])
    assert picture["strongest"][0][0] == "rare"
    assert picture["at"] == [33, 33]
    np.testing.assert_allclose(
        np.argwhere(plane > 4.5).min(axis=0) / len(plane), np.min(outline, axis=1) / picture["outlineSide"], atol=0.02
    )


def test_a_table_made_elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    labels = squares()
    sdata, ids = by_hand(np.stack([labels > 0, labels % 2]).astype(np.uint8), labels, ["DAPI", "odd"]), np.arange(1, 25)
    obs = pd.DataFrame({"on": pd.Categorical(["outlines"] * 24), "id": ids}, ids.astype(str))
    table = AnnData(obs=obs, obsm={"own": np.c_[ids % 2, ids / 99]})
    sdata["theirs"] = TableModel.parse(table, region="outlines", region_key="on", instance_key="id")
    sitting = Labelling(sdata, use_rep="own")
    for cell, name in (("1", "odd"), ("2", "even")):
        sitting.add_type(name)
        sitting.label(cell, name)
    assert [own["cells"] for own in sitting.refit()["types"]] == [12, 12, 0]
    assert sitting.start()["view"]["fixed"][1][0] == "odd"
    assert {int(own["cell"]) % 2 for own in sitting.gallery("odd", "uncertain", ["odd"])} == {1}
    assert sitting.picture("1", ["odd"])["at"] == [3, 3]


def test_a_view_of_a_replaced_table_takes_no_label(store):
    sdata = read_as_saved(store)
    sitting = Labelling(sdata)
    sdata["sandi"] = sdata["sandi"][1:].copy()
    with pytest.raises(ValueError, match="Run `ss.annotate` again"):
        sitting.label(sdata["sandi"].obs_names[0], "background")


def test_annotate_names_what_is_missing(embedded):
    with pytest.raises(TypeError, match="needs a SpatialData object"):
        ss.annotate(embedded["sandi"])
    del embedded["sandi"].obsm["X_sandi"]
    with pytest.raises(KeyError, match="Run `ss.tl.embed`"):
        ss.annotate(embedded)


def test_a_numbered_type_that_gets_a_name_has_a_colour_of_its_own(store):
    colors = [own["color"] for own in sitting_at(store, "A", "1").rename_type("1", "B")["types"]]
    assert len(set(colors)) == len(colors)


def test_a_script_that_made_the_widget_ends_quietly(store):
    code = f"import sandi_sc as ss; widget = ss.annotate(ss.io.read({str(store)!r}))"
    assert "Traceback" not in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


def test_accuracy_waits_for_enough_labels(store):
    sitting = sitting_at(store, "A", "B")
    for number, cell in enumerate(read_as_saved(store)["sandi"].obs_names[:30]):
        if number == 29:
            assert sitting.accuracy() is None
        sitting.label(cell, "AB"[number % 2])
    assert 0 <= sitting.accuracy()["value"] <= 1
