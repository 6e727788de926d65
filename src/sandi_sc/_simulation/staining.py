"""What a simulated field looks like under a microscope."""

import numpy as np
from scipy import ndimage
from skimage.segmentation import find_boundaries

from sandi_sc._simulation.tissue import CELL_TYPES, Tissue, smooth_noise

# Each marker's part of the cell, and its photons a pixel at full expression.
MARKERS = {
    "DAPI": ("nucleus", 300),
    "CD45": ("membrane", 160),
    "CD3": ("membrane", 110),
    "CD4": ("membrane", 60),
    "CD8": ("membrane", 140),
    "FOXP3": ("nucleus", 50),
    "PD1": ("membrane", 40),
    "CD20": ("membrane", 180),
    "CD68": ("granules", 120),
    "CD56": ("membrane", 50),
    "PanCK": ("cytoplasm", 200),
    "SMA": ("cytoplasm", 120),
}
# Optical density in red, green and blue: haematoxylin, then red, brown, teal and purple chromogens.
CHROMOGENS = {
    "DAPI": (0.34, 0.34, 0.14),
    "CD8": (0.15, 1.25, 0.95),
    "CD4": (0.55, 0.85, 1.20),
    "FOXP3": (1.20, 0.45, 0.50),
    "PD1": (0.75, 0.85, 0.15),
}
# The types that the chromogens can tell apart.
IHC_TYPES = ("CD4 T cell", "Treg", "PD1+CD8+", "PD1-CD8+")


def marker_density(tissue: Tissue, markers: list[str], rng: np.random.Generator) -> np.ndarray:
    """Give how much of each marker is bound at each pixel, about 1 on a positive cell, as the optics blur it."""
    shape, micron = tissue.labels.shape, 1 / tissue.pixel_size
    rim = ndimage.distance_transform_edt(~find_boundaries(tissue.labels, mode="inner")) / micron
    nucleus = (tissue.nuclei & (rim > 0.4)).astype(np.float32)
    grain = [np.exp(0.35 * smooth_noise(shape, size * micron, rng)) for size in (0.5, 0.9, 1.6)]
    parts = {
        "nucleus": nucleus * np.sqrt(grain[0]),
        "membrane": (1.3 * np.exp(-((rim / 0.8) ** 2)) + 0.25 * (1 - nucleus)) * grain[2],
        "cytoplasm": (1 - 0.9 * nucleus) * grain[1],
        "granules": (1 - 0.9 * nucleus) * grain[0] ** 2 * 0.8,
    }
    # A section cuts some cells through the middle and grazes others.
    section = rng.uniform(0.6, 1.15, len(tissue.types))
    planes = []
    for marker in markers:
        level = np.array([CELL_TYPES[name].expression.get(marker, marker == "DAPI") for name in tissue.types], float)
        level = level * section * rng.lognormal(0, 0.2 if marker == "DAPI" else 0.35, len(level))
        level += rng.exponential(0.025, len(level))
        bound = (np.append(0, level)[tissue.labels] * parts[MARKERS[marker][0]]).astype(np.float32)
        # The wide halo is out-of-focus light, which spills a cell's signal onto its neighbours.
        planes.append(
            0.8 * ndimage.gaussian_filter(bound, 0.4 * micron) + 0.2 * ndimage.gaussian_filter(bound, 2 * micron)
        )
    return np.stack(planes)


def fluorescence(tissue: Tissue, rng: np.random.Generator, *, drift: float = 0.25) -> np.ndarray:
    """Image all of `MARKERS` as `(c, y, x)` uint16. `drift` is the spread of a slide's log staining strength."""
    density = marker_density(tissue, list(MARKERS), rng)
    # Each channel leaks a little into the next.
    density[1:] += 0.03 * density[:-1]
    fibres = tissue.stroma * np.exp(0.6 * smooth_noise(tissue.labels.shape, 1.5 / tissue.pixel_size, rng))
    light = np.exp(0.08 * smooth_noise(tissue.labels.shape, 80 / tissue.pixel_size, rng))
    planes = []
    for plane, (_, photons) in zip(density, MARKERS.values(), strict=True):
        gain, glow = rng.lognormal(0, drift, 2)
        expected = (photons * gain * plane + glow * (3 + 3 * fibres)) * light
        planes.append(8 * rng.poisson(expected) + rng.normal(100, 10, plane.shape))
    return np.clip(planes, 0, 65535).astype(np.uint16)


def brightfield(tissue: Tissue, rng: np.random.Generator, *, drift: float = 0.25) -> np.ndarray:
    """Image the stains of `CHROMOGENS` as `(3, y, x)` uint8, by the Beer-Lambert law."""
    density = marker_density(tissue, list(CHROMOGENS), rng)
    colours = np.array(list(CHROMOGENS.values()))
    colours = colours * rng.lognormal(0, drift, (len(colours), 1)) * rng.lognormal(0, drift / 5, colours.shape)
    fibres = tissue.stroma * np.exp(0.5 * smooth_noise(tissue.labels.shape, 1.2 / tissue.pixel_size, rng))
    tint = ndimage.gaussian_filter(0.07 * (tissue.labels > 0) + 0.05 * fibres, 1)
    absorbed = np.tensordot(colours, density, (0, 0)) + tint * np.reshape((1, 1.1, 0.7), (3, 1, 1))
    white = 244 * rng.lognormal(0, drift / 20, (3, 1, 1))
    return np.clip(white * np.exp(-absorbed) + rng.normal(0, 3, absorbed.shape), 0, 255).astype(np.uint8)
