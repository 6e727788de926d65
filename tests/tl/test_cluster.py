import numpy as np
import pandas as pd
import pytest
from marker_tables import marker_table
from scipy.stats import zscore
from sklearn.metrics import adjusted_rand_score

import sandi_sc as ss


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
    with pytest.warns(ss.SandiWarning, match="41 cells lack some values"):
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
