import os
from pathlib import Path

import numpy as np
import pytest
import tifffile
from outlines import f1, one_image

import sandi_sc as ss
from sandi_sc._nn.weights import save_weights
from sandi_sc._segmentation.segmenter import SHIPPED_WEIGHTS, Segmenter

ROOT = Path(__file__).parents[2]
DATA = Path(os.environ.get("SANDI_SC_DATA", ROOT.parent / "shared" / "data"))


def test_the_shipped_weights_are_small():
    assert SHIPPED_WEIGHTS.stat().st_size < 5e6


def test_other_files_are_refused(tmp_path):
    (tmp_path / "cut").write_bytes(SHIPPED_WEIGHTS.read_bytes()[:-100])
    with pytest.raises(ValueError, match="damaged"):
        Segmenter.load(tmp_path / "cut")
    save_weights(tmp_path / "other", {"weight": np.zeros(3)}, {}, kind="segmenter", version=1)
    with pytest.raises(ValueError, match="another network"):
        Segmenter.load(tmp_path / "other")


@pytest.mark.skipif(not (DATA / "segmentation").is_dir(), reason="needs the annotated images; set SANDI_SC_DATA")
def test_an_unseen_codex_tile_agrees_with_its_expert():
    folder, window = DATA / "segmentation" / "codex_expert", np.s_[..., :400, :400]
    pixels, truth = (tifffile.imread(folder / part / "R001_X004_Y003.tif")[window] for part in ("images", "masks"))
    sdata = one_image(pixels, ["nucleus", "membrane", "cytoplasm"])
    ss.im.segment(sdata, membrane="membrane")
    assert f1(truth, sdata.labels["a_cells"].to_numpy()) > 0.5
