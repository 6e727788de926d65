"""Noticing that an image was cropped or resampled after its cells' positions were taken in its pixels."""

import numpy as np
import pandas as pd
from spatialdata import SpatialData

from sandi_sc._elements.images import Image
from sandi_sc._elements.notes import get_notes, set_notes


def note_grid(sdata: SpatialData, image: Image) -> None:
    """Remember the grid on which an image is being measured."""
    places = {space: _placement(sdata, image, space).tolist() for space in image.transformations}
    set_notes(sdata, image.key, measured_on={"shape": list(image.shape), "places": places})


def has_new_grid(sdata: SpatialData, image: Image) -> bool:
    """Tell whether the image has another shape now. A new transformation alone moves its cells along with it."""
    noted = get_notes(sdata, image.key).get("measured_on")
    return noted is not None and noted["shape"] != list(image.shape)


def onto_grid(sdata: SpatialData, image: Image, listed: pd.DataFrame) -> pd.DataFrame:
    """Move references from the grid on which their image was last measured onto its present one."""
    if not has_new_grid(sdata, image):
        return listed
    places = get_notes(sdata, image.key)["measured_on"]["places"]
    space = next((space for space in places if space in image.transformations), None)
    if space is None:
        raise ValueError(
            f"Image {image.key!r} has changed both its size and its coordinate systems, so its references cannot be "
            "placed. Give it its earlier coordinate system too, or remove them with `ss.tl.set_references`."
        )
    matrix = np.linalg.solve(_placement(sdata, image, space), places[space])
    y, x = matrix[:2] @ np.vstack([listed["y"], listed["x"], np.ones(len(listed))])
    return listed.assign(y=y, x=x)


def _placement(sdata: SpatialData, image: Image, space: str) -> np.ndarray:
    """Give the matrix into a coordinate system, less the scale that `set_pixel_size` changes."""
    matrix = image.transformations[space].to_affine_matrix(("y", "x"), ("y", "x"))
    size = (get_notes(sdata, image.key).get("own_space") and image.pixel_size) or 1
    return matrix / [[size], [size], [1]]
