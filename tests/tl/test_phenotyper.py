import numpy as np
import pytest
from slides import agreement, state
from spatialdata.models import Image2DModel, Image3DModel

import sandi_sc as ss
from sandi_sc._nn.weights import save_weights


@pytest.fixture
def path(classified, tmp_path):
    ss.Phenotyper.from_sdata(classified).save(tmp_path / "panel.sandi")
    return tmp_path / "panel.sandi"


def with_image(sdata, image):
    sdata["slide1"] = image
    ss.im.quantify(sdata)
    return sdata


def test_a_loaded_model_repeats_its_own_calls(classified, path):
    before = classified["sandi"].copy()
    ss.Phenotyper.load(path).predict(classified)
    np.testing.assert_allclose(classified["sandi"].obsm["phenotype_proba"], before.obsm["phenotype_proba"], atol=1e-4)


@pytest.mark.parametrize(("pixel_size", "exposure"), [(0.5, 1), (0.8, 1), (0.5, 1 / 16), (0.5, 6)])
def test_new_slides_at_any_scale_exposure_and_channel_order(path, pixel_size, exposure):
    sdata = ss.datasets.tissue(1, size=384, pixel_size=pixel_size, abundance={"B cell": 0}, rng=21)
    image = sdata["slide1"][::-1]
    ss.Phenotyper.load(path).predict(with_image(sdata, image.copy(data=image.data * np.float32(exposure))))
    assert agreement(sdata["sandi"]) > 0.92
    assert (sdata["sandi"].obs["phenotype"] == "B cell").mean() < 0.005


def test_a_missing_channel_is_named(path):
    sdata = ss.datasets.tissue(1, size=128)
    before = state(with_image(sdata, sdata["slide1"].drop_sel(c=["CD8", "SMA"])))
    with pytest.raises(ValueError, match="lacks the channels 'CD8', 'SMA'"):
        ss.Phenotyper.load(path).predict(sdata)
    assert state(sdata) == before


@pytest.mark.parametrize("dims", ["cyx", "czyx"])
def test_an_unrelated_image_without_cells_is_no_obstacle(path, dims):
    sdata = ss.datasets.tissue(1, size=160)
    ss.im.quantify(sdata)
    model = Image2DModel if dims == "cyx" else Image3DModel
    sdata["h_and_e"] = model.parse(np.zeros((3, 2, 8, 8)[-len(dims) :]), dims=tuple(dims))
    ss.Phenotyper.load(path).predict(sdata)
    assert agreement(sdata["sandi"]) > 0.85


def test_damaged_foreign_and_newer_files(path):
    whole = path.read_bytes()
    for content in (whole[: len(whole) // 2], whole[:-1] + bytes([whole[-1] ^ 1]), b"\x80\x04cos\nsystem\n."):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged"):
            ss.Phenotyper.load(path)
    save_weights(path, {}, {}, kind="phenotyper", version=99)
    with pytest.raises(ValueError, match="Upgrade"):
        ss.Phenotyper.load(path)


def test_there_is_no_model_before_classify(embedded):
    with pytest.raises(ValueError, match="ss.tl.classify"):
        ss.Phenotyper.from_sdata(embedded)


def test_slides_predicted_one_by_one_equal_all_at_once(path):
    together, in_turn = (ss.datasets.tissue(2, size=160, rng=3) for _ in range(2))
    for sdata in (together, in_turn):
        ss.im.quantify(sdata)
    model = ss.Phenotyper.load(path)
    model.predict(together)
    for image in in_turn.images:
        model.predict(in_turn, image_key=image)
    np.testing.assert_allclose(
        in_turn["sandi"].obsm["phenotype_proba"], together["sandi"].obsm["phenotype_proba"], atol=1e-4
    )


def test_a_corrected_pixel_size_leaves_no_model_at_the_old_scale(classified):
    with pytest.warns(ss.SandiWarning, match="'embed', 'classify' were dropped"):
        ss.io.set_pixel_size(classified, 1.0)
    assert "X_sandi" not in classified["sandi"].obsm
