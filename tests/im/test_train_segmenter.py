import numpy as np
import pytest
import shapely
import torch
from geopandas import GeoDataFrame
from outlines import discs, f1, glowing, one_image
from scipy import ndimage
from spatialdata.models import ShapesModel
from spatialdata.transformations import Identity

import sandi_sc as ss


def with_masks(pixels, masks):
    sdata = one_image(pixels)
    ss.io.add_masks(sdata, {"a": masks})
    return sdata


def found(pixels, model):
    sdata = one_image(pixels)
    ss.im.segment(sdata, model=model)
    return sdata.labels["a_cells"].to_numpy()


def test_it_learns_outlines_that_the_shipped_weights_do_not_draw(tmp_path):
    training, test = (discs(diameter=20, seed=seed) for seed in (0, 1))
    cores, test_cores = (glowing(ndimage.grey_erosion(labels, 7)) for labels in (training, test))
    assert f1(test, found(test_cores, None)) < 0.2
    segmenter = ss.im.train_segmenter(with_masks(cores, training), steps=40)
    assert f1(test, found(test_cores, segmenter)) > 0.9
    segmenter.save(tmp_path / "own.safetensors")
    assert np.array_equal(found(test_cores, tmp_path / "own.safetensors"), found(test_cores, segmenter))


def test_cells_without_masks_are_not_unlearnt():
    truth = discs()
    sdata = with_masks(glowing(truth), truth * (truth % 6 == 0))
    with pytest.warns(ss.SandiWarning, match="complete=False"):
        ss.im.train_segmenter(sdata, steps=1)
    assert f1(truth, found(glowing(truth), ss.im.train_segmenter(sdata, steps=20, complete=False))) > 0.95


def test_a_seed_repeats_and_nothing_else_changes():
    sdata, start = with_masks(glowing(discs()), discs()), ss.Segmenter.load()
    state, weight = torch.get_rng_state(), start.network.head.weight.clone()
    first, again, other = (
        ss.im.train_segmenter(sdata, steps=2, model=start, rng=seed).network.head.weight for seed in (0, 0, 1)
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)
    assert torch.equal(state, torch.get_rng_state())
    assert torch.equal(weight, start.network.head.weight)


def test_polygons_serve_as_masks():
    truth = discs()
    centres = np.array(ndimage.center_of_mass(truth > 0, truth, range(1, truth.max() + 1)))[:, ::-1] + 0.5
    sdata = one_image(glowing(truth))
    outlines = GeoDataFrame(geometry=shapely.buffer(shapely.points(centres), 8))
    sdata.shapes["drawn"] = ShapesModel.parse(outlines, transformations={"a": Identity()})
    assert ss.im.train_segmenter(sdata, steps=1).training["cells"] == truth.max()


def test_it_learns_only_from_masks_that_people_gave():
    sdata = ss.datasets.tissue(2, size=96)
    ss.im.segment(sdata, image_key="slide1")
    counts = {key: len(np.unique(labels)) - 1 for key, labels in sdata.labels.items()}
    assert ss.im.train_segmenter(sdata, membrane="CD45", steps=1).training["cells"] == counts["slide2_cells"]
    assert ss.im.train_segmenter(sdata, image_key="slide1", steps=1).training["cells"] == counts["slide1_cells"]


def test_bad_input_is_named():
    points_only = ss.datasets.tissue(1, size=64, masks=False)
    with pytest.raises(ValueError, match="no masks to learn from"):
        ss.im.train_segmenter(points_only)
    with pytest.raises(ValueError, match="needs outlines"):
        ss.im.train_segmenter(points_only, image_key="slide1")
    with pytest.raises(ValueError, match="`steps`"):
        ss.im.train_segmenter(points_only, steps=0)
    with pytest.raises(TypeError, match="must be a Segmenter"):
        ss.im.train_segmenter(points_only, model=np.abs)
