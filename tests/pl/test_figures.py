"""What holds for every figure."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from cohorts import saved_and_read, scattered, table_of
from matplotlib import pyplot
from matplotlib.colors import to_hex, to_rgb
from studies import NAMES, study

import sandi_sc as ss

TUMOUR, FIBROBLAST = NAMES["Tumour"], NAMES["Fibroblast"]
FIGURES = {
    "segmentation": ss.pl.segmentation,
    "phenotypes": ss.pl.phenotypes,
    "references": lambda sdata, **ax: ss.pl.gallery(sdata, n=2, **ax),
    "suggestions": lambda sdata, **ax: ss.pl.gallery(sdata, "suggestions", n=3, **ax),
    "embedding": lambda sdata, **ax: ss.pl.embedding(sdata, max_cells=30, **ax),
    "training": ss.pl.training,
    "confusion": lambda sdata, **ax: ss.pl.confusion(ss.tl.evaluate(sdata), **ax),
    "label_budget": lambda sdata, **ax: ss.pl.label_budget(ss.tl.evaluate(sdata), **ax),
    "cell_markers": ss.pl.cell_markers,
    "cluster_markers": ss.pl.cluster_markers,
    "cluster_phenotypes": ss.pl.cluster_phenotypes,
    "gates": lambda sdata, **ax: ss.pl.gates(sdata, "CD3", **ax)[0],
    "composition": ss.pl.composition,
    "totals": lambda sdata, **ax: ss.pl.composition(sdata, None, value="density", **ax),
    "correlation": ss.pl.correlation,
    "boxes": lambda sdata, **ax: ss.pl.distances(sdata, to=TUMOUR, **ax),
    "densities": lambda sdata, **ax: ss.pl.distances(sdata, (TUMOUR, FIBROBLAST), to="T cell", **ax),
    "enrichment": ss.pl.enrichment,
}


def legend_of(ax):
    legend = ax.get_legend()
    pairs = zip(legend.get_texts(), legend.get_patches(), strict=True)
    return {text.get_text(): to_hex(patch.get_facecolor()) for text, patch in pairs}


@pytest.mark.parametrize("name", FIGURES)
def test_awkward_names_are_drawn_within_the_figure(name):
    figure = FIGURES[name](study()).figure
    figure.draw_without_rendering()
    drawn = figure.get_tightbbox()
    assert (drawn.min > -0.05).all() and (drawn.max < figure.get_size_inches() + 0.05).all()


def test_given_axes_are_used_and_the_table_still_saves(tmp_path):
    sdata = study()
    for plot in FIGURES.values():
        ax = pyplot.figure(1, clear=True).add_subplot()
        assert plot(sdata, ax=ax) is ax
    assert pyplot.get_fignums() == [1]
    table = sdata.tables["sandi"]
    for read in saved_and_read(table, tmp_path):
        assert legend_of(ss.pl.composition(read)) == legend_of(ss.pl.composition(table))


def test_a_type_keeps_its_colour_in_subsets_other_columns_scanpy_and_after_classifying_again():
    sdata = study()
    table = sdata.tables["sandi"]
    colors = legend_of(ss.pl.composition(sdata))
    assert len(set(colors.values())) == len(colors) == 5
    assert FIBROBLAST in colors
    assert legend_of(ss.pl.phenotypes(sdata)).items() <= colors.items()
    assert legend_of(ss.pl.composition(sdata, cluster_key="gate"))["T cell"] == colors["T cell"]
    only = table[table.obs["phenotype"] == "T cell"]
    assert (
        to_hex(sc.pl.umap(only.copy(), color="phenotype", show=False).collections[0].get_facecolor()[0])
        == colors["T cell"]
    )
    ss.tl.classify(sdata)
    assert legend_of(ss.pl.embedding(table[table.obs["phenotype"] == "T cell"], "X_umap")) == {
        "T cell": colors["T cell"]
    }


def test_the_users_colours_win():
    table = table_of({"a": ([[0, 0], [1, 1]], "AB")})
    table.obs["other"] = table.obs["phenotype"].astype(str)
    table.uns["phenotype_colors"] = ["red", "blue"]
    assert legend_of(ss.pl.phenotypes(table)) == {"A": "#ff0000", "B": "#0000ff"}
    assert legend_of(ss.pl.phenotypes(table, cluster_key="other")) == {"A": "#ff0000", "B": "#0000ff"}


@pytest.mark.parametrize("n_types", [1, 30])
def test_one_type_or_many(n_types):
    table = table_of({"a": scattered(np.random.default_rng(0), {f"type {index}": 3 for index in range(n_types)})})
    assert len(set(legend_of(ss.pl.phenotypes(table)).values())) == n_types
    for ax in (ss.pl.composition(table), ss.pl.enrichment(table), ss.pl.distances(table, to="type 0")):
        ax.figure.draw_without_rendering()


def test_distance_curves_show_the_tests_own_numbers():
    rng = np.random.default_rng(0)
    table = table_of({key: scattered(rng, {"A": 90, "B": 60, "T": 20}) for key in "ab"})
    pooled = ss.tl.compare_distances(table, ["A", "B"], "T", max_distance=60).loc["pooled"]
    density, mean, *_ = ss.pl.distances(table, ["A", "B"], to="T", max_distance=60).lines
    assert mean.get_xdata()[0] == pytest.approx(pooled["mean_first"])
    assert density.get_ydata().mean() * 60 == pytest.approx(pooled["within_first"])
    assert density.get_ydata()[0] < 0.05 * density.get_ydata().max()


def test_heat_maps_put_each_value_under_its_names():
    sdata = study()
    frame = ss.tl.neighborhood_enrichment(sdata)
    ax = ss.pl.enrichment(frame, "slide2")
    row, column = ([own.get_text() for own in names] for names in (ax.get_yticklabels(), ax.get_xticklabels()))
    expected = frame.set_index(["image", "type", "neighbor"])["zscore"]["slide2", "T cell", FIBROBLAST]
    assert ax.images[0].get_array()[row.index("T cell"), column.index(FIBROBLAST)] == expected


@pytest.mark.parametrize(
    ("name", "message"),
    [
        *(("phenotypes", "ss.tl.classify"), ("gallery", "set_references"), ("training", "ss.tl.embed")),
        *(("gates", "ss.tl.gate"), ("cluster_markers", "ss.tl.cluster"), ("shifts", "ss.im.register")),
        ("confusion", "ss.tl.evaluate"),
    ],
)
def test_a_missing_step_is_named_and_leaves_no_empty_figure(name, message):
    sdata = ss.datasets.tissue(1, size=48)
    ss.im.quantify(sdata)
    with pytest.raises((KeyError, TypeError, ValueError), match=message):
        getattr(ss.pl, name)(sdata)
    assert not pyplot.get_fignums()


def test_numbered_images_and_missing_groups_are_named():
    table = table_of({number: scattered(np.random.default_rng(0), {"A": 5}) for number in (1, 2)})
    table.obs["arm"] = np.where(np.arange(10) < 5, "a", None)
    assert ss.pl.phenotypes(table, 2).get_title("left") == "2"
    assert [text.get_text() for text in ss.pl.composition(table, "arm").get_yticklabels()] == ["a", "(no value)"]


def test_reordering_the_categories_changes_no_colour():
    table = table_of({"a": ([[0, 0], [1, 1]], "AB")})
    before = legend_of(ss.pl.phenotypes(table))
    table.obs["phenotype"] = table.obs["phenotype"].cat.reorder_categories(["B", "A"])
    assert legend_of(ss.pl.phenotypes(table)) == before


@pytest.mark.parametrize("key", ["image", "patient"])
def test_colouring_by_image_leaves_the_types_their_colours(key):
    table = table_of({f"slide{index}": ([[0, 0], [1, 1]], "AB") for index in range(9)})
    table.obs["patient"] = pd.Categorical("of " + table.obs["image"].astype(str))
    table.obsm["X_umap"] = table.obsm["spatial"]
    expected = legend_of(ss.pl.embedding(table.copy()))
    images = legend_of(ss.pl.embedding(table, cluster_key=key))
    assert len(set(images.values())) == 9
    assert legend_of(ss.pl.embedding(table)) == expected
    assert legend_of(ss.pl.embedding(table[6:].copy(), cluster_key=key)).items() <= images.items()


def test_excluded_cells_do_not_take_a_clusters_colour():
    table = table_of({"a": ([[0, 0], [1, 1], [2, 2]], ["1", "2", "Excluded"])})
    assert len(set(legend_of(ss.pl.phenotypes(table)).values())) == 3


def test_the_budget_curve_ends_in_one_point_and_each_has_a_tick():
    curve = pd.DataFrame({"n_references": [6, 12, 30, 170, 180, 186], "weighted_f1": 0.8, "macro_f1": 0.7})
    ax = ss.pl.label_budget(SimpleNamespace(confusion=None, curve=curve))
    assert list(ax.lines[0].get_xdata()) == list(ax.get_xticks()) == [6, 12, 30, 186]


@pytest.mark.parametrize(("low", "high", "unit"), [(13, 6130, 500), (0.013, 0.77, 0.1), (1003, 1117, 10)])
def test_gates_have_round_ticks(low, high, unit):
    table = AnnData(np.linspace(low, high, 200)[:, None], var=pd.DataFrame(index=["CD3"]))
    ss.tl.gate(table, {"T cell": "CD3+"}, thresholds={"CD3": (low + high) / 2})
    ticks = ss.pl.gates(table)[0].get_xticks()
    assert 2 <= len(ticks) <= 5 and low <= ticks.min() and ticks.max() <= high
    np.testing.assert_allclose(ticks / unit, np.round(ticks / unit))


@pytest.mark.parametrize("plot", [ss.pl.cluster_markers, ss.pl.cell_markers])
def test_a_nuclear_stain_is_shown_once(plot):
    markers = ["DAPI", "CD3", "DAPI_cycle2", "CD4", "CD3_cycle2", "DNA1", "DNA2"]
    obs = pd.DataFrame({"kind": ["A", "B"]}, ["a", "b"])
    ax = plot(
        AnnData(np.array([[1.0, 0, 0, 1, 0, 1, 0], [0, 1, 1, 0, 1, 0, 1]]), obs, pd.DataFrame(index=markers)), "kind"
    )
    assert [text.get_text() for text in ax.get_xticklabels()] == ["DAPI", "CD3", "CD4", "CD3_cycle2", "DNA1"]
    assert list(ax.images[0].get_array()[0] > 0) == [True, False, True, False, True]


def test_outlines_have_no_markers_colour():
    sdata = study()
    ax = ss.pl.segmentation(sdata, channels=list(sdata["sandi"].var_names[:7]))
    outline = ax.images[1].get_array()[0, 0, :3]
    assert min(np.abs(to_rgb(color) - outline).max() for color in legend_of(ax).values()) > 0.4
