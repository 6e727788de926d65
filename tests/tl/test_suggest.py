import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.distance import cdist
from slides import agreement

import sandi_sc as ss


def test_from_nothing_to_every_type(embedded):
    table = embedded["sandi"]
    truth = table.obs["true_type"]
    first = ss.tl.suggest_references(table)
    assert truth[first].nunique() >= 7
    ss.tl.set_references(table, truth[first])
    for _ in range(3):
        ss.tl.set_references(table, truth[ss.tl.suggest_references(table, 6)])
    ss.tl.classify(table)
    assert table.obs["reference_label"].nunique() == 9
    assert agreement(table) > 0.95


@pytest.mark.parametrize("strategy", ["default", "paper", "entropy", "random"])
def test_suggestions_are_new_distinct_allowed_and_repeatable(classified, strategy):
    obs = classified["sandi"].obs
    among = obs["image"] == "slide2"
    names = ss.tl.suggest_references(classified, 20, strategy, among, rng=1)
    assert len(set(names)) == 20 and among[names].all() and not obs["is_reference"][names].any()
    assert names == ss.tl.suggest_references(classified, 20, strategy, among, rng=1)
    assert sorted(ss.tl.suggest_references(classified, 20, strategy, names[:3])) == sorted(names[:3])


def test_the_papers_rule(classified):
    table = classified["sandi"]
    known = table.obs["is_reference"].to_numpy()
    distances = cdist(table.obsm["X_sandi"], table.obsm["X_sandi"][known])
    nearest = table.obs["reference_label"].to_numpy()[known][distances.argmin(axis=1)]
    expected = table.obs.assign(gap=distances.min(axis=1)).groupby(np.asarray(nearest))["gap"].idxmax()
    assert set(ss.tl.suggest_references(table, len(expected), "paper")) == set(expected)


def test_twins_and_outliers_are_passed_over(classified):
    table = classified["sandi"]
    features, free = table.obsm["X_sandi"], np.flatnonzero(~table.obs["is_reference"])
    features[free[:30]] = features[table.obs["uncertainty"].argmax()]
    table.obs.loc[table.obs_names[free[30:40]], "area"] = 1.0
    features[free[30:40]] = np.random.default_rng(0).normal(0, 1, (10, features.shape[1]))
    chosen = table.obs_names.get_indexer(ss.tl.suggest_references(table, 12))
    assert np.isin(chosen, free[:30]).sum() <= 2 and not np.isin(chosen, free[30:40]).any()


def test_blurred_cells_are_doubted_and_not_suggested(classified):
    sdata = ss.datasets.tissue(1, size=448, rng=5)
    pixels = sdata["slide1"].to_numpy()
    pixels[:, :70] = ndimage.gaussian_filter(pixels, (0, 4, 4))[:, :70]
    sdata["slide1"] = sdata["slide1"].copy(data=pixels).chunk()
    ss.im.quantify(sdata)
    ss.tl.embed(sdata, encoder=ss.Phenotyper.from_sdata(classified))
    table = sdata["sandi"]
    is_blurred = table.obs.assign(y=table.obsm["spatial_px"][:, 1]).eval("y < 60")
    assert is_blurred[ss.tl.suggest_references(table, 40)].sum() <= 1
    ss.tl.set_references(table, table.obs["true_type"][::3])
    ss.tl.classify(table)
    doubtful = table.obs["doubtful"][::3]
    assert doubtful[is_blurred].mean() > 0.7 and doubtful[~is_blurred].mean() < 0.08
