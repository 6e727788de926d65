import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from outlines import discs, same_cells
from scipy import ndimage

from sandi_sc._segmentation import network
from sandi_sc._segmentation.decoding import decode, resize_labels


def perfect_output(labels):
    """Say what a flawless network would, with even ids positive."""
    centres = np.array([(0, 0), *ndimage.center_of_mass(labels > 0, labels, range(1, labels.max() + 1))])
    maps = np.zeros((network.OUTPUT_PLANES, *labels.shape), np.float32)
    maps[network.BACKGROUND] = np.where(labels > 0, -5, 5)
    offsets = centres[labels].transpose(2, 0, 1) - np.indices(labels.shape)
    maps[[network.ROW_OFFSET, network.COLUMN_OFFSET]] = offsets / network.OFFSET_UNIT
    maps[network.POSITIVE] = np.where(labels % 2, -1, 1)
    return maps.reshape(len(maps), len(labels) // 2, 2, -1, 2).transpose(1, 3, 0, 2, 4).copy()


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.integers(9, 30), st.floats(1, 1.5))
def test_a_perfect_output_gives_back_the_cells(seed, diameter, spacing):
    truth = discs((100, 120), diameter, spacing, seed)
    output, everywhere = perfect_output(truth), np.ones(truth.shape, bool)
    assert same_cells(decode(output, everywhere, False), truth)
    assert same_cells(decode(output, everywhere, True), truth * (truth % 2 == 0))


def test_holes_are_filled_unless_they_were_not_imaged():
    truth = discs((60, 60), 20)
    inside = np.ones(truth.shape, bool)
    holed = truth.copy()
    holed[28:31, 28:31] = 0
    assert np.array_equal(decode(perfect_output(holed), inside, False), truth)
    assert np.array_equal(decode(perfect_output(truth), holed == truth, False), holed)


def test_resized_labels_keep_their_place_and_share_of_the_area():
    small = discs((64, 96))
    large = resize_labels(small, 5, 2, 160, 240)
    ids = range(1, small.max() + 1)
    centres = [np.add(ndimage.center_of_mass(labels > 0, labels, ids), 0.5) for labels in (small, large)]
    np.testing.assert_allclose(centres[1], 2.5 * centres[0], atol=0.3)
    np.testing.assert_allclose(np.bincount(large.ravel()), 2.5**2 * np.bincount(small.ravel()), rtol=0.04)
