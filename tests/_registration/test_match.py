import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from raw_cycles import displaced, photographed, scene
from scipy import ndimage

from sandi_sc._registration import pixels
from sandi_sc._registration.match import match
from sandi_sc._registration.motion import Motion
from sandi_sc._registration.overview import Overview, overview_factor

SHAPE = (192, 256)
TISSUE = scene(0, SHAPE)


def matched(fixed, moving, wrap=np.asarray):
    factor = overview_factor(fixed.shape)
    return match(
        *(Overview(wrap(photographed(own, seed)[None]), ["DAPI"], factor) for seed, own in enumerate((fixed, moving)))
    )


def dust():
    specks = np.zeros(SHAPE)
    specks[tuple(np.random.default_rng(1).integers(10, 180, (2, 14)))] = 1
    return 20_000 * ndimage.binary_dilation(specks, iterations=5)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.floats(-48, 48), st.floats(-64, 64), st.floats(-2, 2))
def test_shifts_to_a_quarter_and_turns_to_two_degrees(dy, dx, angle):
    found = matched(TISSUE, displaced(TISSUE, dy, dx, angle))
    assert not found.problem and found.motion.distance(Motion(SHAPE, dy, dx, angle)) < 0.15


def test_smooth_images_give_no_false_zero_shift():
    smooth = ndimage.gaussian_filter(TISSUE, 4) + 3000 * np.linspace(0, 1, SHAPE[1])
    found = matched(smooth[20:, 20:], smooth[11:-9, 14:-6])
    assert not found.problem and found.motion.distance(Motion((172, 236), -9, -6)) < 0.5


def test_dust_on_the_camera_is_not_matched():
    found = matched(TISSUE + dust(), displaced(TISSUE, 17.3, -8.6) + dust())
    assert not found.problem and found.motion.distance(Motion(SHAPE, 17.3, -8.6)) < 0.3


@pytest.mark.parametrize("specks", [0, 1])
@pytest.mark.parametrize("seed", range(1, 5))
def test_unrelated_images_fail(seed, specks):
    assert matched(TISSUE + specks * dust(), scene(seed, SHAPE) + specks * dust()).problem


def test_blank_images_fail():
    blank = Overview(np.zeros((1, 64, 64), np.uint8), ["a"], 1)
    assert match(blank, blank).problem and matched(TISSUE, 0 * TISSUE).problem


def test_a_shift_beyond_the_search_says_so():
    assert "search limits" in matched(TISSUE, displaced(TISSUE, 0, 190)).problem


def test_stretched_tissue_is_not_passed_off_as_aligned():
    assert matched(TISSUE, ndimage.zoom(TISSUE, 1.04, order=1)[: SHAPE[0], : SHAPE[1]]).problem


def test_a_slide_read_in_pieces_gives_the_same_motion(monkeypatch):
    tissue = scene(3, (600, 700), 700)
    held = matched(tissue, displaced(tissue, 31.4, -20.7, 0.8))
    monkeypatch.setattr(pixels, "_HELD_BYTES", 0)
    lazy = matched(tissue, displaced(tissue, 31.4, -20.7, 0.8), lambda own: da.from_array(own, chunks=256))
    assert lazy == held and held.motion.distance(Motion((600, 700), 31.4, -20.7, 0.8)) < 0.1
