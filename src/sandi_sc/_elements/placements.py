"""The image on which each row of a table lies."""

from dataclasses import dataclass

import numpy as np
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.cells import find_image, lies_on
from sandi_sc._elements.grids import has_new_grid
from sandi_sc._elements.images import Image, ImageKey, get_image, get_images, image_keys
from sandi_sc._elements.places import rows_by_region
from sandi_sc._elements.table import is_ours
from sandi_sc._messages import listing


@dataclass(frozen=True, eq=False)
class Placement:
    """Some rows of a table, which are cells of the element `region` on `image`."""

    image: Image
    region: str
    rows: np.ndarray


def place_rows(sdata: SpatialData, table: AnnData, image_key: ImageKey) -> list[Placement]:
    """Find the image of each of a table's regions."""
    regions, keys = rows_by_region(table), image_keys(sdata, image_key)
    placements = []
    if is_ours(table):
        # Only images with cells are opened, so that an unrelated one cannot stand in the way.
        for region, rows in regions.items():
            if (key := table.obs["image"].iloc[rows[0]]) in keys:
                placements.append(Placement(_unchanged_image(sdata, key), region, rows))
            elif image_key is None:
                raise KeyError(
                    f"The table has cells of image {key!r}, which is not in this object. Run `ss.im.quantify`."
                )
    else:
        images = get_images(sdata, image_key)
        for region, rows in regions.items():
            if image_key is None or any(lies_on(sdata, region, image) for image in images):
                placements.append(Placement(find_image(sdata, region, images), region, rows))
    if not placements:
        raise ValueError(f"The table has no cells on {listing(keys)}. Run `ss.im.quantify`.")
    return placements


def _unchanged_image(sdata: SpatialData, key: str) -> Image:
    if has_new_grid(sdata, image := get_image(sdata, key)):
        raise ValueError(f"Image {key!r} has changed size since the table was made. Run `ss.im.quantify`.")
    return image
