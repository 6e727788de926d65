import dask.array as da
import numpy as np

from sandi_sc._segmentation.composite import pure_blue

NUCLEI, KERATIN = (np.random.default_rng(seed).random((200, 200)).clip(0.6) * 250 - 150 for seed in (0, 1))


def test_cyan_is_taken_out_of_blue():
    picture = np.stack([0 * NUCLEI, KERATIN, NUCLEI + KERATIN]).round().astype(np.uint8)
    np.testing.assert_allclose(pure_blue(da.from_array(picture))[0], NUCLEI, atol=1.01)


def test_independent_channels_are_left_alone():
    picture = np.stack([KERATIN[::-1], KERATIN, NUCLEI]).astype(np.float32)
    np.testing.assert_array_equal(pure_blue(da.from_array(picture))[0], picture[2])
