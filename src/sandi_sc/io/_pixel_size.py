"""Setting the pixel size."""

from spatialdata import SpatialData
from spatialdata.transformations import Affine, Identity, Scale, get_transformation

from sandi_sc._elements.images import PixelSize, common_unit, pixel_sizes_by_image, place_element
from sandi_sc._elements.notes import get_notes, set_notes
from sandi_sc._elements.rows import own_table, rescale_rows


def set_pixel_size(sdata: SpatialData, pixel_size: PixelSize) -> None:
    """Give or correct the size of a pixel.

    Parameters
    ----------
    pixel_size
        µm a pixel: one number for all images, or a mapping by image name.

    Returns
    -------
    Rescales the coordinate systems that `ss.io` made, and `obsm["spatial"]` and `obs["area"]` of our table. Results
    that were computed from those are dropped. The transformations of an object made elsewhere stay as they are.
    """
    if not sdata.images:
        raise ValueError("There is no image. Start with `ss.io.read_images`.")
    given = pixel_sizes_by_image(sdata, pixel_size, list(sdata.images))
    # A field's raw cycles and its aligned stack lie on one grid.
    fields = {get_notes(sdata, key).get("image", key): size for key, size in given.items()}
    owners = {key: get_notes(sdata, key).get("image", key) for key in sdata.images}
    sizes = {key: fields[owner] for key, owner in owners.items() if owner in fields}
    before = {key: get_notes(sdata, key).get("pixel_size") for key in sdata.images}
    if (table := own_table(sdata)) is not None:
        unit = common_unit({key: sizes.get(key, before.get(key)) for key in table.obs["image"].unique()})
    factors = {
        space: size / (before[key] or 1.0)
        for key, size in sizes.items()
        if get_notes(sdata, key).get("own_space")
        for space in get_transformation(sdata.images[key], get_all=True)
    }
    for _, key, element in list(sdata.gen_spatial_elements()):
        places = get_transformation(element, get_all=True).items()
        if scaled := {space: _scaled(own, factors[space]) for space, own in places if factors.get(space, 1) != 1}:
            place_element(sdata, key, scaled)
    for key, size in sizes.items():
        set_notes(sdata, key, pixel_size=size)
    if table is not None:
        rescale_rows(table, {key: size / (before[key] or 1.0) for key, size in sizes.items()}, unit)


def _scaled(transformation: Affine, factor: float) -> Affine | Scale:
    axes = ("y", "x")
    matrix = transformation.to_affine_matrix(axes, axes)
    matrix[:2] *= factor
    if isinstance(transformation, Scale | Identity):
        return Scale(matrix.diagonal()[:2].round(12), axes=axes)
    return Affine(matrix, input_axes=axes, output_axes=axes)
