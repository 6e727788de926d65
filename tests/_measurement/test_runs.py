import numpy as np
import shapely
from hypothesis import given
from hypothesis import strategies as st

from sandi_sc._measurement.runs import polygon_runs


@given(st.integers(0, 10**6))
def test_a_polygon_holds_the_pixels_that_shapely_says(seed):
    rng = np.random.default_rng(seed)
    blobs = shapely.buffer(shapely.points(rng.uniform(-3, 33, (6, 2))), rng.uniform(2, 9, 6), quad_segs=2)
    polygon = shapely.union_all(blobs[:4]).difference(shapely.union_all(blobs[4:]))
    y, x = np.indices((25, 30)) + 0.5
    expected = shapely.contains_xy(polygon, x + 1, y + 2)
    found = np.zeros((25, 30), int)
    for _, row, start, stop in polygon_runs(np.array([polygon]), np.array([[9.0, 9.0]]), (2, 1), (25, 30)):
        found[row, start:stop] += 1
    assert np.array_equal(found, expected) if expected.any() else found.sum() == 1
