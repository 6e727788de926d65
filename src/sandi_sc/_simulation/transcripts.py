"""The transcripts of simulated cells, and the spots that capture them."""

import numpy as np
from scipy.spatial import cKDTree

from sandi_sc._simulation.tissue import CELL_TYPES

# Mean counts a cell.
_EXPRESSION = {
    "Tumour": {"EPCAM": 12, "KRT8": 16, "MKI67": 2},
    "Fibroblast": {"ACTA2": 10, "COL1A1": 18},
    "Macrophage": {"PTPRC": 3, "CD68": 9, "LYZ": 14, "CD4": 1},
    "B cell": {"PTPRC": 4, "MS4A1": 9, "CD79A": 7},
    "CD4 T cell": {"PTPRC": 4, "CD3E": 6, "CD4": 4, "IL7R": 7},
    "Treg": {"PTPRC": 4, "CD3E": 6, "CD4": 4, "FOXP3": 6, "IL2RA": 4},
    "PD1+CD8+": {"PTPRC": 4, "CD3E": 6, "CD8A": 6, "PDCD1": 6, "HAVCR2": 3},
    "PD1-CD8+": {"PTPRC": 4, "CD3E": 6, "CD8A": 6, "GZMK": 6},
    "NK cell": {"PTPRC": 4, "NCAM1": 4, "GNLY": 11},
}
_EVERYWHERE = {"ACTB": 10, "GAPDH": 6}
GENES = list(dict.fromkeys(gene for genes in (*_EXPRESSION.values(), _EVERYWHERE) for gene in genes))
_AMBIENT = 0.1
# As on a Visium slide, in µm.
SPOT_RADIUS, _SPOT_PITCH = 27.5, 100.0


def transcript_counts(types: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw overdispersed `(cells, GENES)` counts."""
    means = {kind: [(_EVERYWHERE | _EXPRESSION[kind]).get(gene, 0) for gene in GENES] for kind in CELL_TYPES}
    expected = np.array([means[kind] for kind in types], float).reshape(-1, len(GENES)) + _AMBIENT
    return rng.poisson(expected * rng.lognormal(0, 0.3, (len(types), 1)) * rng.gamma(5, 1 / 5, expected.shape))


def capture_in_spots(centres: np.ndarray, counts: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """Lay a honeycomb of spots on a square field, in µm; give their (x, y) and the sums of their cells' counts."""
    start = min(SPOT_RADIUS, side / 2)
    spots = np.array(
        [
            (x, y)
            for row, y in enumerate(np.arange(start, side, _SPOT_PITCH * np.sqrt(3) / 2))
            for x in np.arange(start + row % 2 * _SPOT_PITCH / 2, side, _SPOT_PITCH)
        ]
    )
    return spots, np.array(
        [counts[cells].sum(axis=0) for cells in cKDTree(centres).query_ball_point(spots, SPOT_RADIUS)]
    )
