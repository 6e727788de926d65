"""Where the cells of a simulated field lie, what shape they have and what type they are."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.spatial import cKDTree

from sandi_sc._messages import listing


class CellType(NamedTuple):
    """Sizes are in µm; `abundance` is the relative frequency in tumour nests, stroma and lymphoid aggregates."""

    radius: float
    elongation: float
    nucleus_share: float
    abundance: tuple[float, float, float]
    expression: Mapping[str, float]


CELL_TYPES = {
    "Tumour": CellType(6.4, 1.3, 0.62, (86, 1, 0), {"PanCK": 1}),
    "Fibroblast": CellType(4.8, 2.6, 0.58, (1, 32, 2), {"SMA": 1}),
    "Macrophage": CellType(6.0, 1.5, 0.52, (3, 14, 3), {"CD45": 0.6, "CD68": 1, "CD4": 0.2}),
    "B cell": CellType(3.9, 1.1, 0.76, (0, 4, 62), {"CD45": 1, "CD20": 1}),
    "CD4 T cell": CellType(4.0, 1.15, 0.74, (1, 19, 20), {"CD45": 1, "CD3": 1, "CD4": 1, "PD1": 0.1}),
    "Treg": CellType(4.0, 1.15, 0.74, (1, 6, 4), {"CD45": 1, "CD3": 0.9, "CD4": 0.9, "FOXP3": 1}),
    "PD1+CD8+": CellType(4.1, 1.15, 0.74, (4, 8, 3), {"CD45": 1, "CD3": 1, "CD8": 1, "PD1": 1}),
    "PD1-CD8+": CellType(4.1, 1.15, 0.74, (3, 12, 6), {"CD45": 1, "CD3": 1, "CD8": 1, "PD1": 0.04}),
    "NK cell": CellType(4.3, 1.2, 0.68, (0.5, 2.5, 0.5), {"CD45": 0.9, "CD56": 1, "CD8": 0.15}),
}
_TREG_REACH = 20.0


@dataclass(frozen=True)
class Tissue:
    """A field of cells. Cell `i` has label `i + 1`, type `types[i]` and the (y, x) index `centres[i]`."""

    labels: np.ndarray
    nuclei: np.ndarray
    types: np.ndarray
    centres: np.ndarray
    stroma: np.ndarray
    pixel_size: float


def smooth_noise(shape: tuple[int, ...], scale: float, rng: np.random.Generator) -> np.ndarray:
    """Draw a random field of unit variance whose features are about `scale` pixels in radius."""
    step = max(1, int(scale / 2))
    coarse = rng.standard_normal([size // step + 2 for size in shape], dtype=np.float32)
    coarse = ndimage.gaussian_filter(coarse, scale / step, mode="wrap")
    coarse = (coarse - coarse.mean()) / (coarse.std() + 1e-12)
    if step == 1:
        return coarse[: shape[0], : shape[1]]
    for axis, size in enumerate(shape):
        index, remainder = np.divmod(np.arange(size), step)
        weight = np.expand_dims(remainder / step, 1 - axis).astype(np.float32)
        coarse = coarse.take(index, axis) * (1 - weight) + coarse.take(index + 1, axis) * weight
    return coarse


def simulate_tissue(
    shape: tuple[int, int],
    rng: np.random.Generator,
    *,
    pixel_size: float = 0.5,
    abundance: Mapping[str, float] | None = None,
    attraction: float = 3.0,
) -> Tissue:
    """Grow tumour nests, stroma, lymphoid aggregates and empty spaces, and fill them with touching cells.

    `abundance` multiplies the frequency of some types. PD1+CD8+ cells are `1 + attraction` times as likely next to a
    Treg, among the CD8 T cells, as far from one.
    """
    abundance = abundance or {}
    if unknown := set(abundance) - set(CELL_TYPES):
        raise ValueError(f"There is no simulated type {listing(unknown)}; there are {listing(CELL_TYPES, 20)}.")
    nests, aggregates, gaps = (smooth_noise(shape, size / pixel_size, rng) for size in (24, 18, 12))
    # Compartments: 0 tumour nest, 1 stroma, 2 lymphoid aggregate, 3 empty.
    zones = np.select([gaps > 1.75, nests > 0.45, (aggregates > 0.8) & (nests < 0.1)], [3, 0, 2], 1)
    centres = _scatter(zones, pixel_size, rng)
    pixel = tuple(centres.astype(int).T)
    weights = np.array([np.multiply(kind.abundance, abundance.get(name, 1)) for name, kind in CELL_TYPES.items()]).T
    chances = (weights + 1e-9 * weights.any(axis=0))[zones[pixel]].cumsum(axis=1)
    types = np.array(list(CELL_TYPES))[(chances < rng.random((len(centres), 1)) * chances[:, -1:]).sum(axis=1)]
    _gather_near_tregs(types, centres * pixel_size, attraction, rng)
    # Spindle cells lie along the edges of the nests.
    slope_y, slope_x = np.gradient(nests)
    angles = np.arctan2(slope_x[pixel], -slope_y[pixel]) + rng.normal(0, 0.3, len(types))
    labels, nuclei = _grow(shape, centres, types, angles, pixel_size, rng)
    present = np.flatnonzero(np.bincount(labels.ravel(), minlength=len(types) + 1)[1:] * pixel_size**2 >= 8)
    renumber = np.zeros(len(types) + 1, np.uint32)
    renumber[present + 1] = np.arange(1, len(present) + 1)
    labels = renumber[labels]
    area, *moments = (np.bincount(labels.ravel(), w) for w in (None, *np.indices(shape).reshape(2, -1)))
    centroids = np.column_stack(moments)[1:] / area[1:, None]
    stroma = ndimage.gaussian_filter((zones == 1).astype(np.float32), 2 / pixel_size)
    return Tissue(labels, nuclei & (labels > 0), types[present], centroids, stroma, pixel_size)


def _scatter(zones: np.ndarray, pixel_size: float, rng: np.random.Generator) -> np.ndarray:
    """Throw darts, and keep those that leave the room that their compartment's cells need."""
    spacing = np.array([8.6, 8.4, 5.6, np.inf]) / pixel_size
    darts = rng.random((int(zones.size * pixel_size**2 / 12) + 1, 2)) * zones.shape
    darts = darts[zones[tuple(darts.astype(int).T)] < 3]
    room = spacing[zones[tuple(darts.astype(int).T)]]
    free = np.ones(len(darts), bool)
    for index, near in enumerate(cKDTree(darts).query_ball_point(darts, room)):
        if free[index]:
            free[near] = False
            free[index] = True
    return darts[free]


def _gather_near_tregs(types: np.ndarray, centres: np.ndarray, attraction: float, rng: np.random.Generator) -> None:
    """Deal the PD1 status out again among the CD8 T cells, favouring those near a Treg."""
    cd8 = np.flatnonzero(np.isin(types, ["PD1+CD8+", "PD1-CD8+"]))
    if not len(cd8):
        return
    distance = cKDTree(centres[types == "Treg"]).query(centres[cd8])[0]
    weight = 1 + attraction * np.exp(-((distance / _TREG_REACH) ** 2))
    positive = rng.choice(cd8, (types == "PD1+CD8+").sum(), replace=False, p=weight / weight.sum())
    types[cd8] = "PD1-CD8+"
    types[positive] = "PD1+CD8+"


def _grow(
    shape: tuple[int, int],
    centres: np.ndarray,
    types: np.ndarray,
    angles: np.ndarray,
    pixel_size: float,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray]:
    """Give each pixel to the cell whose wobbly ellipse it lies deepest in."""
    y, x = (axis + smooth_noise(shape, 2 / pixel_size, rng) * 0.4 / pixel_size for axis in np.indices(shape))
    labels, nuclei, depth = np.zeros(shape, np.uint32), np.zeros(shape, bool), np.ones(shape)
    for index, (centre, name, angle) in enumerate(zip(centres, types, angles, strict=True)):
        kind = CELL_TYPES[name]
        radius = kind.radius * rng.lognormal(0, 0.11) / pixel_size
        stretch = np.sqrt(1 + (kind.elongation - 1) * rng.uniform(0.4, 1.6))
        reach = radius * stretch + 1.5 / pixel_size
        window = tuple(slice(max(0, int(middle - reach)), int(middle + reach) + 1) for middle in centre)
        dy, dx = y[window] - centre[0], x[window] - centre[1]
        along, across = dy * np.sin(angle) + dx * np.cos(angle), dy * np.cos(angle) - dx * np.sin(angle)
        own = np.hypot(along / stretch, across * stretch) / radius
        won = own < depth[window]
        depth[window][won], labels[window][won] = own[won], index + 1
        nuclei[window][won] = own[won] < kind.nucleus_share * rng.uniform(0.88, 1.05)
    return labels, nuclei
