"""Simulated slides as a SpatialData object."""

from collections.abc import Mapping, Sequence

import dask.array as da
import numpy as np
import pandas as pd
from spatialdata import SpatialData

from sandi_sc._elements.cells import add_labels, add_point_frames
from sandi_sc._elements.images import add_image, checked_pixel_size, get_image
from sandi_sc._messages import check_choice, progress
from sandi_sc._simulation.staining import IHC_TYPES, MARKERS, brightfield, fluorescence
from sandi_sc._simulation.tissue import simulate_tissue
from sandi_sc._tiles import TILE_SIZE

_SIZES = range(32, 8193)


def tissue(
    n_images: int = 2,
    *,
    size: int = 512,
    modality: str = "fluorescence",
    pixel_size: float = 0.5,
    drift: float = 0.25,
    abundance: Mapping[str, float] | Sequence[Mapping[str, float]] | None = None,
    attraction: float = 3.0,
    masks: bool = True,
    rng: int | np.random.Generator | None = 0,
) -> SpatialData:
    """Simulate slides of a tumour with its stroma and immune cells, whose every cell and type is known.

    Cells touch, spill signal onto their neighbours and vary in expression; some types are rare; and each slide has
    its own staining strength, background and noise.

    Parameters
    ----------
    n_images
        The number of slides, named `slide1`, `slide2` and so on.
    size
        The side of each image in pixels, 32 to 8,192.
    modality
        `"fluorescence"` gives 12 markers and 9 types. `"ihc"` gives RGB brightfield with CD8, CD4, FOXP3, PD1 and
        haematoxylin, in which four T cell types can be told from `Other`.
    pixel_size
        µm a pixel.
    drift
        The standard deviation, between slides, of each stain's log strength.
    abundance
        Factors on the frequency of some types, such as `{"Treg": 2, "B cell": 0}`; one mapping, or one a slide.
    attraction
        How strongly PD1+CD8+ cells gather near Tregs; at 0, they lie as the other CD8 T cells do.
    masks
        Whether to add the true outlines. Without them, cells are points.
    rng
        The seed; the same one gives the same slides.

    Returns
    -------
    `images["<image>"]`, `labels["<image>_cells"]` and `points["<image>_points"]`. The points carry `true_type`, which
    `quantify` brings to `obs`, after a new segmentation too.
    """
    check_choice("modality", modality, ("fluorescence", "ihc"))
    if n_images < 1 or size not in _SIZES:
        raise ValueError(f"Simulate at least one image, {_SIZES[0]} to {_SIZES[-1]:,} pixels a side.")
    abundances = list(abundance) if isinstance(abundance, Sequence) else [abundance or {}] * n_images
    if len(abundances) != n_images:
        raise ValueError(f"`abundance` has {len(abundances)} entries for {n_images} images.")
    pixel_size = checked_pixel_size(pixel_size)
    sdata = SpatialData()
    for index, own in enumerate(progress(np.random.default_rng(rng).spawn(n_images), "Simulating")):
        field = simulate_tissue(
            (size, size), own, pixel_size=pixel_size, abundance=abundances[index], attraction=attraction
        )
        if modality == "ihc":
            pixels, channels = brightfield(field, own, drift=drift), list("rgb")
            types = np.where(np.isin(field.types, IHC_TYPES), field.types, "Other")
        else:
            pixels, channels, types = fluorescence(field, own, drift=drift), list(MARKERS), field.types
        key = f"slide{index + 1}"
        add_image(sdata, key, da.from_array(pixels, chunks=(-1, TILE_SIZE, TILE_SIZE)), channels, pixel_size=pixel_size)
        image = get_image(sdata, key)
        y, x = field.centres.T + 0.5
        add_point_frames(
            sdata, [(image, pd.DataFrame({"x": x, "y": y, "true_type": types}, index=range(1, len(x) + 1)))]
        )
        if masks:
            add_labels(sdata, [(image, field.labels)])
    return sdata
