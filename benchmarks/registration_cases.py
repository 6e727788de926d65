"""Pairs of real cycles with a known motion imposed on them, degraded in the ways that spoil registration."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy import ndimage
from skimage import feature, io, transform

from sandi_sc._registration.motion import Motion, corners

Cycle = dict[str, np.ndarray]
# The radius of a cell in each set, in pixels. The overviews of `valis_cycif` show no single cells.
CELL_RADIUS = {"codex_ramces": 14, "iss_iris": 70}
# A field is this share of the source, so that both images show real tissue to their edges after any imposed motion.
FIELD = 0.76


@dataclass(frozen=True)
class Case:
    source: str
    cycles: tuple[int, int]
    channels: tuple[list[str], list[str]]
    fixed: np.ndarray
    moving: np.ndarray
    truth: Motion


def load(folder: Path) -> dict[str, list[Cycle]]:
    """Read every set as a list of cycles, with the nuclear stain first in each."""
    sets = {}
    for name in CELL_RADIUS:
        cycles: dict[str, Cycle] = {}
        for path in sorted((folder / name).glob("*.tif"), key=lambda path: ("DAPI" not in path.name, path.name)):
            cycle, marker = re.fullmatch(r"cycle(\d+)_fov1_(.+)", path.stem).groups()
            cycles.setdefault(cycle, {})[marker] = io.imread(path).astype(np.float32)
        sets[name] = list(cycles.values())
    overviews = sorted((folder / "valis_cycif").glob("*.png"))
    sets["valis_cycif"] = [{"DAPI": io.imread(path).astype(np.float32)} for path in overviews]
    return sets


def stack(cycle: Cycle) -> np.ndarray:
    return np.stack(list(cycle.values()))


def impose(fixed: np.ndarray, moving: np.ndarray, own: Motion, rng: np.random.Generator):
    """Cut a field from each image, up to a quarter of the field and 2 degrees apart; `own` aligns the sources."""
    whole = np.array(fixed.shape[1:])
    shape = tuple(int(size) for size in whole * FIELD)
    imposed = Motion(shape, *(rng.uniform(-0.25, 0.25, 2) * shape), rng.uniform(-2, 2))
    corner = np.rint((whole - shape - np.array([imposed.dy, imposed.dx])) / 2).astype(int)
    points = corners(shape)
    mapping = transform.AffineTransform()
    mapping.params[:2] = np.linalg.lstsq(np.c_[points[:, ::-1], np.ones(4)], (imposed.apply(points) + corner)[:, ::-1])[
        0
    ].T
    moved = np.stack([transform.warp(plane, mapping, output_shape=shape, order=3, mode="reflect") for plane in moving])
    cut = fixed[:, corner[0] : corner[0] + shape[0], corner[1] : corner[1] + shape[1]].copy()
    return cut, moved, imposed.then(Motion(shape, *corner)).then(own).then(Motion(shape, *-corner))


def _range(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's background, and the height of its bright objects above that."""
    low, high = np.percentile(image[:, ::3, ::3], [20, 99.5], axis=(1, 2), keepdims=True).astype(np.float32)
    return low, high - low


def _discs(shape, centres, radii, fade: float = 3) -> np.ndarray:
    rows, columns = np.arange(shape[0], dtype=np.float32)[:, None], np.arange(shape[1], dtype=np.float32)
    result = np.zeros(shape, np.float32)
    for (y, x), radius in zip(np.array(centres).tolist(), np.broadcast_to(radii, len(centres)).tolist(), strict=True):
        near = np.s_[max(int(y - radius - fade), 0) : max(int(y + radius + fade), 0)]
        depth = np.clip((radius - np.hypot(rows[near] - y, columns - x)) / fade + 0.5, 0, 1)
        result[near] = np.maximum(result[near], np.sin(depth * np.pi / 2) ** 2)
    return result


def _erase(image: np.ndarray, share: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace part of an image by bare glass: its background, with a camera's noise."""
    low, height = _range(image)
    return image * (1 - share) + share * (low + 0.01 * height * rng.standard_normal(image.shape, np.float32))


def noise(case: Case, rng: np.random.Generator) -> Case:
    """Gaussian noise in both images, at 10 to 50% of the height of bright objects."""
    level = rng.uniform(0.1, 0.5)
    fixed, moving = (
        image + level * _range(image)[1] * rng.standard_normal(image.shape, np.float32)
        for image in (case.fixed, case.moving)
    )
    return replace(case, fixed=fixed, moving=moving)


def blur(case: Case, rng: np.random.Generator) -> Case:
    """One image out of focus, by a Gaussian of 1 to 4 pixels."""
    sigma = rng.uniform(1, 4)
    blurred = ndimage.gaussian_filter(case.moving, (0, sigma, sigma))
    return replace(case, moving=blurred + 0.01 * _range(blurred)[1] * rng.standard_normal(blurred.shape, np.float32))


def uneven_light(case: Case, rng: np.random.Generator) -> Case:
    """The same vignette in both images, down to a fifth, and in each a glow as bright as the cells."""
    rows, columns = (np.linspace(-1, 1, size, dtype=np.float32) for size in case.fixed.shape[1:])

    def spot(width):
        y, x = rng.uniform(-0.5, 0.5, 2).tolist()
        return np.outer(np.exp(-((rows - y) ** 2) / width), np.exp(-((columns - x) ** 2) / width))

    vignette = 0.2 + 0.8 * spot(0.6)
    fixed, moving = ((image + _range(image)[1] * spot(0.3)) * vignette for image in (case.fixed, case.moving))
    return replace(case, fixed=fixed, moving=moving)


def _debris(shape, rng: np.random.Generator) -> np.ndarray:
    count = rng.integers(3, 16)
    return rng.uniform(2, 10) * _discs(shape, rng.uniform(0, shape, (count, 2)), rng.uniform(3, 20, count))


def moving_debris(case: Case, rng: np.random.Generator) -> Case:
    """In each image its own 3 to 15 specks of 3 to 20 pixels' radius, in all channels, 2 to 10 times as bright."""
    fixed, moving = (image + _range(image)[1] * _debris(image.shape[1:], rng) for image in (case.fixed, case.moving))
    return replace(case, fixed=fixed, moving=moving)


def camera_debris(case: Case, rng: np.random.Generator) -> Case:
    """The same specks, on the same pixels of both images."""
    specks = _debris(case.fixed.shape[1:], rng)
    fixed, moving = (image + _range(image)[1] * specks for image in (case.fixed, case.moving))
    return replace(case, fixed=fixed, moving=moving)


def lost_cells(case: Case, rng: np.random.Generator) -> Case:
    """Patches that hold 20 to 60% of one image have washed off."""
    shape = case.moving.shape[1:]
    field = transform.resize(rng.standard_normal((12, 12), np.float32), shape, order=3)
    lost = np.clip((np.quantile(field[::4, ::4], rng.uniform(0.2, 0.6)) - field) * 10 + 0.5, 0, 1)
    return replace(case, moving=_erase(case.moving, lost.astype(np.float32), rng))


def few_cells(case: Case, rng: np.random.Generator) -> Case:
    """Bare glass but for 3 to 9 cells, or as many as the overlap holds."""
    shape, radius = case.fixed.shape[1:], CELL_RADIUS[case.source]
    smooth = ndimage.uniform_filter(case.fixed[0], radius)
    cells = feature.peak_local_max(smooth[::2, ::2], radius // 2, threshold_rel=0.25, exclude_border=2) * 2
    sources = case.truth.undo(cells)
    cells = rng.permutation(cells[((sources > 0) & (sources < shape)).all(axis=1)])[: rng.integers(3, 10)]
    # A sharp cut would be a landmark that real cells lack, so each image gets its own, fading outlines.
    fixed, moving = (
        _erase(image, 1 - _discs(shape, places + rng.normal(0, 1, places.shape), 1.2 * radius, radius), rng)
        for image, places in ((case.fixed, cells), (case.moving, case.truth.undo(cells)))
    )
    return replace(case, fixed=fixed, moving=moving)


def no_shared_marker(case: Case, rng: np.random.Generator) -> Case:
    """The moving image loses its nuclear stain, and the fixed one in half the cases. No channel's name is in both."""
    fixed, moving = np.arange(1, len(case.fixed)), np.arange(1, len(case.moving))
    if case.source == "iss_iris":  # Its cycles all have the same four channels.
        fixed, moving = np.split(rng.permutation(fixed), 2)
    if rng.random() < 0.5:
        fixed = np.r_[0, fixed]
    channels = tuple(
        [names[index] for index in kept] for names, kept in zip(case.channels, (fixed, moving), strict=True)
    )
    return replace(case, channels=channels, fixed=case.fixed[fixed], moving=case.moving[moving])


DEGRADATIONS: list[Callable[[Case, np.random.Generator], Case]] = [
    noise, blur, uneven_light, moving_debris, camera_debris, lost_cells, few_cells, no_shared_marker,
]  # fmt: skip


def draw(sets: dict[str, list[Cycle]], degrade, own_motion, rng: np.random.Generator) -> Case:
    """Draw one of all pairs of different cycles that can take this degradation; `own_motion` aligns a pair."""
    pairs = [
        (name, i, j)
        for name, cycles in sets.items()
        for i, fixed in enumerate(cycles)
        for j, moving in enumerate(cycles)
        if i != j
        and (degrade is not few_cells or name in CELL_RADIUS)
        and (degrade is not no_shared_marker or min(len(fixed), len(moving)) > 1)
    ]
    name, i, j = pairs[rng.integers(len(pairs))]
    fields = impose(stack(sets[name][i]), stack(sets[name][j]), own_motion(name, i, j), rng)
    return degrade(Case(name, (i, j), (list(sets[name][i]), list(sets[name][j])), *fields), rng)


def unrelated(sets: dict[str, list[Cycle]], rng: np.random.Generator) -> Case:
    """Draw two cycles of one set, one mirrored or upside down, which no small motion can align, and degrade them."""
    name = rng.choice(list(sets))
    i, j = rng.permutation(len(sets[name]))[:2]
    fixed, moving = sets[name][i], sets[name][j]
    flipped = np.flip(stack(moving), [(1,), (2,), (1, 2)][rng.integers(3)]).copy()
    case = Case(name, (i, j), (list(fixed), list(moving)), stack(fixed), flipped, Motion(flipped.shape[1:]))
    return DEGRADATIONS[rng.integers(6)](case, rng)
