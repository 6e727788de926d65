import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from slides import agreement, some_references, state

import sandi_sc as ss


def test_references_from_one_slide_name_the_others(embedded):
    table = embedded["sandi"]
    ss.tl.set_references(embedded, some_references(table, 5, table.obs["image"] == "slide1"))
    ss.tl.classify(embedded)
    assert agreement(table[table.obs["image"] != "slide1"]) > 0.93
    chances, classes = table.obsm["phenotype_proba"], np.array(table.uns["sandi"]["classify"]["classes"])
    np.testing.assert_allclose(chances.sum(axis=1), 1, atol=1e-5)
    np.testing.assert_array_equal(classes[chances.argmax(axis=1)], table.obs["phenotype"])
    assert (
        roc_auc_score(
            table.obs["phenotype"].astype(str) != table.obs["true_type"].astype(str), table.obs["uncertainty"]
        )
        > 0.85
    )


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_a_wrong_reference_keeps_its_label_and_is_doubted(embedded, recipe):
    table = embedded["sandi"]
    references = some_references(table, 8)
    wrong = references.index[references == "Tumour"][0]
    references[wrong] = "B cell"
    ss.tl.set_references(table, references)
    ss.tl.classify(table, recipe)
    assert table.obs["phenotype"][references.index].to_dict() == references.to_dict()
    assert table.obs["is_reference"].sum() == len(references)
    assert table.obs["doubtful"][wrong] and table.obs["doubtful"].sum() <= 3


def test_a_type_with_no_references_is_novel_and_can_be_unassigned(embedded):
    table = embedded["sandi"]
    references, is_new = some_references(table, 8), table.obs["true_type"] == "Macrophage"
    ss.tl.set_references(table, references[references != "Macrophage"])
    ss.tl.classify(table, max_novelty=0.5)
    assert roc_auc_score(is_new, table.obs["novelty"]) > 0.95
    unassigned = table.obs["phenotype"] == "Unassigned"
    assert unassigned[is_new].mean() > 0.8 and unassigned[~is_new].mean() < 0.1
    assert is_new[ss.tl.suggest_references(table, 6)].any()


def test_references_are_added_corrected_and_removed(classified):
    table = classified["sandi"]
    first, second, third = table.obs_names[:3]
    with pytest.warns(ss.SandiWarning, match="'classify' were dropped"):
        ss.tl.set_references(table, {first: "NA", second: "CD4+FOXP3-"}, replace=True)
    ss.tl.set_references(table, pd.Series({first: None, second: " NK/T ", third: "NA"}))
    assert table.obs["reference_label"].dropna().to_dict() == {second: "NK/T", third: "NA"}
    ss.tl.classify(table)
    assert set(table.obs["phenotype"]) == {"NK/T", "NA"}


def test_results_under_another_key_stand_beside_the_first(classified):
    ss.tl.classify(classified, "paper", key_added="svm")
    assert agreement(classified["sandi"], "svm") > 0.8 and agreement(classified["sandi"]) > 0.9
    assert "svm_uncertainty" in classified["sandi"].obs


def test_bad_references_change_nothing(embedded):
    name = embedded["sandi"].obs_names[0]
    with pytest.raises(ValueError, match="there are none"):
        ss.tl.classify(embedded)
    ss.tl.set_references(embedded, {name: "T"})
    before = state(embedded)
    with pytest.raises(ValueError, match="all are 'T'"):
        ss.tl.classify(embedded)
    with pytest.raises(KeyError, match="'nobody'"):
        ss.tl.set_references(embedded, {name: "B", "nobody": "B"})
    with pytest.raises(ValueError, match="empty name"):
        ss.tl.set_references(embedded, {name: " "})
    with pytest.raises(ValueError, match="several names"):
        ss.tl.set_references(embedded, pd.Series(["A", "B"], [name, name]))
    assert state(embedded) == before


@pytest.mark.parametrize("key", ["true_type", "image", "instance_id", "reference_label", "Area"])
def test_no_other_column_is_overwritten(classified, key):
    before = state(classified)
    with pytest.raises(ValueError, match="key_added"):
        ss.tl.classify(classified, key_added=key)
    assert state(classified) == before


def test_other_tools_summaries_go_with_the_phenotypes(classified):
    classified["sandi"].uns["phenotype_nhood_enrichment"] = {"zscore": np.eye(9)}
    ss.tl.classify(classified)
    assert "phenotype_nhood_enrichment" not in classified["sandi"].uns
