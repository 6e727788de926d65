import numpy as np
import pytest
from scipy.special import softmax

from sandi_sc._phenotyping.contrastive import rings
from sandi_sc._phenotyping.descriptors import colour_shares, sharpness, texture


@pytest.mark.parametrize("spread", [0.1, 3, 300])
def test_colour_shares_are_ring_means_of_a_softmax(spread):
    rng = np.random.default_rng(0)
    patches, palette = rng.normal(size=(5, 24, 24, 3)), spread * rng.normal(size=(4, 24))
    shares = softmax(np.sqrt(patches.clip(0)).reshape(5, -1, 3) @ palette[:-1] + palette[-1], axis=2)
    expected = np.sqrt(np.einsum("npk,rp->nkr", shares, rings(24, 12, 4).numpy())).reshape(5, -1)
    np.testing.assert_allclose(colour_shares(np.float32(patches), np.float32(palette)), expected, atol=1e-4)


def test_texture_of_a_slope_and_of_a_cone():
    y, x = np.indices((40, 40), np.float32) - 19.5
    slope, cone = texture(np.stack([0.3 * y + 0.4 * x, np.hypot(y, x)])).reshape(2, 4, 5)
    np.testing.assert_allclose(slope[:3].T, [[np.log(0.501), 0, 1]] * 5, atol=1e-3)
    np.testing.assert_allclose(cone[:3, 1:].T, [[0, 1, 0]] * 4, atol=0.02)
    weights = rings(38, 15, 5).numpy()
    np.testing.assert_allclose(slope[3], np.log(0.5 * np.sqrt(weights @ y[1:-1, 1:-1].ravel() ** 2) + 0.01), atol=1e-3)


@pytest.mark.parametrize("frequency", [0.1, 0.4, 0.9])
def test_sharpness_of_a_wave(frequency):
    wave = np.cos(frequency * np.indices((40, 40), np.float32))
    expected = np.log(np.sin(frequency) ** 2 / np.sin(3 * frequency) ** 2)
    np.testing.assert_allclose(sharpness(wave), expected, atol=1e-3)
