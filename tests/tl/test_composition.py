import numpy as np
import pandas as pd
import pytest
from cohorts import scattered, table_of
from scipy import stats
from statsmodels.stats.multitest import multipletests

import sandi_sc as ss
from sandi_sc._spatial.inference import correlation


@pytest.fixture
def table():
    rng = np.random.default_rng(0)
    sizes = [{"T/NK": rng.poisson(20 + 60 * (i % 2)), "B": rng.poisson(60), "M": rng.poisson(40)} for i in range(12)]
    images = {f"s{index:02}": scattered(rng, counts) for index, counts in enumerate(sizes)}
    return table_of(images, arm={key: "ab"[index % 2] for index, key in enumerate(images)})


def percentages(table, *keys):
    return 100 * pd.crosstab([table.obs[key] for key in keys], table.obs["phenotype"], normalize="index")


def test_counts_keep_absent_types_and_leave_out_what_does_not_count():
    positions = np.random.default_rng(0).random((5, 2))
    table = table_of({"a": (positions, ["T", "T", None, "background", "B"]), "b": (positions, "BBBBB")}, unit="px")
    table.obs["excluded"] = np.arange(10) == 4

    frame = ss.tl.composition(table)

    assert frame[["image", "phenotype", "count"]].to_numpy().tolist() == [
        *(["a", "B", 0], ["a", "T", 2], ["a", "Unassigned", 1]),
        *(["b", "B", 5], ["b", "T", 0], ["b", "Unassigned", 0]),
    ]
    np.testing.assert_allclose(frame["percent"], [0, 200 / 3, 100 / 3, 100, 0, 0])
    assert frame[["area_mm2", "density"]].isna().all(axis=None)
    assert ss.tl.composition(table, None)["count"].tolist() == [5, 2, 1]


@pytest.mark.parametrize("n_cells", [2000, 10_000])
def test_density_is_of_tissue_without_lumens_and_excluded_areas(n_cells):
    positions, types = scattered(np.random.default_rng(0), {"T": n_cells}, 1000)
    is_tissue = np.hypot(*(positions - (600, 500)).T) > 250
    table = table_of({"a": (positions[is_tissue], types[is_tissue])})
    x = table.obsm["spatial"][:, 0]
    table.obs["excluded"], table.obs["side"] = x < 100, np.where(x < 300, "left", "right")

    frame = ss.tl.composition(table, ["image", "side"])

    np.testing.assert_allclose(frame["area_mm2"], [0.2, 0.7 - np.pi * 0.25**2], rtol=0.04)
    np.testing.assert_allclose(frame["density"], n_cells, rtol=0.08)


def test_images_of_one_cell_or_a_line_of_cells_have_no_area():
    table = table_of({"a": ([[1, 1]], "T"), "b": ([[0, 0], [0, 9]], "TT")})
    assert ss.tl.composition(table)["density"].isna().all()


def test_correlations_equal_scipy_and_statsmodels(table):
    values = percentages(table, "image")
    frame = ss.tl.correlate_composition(table)
    tests = [stats.pearsonr(values[a], values[b]) for a, b in zip(frame["first"], frame["second"], strict=True)]
    expected = [[test.statistic, *test.confidence_interval(), test.pvalue] for test in tests]
    np.testing.assert_allclose(frame[["r", "ci_low", "ci_high", "p_value"]], expected)
    np.testing.assert_allclose(frame["p_adjusted"], multipletests(frame["p_value"], method="fdr_bh")[1])
    ranks = ss.tl.correlate_composition(table, method="spearman")
    assert ranks["r"][0] == pytest.approx(values.corr("spearman").iloc[0, 1])


def test_the_papers_interval_is_reproduced():
    first, other = np.linalg.qr(np.column_stack([np.ones(9), np.random.default_rng(0).random((9, 2))]))[0].T[1:]
    found = correlation(first, -0.922 * first + np.sqrt(1 - 0.922**2) * other, "pearson")
    np.testing.assert_allclose(found[:3], [-0.922, -0.984, -0.665], atol=1e-3)
    assert round(found[3], 4) == 0.0004


def test_groups_of_specimens_are_compared_by_ranks(table):
    values = percentages(table, "arm", "image")
    frame = ss.tl.compare_composition(table, "arm")
    np.testing.assert_allclose(frame["p_value"], stats.mannwhitneyu(values.loc["a"], values.loc["b"]).pvalue)
    np.testing.assert_allclose(frame["median_b"], values.loc["b"].median())
    assert frame.loc["T/NK", ["n_a", "test"]].tolist() == [6, "Mann-Whitney U"]
    assert ss.tl.compare_composition(table, "arm", value="density")["p_adjusted"].lt(0.05).tolist() == [0, 0, 1]


def test_specimens_that_lie_in_both_groups_are_paired(table):
    table.obs["side"] = np.where((table.obsm["spatial"][:, 0] < 250) | (table.obs["image"] == "s00"), "left", "right")
    values = percentages(table, "side", "image").drop(index="s00", level=1)
    with pytest.warns(ss.SandiWarning, match="'s00' were left out"):
        frame = ss.tl.compare_composition(table, "side")
    expected = [stats.wilcoxon(own["left"], own["right"]).pvalue for _, own in values.items()]
    np.testing.assert_allclose(frame["p_value"], expected)


def test_too_few_specimens_are_refused_however_many_images(table):
    table.obs["patient"] = table.obs["arm"]
    with pytest.raises(ValueError, match="at least 3 specimens"):
        ss.tl.correlate_composition(table)
    with pytest.raises(ValueError, match="The groups .* each have only 1 patient"):
        ss.tl.compare_composition(table, "arm")


def test_densities_are_not_compared_in_pixels(table):
    table.uns["sandi"]["unit"] = "px"
    with pytest.raises(ValueError, match="set_pixel_size"):
        ss.tl.compare_composition(table, "arm", value="density")


def test_false_detections_are_left_out_whichever_column_names_the_types():
    table = table_of({"a": (np.random.default_rng(0).random((4, 2)), ["T", "B", "Background", "background"])})
    table.obs["lineage"] = "lymphocyte"
    assert ss.tl.composition(table, cluster_key="lineage")["count"].tolist() == [2]


def test_groups_to_compare_are_in_one_column(table):
    with pytest.raises(TypeError, match="one column"):
        ss.tl.compare_composition(table, ["arm", "image"])
