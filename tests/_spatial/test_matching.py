import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from sandi_sc._spatial.matching import pair_cells


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.integers(1, 30), st.integers(1, 30), st.floats(0.01, 1), st.integers(0, 1000))
def test_pairs_equal_taking_the_closest_left_each_time(n_ours, n_theirs, limit, seed):
    ours, theirs = np.split(np.random.default_rng(seed).random((n_ours + n_theirs, 2)), [n_ours])
    distances, expected = cdist(theirs, ours), np.full(n_theirs, -1)
    while distances.min() <= limit:
        their, our = np.unravel_index(distances.argmin(), distances.shape)
        expected[their] = our
        distances[their] = distances[:, our] = np.inf

    np.testing.assert_array_equal(pair_cells(ours, theirs, limit), expected)
