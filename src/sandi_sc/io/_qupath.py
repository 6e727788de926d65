"""Reading GeoJSON as QuPath writes it: in pixels, from the top left corner of the image."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import shapely
from shapely.errors import ShapelyError
from shapely.geometry import shape

from sandi_sc._elements.images import Image

GEOJSON_SUFFIXES = (".geojson", ".json")
CELL_KINDS = ("cell", "detection")
_COLUMNS = ["geometry", "kind", "classification", "name", "object_id"]
# QuPath 0.2 gave an object's kind as its id.
_OLD_KINDS = {"PathCellObject": "cell", "PathDetectionObject": "detection", "PathAnnotationObject": "annotation"}
_POLYGONS = (shapely.GeometryType.POLYGON, shapely.GeometryType.MULTIPOLYGON)


def is_geojson(path: Path) -> bool:
    """Tell whether a folder's file is to be taken for GeoJSON; `.json` files count only when they are named."""
    return path.suffix.lower() == ".geojson"


def read_objects(path: Path) -> pd.DataFrame:
    """List a file's objects from 1: `geometry`, `is_area`, `kind`, `classification`, `name` and `object_id`."""
    try:
        rows = [_row(feature) for feature in _features(json.loads(path.read_bytes())) if feature["geometry"]]
    except json.JSONDecodeError as error:
        raise ValueError(f"{path.name} is not JSON, or is truncated: {error}.") from error
    except (LookupError, TypeError, AttributeError, ValueError, RecursionError, ShapelyError) as error:
        raise ValueError(f"{path.name} does not hold GeoJSON features, as QuPath exports them ({error!r}).") from error
    objects = pd.DataFrame(rows, range(1, len(rows) + 1), _COLUMNS, object)
    objects = objects[~shapely.is_empty(objects["geometry"].to_numpy())]
    if not np.isfinite(shapely.get_coordinates(objects["geometry"].to_numpy())).all():
        raise ValueError(f"{path.name} has coordinates that are not numbers.")
    return objects.assign(is_area=np.isin(shapely.get_type_id(objects["geometry"].to_numpy()), _POLYGONS))


def check_on_image(geometries: np.ndarray, image: Image, path: Path) -> None:
    """Refuse outlines that were drawn on another image."""
    if (off := ~shapely.intersects(shapely.envelope(geometries), shapely.box(0, 0, *image.shape[::-1]))).any():
        raise ValueError(
            f"{path.name}: {off.sum():,} of {len(off):,} outlines lie outside image {image.key!r}, which is "
            f"{image.shape[1]} pixels wide and {image.shape[0]} high. Were they drawn on another image?"
        )


def _features(content: Any) -> Iterator[Any]:
    """Yield the features of a collection, a list or a hierarchy."""
    if isinstance(content, list):
        for entry in content:
            yield from _features(entry)
    elif "features" in content:
        yield from _features(content["features"])
    else:
        yield content
        yield from _features((content.get("properties") or {}).get("childObjects", []))


def _row(feature: Any) -> tuple[Any, ...]:
    properties, own_id = feature.get("properties") or {}, feature.get("id")
    kind = properties.get("objectType") or properties.get("object_type") or _OLD_KINDS.get(own_id, "")
    label = properties.get("classification")
    if isinstance(label, dict):
        label = label.get("name") or label.get("names")
    texts = (": ".join(label) if isinstance(label, list) else label, properties.get("name"), own_id)
    stripped = (None if own is None or own in _OLD_KINDS else str(own).strip() or None for own in texts)
    return shapely.force_2d(shape(feature["geometry"])), str(kind).lower(), *stripped
