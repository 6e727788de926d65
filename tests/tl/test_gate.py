import anndata
import numpy as np
import pytest
from marker_tables import marker_table

import sandi_sc as ss


def test_shipped_rules_name_the_cells_and_survive_saving(tmp_path):
    table = marker_table()
    ss.tl.gate(table)
    assert list(table.obs["gate"]) == list(table.obs["truth"]) and table.obs["gate_confident"].mean() > 0.9
    ss.tl.gate(table, "NK/T: Na/K ATPase+", key_added="pump")
    table.write_h5ad(tmp_path / "a.h5ad")
    table.write_zarr(tmp_path / "a.zarr")
    for saved in (anndata.read_h5ad(tmp_path / "a.h5ad"), anndata.read_zarr(tmp_path / "a.zarr")):
        assert 15 < ss.tl.gate_thresholds(saved, "pump").loc["Na/K ATPase", "all"] < 70 and "gate" in saved.obs


def test_a_neighbours_spill_does_not_decide():
    table = marker_table()
    table.X[120] = (62, 62, 10, 110, 10)
    ss.tl.gate(table)
    assert table.obs["gate"].iloc[120] == "B cell" and not table.obs["gate_confident"].iloc[120]


def test_given_thresholds_are_used_exactly():
    table = marker_table()
    ss.tl.gate(table, {"bright": "CD20+", "dim": "CD20-"}, thresholds={"cd20": float(table.X[130, 3])})
    assert list(table.obs["gate"]) == list(np.where(table.X[:, 3] > table.X[130, 3], "bright", "dim"))


def test_each_slide_gets_its_own_thresholds():
    dim, bright, without_b = marker_table(), marker_table(seed=1), marker_table(seed=2)
    dim.X *= 0.4
    bright.X *= 2.4
    slides = {"dim": dim, "bright": bright, "no B": without_b[without_b.obs["truth"] != "B cell"]}
    table = anndata.concat(slides, label="slide", index_unique="_")
    ss.tl.gate(table, library_key="slide")
    assert list(table.obs["gate"]) == list(table.obs["truth"])


def test_a_missing_marker_leaves_only_the_cells_that_it_would_decide():
    table = marker_table()
    table.X[[0, 60, 120], 2] = np.nan
    ss.tl.gate(table)
    assert list(table.obs["gate"].iloc[[0, 60, 120]]) == ["Unassigned", "Unassigned", "B cell"]
    assert list(table.obs["gate_confident"].iloc[[0, 120]]) == [False, True]


def test_a_marker_that_no_cell_has_is_reported():
    with pytest.warns(ss.SandiWarning, match="positive group for 'CD20'"):
        ss.tl.gate(table := marker_table()[:120].copy(), {"B": "CD20+"})
    assert set(table.obs["gate"]) == {"Unassigned"}


def test_references_yield_to_people_and_go_with_their_gate():
    table = marker_table(each=30)
    ss.tl.set_references(table, {"cell0": "mine"})
    ss.tl.gate(table, as_references=True)
    gated = table.obs[table.obs["reference_source"] == "gate"]
    assert list(gated["reference_label"]) == list(gated["truth"].replace("Unassigned", "Other")) and len(gated) > 100
    ss.tl.gate(table)
    assert table.obs["reference_label"].dropna().to_dict() == {"cell0": "mine"}


def test_a_type_too_scarce_to_learn_keeps_its_gates_name():
    table = marker_table()
    table = table[(table.obs["truth"] != "B cell") | (table.obs.groupby("truth", observed=True).cumcount() < 2)].copy()
    table.obsm["X_sandi"], is_rare = np.log1p(table.X), table.obs["truth"] == "B cell"
    with pytest.warns(ss.SandiWarning, match="too few confidently gated cells of 'B cell'"):
        ss.tl.gate(table, thresholds={"CD20": 40}, as_references=True, key_added="rule")
    ss.tl.classify(table)
    assert (table.obs["phenotype"] == "B cell").equals(is_rare) and table.obs["uncertainty"].isna().equals(is_rare)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rules": {"a": "CD8+"}}, "unknown marker"),
        ({"rules": {}}, "no rules"),
        ({"rules": {"Unassigned": "CD3+"}}, "Choose another"),
        ({"thresholds": {"CD8": 1}}, "the rules use"),
        ({"thresholds": {"CD3": "high"}}, "must be a number"),
        ({"key_added": "truth"}, "will not replace"),
    ],
)
def test_bad_input_changes_nothing(options, message):
    table = marker_table()
    with pytest.raises((ValueError, KeyError), match=message):
        ss.tl.gate(table, as_references=True, **options)
    assert list(table.obs) == ["truth"] and not table.uns


def test_excluded_cells_have_no_say_and_are_no_references():
    table = marker_table()
    table.obs["excluded"] = excluded = np.arange(240) % 4 == 0
    table.X[excluded] *= 30
    ss.tl.gate(table, as_references=True)
    ss.tl.gate(rest := table[~excluded].copy())
    assert ss.tl.gate_thresholds(table).equals(ss.tl.gate_thresholds(rest))
    assert table.obs["gate"].tolist() == np.where(excluded, "Excluded", table.obs["truth"]).tolist()
    assert not table.obs.loc[excluded, ["gate_confident", "is_reference"]].any(axis=None)
    table.obs["excluded"] = True
    with pytest.raises(ValueError, match="Every cell is in an excluded area"):
        ss.tl.gate(table)


def test_a_large_table_is_gated_by_each_specimens_own_thresholds():
    table = marker_table(each=5000)
    table.obs["slide"] = np.arange(table.n_obs) % 3
    table.X *= 1 + 5 * table.obs[["slide"]].to_numpy()
    ss.tl.gate(table, library_key="slide")
    assert table.obs["gate"].tolist() == table.obs["truth"].tolist()
