import dask.array as da
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from outlines import discs, same_cells
from scipy import ndimage

from sandi_sc._segmentation.field import Field, survey
from sandi_sc._segmentation.segmentation import segment_with_function, segment_with_network
from sandi_sc._segmentation.segmenter import Segmenter
from sandi_sc._simulation.staining import fluorescence
from sandi_sc._simulation.tissue import simulate_tissue


def as_field(pixels):
    pixels = da.from_array(pixels, chunks=(1, 300, 500))
    return Field.from_sample(pixels, None, survey([(pixels, None)])[0], tuple((index,) for index in range(len(pixels))))


def connected(tile):
    return ndimage.label(tile[0] > 0.5)[0]


@pytest.mark.parametrize(("pixel_size", "shape"), [(0.5, (330, 401)), (1.0, (203, 190)), (0.25, (499, 610))])
def test_tiled_equals_untiled(pixel_size, shape):
    rng = np.random.default_rng(0)
    field = as_field(fluorescence(simulate_tissue(shape, rng, pixel_size=pixel_size), rng)[:2])
    # In bfloat16, rounding may depend on a tile's shape.
    network = Segmenter.load().network.frozen(torch.device("cpu")).float()
    whole, tiled = (segment_with_network([field], network, tile_size=size)[0] for size in (1024, 128))
    assert whole.cells == tiled.cells > 50
    assert np.array_equal(whole.labels, tiled.labels)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(30, 150), st.integers(4, 30))
def test_stitching_neither_cuts_nor_doubles_cells(seed, tile_size, diameter):
    truth = discs((190, 260), diameter, seed=seed)
    (result,) = segment_with_function([as_field((truth > 0)[None])], connected, tile_size=tile_size)
    assert result.cells == truth.max()
    assert same_cells(result.labels.compute(), truth)


def test_ids_do_not_wrap_and_cells_cross_chunks():
    squares = np.tile(np.pad(np.ones((3, 3), np.uint8), (2, 0)), (260, 260))
    (result,) = segment_with_function([as_field(squares[None])], connected)
    assert result.cells == 260**2 > 2**16
    assert np.array_equal(result.labels, ndimage.label(squares)[0])
