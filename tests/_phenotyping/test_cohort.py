import dask.array as da
import numpy as np

from sandi_sc._phenotyping.cohort import Cohort, Slide


def test_training_cells_of_a_large_slide_come_from_a_few_tiles_that_hold_the_wanted_ones():
    rng = np.random.default_rng(0)
    centres = rng.uniform(0, 8192, (20_000, 2))
    slide = Slide(da.zeros((1, 8192, 8192)), np.arange(len(centres)), 0)
    cohort, tile = Cohort([slide], centres, np.ones(len(centres)), centres), centres // 1024 @ (8, 1)
    wanted = np.flatnonzero(tile < 16)[::3]
    near = cohort.beside(wanted, 5 * 1024**2, 1, rng)
    assert len(chosen := np.unique(tile[near])) == 6
    assert chosen.max() < 16
    np.testing.assert_array_equal(near, np.flatnonzero(np.isin(tile, chosen)))
    assert len(cohort.beside(wanted, 17 * 1024**2, 1, rng)) == len(centres)
