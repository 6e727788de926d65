"""Adding areas of tissue that were drawn in QuPath."""

from collections.abc import Mapping
from copy import deepcopy
from pathlib import Path

from geopandas import GeoDataFrame
from spatialdata import SpatialData
from spatialdata.models import ShapesModel

from sandi_sc._elements.images import Image, get_image
from sandi_sc._elements.names import element_keys, legal_key
from sandi_sc._elements.notes import keys_with_role, set_notes
from sandi_sc._files import PathLike
from sandi_sc.io._file_names import files_by_image, given_by_image
from sandi_sc.io._qupath import CELL_KINDS, check_on_image, is_geojson, read_objects
from sandi_sc.io._rasters import Source, find_files


def add_regions(sdata: SpatialData, source: Source | Mapping[str, PathLike]) -> list[str]:
    """Add the annotated areas and TMA cores of GeoJSON files, for `ss.tl.assign_regions`.

    Parameters
    ----------
    source
        A file, a list of files or a folder, matched to the images by name; or a mapping from image name to a file.

    Returns
    -------
    The keys of the new `shapes["<image>_regions"]`. Their column `name` is each area's class, or else its own name.
    """
    if isinstance(source, Mapping):
        files = given_by_image(sdata, source)
    else:
        files = files_by_image(sdata, find_files(source, is_geojson, "GeoJSON files"), "annotation file")
    shapes = {image: _areas(Path(path).expanduser(), get_image(sdata, image)) for image, path in files.items()}
    keys = []
    for image, areas in shapes.items():
        earlier = keys_with_role(sdata, "regions", image)
        keys.append(earlier[0] if earlier else legal_key(f"{image}_regions", element_keys(sdata)))
        sdata.shapes[keys[-1]] = areas
        set_notes(sdata, keys[-1], role="regions", image=image)
    return keys


def _areas(path: Path, image: Image) -> GeoDataFrame:
    objects = read_objects(path)
    if (areas := objects[objects["is_area"] & ~objects["kind"].isin([*CELL_KINDS, "tile"])]).empty:
        raise ValueError(f"{path.name} holds no annotated areas. For cells, use `ss.io.add_masks`.")
    check_on_image(areas["geometry"].to_numpy(), image, path)
    names = [label or name or "Annotation" for label, name in zip(areas["classification"], areas["name"], strict=True)]
    frame = GeoDataFrame({"name": names}, geometry=list(areas["geometry"]))
    return ShapesModel.parse(frame, transformations=deepcopy(image.transformations))
