import numpy as np
import pytest

import sandi_sc as ss


def test_registration_finds_the_simulated_motions(tmp_path):
    truth = ss.datasets.cycles(tmp_path / "raw", 1, size=160, rng=3)
    sdata = ss.io.read_cycles(truth.folder, truth.panel)
    shifts = ss.im.register(sdata)
    np.testing.assert_allclose(shifts[list(truth.shifts)[1:]], truth.shifts.iloc[:, 1:], atol=0.1)
    assert list(shifts["quench"]) == ["", "ok", "ok", "ok"]
    under = truth.labels["Bx001_fov1"][truth.cells["y"].astype(int), truth.cells["x"].astype(int)]
    assert (under == truth.cells["cell_id"]).mean() > 0.98


def test_files_are_never_overwritten(tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(FileExistsError):
        ss.datasets.cycles(tmp_path)
