"""Where a table's rows lie, in the coordinates of any element that shares a coordinate system with them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData
from spatialdata.models import TableModel
from spatialdata.transformations import get_transformation

from sandi_sc._elements.images import full_resolution
from sandi_sc._elements.notes import cell_elements, spatial_elements
from sandi_sc._elements.rows import pixel_areas
from sandi_sc._elements.table import PIXEL_POSITIONS, is_ours
from sandi_sc._measurement.means import combine, label_jobs
from sandi_sc._messages import listing
from sandi_sc._spatial.matching import shape_areas
from sandi_sc._tiles import stream

_AXES = ("x", "y")


@dataclass(frozen=True, eq=False)
class Places:
    """Some rows of a table, with their (x, y) `centres` in the own coordinates of the element `key`.

    `areas` are in those coordinates too, and NaN for points.
    """

    key: str
    rows: np.ndarray
    centres: np.ndarray
    areas: np.ndarray

    def moved(self, matrix: np.ndarray) -> np.ndarray:
        """Give the centres after a 3 × 3 transformation."""
        return self.centres @ matrix[:2, :2].T + matrix[:2, 2]


def spaces_of(sdata: SpatialData, key: str) -> dict[str, np.ndarray]:
    """Give the 3 × 3 matrix from an element's own (x, y) to each of its coordinate systems."""
    transformations = get_transformation(spatial_elements(sdata)[key], get_all=True)
    return {space: own.to_affine_matrix(_AXES, _AXES) for space, own in transformations.items()}


def matrix_between(source: dict[str, np.ndarray], target: dict[str, np.ndarray]) -> np.ndarray:
    """Give the matrix from one element to another, from their `spaces_of`, which must share a coordinate system."""
    # Readers put everything in "global" whether it is aligned or not, so a system made on purpose comes first.
    shared = min(source.keys() & target.keys(), key=lambda space: (space == "global", space))
    return np.linalg.solve(target[shared], source[shared])


def places_beside(
    places: Mapping[Places, dict[str, np.ndarray]], target: dict[str, np.ndarray]
) -> list[tuple[Places, np.ndarray]]:
    """Give those places that share a coordinate system with an element, each with the matrix that leads to it."""
    return [
        (own, matrix_between(spaces, target)) for own, spaces in places.items() if not spaces.keys().isdisjoint(target)
    ]


def places_of(sdata: SpatialData, table: AnnData) -> list[Places]:
    """Locate the rows of our table on their images, and those of another on the elements that it annotates."""
    if is_ours(table) and PIXEL_POSITIONS in table.obsm:
        images = table.obs.groupby("image", observed=True).indices
        if set(images) <= set(sdata.images):
            centres, areas = np.asarray(table.obsm[PIXEL_POSITIONS]), pixel_areas(sdata, table)
            return [Places(key, rows, centres[rows], areas[rows]) for key, rows in images.items()]
    places, regions = [], rows_by_region(table)
    if absent := [key for key in regions if key not in cell_elements(sdata)]:
        raise KeyError(f"The table annotates {listing(absent)}, which is not in this object.")
    for key, rows in regions.items():
        found = _measured(sdata, key).reindex(instance_ids(table)[rows]).to_numpy(float)
        is_found = np.isfinite(found[:, :2]).all(axis=1)
        places.append(Places(key, rows[is_found], found[is_found, :2], found[is_found, 2]))
    return places


def instance_ids(table: AnnData) -> np.ndarray:
    """Give each row's id in the element that it annotates."""
    return table.obs[table.uns[TableModel.ATTRS_KEY]["instance_key"]].to_numpy()


def label_array(sdata: SpatialData, key: str) -> da.Array:
    """Give labels lazily, on their own grid."""
    labels = da.asarray(full_resolution(sdata.labels[key]).data)
    if labels.ndim != 2:
        raise ValueError(f"The labels {key!r} have a z axis. Choose a plane first.")
    return labels


def geometries_of(shapes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Give a shapes element's geometries, and the radii that make circles of its points."""
    radii = shapes["radius"].to_numpy(float) if "radius" in shapes else np.zeros(len(shapes))
    return shapes.geometry.to_numpy(), radii


def rows_by_region(table: AnnData) -> dict[str, np.ndarray]:
    """Give the rows of each element that a table annotates, in the order in which those first appear."""
    link = table.uns.get(TableModel.ATTRS_KEY)
    if not link or link.get("region_key") is None:
        raise ValueError(
            "The table annotates no labels, shapes or points, so its rows have no place. Link it to them with "
            "`sdata.set_table_annotates_spatialelement`, or run `ss.im.quantify`."
        )
    regions = table.obs.groupby(link["region_key"], observed=True).indices
    return dict(sorted(regions.items(), key=lambda item: item[1][0]))


def _measured(sdata: SpatialData, key: str) -> pd.DataFrame:
    """Give the x, y and area of each instance, by id."""
    if key in sdata.labels:
        labels = label_array(sdata, key)
        found = combine(list(stream(label_jobs(labels[None], labels), "Locating cells")), 1)
        return pd.DataFrame(found.centres[:, ::-1], found.ids).assign(area=found.areas)
    if key in sdata.points:
        centres = pd.DataFrame(sdata.points[key].compute())[list(_AXES)].assign(area=np.nan)
    else:
        middles, areas = sdata.shapes[key].geometry.centroid, shape_areas(*geometries_of(sdata.shapes[key]))
        centres = pd.DataFrame({"x": middles.x, "y": middles.y, "area": areas})
    if centres.index.has_duplicates:
        raise ValueError(f"{key!r} has the ids {listing(centres.index[centres.index.duplicated()])} more than once.")
    return centres
