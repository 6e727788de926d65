import numpy as np
import pytest
from slides import by_hand

import sandi_sc as ss
from sandi_sc._elements.images import get_image


@pytest.mark.parametrize(("dtype", "names"), [(np.uint16, ["Na/K <ATPase>", "γH2AX", "CD4"]), (np.float32, ["DAPI"])])
def test_written_images_read_back_the_same(tmp_path, dtype, names):
    pixels = np.random.default_rng(0).integers(0, 999, (len(names), 1030, 70)).astype(dtype)
    sdata = by_hand(pixels, channels=names)
    ss.io.set_pixel_size(sdata, 0.325)
    ss.io.write_images(sdata, tmp_path)
    image = get_image(ss.io.read_images(tmp_path), "scan")
    assert (image.channels, image.pixel_size, image.pixels.dtype) == (names, pytest.approx(0.325), dtype)
    np.testing.assert_array_equal(image.pixels, pixels)
