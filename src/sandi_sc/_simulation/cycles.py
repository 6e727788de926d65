"""What a simulated field looks like over cycles of staining, imaging and quenching."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from sandi_sc._simulation.staining import MARKERS, marker_density
from sandi_sc._simulation.tissue import Tissue, smooth_noise

FILTERS = ("w1DAPI", "w2GFP", "w3RFP", "w4Cy5")
# The marker behind each filter in each cycle; the last cycle uses fewer filters.
PANEL = (
    ("DAPI", "CD45", "CD3", "CD4"),
    ("DAPI", "CD8", "CD20", "FOXP3"),
    ("DAPI", "CD68", "PanCK", "PD1"),
    ("DAPI", "SMA", "CD56"),
)
# The share of a stain that survives quenching, and the photons a pixel of autofluorescence through each filter.
_RESIDUE = 0.12
_GLOW = (3, 10, 6, 3)


class Exposure(NamedTuple):
    """The `(c, y, x)` pixels of a round. A turn by `angle` and a move by `dy, dx` put it on the first cycle."""

    cycle: int
    is_quench: bool
    pixels: np.ndarray
    dy: float
    dx: float
    angle: float


def image_cycles(tissue: Tissue, margin: int, remounts: np.ndarray, rng: np.random.Generator) -> Iterator[Exposure]:
    """Image the tissue without its `margin` in each cycle, and after quenching all but the last.

    `remounts` holds (dy, dx, angle) for each round after the first. Every image gets debris of its own, and the dust
    of the camera.
    """
    shape = (tissue.labels.shape[0] - 2 * margin, tissue.labels.shape[1] - 2 * margin)
    density = dict(zip(MARKERS, marker_density(tissue, list(MARKERS), rng), strict=True))
    fibres = 1 + tissue.stroma * np.exp(0.6 * smooth_noise(tissue.labels.shape, 1.5 / tissue.pixel_size, rng))
    light = np.exp(0.06 * smooth_noise(shape, 80 / tissue.pixel_size, rng))
    dust = _specks(shape, 2, rng)
    motions = iter([np.zeros(3), *remounts])
    residue = np.zeros((len(FILTERS), *tissue.labels.shape), np.float32)
    for cycle, markers in enumerate(PANEL, 1):
        stained = residue.copy()
        for row, marker in enumerate(markers):
            stained[row] += MARKERS[marker][1] * density[marker]
        residue = _RESIDUE * stained
        # The nuclear stain is not quenched, and shows alike in every round.
        residue[0] = 0
        rounds = [(False, stained[: len(markers)]), (True, np.concatenate([stained[:1], residue[1:]]))]
        for is_quench, planes in rounds[: 1 if cycle == len(PANEL) else 2]:
            dy, dx, angle = next(motions).tolist()
            seen = np.stack(
                [
                    _view(plane + glow * fibres, shape, margin, dy, dx, angle)
                    for plane, glow in zip(planes, _GLOW, strict=False)
                ]
            )
            photons = np.maximum(seen, 0) * light + dust + _specks(shape, 2, rng)
            pixels = np.clip(8 * rng.poisson(photons) + rng.normal(100, 10, seen.shape), 0, 65535).astype(np.uint16)
            yield Exposure(cycle, is_quench, pixels, dy, dx, angle)


def _view(plane: np.ndarray, shape: tuple[int, int], margin: int, dy: float, dx: float, angle: float) -> np.ndarray:
    cos, sin = np.cos(np.radians(angle)), np.sin(np.radians(angle))
    turn, centre = np.array([[cos, -sin], [sin, cos]]), (np.array(shape) - 1) / 2
    return ndimage.affine_transform(
        plane, turn, centre - turn @ centre + (dy, dx) + margin, shape, order=1, mode="nearest"
    )


def _specks(shape: tuple[int, int], count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw specks that are brighter than any cell."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    total = np.zeros(shape, np.float32)
    for row, column in rng.uniform(0, shape, (count, 2)):
        total += rng.uniform(400, 1200) * np.clip(rng.uniform(2, 5) - np.hypot(y - row, x - column), 0, 1)
    return total
