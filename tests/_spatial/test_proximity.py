from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from sandi_sc._spatial.proximity import Sightings, permutation_p, share_within


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(0, 1000))
def test_curves_are_scipys_kaplan_meier_ties_included(seed):
    rng = np.random.default_rng(seed)
    distance, clearance = rng.integers(1, 30, (2, 80)).astype(float)
    group = rng.integers(-1, 2, 80)
    distance[:2], clearance[:2], group[:2] = 99, 99, (0, 1)
    image, grid = Sightings.of(distance, clearance, group, 25), np.arange(26.0)

    for index, share in enumerate(share_within([image], grid)):
        own = group == index
        censored = stats.CensoredData.right_censored(np.minimum(distance, clearance)[own], (distance > clearance)[own])
        survival = stats.ecdf(censored).sf.evaluate(grid)
        np.testing.assert_allclose(1 - share, survival, atol=1e-12)
        np.testing.assert_allclose(image.summary()[index::2], [survival[:-1].sum(), 1 - survival[-1]])


def test_shuffles_follow_the_exact_distribution_which_is_centred_on_zero():
    rng = np.random.default_rng(0)
    distance, clearance = rng.uniform(1, 60, 14), rng.uniform(10, 90, 14)
    differences = []
    for first in combinations(range(10), 3):
        group = np.where(np.arange(14) < 10, ~np.isin(np.arange(14), first), -1)
        image = Sightings.of(distance, clearance, group, 250)
        differences.append(image.summary()[0] - image.summary()[1])
    exact = 2 * min(np.mean(np.less_equal(differences, differences[-1])), np.mean(differences >= differences[-1]))

    assert np.mean(differences) == pytest.approx(0, abs=1e-9)
    assert image.shuffled_differences(20_000, rng).std() == pytest.approx(np.std(differences), rel=0.03)
    assert permutation_p([image], 20_000, rng) == pytest.approx(min(exact, 1), abs=0.02)
