"""Simulated stains and microscopes, which turn an arrangement of cells into pixels `(c, y, x)`."""

import numpy as np
from layouts import SIDE, depth_inside, fibres, texture
from scipy.ndimage import gaussian_filter, map_coordinates

from sandi_sc._segmentation.examples import log_uniform

# Optical densities in red, green and blue (Ruifrok and Johnston, 2001).
_HAEMATOXYLIN, _EOSIN, _DAB = np.array([[0.65, 0.70, 0.29], [0.10, 0.95, 0.30], [0.27, 0.57, 0.78]])


def _by_cell(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return values[labels].astype(np.float32) * (labels > 0)


def _brightness(labels: np.ndarray, rng: np.random.Generator, spread: float) -> np.ndarray:
    return np.exp(spread * np.clip(rng.normal(size=labels.max() + 1), -2, 2))


def _specks(rng: np.random.Generator) -> np.ndarray:
    return np.maximum(texture(rng, 0.7, 1.2, 2) - rng.uniform(2.6, 3.6), 0) * log_uniform(rng, 0.5, 5)


def stain_nuclei(nuclei: np.ndarray, chromatin: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Vary real chromatin: brighter or dimmer nuclei, coarser grain, hollow centres, soft or sharp edges."""
    stain = chromatin ** rng.uniform(0.6, 1.6) * _by_cell(_brightness(nuclei, rng, rng.uniform(0.1, 0.5)), nuclei)
    stain *= np.exp(rng.uniform(0, 0.35) * texture(rng, 0.7, 1.2, 2))
    depth = depth_inside(nuclei)
    if rng.random() < 0.6:
        # Large nuclei are the ones that clear, leaving a thin envelope and clumps of chromatin.
        areas = np.bincount(nuclei.ravel()) + 1
        largeness = np.log(areas / np.median(areas))
        clearing = rng.normal(rng.uniform(0.1, 0.75) + 0.2 * largeness, 0.2)
        hollow = _by_cell(np.clip(clearing, 0, 0.88), nuclei)
        clumps = np.clip(1.5 * (texture(rng, 0.7, 1.2, 2) - rng.uniform(0.7, 2.2)), 0, 1.3)
        stain *= 1 - hollow * (1 - np.exp(-((depth / rng.uniform(1, 3.5)) ** 2))) * (1 - clumps)
        if rng.random() < 0.5:
            return stain
    return stain * (1 - rng.uniform(0, 0.7) * np.exp(-depth / rng.uniform(0.5, 2)))


def stain_cytoplasm(cells: np.ndarray, nuclei: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw a marker such as keratin, which fills nests of cells but for their nuclei, and shows few borders."""
    nests = np.bincount(cells.ravel(), (texture(rng, 12, 20) + rng.uniform(-0.5, 1.5)).ravel()) > 0
    level = gaussian_filter(_by_cell(nests * _brightness(cells, rng, 0.2), cells), 0.7)
    return level * np.where(nuclei > 0, rng.uniform(0, 0.4), 1) * np.exp(0.25 * texture(rng, 0.7, 1.2, 2))


def stain_membranes(
    cells: np.ndarray, nuclei: np.ndarray, positive: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Draw a patchy marker on the rim of the positive cells, in their cytoplasm, or both."""
    level = _brightness(cells, rng, rng.uniform(0.1, 0.5))[: len(positive)]
    level = np.where(positive[: len(level)], level, level * rng.uniform(0, 0.07))
    rim = np.exp(-((depth_inside(cells) / rng.uniform(0.9, 2.6)) ** 2))
    rim *= np.exp(rng.uniform(0, 0.6) * texture(rng, 1.2, 2, 4)) * (rng.random() < 0.88)
    body = np.where(nuclei > 0, rng.uniform(0, 1) ** 2, 1) * np.exp(rng.uniform(0, 0.4) * texture(rng, 0.7, 1.2, 2))
    marker = _by_cell(level, cells) * (1.4 * rim + body * (log_uniform(rng, 0.03, 0.9) if rim.any() else 1))
    return _frayed(marker, rng) if rng.random() < 0.5 else marker


def _frayed(marker: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Break rings into arcs that stray from the outline, as folded membranes in a thick section do."""
    arcs = marker * np.clip(1 + rng.uniform(0.2, 0.9) * texture(rng, 2, 3, 4), 0.1, 2.5)
    stray = rng.uniform(0.3, 1.6) * np.stack([texture(rng, 2, 3, 4), texture(rng, 2, 3, 4)])
    arcs = map_coordinates(
        arcs, np.indices(marker.shape) + stray + rng.normal(0, 0.5, (2, 1, 1)), order=1, mode="nearest"
    )
    return arcs + rng.uniform(0, 0.8) * gaussian_filter(marker, rng.uniform(1.5, 3))


def fluorescence(stain: np.ndarray, rng: np.random.Generator, tissue: np.ndarray, clutter: float) -> np.ndarray:
    """Image one channel: background structure, focus, haze from other planes, and noise."""
    light = stain + log_uniform(rng, 0.005, 0.15) * tissue * np.exp(0.3 * texture(rng, 2, 4, 8))
    if rng.random() < clutter:
        light = light + log_uniform(rng, 0.05, 0.6) * fibres(rng)
    if rng.random() < clutter:
        light = light + _specks(rng)
    sharp = gaussian_filter(light.astype(np.float32), log_uniform(rng, 0.4, 1.5))
    if rng.random() < 0.3:
        sharp += np.clip(texture(rng, 8, 12), 0, 1) * (gaussian_filter(sharp, 1.5) - sharp)
    if rng.random() < 0.6:
        sharp += log_uniform(rng, 0.1, 2) * gaussian_filter(sharp, rng.uniform(2.5, 8))
    if rng.random() < 0.3:
        sharp += log_uniform(rng, 0.03, 0.3) * np.maximum(texture(rng, 4, 6, 12) + 0.5, 0)
    if rng.random() < 0.12:
        # Mass cytometry counts a few ions in each pixel of about 1 um.
        ions = rng.poisson(np.maximum(sharp[::2, ::2], 0) * log_uniform(rng, 4, 40)).astype(np.float32)
        return gaussian_filter(ions.repeat(2, 0).repeat(2, 1), 0.6)
    return sharp + log_uniform(rng, 0.008, 0.16) * np.sqrt(sharp + rng.uniform(0.05, 0.6)) * texture(rng, 0, 0, 0.7)


def empty_channel(rng: np.random.Generator) -> np.ndarray:
    """Image bare glass: noise, perhaps with uneven light or stray counts."""
    if rng.random() < 0.3:
        return rng.poisson(log_uniform(rng, 0.001, 1), (SIDE, SIDE)).astype(np.float32)
    noise = rng.random((SIDE, SIDE)) if rng.random() < 0.1 else texture(rng, 0, 0.7, 0.7, 1.2, 1.2)
    if rng.random() < 0.2:
        noise = noise + log_uniform(rng, 5, 200) * (rng.random((SIDE, SIDE)) < log_uniform(rng, 3e-4, 5e-3))
    return noise + (rng.random() < 0.35) * log_uniform(rng, 0.1, 10) * texture(rng, 20, 40)


def _tinted(stain: np.ndarray, colour: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return (colour * np.exp(rng.normal(0, 0.2, 3))).astype(np.float32)[:, None, None] * stain


def transmitted(density: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Image optical densities `(3, y, x)` with a colour camera."""
    light = gaussian_filter(np.exp(-density.astype(np.float32)), log_uniform(rng, 0.3, 1.1), axes=(1, 2))
    return np.clip(light + log_uniform(rng, 0.003, 0.025) * np.stack([texture(rng, 0, 0.7) for _ in range(3)]), 0, 1.1)


def haematoxylin_and_eosin(
    stain: np.ndarray, nuclei: np.ndarray, cells: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Give the optical densities of nuclei among cytoplasm, collagen and clear gaps."""
    gaps = np.clip(3 * (texture(rng, 2, 4, 8, 12) + rng.uniform(0.3, 2.5)), 0, 1)
    grain = np.exp(rng.uniform(0.1, 0.35) * texture(rng, 0.7, 1.2, 2))
    cytoplasm = gaussian_filter(_by_cell(_brightness(cells, rng, 0.2), cells), 1) * grain * rng.uniform(0, 1)
    stroma = (cells == 0) * gaps * (rng.uniform(0, 0.7) * grain + rng.uniform(0.2, 1.5) * fibres(rng))
    outside = np.where(nuclei > 0, rng.uniform(0.2, 0.9), 1)
    eosin = log_uniform(rng, 0.15, 1.8) * (cytoplasm + stroma) * outside
    basophilic = rng.uniform(0.05, 0.45) * cytoplasm + rng.uniform(0, 0.3) * stroma
    haematoxylin = log_uniform(rng, 0.6, 2.6) * (stain + basophilic * outside)
    if rng.random() < 0.3:
        vacuoles = np.clip(2 * (texture(rng, 1.2, 2, 4) - rng.uniform(0, 1.2)), 0, 1) * (nuclei == 0)
        eosin, haematoxylin = eosin * (1 - vacuoles), haematoxylin * (1 - vacuoles)
    if rng.random() < 0.15:
        red_cells = np.clip(6 * (texture(rng, 2) + 0.6 * texture(rng, 12) - 1.8), 0, 1) * (cells == 0)
        eosin = eosin + rng.uniform(0.7, 1.8) * red_cells
    return _tinted(haematoxylin, _HAEMATOXYLIN, rng) + _tinted(eosin, _EOSIN, rng)


def chromogens(
    stain: np.ndarray, nuclei: np.ndarray, cells: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give the optical densities of up to four chromogens, with or without a counterstain, and what they show."""
    counterstained = rng.random() < 0.4
    markers = rng.integers(1, 5)
    kind = np.where(rng.random(cells.max() + 1) < rng.uniform(0.15, 1), rng.integers(markers, size=cells.max() + 1), -1)
    density = _tinted(stain, _HAEMATOXYLIN, rng) * (log_uniform(rng, 0.35, 1.2) if counterstained else 0)
    shown = nuclei * counterstained
    for marker in range(markers):
        colour = _DAB if rng.random() < 0.35 else rng.uniform(0.1, 1, 3)
        own = (kind == marker)[cells] & (cells > 0)
        in_nucleus = rng.random() < 0.25
        deposit = stain if in_nucleus else stain_membranes(cells, nuclei, kind == marker, rng) + rng.uniform(0, 0.3)
        density += log_uniform(rng, 0.4, 2) * _tinted(deposit * own, colour / np.linalg.norm(colour), rng)
        if not counterstained:
            shown = np.where(own, nuclei if in_nucleus else cells, shown)
    tissue = fibres(rng) + 0.3 * np.maximum(texture(rng, 2, 4) + 1, 0) + _specks(rng) * (rng.random() < 0.3)
    return density + log_uniform(rng, 0.03, 0.4) * _tinted(tissue, rng.uniform(0.4, 0.8, 3), rng), shown
