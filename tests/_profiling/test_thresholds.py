import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sandi_sc._profiling.thresholds import find_cut


@settings(max_examples=30, derandomize=True, deadline=None)
@given(st.floats(0.002, 0.88), st.floats(1e-3, 1e4), st.floats(-5, 100))
def test_rare_and_common_positives_are_found_on_any_scale(share, gain, offset):
    rng = np.random.default_rng(0)
    is_positive = rng.random(3000) < share
    values = gain * (offset + np.where(is_positive, rng.lognormal(2.1, 0.35, 3000), rng.lognormal(0, 0.35, 3000)))
    assert ((values > find_cut(values).threshold) == is_positive).mean() > 0.98


@pytest.mark.parametrize("draw", ["normal", "exponential", "uniform"])
def test_a_marker_that_no_cell_expresses_stays_negative(draw):
    values = getattr(np.random.default_rng(0), draw)(size=2000)
    cut = find_cut(values)
    assert not cut.is_split and (values > cut.threshold).mean() < 0.002


@pytest.mark.parametrize("values", [np.zeros(50), np.full(50, np.nan), np.ones(1)])
def test_constant_and_missing_markers_are_negative(values):
    assert not (values > find_cut(values).threshold).any()
