import numpy as np
import pandas as pd
import pytest
from cohorts import saved_and_read, scattered, table_of
from scipy import special, stats
from scipy.spatial.distance import cdist

import sandi_sc as ss
from sandi_sc._simulation.tissue import simulate_tissue

GROUPS = ("A", "B")


def pooled(table, **options):
    return ss.tl.compare_distances(table, GROUPS, "T", **{"n_permutations": 99, **options}).loc["pooled"]


def cohort(n, seed=0):
    rng = np.random.default_rng(seed)
    return {f"s{index}": scattered(rng, {"A": 30, "B": 60, "T": 25}) for index in range(n)}


def test_far_from_edges_it_is_plain_means_and_a_t_test_over_specimens():
    images = cohort(5)
    corners = [[-1000, -1000], [1500, 1500]]
    table = table_of({key: (np.vstack([xy, corners]), [*types, "x", "x"]) for key, (xy, types) in images.items()})
    near = [[cdist(xy[types == g], xy[types == "T"]).min(axis=1) for g in GROUPS] for xy, types in images.values()]
    differences = [np.minimum(a, 60).mean() - np.minimum(b, 60).mean() for a, b in near]
    test = stats.ttest_1samp(differences, 0)

    frame = ss.tl.compare_distances(table, GROUPS, "T", max_distance=60)

    np.testing.assert_allclose(frame["difference"], [np.mean(differences), *differences])
    np.testing.assert_allclose(frame["within_first"][1:], [(a <= 60).mean() for a, _ in near])
    np.testing.assert_allclose(frame.loc["pooled", ["ci_low", "ci_high"]].astype(float), test.confidence_interval())
    assert frame.loc["pooled", "p_value"] == pytest.approx(test.pvalue)
    assert frame.loc["pooled", ["n_first", "n_second"]].tolist() == [150, 300]


@pytest.mark.parametrize("hidden_by", ["edge", "exclusion"])
def test_a_group_at_the_edge_does_not_seem_farther(hidden_by):
    rng, density, images = np.random.default_rng(0), 1 / 80**2, {}
    for index in range(100):
        positions, types = scattered(rng, {"T": rng.poisson(density * 700**2), "cell": 1500}, 700)
        depth = np.minimum(positions - 100, 600 - positions).min(axis=1)
        images[index] = positions, np.where(types == "T", "T", np.where(depth < 60, "A", "B"))
    table = table_of(images)
    outside = (np.abs(table.obsm["spatial"] - 350) > 250).any(axis=1)
    table.obs["excluded"] = outside
    table = table[~outside].copy() if hidden_by == "edge" else table
    ss.tl.nearest_distance(table, "T")
    seen = table.obs.groupby("phenotype", observed=True)["distance_to_T"].mean()

    result = pooled(table, n_permutations=1)

    assert seen["A"] - seen["B"] > 4
    assert result["ci_low"] < 0 < result["ci_high"] < 3
    poisson_mean = special.erf(250 * np.sqrt(np.pi * density)) / (2 * np.sqrt(density))
    assert result["mean_first"] == pytest.approx(poisson_mean, rel=0.04)


def test_cells_beyond_the_range_count_against_their_group():
    positions = [[0, 0], [10, 0], [400, 0], [0, 400], [20, 0], [0, 20], [-2000, -2000], [2000, 2000]]
    result = pooled(table_of({"s": (positions, [*"TAAABB", "x", "x"])}))
    assert result[["mean_first", "mean_second", "within_first", "within_second"]].tolist() == pytest.approx(
        [170, 20, 1 / 3, 1]
    )


def test_images_that_differ_in_targets_do_not_make_a_difference():
    rng = np.random.default_rng(0)
    images = {
        "rich": scattered(rng, {"A": 900, "B": 100, "T": 400}),
        "poor": scattered(rng, {"A": 100, "B": 900, "T": 40}),
    }
    result = pooled(table_of(images, specimen={"rich": "s", "poor": "s"}))
    assert abs(result["difference"]) < 3
    assert result["test"] == "permutation within images"


def test_patients_outrank_specimens_as_the_unit():
    table = table_of(cohort(4), patient={"s0": "p", "s1": "p", "s2": "pooled", "s3": "pooled"})
    assert list(ss.tl.compare_distances(table, GROUPS, "T").index) == ["pooled_2", "p", "pooled"]
    assert len(ss.tl.compare_distances(table, GROUPS, "T", specimen_key="image")) == 5


@pytest.mark.filterwarnings("ignore:The range of .* is too wide")
@pytest.mark.parametrize("n_specimens", [1, 5])
def test_false_positives_stay_near_five_percent(n_specimens):
    p_values = np.array([pooled(table_of(cohort(n_specimens, seed)))["p_value"] for seed in range(100)])
    assert (p_values <= 0.05).mean() <= 0.1
    assert stats.kstest(p_values, "uniform").pvalue > 0.01


def test_a_planted_attraction_is_found_in_simulated_tissue():
    fields = [simulate_tissue((256, 256), rng, pixel_size=2, attraction=6) for rng in np.random.default_rng(0).spawn(4)]
    table = table_of({index: (2 * field.centres, field.types) for index, field in enumerate(fields)})
    frame = ss.tl.compare_distances(table, ("PD1+CD8+", "PD1-CD8+"), "Treg")
    assert (frame["difference"] < 0).all()
    assert frame["p_value"].iloc[0] < 0.05
    assert frame["p_value"].iloc[1:].median() < 0.01


def test_in_real_lung_tumours_cd8_cells_are_nearer_to_tregs_than_tumour_cells_are(shared_data):
    cells = pd.read_csv(shared_data / "phenotyping" / "mif_lung_phenoptr" / "cells.csv")
    table = table_of({key: (0.5 * own[["x", "y"]].to_numpy(), own["cell_type"]) for key, own in cells.groupby("image")})
    ss.tl.nearest_distance(table, "FoxP3+")
    seen = table.obs.pivot_table("distance_to_FoxP3_pos", "image", "phenotype", observed=True)

    frame = ss.tl.compare_distances(table, ("CD8+", "CK+"), "FoxP3+", n_permutations=199)[1:]

    np.testing.assert_allclose(frame[["mean_first", "mean_second"]], seen[["CD8+", "CK+"]], rtol=0.2)
    assert (frame["difference"] < -15).all() and (frame["p_value"] == 0.01).all()


def test_an_image_without_targets_is_named_and_the_table_still_saves(tmp_path):
    table = table_of({**cohort(2), "bare": scattered(np.random.default_rng(0), {"A": 5, "B": 5})})
    with pytest.warns(ss.SandiWarning, match="'bare' was left out, as it has no 'T'.$"):
        frame = ss.tl.compare_distances(table, (["A"], "B"), ["T"])
    assert list(frame.index) == ["pooled", "s0", "s1"]
    assert all("compare_distances.A_and_B_to_T" in read.uns["sandi"] for read in saved_and_read(table, tmp_path))


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ("AB", "two types"),
        (["A"], "two types"),
        ({"A", "B"}, "in order"),
        (None, "two types"),
        (("A", ["A", "B"]), "Both"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=message):
        ss.tl.compare_distances(table_of(cohort(1)), groups, "T")


def test_groups_that_never_meet_are_refused():
    table = table_of({"a": ([[0, 0], [1, 1]], "AT"), "b": ([[0, 0], [1, 1]], "BT")})
    with pytest.raises(ValueError, match="nothing to compare"):
        pooled(table)


def test_patients_passed_over_for_a_gap_are_pointed_out():
    table = table_of(cohort(3))
    table.obs["patient"] = np.where(table.obs["image"] == "s2", None, "p")
    with pytest.warns(ss.SandiWarning, match="no 'patient'.*independent"):
        assert pooled(table)["test"].endswith("n = 3")


def test_a_range_that_the_field_cannot_show_is_pointed_out():
    positions = [[50, 50], [50, 60], [50, 40], [70, 50], [0, 0], [100, 100], [76, 50], [50, 23]]
    table = table_of({"s": (positions, [*"TABBxxBA"])})
    with pytest.warns(ss.SandiWarning, match="too wide.*only up to 50 µm"):
        pooled(table, max_distance=250)
    assert pooled(table, max_distance=50)["mean_first"] == pytest.approx(30)


def test_the_default_range_is_no_wider_than_the_fields_can_show():
    rng = np.random.default_rng(0)
    table = table_of({f"s{index}": scattered(rng, {"A": 60, "B": 60, "T": 12}, side=80) for index in range(6)})
    result = pooled(table)
    assert 30 < result["max_distance"] <= 40 and abs(result["difference"]) < 3


def test_a_specimens_p_value_does_not_depend_on_the_others():
    images = cohort(3)
    among, alone = (ss.tl.compare_distances(table_of(own), GROUPS, "T") for own in (images, {"z": images["s2"]}))
    assert among.loc["s2", "p_value"] == alone.loc["z", "p_value"]


def test_cells_that_the_edge_cuts_off_are_counted_and_follow_those_that_see():
    positions = [[50, 50], [50, 60], [5, 50], [50, 3], [96, 50], [50, 45], [0, 0], [100, 100]]
    result = pooled(table_of({"s": (positions, [*"TAAAABxx"])}))
    assert result[["censored_first", "censored_second", "within_first"]].tolist() == pytest.approx([0.75, 0, 1])
