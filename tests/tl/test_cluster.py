import numpy as np
import pandas as pd
import pytest
from marker_tables import marker_table
from scipy.stats import zscore
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import sandi_sc as ss
from sandi_sc._profiling.clusters import follow_neighbours
from sandi_sc._profiling.layout import neighbour_graph


def test_clusters_profiles_and_the_table_of_phenotypes(tmp_path):
    table = marker_table()
    ss.tl.cluster(table)
    assert adjusted_rand_score(table.obs["truth"], table.obs["cluster"]) == 1
    np.testing.assert_allclose(table.layers["zscore"], zscore(table.X), atol=1e-5)
    b_cells = table.obs["cluster"].iloc[120]
    assert ss.tl.cluster_profiles(table).loc[b_cells].idxmax() == "CD20"
    assert ss.tl.cluster_profiles(table, scaled=False).loc[b_cells, "CD20"] == pytest.approx(table.X[120:180, 3].mean())
    ss.tl.gate(table)
    assert ss.tl.cluster_phenotypes(table).loc[b_cells, "B cell"] == 1
    assert ss.tl.cluster_phenotypes(table, "truth", normalize=False).loc[b_cells, "B cell"] == 60
    table.write_zarr(tmp_path / "a.zarr")


def test_cells_off_the_map_and_with_gaps_follow_their_like():
    table = marker_table(each=100)
    table.X[::10, 1] = table.X[399] = np.nan
    with pytest.warns(ss.SandiWarning, match="missing in 41 cells"):
        ss.tl.cluster(table, max_cells=200)
    # So small a map may cut a type in two, but no cell may join another type.
    placed = table.obs[table.obs["cluster"] != "Noise"]
    assert placed.groupby("cluster", observed=True)["truth"].nunique().max() == 1 and len(placed) > 380
    assert table.obs["cluster"].iloc[399] == "Noise" and np.isfinite(table.obsm["X_umap"][:399]).all()


def test_a_representation_is_clustered_reproducibly_beside_the_users_map():
    table = marker_table()
    halves = np.arange(240) % 2
    table.obsm["X_sandi"] = np.random.default_rng(0).normal(20 * halves[:, None], 1, (240, 8))
    table.obsm["X_umap"] = np.zeros((240, 2))
    ss.tl.cluster(table, "X_sandi", min_cluster_size=60)
    ss.tl.cluster(table, "X_sandi", min_cluster_size=60, key_added="again")
    assert adjusted_rand_score(halves, table.obs["cluster"]) == 1 and not table.obsm["X_umap"].any()
    np.testing.assert_array_equal(table.obsm["X_umap_cluster"], table.obsm["X_umap_again"])


def test_batches_are_scaled_apart():
    table = marker_table()
    table.obs["batch"] = pd.Categorical(np.arange(240) % 2)
    table.X[1::2] *= 3
    ss.tl.cluster(table, batch_key="batch")
    assert adjusted_rand_score(table.obs["truth"], table.obs["cluster"]) == 1


def test_no_structure_is_noise():
    with pytest.warns(ss.SandiWarning, match="no separate groups"):
        ss.tl.cluster(table := marker_table()[:25].copy())
    assert list(table.obs["cluster"].cat.categories) == ["Noise"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"use_rep": "X_sandi"}, "ss.tl.embed"),
        ({"markers": ["CD8"]}, "unknown are 'CD8'"),
        ({"min_cluster_size": 1}, "at least 2"),
        ({}, "at least 20 cells"),
    ],
)
def test_bad_input_changes_nothing(options, message):
    table = marker_table(each=4)
    with pytest.raises((ValueError, KeyError), match=message):
        ss.tl.cluster(table, **options)
    assert not table.uns and "zscore" not in table.layers


@pytest.mark.parametrize("use_rep", [None, "X_raw"])
def test_excluded_cells_have_no_say(use_rep):
    table = marker_table()
    table.obs["excluded"] = excluded = np.arange(240) % 4 == 0
    table.X[excluded] *= 30
    table.obsm["X_raw"] = table.X.copy()
    rest = table[~excluded].copy()
    for own in (table, rest):
        ss.tl.cluster(own, use_rep)
    assert table.obs["cluster"][~excluded].tolist() == rest.obs["cluster"].tolist()
    assert set(table.obs["cluster"][excluded]) == {"Excluded"} and np.isnan(table.obsm["X_umap"][excluded]).all()
    np.testing.assert_allclose(table.layers["zscore"][~excluded], zscore(rest.X), atol=1e-5)
    np.testing.assert_array_equal(ss.tl.cluster_profiles(table), ss.tl.cluster_profiles(rest))
    assert ss.tl.cluster_phenotypes(table, "truth", normalize=False).to_numpy().sum() == 180


def test_many_further_cells_follow_as_an_exact_search_would_have_them():
    points = np.random.default_rng(0).normal(size=(5000, 4))
    known, further = points[:1000], points[1000:]
    labels = (known[:, 0] > 0) + 2 * (known[:, 1] > 1.5)
    graph, places = neighbour_graph(known, 15), known[:, :2]
    found = follow_neighbours(further, known, graph, places, labels)[1]
    assert (found == KNeighborsClassifier(7).fit(known, labels).predict(further)).mean() > 0.99
    positions = follow_neighbours(further, known, graph, places, 0 * labels)[0]
    assert np.isclose(positions, KNeighborsRegressor(7).fit(known, places).predict(further), atol=1e-5).mean() > 0.9
