import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from sandi_sc._phenotyping.patches import Cutter

PLANES = np.random.default_rng(0).random((2, 20, 33)).astype(np.float32)
PADDED = np.pad(PLANES, ((0, 0), (40, 40), (40, 40)), "reflect")


@given(st.integers(0, 19), st.integers(0, 32))
def test_patches_are_mirrored_at_the_edge(y, x):
    patch = Cutter(PLANES, 28, 28)(np.array([[y + 0.5, x + 0.5]]))[0]
    np.testing.assert_array_equal(patch.transpose(2, 0, 1), PADDED[:, y + 26 : y + 54, x + 26 : x + 54])


@given(st.integers(0, 19), st.integers(0, 32))
def test_shrinking_takes_means(y, x):
    patch = Cutter(PLANES, 24, 8)(np.array([[y, x]]))[0]
    expected = PADDED[:, y + 28 : y + 52, x + 28 : x + 52].reshape(2, 8, 3, 8, 3).mean(axis=(2, 4))
    np.testing.assert_allclose(patch.transpose(2, 0, 1), expected, rtol=1e-5)


@given(st.floats(0, 20), st.floats(0, 33), st.floats(2, 11.9))
def test_enlarging_is_bilinear(y, x, span):
    offsets = (np.arange(12) - 5.5) * span / 12 - 0.5
    expected = ndimage.map_coordinates(
        PLANES[0], np.meshgrid(y + offsets, x + offsets, indexing="ij"), order=1, mode="mirror"
    )
    np.testing.assert_allclose(Cutter(PLANES, span, 12)(np.array([[y, x]]))[0, ..., 0], expected, atol=1e-5)
