import numpy as np
import pandas as pd
import pytest
import torch
from anndata import AnnData
from slides import agreement, by_hand, copy_of, some_references, state
from spatialdata.models import TableModel

import sandi_sc as ss


@pytest.fixture(scope="module")
def field():
    sdata = ss.datasets.tissue(1, size=256, rng=4)
    return sdata["slide1"].to_numpy(), sdata["slide1_cells"].to_numpy()


def measured(pixels, labels, **options):
    sdata = by_hand(pixels, labels, **options)
    ss.im.quantify(sdata)
    return sdata


def model_of(sdata):
    ss.tl.set_references(sdata, dict(zip(sdata["sandi"].obs_names, "abab", strict=False)))
    ss.tl.classify(sdata)
    return ss.Phenotyper.from_sdata(sdata)


@pytest.mark.parametrize(("recipe", "n_channels"), [("paper", 12), ("default", 1)])
def test_a_seed_gives_one_result_and_leaves_global_state(field, recipe, n_channels):
    sdata, torch_state, found = measured(field[0][:n_channels], field[1]), torch.get_rng_state(), []
    for seed in (1, 1, 2):
        ss.tl.embed(sdata, recipe, rng=seed, epochs=1)
        found.append(sdata["sandi"].obsm["X_sandi"])
    assert np.isfinite(found).all()
    assert np.array_equal(found[0], found[1]) and not np.allclose(found[0], found[2])
    assert torch.equal(torch_state, torch.get_rng_state())


def test_pixels_are_measured_again_only_if_they_or_the_table_have_changed(field, monkeypatch):
    def embedding(sdata):
        ss.tl.embed(sdata, epochs=1)
        return sdata["sandi"].obsm["X_sandi"]

    pixels, labels = field[0][:3], field[1]
    scaled, repainted, moved = (measured(own, labels) for own in (pixels, pixels // 2, pixels))
    scaled["sandi"].X = np.log1p(scaled["sandi"].X)
    (image,), (mask,) = scaled.images, scaled.labels
    repainted[image], moved[mask] = scaled[image], by_hand(pixels, np.roll(labels, 1, 0))[mask]
    with monkeypatch.context() as patch:
        patch.delattr("sandi_sc.tl._cohort.measure")
        expected = embedding(measured(pixels, labels))
    np.testing.assert_array_equal(embedding(scaled), expected)
    np.testing.assert_array_equal(embedding(repainted), expected)
    with pytest.raises(ValueError, match="have changed since the table was made"):
        embedding(moved)


@pytest.mark.parametrize("cap", ["recipe_default._TRAINING_CELLS", "recipe_paper._MOST_TRAINING_CELLS"])
def test_the_record_counts_the_cells_that_were_trained_on(field, cap, monkeypatch):
    monkeypatch.setattr(f"sandi_sc._phenotyping.{cap}", 40)
    sdata = measured(field[0][:3], field[1])
    ss.tl.embed(sdata, "paper" if "paper" in cap else "default", epochs=1)
    assert sdata["sandi"].uns["sandi"]["embed"]["parameters"]["training_cells"] == 40 < sdata["sandi"].n_obs


def test_the_papers_recipe_learns_from_brightfield_points():
    sdata = ss.datasets.tissue(1, size=448, modality="ihc", pixel_size=0.44, masks=False)
    ss.im.quantify(sdata)
    ss.tl.embed(sdata, recipe="paper", epochs=5)
    table = sdata["sandi"]
    losses = table.uns["sandi"]["embed"]["history"]
    assert table.obsm["X_sandi"].shape[1] == 9 * 32
    assert len(losses["validation"]) == 5 and losses["training"][-1] < losses["training"][0]
    ss.tl.set_references(sdata, some_references(table, 10))
    ss.tl.classify(sdata, recipe="paper")
    assert agreement(table) > 0.7


@pytest.mark.parametrize("recipe", ["paper", "default"])
def test_tiles_pyramids_and_row_order_change_nothing(field, recipe):
    pixels, labels = field
    whole = measured(np.pad(pixels, ((0, 0), (30, 30), (30, 30)), "reflect"), np.pad(labels, 30))
    ss.tl.embed(whole, recipe, epochs=1)
    padding = ((400, 30), (420, 30))
    moved = measured(
        np.pad(pixels, ((0, 0), *padding), "reflect"), np.pad(labels, padding), pyramid=True, chunks=(5, 300, 500)
    )
    moved["sandi"] = moved["sandi"][::-1]
    ss.tl.embed(moved, encoder=model_of(whole))
    np.testing.assert_allclose(moved["sandi"].obsm["X_sandi"][::-1], whole["sandi"].obsm["X_sandi"], atol=0.03)


def test_a_table_made_elsewhere_only_gains_fields(field):
    sdata, ids = by_hand(*field), np.arange(int(field[1].max()), 20, -1)
    obs = pd.DataFrame(
        {"layer": pd.Categorical(["outlines"] * len(ids)), "cell": ids, "phenotype": "theirs"}, [f"c{n}" for n in ids]
    )
    sdata["table"] = TableModel.parse(
        AnnData(np.ones((len(ids), 3)), obs), region="outlines", region_key="layer", instance_key="cell"
    )
    ours = measured(*field)
    ours["sandi"] = ours["sandi"][ids - 1].copy()
    for own in (sdata, ours):
        ss.tl.embed(own, epochs=1)
    np.testing.assert_allclose(sdata["table"].obsm["X_sandi"], ours["sandi"].obsm["X_sandi"], atol=1e-5)
    ss.tl.set_references(sdata, {"c21": "a", "c22": "b"})
    with pytest.raises(ValueError, match="will not replace"):
        ss.tl.classify(sdata)
    ss.tl.classify(sdata, key_added="ours")
    assert set(sdata["table"].obs["phenotype"]) == {"theirs"} and set(sdata["table"].obs["ours"]) == {"a", "b"}


def test_nan_markers(field):
    pixels, labels = field[0].astype(np.float32), field[1]
    pixels[0, ::7, ::7], pixels[1], pixels[2, labels == 9] = np.nan, np.nan, np.nan
    with pytest.warns(ss.SandiWarning) as caught:
        sdata = measured(pixels, labels)
        ss.tl.embed(sdata, epochs=1)
    assert "'1' are NaN in every cell" in str(caught[1].message)
    assert len(model_of(sdata).channels) == 11
    assert list(sdata["sandi"].obs.query("phenotype == 'Unassigned'").index) == ["scan_9"]


def test_a_marker_that_no_cell_has_stays_quiet(field):
    noise = np.random.default_rng(0).normal(100, 10, (1, 256, 256)).astype(np.uint16)
    sdata = measured(np.concatenate([field[0], noise]), field[1])
    ss.tl.embed(sdata, epochs=1)
    spreads = sdata["sandi"].obsm["X_sandi"][:, :13].std(axis=0)
    assert spreads[-1] < 0.2 * np.median(spreads)


def test_batch_key_undoes_staining_by_marker(classified):
    other = ss.datasets.tissue(1, size=448, rng=12)
    gains = np.float32([1, 2.2, 0.45, 2.2, 0.45, 0.45, 2.2, 1, 1, 2.2, 0.45, 1])[:, None, None]
    stained = copy_of(other)
    stained["slide1"] = other["slide1"].copy(data=other["slide1"].data * gains)
    gaps = []
    for batch_key in (None, "image"):
        pair = [copy_of(own) for own in (other, stained)]
        for sdata in pair:
            ss.im.quantify(sdata)
            ss.tl.embed(sdata, encoder=ss.Phenotyper.from_sdata(classified), batch_key=batch_key)
        gaps.append(np.abs(pair[0]["sandi"].obsm["X_sandi"] - pair[1]["sandi"].obsm["X_sandi"]).mean())
    assert gaps[1] < 0.4 * gaps[0]


def test_embedding_again_drops_phenotypes_and_keeps_references(classified):
    references = classified["sandi"].obs["reference_label"].copy()
    with pytest.warns(ss.SandiWarning, match="'classify' were dropped"):
        ss.tl.embed(classified, epochs=1, image_key="slide1")
    table = classified["sandi"]
    assert not {"phenotype", "uncertainty", "novelty"} & set(table.obs) and "phenotype_proba" not in table.obsm
    assert table.obs["reference_label"].equals(references)
    np.testing.assert_array_equal(np.isfinite(table.obsm["X_sandi"]).all(axis=1), table.obs["image"] == "slide1")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recipe": "best"}, "'default', 'paper'"),
        ({"train_cells": ["nobody"]}, "not in the table"),
        ({"train_cells": ["slide1_1"]}, "at least 5"),
        ({"train_cells": [True, False]}, "mask of 2 values"),
        ({"channels": ["CD3", "CD99"]}, "lacks the channels 'CD99'"),
        ({"batch_key": "day"}, "not in obs"),
        ({"device": "cuda:7"}, "this machine has only"),
        ({"epochs": 0}, "whole number"),
    ],
)
def test_bad_options_change_nothing(classified, options, message):
    before = state(classified)
    with pytest.raises((ValueError, KeyError), match=message):
        ss.tl.embed(classified, **options)
    assert state(classified) == before
