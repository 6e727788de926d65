"""Cells as GeoJSON files for QuPath."""

import json
import math
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from anndata import AnnData
from spatialdata import SpatialData
from spatialdata.models import TableModel

from sandi_sc._elements.cells import find_image, get_labels, get_points, get_shapes
from sandi_sc._elements.colors import colors_of
from sandi_sc._elements.images import Image, ImageKey, get_images, image_keys
from sandi_sc._elements.places import instance_ids
from sandi_sc._elements.rows import marker_means
from sandi_sc._elements.table import UNASSIGNED, get_table, obs_column
from sandi_sc._files import PathLike, replacing
from sandi_sc._messages import listing
from sandi_sc.io._outlines import outlines

_SCORES = ("uncertainty", "novelty")


def write_geojson(
    sdata: SpatialData,
    folder: PathLike,
    *,
    cluster_key: str | None = "phenotype",
    image_key: ImageKey = None,
    table_key: str | None = None,
) -> None:
    """Write the table's cells as `<folder>/<image>.geojson` for QuPath, in pixels, replacing such a file.

    Each has its outline, its obs name, its marker means, and its uncertainty and novelty.

    Parameters
    ----------
    cluster_key
        The column that gives each cell its class, in the colour that it has in figures; `None` for no classes.
    """
    wanted, table = image_keys(sdata, image_key), get_table(sdata, table_key)
    if TableModel.ATTRS_KEY not in table.uns:
        raise ValueError("The table annotates no labels, shapes or points, so its cells have no outlines.")
    classes = _classes(table, cluster_key)
    values = pd.DataFrame(marker_means(table), columns=[f"{marker}: Mean" for marker in table.var_names])
    values = values.assign(**{key: table.obs[key].to_numpy(float) for key in _SCORES if key in table.obs})
    images, regions = get_images(sdata), table.obs.groupby(table.uns[TableModel.ATTRS_KEY]["region_key"], observed=True)
    by_image: dict[Image, dict[str, np.ndarray]] = {}
    for region, rows in regions.indices.items():
        if (image := find_image(sdata, region, images)).key in wanted:
            by_image.setdefault(image, {})[region] = rows
    if not by_image:
        raise ValueError(f"The table has no cells in {listing(wanted)}.")
    ids, names, measured = instance_ids(table), list(values.columns), values.to_numpy(float)
    for image, own in by_image.items():
        features = (
            _feature(table.obs_names[row], geometry, classes[row], dict(zip(names, measured[row], strict=True)))
            for region, rows in own.items()
            for row, geometry in _geometries(sdata, region, image, dict(zip(ids[rows].tolist(), rows, strict=True)))
        )
        _write(features, Path(folder) / f"{image.key}.geojson")


def _classes(table: AnnData, cluster_key: str | None) -> list[dict[str, Any] | None]:
    if cluster_key is None:
        return [None] * table.n_obs
    names = obs_column(table, cluster_key, "cluster_key").astype(object).map(str, na_action="ignore")
    colors = colors_of(table, cluster_key, names.dropna().unique())
    classes = {name: {"name": name, "color": list(bytes.fromhex(color[1:]))} for name, color in colors.items()}
    return [None if name == UNASSIGNED else classes.get(name) for name in names]


def _geometries(sdata: SpatialData, region: str, image: Image, rows: dict[Any, int]) -> Iterator[tuple[int, Any]]:
    """Yield the row and the outline, or the point, of each cell whose id is in `rows`."""
    if region in sdata.labels:
        found = outlines(get_labels(sdata, region, image))
    elif region in sdata.shapes:
        found = get_shapes(sdata, region, image).items()
    else:
        points = get_points(sdata, region, image)
        found = zip(points.index, shapely.points(points[["x", "y"]].to_numpy()), strict=True)
    return ((rows[cell], geometry) for cell, geometry in found if cell in rows)


def _feature(name: str, geometry: Any, classification: dict[str, Any] | None, values: dict[str, float]) -> str:
    properties = {
        "objectType": "detection" if geometry.geom_type == "Point" else "cell",
        "name": name,
        **({"classification": classification} if classification else {}),
        "measurements": {key: float(f"{value:.6g}") for key, value in values.items() if math.isfinite(value)},
    }
    return (
        f'{{"type": "Feature", "id": "{uuid.uuid5(uuid.NAMESPACE_OID, name)}", '
        f'"geometry": {shapely.to_geojson(geometry)}, "properties": {json.dumps(properties)}}}'
    )


def _write(features: Iterator[str], path: Path) -> None:
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        file.write('{"type": "FeatureCollection", "features": [')
        file.writelines(f"{',' * bool(index)}\n{feature}" for index, feature in enumerate(features))
        file.write("\n]}\n")
