import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, f1_score
from slides import agreement, some_references

import sandi_sc as ss


def test_images_without_references_are_scored_as_by_scikit_learn(embedded):
    table = embedded["sandi"]
    ss.tl.set_references(table, some_references(table, 2, table.obs["image"] == "slide1"))
    ss.tl.classify(table)
    scores = ss.tl.evaluate(embedded, "true_type")
    truth, called = (table.obs[key][table.obs["image"] != "slide1"].astype(str) for key in ("true_type", "phenotype"))
    assert scores.weighted_f1 == pytest.approx(f1_score(truth, called, average="weighted"))
    assert scores.macro_f1 == pytest.approx(f1_score(truth, called, average="macro"))
    np.testing.assert_array_equal(scores.confusion, confusion_matrix(truth, called))
    curve = scores.curve.groupby("n_references")["weighted_f1"].mean()
    assert curve.iloc[0] < curve.iloc[-1] > 0.97


def test_no_image_teaches_its_own_cells(embedded):
    table = embedded["sandi"]
    # Each image has names of its own, so only a leak could get one right.
    table.obs["local"] = table.obs["true_type"].astype(str) + table.obs["image"].astype(str)
    ss.tl.set_references(table, table.obs["local"][::6])
    ss.tl.classify(table)
    scores = ss.tl.evaluate(table, "local")
    assert scores.accuracy == 0
    assert "held out together" in scores.method


def test_a_single_image_is_held_out_in_strips(classified):
    table = classified["sandi"][classified["sandi"].obs["image"] == "slide1"].copy()
    scores = ss.tl.evaluate(table, "true_type")
    assert "strip" in scores.method and scores.per_class["support"].sum() == (~table.obs["is_reference"]).sum()


def test_the_estimate_from_references_follows_the_truth(classified):
    table = classified["sandi"]
    assert ss.tl.evaluate(table).accuracy == pytest.approx(agreement(table), abs=0.06)
    names = table.obs["reference_label"].dropna()
    del table.obs["phenotype"]
    with pytest.warns(ss.SandiWarning):
        ss.tl.set_references(table, dict(zip(names.index, np.random.default_rng(0).permutation(names), strict=True)))
    assert ss.tl.evaluate(table).accuracy < 0.35


def test_a_gates_labels_estimate_nothing(classified):
    table = classified["sandi"]
    table.obs["reference_source"] = table.obs["reference_source"].cat.rename_categories(["gate"])
    with pytest.raises(ValueError, match="a person has named"):
        ss.tl.evaluate(table)


def test_known_types_in_another_letter_case_score_the_same_and_are_pointed_out(classified):
    obs = classified["sandi"].obs
    obs["typed"] = obs["true_type"].astype(str).where(obs["instance_id"] % 2 == 0, obs["true_type"].str.upper())
    with pytest.warns(ss.SandiWarning, match="letter case"):
        assert ss.tl.evaluate(classified, "typed").accuracy == ss.tl.evaluate(classified, "true_type").accuracy
    with pytest.warns(ss.SandiWarning, match="'B CELL', 'B cell'.*counted apart"):
        ss.tl.composition(classified, cluster_key="typed")
