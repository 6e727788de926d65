import dask.array as da
import numpy as np
import pytest
from scipy import ndimage

from sandi_sc._registration.motion import Motion
from sandi_sc._registration.warp import overlap, warp


@pytest.mark.parametrize(("dy", "dx", "angle"), [(0, 0, 0), (7.25, -3.5, 0), (-40.6, 12.1, 1.7), (1050, 0, 0)])
def test_tiles_agree_with_scipy_on_the_whole_image(dy, dx, angle):
    plane = np.random.default_rng(0).random((1100, 130), np.float32)
    motion = Motion(plane.shape, dy, dx, angle)
    sources = np.moveaxis(motion.undo(np.moveaxis(np.indices(plane.shape), 0, -1)), -1, 0)
    covered = ((sources >= -0.5) & (sources <= np.reshape(plane.shape, (2, 1, 1)) - 0.5)).all(axis=0)
    expected = ndimage.map_coordinates(plane, sources, order=1, mode="nearest") * covered
    np.testing.assert_allclose(warp(da.from_array(plane, chunks=100), motion, plane.shape), expected, atol=1e-5)
    np.testing.assert_array_equal(overlap([motion], plane.shape), covered)
