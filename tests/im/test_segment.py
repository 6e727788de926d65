import copy

import numpy as np
import pytest
import spatialdata
from outlines import discs, f1, glowing, one_image, same_cells
from scipy import ndimage
from spatialdata import SpatialData
from spatialdata.models import Image2DModel
from spatialdata.transformations import Translation, get_transformation

import sandi_sc as ss
from sandi_sc._elements.cells import add_labels
from sandi_sc._elements.images import add_image, get_image
from sandi_sc._simulation.staining import MARKERS, brightfield, fluorescence
from sandi_sc._simulation.tissue import CELL_TYPES, simulate_tissue


def cells(sdata, image="a"):
    return sdata.labels[f"{image}_cells"].to_numpy()


def record(sdata, image="a"):
    return sdata.attrs["sandi"]["elements"][f"{image}_cells"]["segmentation"]


def bright_parts(tile):
    return ndimage.label(tile[0] > 0.3)[0]


@pytest.fixture(scope="module")
def tissue():
    return simulate_tissue((256, 256), np.random.default_rng(3))


@pytest.fixture
def stained(tissue):
    return fluorescence(tissue, np.random.default_rng(0)).astype(np.float32)


@pytest.mark.parametrize("diameter", [7, 16, 40, 90])
def test_nuclei_of_any_size_are_found_and_measured(diameter):
    truth = discs((7 * diameter, 9 * diameter + 1), diameter)
    sdata = one_image(glowing(truth))
    ss.im.segment(sdata)
    assert cells(sdata).dtype == np.uint32
    assert f1(truth, cells(sdata)) == 1
    assert record(sdata)["diameter"] == pytest.approx(diameter, rel=0.2)


def test_touching_nuclei_are_separated():
    truth = discs(spacing=0.95)
    sdata = one_image(glowing(truth))
    ss.im.segment(sdata)
    assert f1(truth, cells(sdata)) > 0.95


def test_membranes_give_whole_cells(tissue, stained):
    sdata = one_image(stained, list(MARKERS))
    ss.im.segment(sdata)
    assert f1(tissue.labels * tissue.nuclei, cells(sdata)) > 0.9
    ss.im.segment(sdata, membrane=["cd45", "PanCK", "SMA"])
    assert f1(tissue.labels, cells(sdata)) > 0.9


def test_positive_only_keeps_the_cells_with_the_marker(tissue, stained):
    immune = np.array([False] + ["CD45" in CELL_TYPES[name].expression for name in tissue.types])
    assert 0.2 < immune.mean() < 0.8
    sdata = one_image(stained, list(MARKERS))
    ss.im.segment(sdata, "DAPI", "CD45", positive_only=True)
    assert f1(tissue.labels * immune[tissue.labels], cells(sdata)) > 0.9


def test_a_marker_that_no_cell_carries_gives_no_positive_cells(stained):
    stained[1] = np.random.default_rng(0).poisson(20, stained[1].shape)
    sdata = one_image(stained, list(MARKERS))
    with pytest.warns(ss.SandiWarning, match="No cells"):
        ss.im.segment(sdata, membrane="CD45", positive_only=True)


def test_brightfield_is_recognised(tissue):
    sdata = one_image(brightfield(tissue, np.random.default_rng(0)), list("rgb"))
    ss.im.segment(sdata)
    assert record(sdata)["brightfield"]
    assert np.count_nonzero(cells(sdata)[tuple(tissue.centres.astype(int).T)]) > 0.85 * len(tissue.centres)
    with pytest.raises(ValueError, match="is brightfield"):
        ss.im.segment(sdata, nucleus="b")


@pytest.mark.parametrize("density", [(0.3, 0.6, 0.9), (1.2, 0.3, 0.4), (0.2, 1.2, 0.9), (0.1, 0.2, 1.0)])
def test_chromogen_of_any_colour_needs_no_counterstain(density):
    truth = discs()
    sdata = one_image(240 * np.exp(-np.reshape(density, (3, 1, 1)) * (glowing(truth) - 20) / 150), list("rgb"))
    ss.im.segment(sdata)
    assert f1(truth, cells(sdata)) > 0.95


def test_a_dark_colour_picture_is_read_by_its_blue():
    truth = discs()
    sdata = one_image([glowing(truth * 0), glowing(truth * 0), glowing(truth)], list("rgb"))
    with pytest.warns(ss.SandiWarning, match="blue"):
        ss.im.segment(sdata)
    assert f1(truth, cells(sdata)) == 1


def test_gain_and_offset_do_not_matter():
    pixels = glowing(discs()).round()
    dim, bright = one_image(pixels.astype(np.uint8)), one_image((pixels * 64 + 1000).astype(">u2"))
    for sdata in (dim, bright):
        ss.im.segment(sdata)
    assert np.mean(cells(dim) == cells(bright)) > 0.999


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(100, 10, (300, 300)),
        lambda rng: rng.random((300, 300)),
        lambda rng: rng.poisson(0.05, (300, 300)),
        lambda rng: rng.poisson(np.linspace(100, 300, 300), (300, 300)),
        lambda rng: rng.normal(240, 3, (3, 300, 300)),
        lambda rng: np.zeros((300, 300)),
        lambda rng: np.ones((1, 1)),
    ],
    ids=["gaussian", "uniform", "stray counts", "uneven light", "glass", "black", "one pixel"],
)
def test_an_empty_field_warns_and_gives_no_cells(draw):
    pixels = draw(np.random.default_rng(0))
    sdata = one_image(pixels, list("rgb") if pixels.ndim == 3 else ["DAPI"])
    with pytest.warns(ss.SandiWarning, match="No cells were found in 'a'"):
        ss.im.segment(sdata)
    assert not cells(sdata).any()


def test_a_few_cells_on_much_glass_are_all_that_is_found():
    truth = np.pad(discs((64, 64)), [(0, 1100), (0, 500)])
    sdata = one_image(glowing(truth))
    ss.im.segment(sdata)
    assert f1(truth, cells(sdata)) == 1


@pytest.mark.parametrize("options", [{}, {"diameter": 30}, {"model": bright_parts}])
def test_cells_lie_inside_the_overlap(options):
    sdata = one_image(glowing(discs()))
    overlap = np.tril(np.ones((160, 200), np.uint32), 40)
    add_labels(sdata, [(get_image(sdata, "a"), overlap)], role="overlap")
    ss.im.segment(sdata, **options)
    assert cells(sdata).max() > 10
    assert not cells(sdata)[overlap == 0].any()


def test_pixels_without_values_hold_no_cells():
    truth = discs()
    truth[:, 115:] = 0
    pixels = glowing(discs())
    pixels[:, 115:] = np.nan
    sdata = one_image(pixels)
    ss.im.segment(sdata)
    assert f1(truth, cells(sdata)) == 1


def test_failed_channels_are_left_out():
    truth = discs()
    failed = np.full(truth.shape, np.nan)
    sdata = one_image([failed, glowing(truth), failed], ["DAPI", "DAPI_cycle2", "CD45"])
    with pytest.warns(ss.SandiWarning, match="no values in 'CD45'"):
        ss.im.segment(sdata, membrane="CD45")
    assert f1(truth, cells(sdata)) == 1
    assert (record(sdata)["nucleus"], record(sdata)["membrane"]) == (["DAPI_cycle2"], [])
    for options in ({"nucleus": "DAPI"}, {"membrane": "CD45", "positive_only": True}):
        with pytest.warns(ss.SandiWarning, match="no values|No cells"):
            ss.im.segment(sdata, **options)
        assert not cells(sdata).any()


@pytest.mark.parametrize("scale_factors", [None, [2]])
def test_an_object_made_elsewhere_is_segmented_and_saved(scale_factors, tmp_path):
    truth, moved = discs(), Translation([5, 9], axes=("y", "x"))
    image = Image2DModel.parse(
        np.stack([glowing(truth * 0), glowing(truth)]),
        c_coords=["CD3", "Hoechst 33342 (1)"],
        scale_factors=scale_factors,
        chunks=(1, 50, 70),
        transformations={"stage": moved},
    )
    sdata = SpatialData(images={"a": image})
    ss.im.segment(sdata)
    sdata.write(tmp_path / "store.zarr")
    saved = spatialdata.read_zarr(tmp_path / "store.zarr")
    assert f1(truth, cells(saved)) == 1
    assert get_transformation(saved["a_cells"], "stage") == moved
    assert record(saved) == record(sdata)


def test_segmenting_again_replaces_only_that_image():
    sdata = ss.datasets.tissue(2, size=96)
    ss.im.quantify(sdata)
    other = cells(sdata, "slide2")
    with pytest.warns(ss.SandiWarning, match="dropped"):
        ss.im.segment(sdata, image_key="slide1")
    assert set(sdata.tables["sandi"].obs["image"]) == {"slide2"}
    assert np.array_equal(other, cells(sdata, "slide2"))


def test_any_function_can_be_the_model():
    truth, tiles = discs(), []

    def model(tile):
        tiles.append(tile)
        return bright_parts(tile).astype(np.int64) * 10**12

    sdata = one_image([glowing(truth * 0), glowing(truth)], ["CD45", "DAPI"])
    ss.im.segment(sdata, membrane="CD45", model=model)
    assert [(tile.shape, tile.dtype) for tile in tiles] == [((2, 160, 200), np.float32)]
    assert same_cells(cells(sdata), bright_parts(tiles[0]))
    assert cells(sdata).max() == truth.max()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({}, ValueError, "No channel of image 'b'.*'CD3', 'CD8'"),
        ({"nucleus": "DAPI"}, ValueError, "'b' lacks the channels 'DAPI'"),
        ({"image_key": "c"}, KeyError, "no image 'c'"),
        ({"image_key": "a", "membrane": []}, ValueError, "`membrane` is empty"),
        ({"image_key": "a", "brightfield": True}, ValueError, "red, green and blue"),
        ({"positive_only": True}, ValueError, "name that marker"),
        ({"positive_only": True, "membrane": "CD3", "model": bright_parts}, ValueError, "needs a Segmenter"),
        ({"diameter": 0}, ValueError, "`diameter`"),
        ({"diameter": np.nan}, ValueError, "`diameter`"),
        ({"diameter": "12"}, ValueError, "`diameter`"),
        ({"device": "abacus"}, ValueError, "`device`"),
        ({"model": 3}, TypeError, "`model` must be"),
        ({"model": "absent.safetensors"}, FileNotFoundError, "no file"),
        ({"image_key": "a", "model": lambda tile: tile[0]}, ValueError, "must return integers"),
        ({"image_key": "a", "model": lambda tile: np.ones((3, 3), int)}, ValueError, "returned shape"),
        ({"image_key": "a", "model": lambda tile: (tile, tile)}, TypeError, "returned a tuple"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(options, error, message):
    sdata = one_image(glowing(discs()))
    add_image(sdata, "b", get_image(sdata, "a").pixels[[0, 0]], ["CD3", "CD8"], pixel_size=None)
    attrs = copy.deepcopy(sdata.attrs)
    with pytest.raises(error, match=message):
        ss.im.segment(sdata, **options)
    assert not sdata.labels
    assert sdata.attrs == attrs
