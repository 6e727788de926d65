"""Each archive in `released/` holds a store and a phenotyper that this release wrote, of one simulated slide."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import sandi_sc as ss


@pytest.mark.parametrize("release", ["0.1.0"])
def test_they_open_whole_and_give_the_results_that_they_hold(release, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("released") / f"{release}.zip", tmp_path)
    sdata = ss.io.read(tmp_path / "store.zarr")
    stored = sdata["sandi"].copy()
    assert set(sdata.labels) == {"slide1_cells"}
    assert stored.obs["is_reference"].sum() == len(stored.obs[::3])
    for model in (ss.Phenotyper.load(tmp_path / "phenotyper.safetensors"), ss.Phenotyper.from_sdata(stored)):
        again = ss.io.read(tmp_path / "store.zarr")
        with pytest.warns(ss.SandiWarning, match="were dropped"):
            model.predict(again)
        np.testing.assert_allclose(again["sandi"].obsm["X_sandi"], stored.obsm["X_sandi"], atol=1e-3)
        assert list(again["sandi"].obs["phenotype"]) == list(stored.obs["phenotype"])
    ss.io.write(sdata, tmp_path / "store.zarr")
    np.testing.assert_array_equal(ss.io.read(tmp_path / "store.zarr")["sandi"].X, stored.X)
