"""The elements that say where an image's cells are, seen on that image's pixel grid."""

import re
from collections.abc import Mapping, Sequence
from copy import deepcopy
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from geopandas import GeoSeries
from spatialdata import SpatialData
from spatialdata.models import Labels2DModel, PointsModel
from spatialdata.transformations import get_transformation

from sandi_sc._elements.images import Image, image_keys
from sandi_sc._elements.names import element_keys, legal_key
from sandi_sc._elements.notes import KEY, cell_elements, get_notes, keys_with_role, set_notes
from sandi_sc._elements.places import label_array, matrix_between, spaces_of
from sandi_sc._elements.rows import clear_imported, drop_images
from sandi_sc._messages import listing, warn
from sandi_sc._tiles import TILE_SIZE, Box, Job, around, lazy, stream

CellsKey = str | Mapping[str, str] | None


def add_labels(sdata: SpatialData, labels: Sequence[tuple[Image, Any]], role: str = "cells") -> None:
    """Add or replace `<image>_<role>` for each image, from `(y, x)` labels on its grid.

    New cells drop the table's rows for those images; their references are kept for the next `quantify`.
    """
    parsed = [
        Labels2DModel.parse(
            da.asarray(array, chunks=TILE_SIZE).astype(np.uint32),
            dims=("y", "x"),
            transformations=deepcopy(image.transformations),
        )
        for image, array in labels
    ]
    if role == "cells":
        drop_images(sdata, [image.key for image, _ in labels])
    for (image, _), element in zip(labels, parsed, strict=True):
        _install(sdata, sdata.labels, element, image, role)


def add_point_frames(sdata: SpatialData, frames: Sequence[tuple[Image, pd.DataFrame]]) -> None:
    """Add or replace `<image>_points`, from frames indexed by cell id whose `x` and `y` are index + 0.5."""
    parsed = [
        PointsModel.parse(frame.sort_index(), transformations=deepcopy(image.transformations))
        for image, frame in frames
    ]
    drop_images(sdata, [image.key for image, _ in frames if not keys_with_role(sdata, "cells", image.key)])
    for (image, frame), element in zip(frames, parsed, strict=True):
        clear_imported(sdata, image.key, list(frame.columns.drop(["x", "y"])))
        _install(sdata, sdata.points, element, image, "points")


def _install(sdata: SpatialData, kind: Any, element: Any, image: Image, role: str) -> None:
    earlier = [key for key in keys_with_role(sdata, role, image.key) if key in kind]
    key = earlier[0] if earlier else legal_key(f"{image.key}_{role}", element_keys(sdata))
    if earlier:
        _warn_of_linked_tables(sdata, key)
    kind[key] = element
    set_notes(sdata, key, role=role, image=image.key, segmentation=None)


def _warn_of_linked_tables(sdata: SpatialData, key: str) -> None:
    """Tell of tables that we may not change, whose rows now point at other cells."""
    linked = [
        name
        for name, table in sdata.tables.items()
        if name != KEY and key in np.atleast_1d(table.uns.get("spatialdata_attrs", {}).get("region", []))
    ]
    if linked:
        warn(f"The cells of {key!r} were replaced, so the ids in the tables {listing(linked)} no longer match them.")


def find_cells(sdata: SpatialData, image: Image, cells_key: CellsKey = None) -> str:
    """Give the key of the labels, shapes or points that hold this image's cells."""
    if (given := cells_key.get(image.key) if isinstance(cells_key, Mapping) else cells_key) is not None:
        if given not in (everything := cell_elements(sdata)):
            raise KeyError(f"There are no labels, shapes or points {given!r}; there are {listing(everything)}.")
        return given
    candidates = candidate_cells(sdata, image)
    if len(candidates) > 1:
        raise ValueError(f"The cells of image {image.key!r} could be {listing(candidates)}. Choose with `cells_key`.")
    if not candidates:
        raise ValueError(
            f"Image {image.key!r} has no cells yet. Run `ss.im.segment`, `ss.io.add_masks` or `ss.io.add_points`, or "
            "choose other images with `image_key`."
        )
    return candidates[0]


def candidate_cells(sdata: SpatialData, image: Image) -> list[str]:
    """List the labels, shapes and points that may be this image's cells; one of ours rules out the rest."""
    if ours := keys_with_role(sdata, "cells", image.key) + keys_with_role(sdata, "points", image.key):
        return ours[:1]
    beside = [key for key in cell_elements(sdata) if not get_notes(sdata, key) and lies_on(sdata, key, image)]
    return beside if len(beside) == 1 else [key for key in beside if _is_named_after(key, image.key)] or beside


def find_image(sdata: SpatialData, cells_key: str, among: Sequence[Image]) -> Image:
    """Give the image, out of `among`, that these labels, shapes or points lie on."""
    if cells_key not in cell_elements(sdata):
        raise KeyError(f"The table annotates {cells_key!r}, which is not in this object.")
    noted = [image for image in among if image.key == get_notes(sdata, cells_key).get("image")]
    beside = noted or [image for image in among if lies_on(sdata, cells_key, image)]
    candidates = beside if len(beside) == 1 else [image for image in beside if _is_named_after(cells_key, image.key)]
    if len(candidates) != 1:
        keys = [image.key for image in beside] or image_keys(sdata)
        raise ValueError(
            f"It is not clear which image {cells_key!r} lies on. Choose from {listing(keys)} with `image_key`."
        )
    return candidates[0]


def lies_on(sdata: SpatialData, cells_key: str, image: Image) -> bool:
    """Tell whether these labels, shapes or points share a coordinate system with the image."""
    spaces = get_transformation(cell_elements(sdata)[cells_key], get_all=True)
    return not image.transformations.keys().isdisjoint(spaces)


def _is_named_after(key: str, image_key: str) -> bool:
    stem = re.sub(r"[_.-](image|img)$", "", image_key)
    return re.search(rf"(^|[_.-]){re.escape(stem)}($|[_.-])", key) is not None


def to_pixels(sdata: SpatialData, key: str, image: Image) -> np.ndarray:
    """Give the 3 × 3 matrix from an element's own (y, x) to the image's, where pixel `i` spans `i` to `i + 1`."""
    own, target = spaces_of(sdata, key), spaces_of(sdata, image.key)
    if own.keys().isdisjoint(target):
        raise ValueError(f"{key!r} and image {image.key!r} share no coordinate system, so they cannot be overlaid.")
    return matrix_between(own, target)[[1, 0, 2]][:, [1, 0, 2]].round(10)


def get_labels(sdata: SpatialData, key: str, image: Image) -> da.Array:
    """Give labels on the image's grid, lazily, following both transformations."""
    labels = label_array(sdata, key)
    to_labels = np.linalg.inv(to_pixels(sdata, key, image))
    if labels.shape == image.shape and np.allclose(to_labels, np.eye(3), rtol=0, atol=1e-9):
        return labels

    def job(tile: Box) -> Job[np.ndarray]:
        corners = to_labels[:2] @ [[tile.top, tile.bottom] * 2, [tile.left] * 2 + [tile.right] * 2, [1] * 4]
        source = Box(*np.floor(corners.min(axis=1)).astype(int), *np.ceil(corners.max(axis=1)).astype(int))
        source = source.clipped(labels.shape) if all(source.clipped(labels.shape).shape) else Box(0, 0, 1, 1)
        return Job(partial(_resample, to_labels, tile, source), [(labels, source)])

    return lazy(job, image.shape, labels.dtype)


def _resample(to_labels: np.ndarray, tile: Box, source: Box, labels: np.ndarray) -> np.ndarray:
    y, x = (axis + 0.5 for axis in np.ogrid[tile.slices])
    row, column = (np.floor(m[0] * y + m[1] * x + m[2]).astype(np.int64) for m in to_labels[:2])
    row, column = row - source.top, column - source.left
    inside = (row >= 0) & (row < labels.shape[0]) & (column >= 0) & (column < labels.shape[1])
    return labels[row * inside, column * inside] * inside


def labels_at(labels: da.Array, positions: np.ndarray) -> np.ndarray:
    """Look up the label under each (y, x) position."""
    pixels = np.clip(positions, 0, np.subtract(labels.shape, 1)).astype(np.int64)
    groups = around(pixels, 0, labels.shape)
    jobs = [Job(partial(_look_up, pixels[rows] - (box.top, box.left)), [(labels, box)]) for rows, box in groups]
    found = np.zeros(len(pixels), np.int64)
    for (rows, _), values in zip(groups, stream(jobs, "Matching cells"), strict=True):
        found[rows] = values
    return found


def _look_up(pixels: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return labels[pixels[:, 0], pixels[:, 1]]


def get_points(sdata: SpatialData, key: str, image: Image) -> pd.DataFrame:
    """Give a points element as a frame indexed by cell id, with `y` and `x` on the image's grid."""
    frame = pd.DataFrame(sdata.points[key].compute()).drop(columns="z", errors="ignore")
    frame.attrs = {}
    matrix = to_pixels(sdata, key, image)
    frame[["y", "x"]] = frame[["y", "x"]].to_numpy(float) @ matrix[:2, :2].T + matrix[:2, 2]
    return frame


def get_shapes(sdata: SpatialData, key: str, image: Image) -> GeoSeries:
    """Give a shapes element as polygons on the image's grid, indexed by cell id."""
    frame = sdata.shapes[key]
    is_circle = "radius" in frame and (frame.geom_type == "Point").all()
    outlines = frame.geometry.buffer(frame["radius"].to_numpy(), 32) if is_circle else frame.geometry
    (yy, yx, y0), (xy, xx, x0) = to_pixels(sdata, key, image)[:2]
    return outlines.affine_transform([xx, xy, yx, yy, x0, y0])
