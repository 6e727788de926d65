"""A CUDA device gives what the processor gives."""

import numpy as np
import pytest
import torch
from slides import agreement, copy_of, some_references

import sandi_sc as ss

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA device.")
RECIPES = {"default": None, "paper": 10}


def cells(sdata, device, **options):
    sdata = copy_of(sdata)
    ss.im.segment(sdata, device=device, **options)
    return sdata["slide1_cells"].to_numpy()


def object_f1(first, second):
    (own, other), common = np.unique([first.ravel(), second.ravel()], axis=1, return_counts=True)
    either = np.bincount(first.ravel())[own] + np.bincount(second.ravel())[other] - common
    matched = np.count_nonzero((own > 0) & (other > 0) & (2 * common > either))
    return 2 * matched / sum(len(np.unique(labels[labels > 0])) for labels in (first, second))


def phenotyped(sdata, recipe, device):
    sdata = copy_of(sdata)
    ss.tl.embed(sdata, recipe, epochs=RECIPES[recipe], device=device)
    ss.tl.set_references(sdata, some_references(sdata["sandi"], 10))
    ss.tl.classify(sdata)
    return sdata


@pytest.fixture(scope="module")
def slide():
    return ss.datasets.tissue(1, size=1200, rng=3)


@pytest.fixture(scope="module")
def measured():
    sdata = ss.datasets.tissue(2, rng=4)
    ss.im.quantify(sdata)
    return sdata


@pytest.fixture(scope="module", params=list(RECIPES))
def recipe(request):
    return request.param


@pytest.fixture(scope="module")
def on_cuda(measured, recipe):
    return phenotyped(measured, recipe, "cuda")


@pytest.mark.parametrize(
    "options", [{}, {"membrane": ["CD45", "PanCK"]}, {"membrane": "CD45", "positive_only": True}, {"diameter": 9}]
)
def test_segment_finds_the_same_cells_every_time(slide, options):
    found = cells(slide, "cuda", **options)
    assert object_f1(found, cells(slide, "cpu", **options)) > 0.99
    np.testing.assert_array_equal(found, cells(slide, "cuda", **options))


def test_brightfield_gives_the_same_cells():
    sdata = ss.datasets.tissue(1, modality="ihc", rng=3)
    assert object_f1(cells(sdata, "cuda"), cells(sdata, "cpu")) > 0.98


def test_the_gpu_is_used_by_default(slide):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.max_memory_allocated()
    ss.im.segment(copy_of(slide))
    assert torch.cuda.max_memory_allocated() > before


def test_a_trained_segmenter_repeats_and_serves_on_the_processor(slide, tmp_path):
    # The masks are of whole cells, so outlining them from the nuclear stain alone has to be learnt.
    first, again, on_cpu = (ss.im.train_segmenter(slide, steps=100, device=own) for own in ("cuda", "cuda", "cpu"))
    torch.testing.assert_close(first.network.state_dict(), again.network.state_dict(), rtol=0, atol=0)
    first.save(tmp_path / "cells.safetensors")
    found, truth = cells(slide, "cpu", model=tmp_path / "cells.safetensors"), slide["slide1_cells"].to_numpy()
    assert object_f1(found, cells(slide, "cpu", model=on_cpu)) > 0.98
    assert object_f1(found, truth) > object_f1(cells(slide, "cpu"), truth)


def test_the_same_seed_gives_the_same_embedding(measured, recipe, on_cuda):
    state = torch.cuda.get_rng_state()
    again = phenotyped(measured, recipe, "cuda")
    np.testing.assert_array_equal(again["sandi"].obsm["X_sandi"], on_cuda["sandi"].obsm["X_sandi"])
    assert torch.equal(state, torch.cuda.get_rng_state())


def test_an_embedding_names_cells_as_well_as_the_processors(measured, recipe, on_cuda):
    assert agreement(on_cuda["sandi"]) > agreement(phenotyped(measured, recipe, "cpu")["sandi"]) - 0.05


@pytest.mark.parametrize("device", ["cuda", "cpu"])
def test_a_saved_phenotyper_serves_on_either_device(measured, on_cuda, device, tmp_path):
    path, expected = tmp_path / "panel.safetensors", on_cuda["sandi"]
    ss.Phenotyper.from_sdata(on_cuda).save(path)
    embedded, predicted = copy_of(measured), copy_of(measured)
    ss.tl.embed(embedded, encoder=path, device=device)
    ss.Phenotyper.load(path).predict(predicted, device=device)
    features = expected.obsm["X_sandi"]
    np.testing.assert_allclose(embedded["sandi"].obsm["X_sandi"], features, atol=0.01 * np.abs(features).max())
    same = predicted["sandi"].obs["phenotype"].astype(str) == expected.obs["phenotype"].astype(str)
    assert same.mean() > 0.98
