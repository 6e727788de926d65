import numpy as np
import pytest
import squidpy as sq
from cohorts import saved_and_read, scattered, table_of
from scipy.spatial.distance import cdist

import sandi_sc as ss


def scores(frame, image, value="zscore"):
    return frame[frame["image"] == image].pivot(index="type", columns="neighbor", values=value)


def test_equals_squidpy_run_by_image_on_our_table():
    sdata = ss.datasets.tissue(2, size=256)
    ss.im.quantify(sdata)
    table = sdata.tables["sandi"]
    kinds = table.obs["true_type"].astype(object)
    table.obs["phenotype"] = kinds.where(kinds.isin(["Tumour", "Fibroblast"]), "other").astype("category")
    sq.gr.spatial_neighbors_knn(table, library_key="image")
    theirs = sq.gr.nhood_enrichment(
        table, "phenotype", "image", n_perms=2000, seed=0, copy=True, show_progress_bar=False
    )

    frame = ss.tl.neighborhood_enrichment(sdata)

    np.testing.assert_array_equal(scores(frame, "pooled", "count"), theirs.counts)
    np.testing.assert_allclose(scores(frame, "pooled"), theirs.zscore, rtol=0.06, atol=0.1)
    assert frame.equals(ss.tl.neighborhood_enrichment(sdata, connectivity_key="spatial"))


@pytest.mark.parametrize("options", [{}, {"radius": 20}, {"connectivity_key": "spatial"}])
def test_mixed_cells_in_differently_composed_images_show_nothing(options, tmp_path):
    rng = np.random.default_rng(0)
    table = table_of({"a": scattered(rng, {"T/NK": 900, "B": 100}), "b": scattered(rng, {"T/NK": 100, "B": 900})})
    sq.gr.spatial_neighbors_knn(table)
    assert ss.tl.neighborhood_enrichment(table, **options)["zscore"].abs().max() < 3.5
    saved_and_read(table, tmp_path)


def test_tiny_images_and_absent_or_missing_types_are_labelled_not_fatal():
    images = {
        "full": scattered(np.random.default_rng(0), {"T": 30, "B": 30}),
        "few": ([[0, 0], [1, 0], [5, 5]], ["T", None, "T"]),
        "one": ([[0, 0]], "B"),
        "none": ([[0, 0]], ["background"]),
    }
    frame = ss.tl.neighborhood_enrichment(table_of(images))
    assert list(scores(frame, "pooled")) == ["B", "T", "Unassigned"]
    assert frame.groupby("image")["count"].sum().to_dict() == {
        "pooled": 366,
        "full": 360,
        "few": 6,
        "one": 0,
        "none": 0,
    }
    assert scores(frame, "few").isna().all(axis=None)
    assert scores(frame, "pooled").iloc[:2, :2].notna().all(axis=None)


def test_two_graphs_are_refused():
    with pytest.raises(ValueError, match="only one"):
        ss.tl.neighborhood_enrichment(table_of({"a": ([[0, 0]], "T")}), n_neighs=3, radius=9)


def test_a_radius_links_all_within_it_and_cells_at_one_spot_get_their_neighbours():
    positions = np.random.default_rng(0).integers(0, 3, (120, 2)).astype(float)
    table = table_of({"a": (positions, ["B", "T", "T"] * 40)})
    kinds, is_near = np.eye(2)[[0, 1, 1] * 40], (cdist(positions, positions) <= 1) & ~np.eye(120, dtype=bool)
    np.testing.assert_array_equal(
        scores(ss.tl.neighborhood_enrichment(table, radius=1), "a", "count"), kinds.T @ is_near @ kinds
    )
    assert scores(ss.tl.neighborhood_enrichment(table), "a", "count").sum(axis=1).tolist() == [6 * 40, 6 * 80]
