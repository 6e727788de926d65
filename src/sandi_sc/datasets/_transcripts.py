"""Simulated slides with spatial transcriptomics of the same section."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import csr_matrix
from spatialdata import SpatialData
from spatialdata.models import ShapesModel, TableModel
from spatialdata.transformations import Affine

from sandi_sc._elements.cells import get_points
from sandi_sc._elements.images import get_images
from sandi_sc._elements.table import storable
from sandi_sc._messages import check_choice
from sandi_sc._simulation.tissue import CELL_TYPES
from sandi_sc._simulation.transcripts import GENES, SPOT_RADIUS, capture_in_spots, transcript_counts
from sandi_sc.datasets._tissue import tissue

_DETECTED = 0.9
# In µm: the error of a centre, and the other instrument's pixel.
_JITTER, _INSTRUMENT_PIXEL = 0.7, 0.2125


def tissue_with_transcripts(
    n_images: int = 2, *, size: int = 512, resolution: str = "cells", rng: int | np.random.Generator | None = 0
) -> SpatialData:
    """Simulate the slides of `tissue`, and the transcripts of the same cells as another instrument finds them.

    That instrument has its own turned, shifted and scaled coordinates, and a transformation onto each slide.

    Parameters
    ----------
    n_images, size, rng
        As for `tissue`.
    resolution
        `"cells"` finds nine cells in ten, slightly out of place (Xenium). `"spots"` sums them in circles of 55 µm
        (Visium).

    Returns
    -------
    The elements of `tissue`, with circles in `shapes["<image>_rna"]` and their counts in `tables["table"]`. For cells,
    its `obs` has `true_type`, and in `true_cell` the name that `quantify` gives the same cell.
    """
    check_choice("resolution", resolution, ("cells", "spots"))
    generator = np.random.default_rng(rng)
    sdata = tissue(n_images, size=size, rng=generator)
    frames, blocks = [], []
    for image in get_images(sdata):
        cells, pixel_size = get_points(sdata, f"{image.key}_points", image), image.pixel_size or 1
        centres, types = cells[["x", "y"]].to_numpy() * pixel_size, cells["true_type"].to_numpy(str)
        counts = transcript_counts(types, generator)
        if resolution == "spots":
            centres, counts = capture_in_spots(centres, counts, size * pixel_size)
            radii, truth = np.full(len(centres), SPOT_RADIUS), {}
        else:
            found = generator.permutation(len(cells))[: round(_DETECTED * len(cells))]
            centres, counts = centres[found] + generator.normal(0, _JITTER, (len(found), 2)), counts[found]
            radii = np.array([CELL_TYPES[kind].radius for kind in types[found]])
            truth = {"true_type": types[found], "true_cell": [f"{image.key}_{cell}" for cell in cells.index[found]]}
        key = f"{image.key}_rna"
        sdata.shapes[key] = _circles(centres, radii, image.key, generator)
        names = pd.Index([f"{key}_{row}" for row in range(len(centres))], dtype=object)
        frames.append(pd.DataFrame({"region": key, "instance_id": np.arange(len(centres)), **truth}, names))
        blocks.append(counts)
    obs = pd.concat(frames).apply(storable)
    genes = pd.DataFrame(index=pd.Index(GENES, dtype=object))
    table = AnnData(csr_matrix(np.concatenate(blocks).astype(np.float32)), obs, genes)
    regions = list(obs["region"].cat.categories)
    sdata.tables["table"] = TableModel.parse(table, region=regions, region_key="region", instance_key="instance_id")
    return sdata


def _circles(centres: np.ndarray, radii: np.ndarray, space: str, rng: np.random.Generator) -> object:
    angle, (x0, y0) = rng.uniform(0, 2 * np.pi), rng.uniform(-500, 500, 2)
    cosine, sine = _INSTRUMENT_PIXEL * np.cos(angle), _INSTRUMENT_PIXEL * np.sin(angle)
    to_slide = np.array([[cosine, -sine, x0], [sine, cosine, y0], [0, 0, 1]])
    own = np.linalg.solve(to_slide[:2, :2], (centres - to_slide[:2, 2]).T).T
    transformations = {space: Affine(to_slide, ("x", "y"), ("x", "y"))}
    return ShapesModel.parse(own, geometry=0, radius=radii / _INSTRUMENT_PIXEL, transformations=transformations)
