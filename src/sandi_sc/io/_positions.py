"""Positions of cells from sheets, QuPath, inForm and Cell Counter, put on their images' pixel grids."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd
import shapely
from spatialdata import SpatialData

from sandi_sc._elements.images import Image, get_image, image_keys
from sandi_sc._elements.notes import get_notes
from sandi_sc._messages import listing, warn
from sandi_sc._sheets import Sheet, numbers, read_sheet, text, typed
from sandi_sc.io._cell_counter import read_dots
from sandi_sc.io._file_names import given_by_image, image_of_file, match_names
from sandi_sc.io._inform import field_centre
from sandi_sc.io._qupath import CELL_KINDS, GEOJSON_SUFFIXES, is_geojson, read_objects
from sandi_sc.io._rasters import Source, find_files

PositionSource: TypeAlias = Sheet | Source | Mapping[str, Sheet]

IMAGE_HEADINGS = ("image_name", "image_id", "file", "file_name")
_INDICES, _QUPATH_PIXELS, _MICRONS, _INFORM = "{x}", "Centroid {X} px", "{x}_um", "Cell {X} Position"
# The ways to head the two columns of a position, the preferred first, each with its other spellings.
_POSITIONS = {
    _INDICES: ("{x}_centroid", "centroid_{x}", "{x}_px", "{x}_pixel", "{x}_pixels"),
    _QUPATH_PIXELS: (),
    _MICRONS: ("Centroid {X} µm", "{x}_centroid_um", "{x}_micron", "{x}_microns"),
    _INFORM: (),
}
# On a scanned slide, the sample is the slide and the annotation is the field.
_INFORM_FIELDS = ("Annotation ID", "Sample Name")
_HEADINGS = {
    "image": IMAGE_HEADINGS,
    "cell_id": ("instance_id",),
    **{
        form.format(x=axis, X=axis.upper()): [other.format(x=axis, X=axis.upper()) for other in others]
        for form, others in _POSITIONS.items()
        for axis in "xy"
    },
}


@dataclass(frozen=True, eq=False)
class Positions:
    """Cells on one image, by their row in `origin`: `x` and `y`, where pixel `i` spans `i` to `i + 1`, and the rest."""

    image: Image
    frame: pd.DataFrame
    origin: str


def read_positions(sdata: SpatialData, source: PositionSource) -> list[Positions]:
    """Read a sheet, GeoJSON or Cell Counter file, a list or folder of them, or a mapping from image to one."""
    tables: list[tuple[Sheet, str | None]]
    if isinstance(source, Mapping):
        tables = [(table, key) for key, table in given_by_image(sdata, source).items()]
    elif isinstance(source, pd.DataFrame):
        tables = [(source, None)]
    else:
        tables = [(path, None) for path in find_files(source, lists_cells, "CSV, TSV, xlsx, GeoJSON or XML files")]
    found = [own for table, key in tables for own in _read(sdata, table, key, is_alone=len(tables) == 1)]
    for own in found:
        _check_inside(own)
    return found


def lists_cells(path: Path) -> bool:
    """Tell whether a folder's file may hold positions."""
    is_sheet = path.suffix.lower() in (".csv", ".tsv", ".xlsx") or path.name.endswith("cell_seg_data.txt")
    return is_sheet or is_geojson(path) or path.suffix.lower() == ".xml"


def _read(sdata: SpatialData, table: Sheet, key: str | None, is_alone: bool) -> Iterator[Positions]:
    path = None if isinstance(table, pd.DataFrame) else Path(table).expanduser()
    origin, keys = "The table" if path is None else path.name, image_keys(sdata)
    form, stated = None, ""
    if path is not None and path.suffix.lower() in GEOJSON_SUFFIXES:
        frame = _from_geojson(path)
    elif path is not None and path.suffix.lower() == ".xml":
        frame, stated = read_dots(path)
        form = _INDICES
    else:
        frame, form = _from_sheet(table)
    if frame.empty:
        raise ValueError(f"{origin} lists no cells.")
    if key is None and "image" in frame:
        matched = match_names(sdata, names := frame["image"].unique(), keys)
        if unknown := [name for name in names if name not in matched]:
            raise ValueError(f"{origin} names images that are not here: {listing(unknown)}. There are {listing(keys)}.")
        groups = frame.groupby(frame["image"].map(matched).to_numpy(), sort=False).indices
    else:
        key = key or _only_image(sdata, path, stated, is_alone)
        if "image" in frame and frame["image"].nunique() > 1:
            raise ValueError(f"{origin} is given for {key!r}, but lists the images {listing(frame['image'].unique())}.")
        groups = {key: np.arange(len(frame))}
    for own, rows in groups.items():
        image, part = get_image(sdata, own), frame.iloc[rows].drop(columns="image", errors="ignore")
        x, y = _on_grid(sdata, part[["x", "y"]].to_numpy(float), form, image, origin).T
        if stated and part["slice"].nunique() > len(image.channels):
            warn(f"The dots of {origin} lie on {part['slice'].nunique():,} slices; all are put on one plane.")
        yield Positions(image, part.assign(x=x, y=y), origin)


def _only_image(sdata: SpatialData, path: Path | None, stated: str, is_alone: bool) -> str:
    """Find the image of a file without a column of images, by the name that it states or else by its own."""
    keys = image_keys(sdata)
    named = path and (match_names(sdata, [stated], keys).get(stated) or image_of_file(sdata, path, keys))
    if key := named or (keys[0] if is_alone and len(keys) == 1 else None):
        return key
    if path is None:
        raise ValueError(f"The table has no column 'image' to say which of {listing(keys)} each row is on.")
    raise ValueError(
        f"{path.name} has no column 'image', and is named after none of {listing(keys)}. Rename it, or give a mapping "
        "from image to file."
    )


def _from_geojson(path: Path) -> pd.DataFrame:
    """Give the centres of the detections and every dot; areas of tissue are no cells."""
    objects = read_objects(path)
    geometries = objects["geometry"].to_numpy()
    is_dot = shapely.get_dimensions(geometries) == 0
    is_wanted = is_dot | objects["kind"].isin([*CELL_KINDS, ""]).to_numpy()
    places = np.where(is_dot, geometries, shapely.centroid(geometries))[is_wanted]
    xy, rows = shapely.get_coordinates(places, return_index=True)
    columns = objects[is_wanted].iloc[rows][["kind", "classification", "name", "object_id"]]
    return columns.rename(columns={"kind": "object_type"}).assign(x=xy[:, 0], y=xy[:, 1]).dropna(axis=1, how="all")


def _from_sheet(source: Sheet) -> tuple[pd.DataFrame, str]:
    """Give a sheet with its positions as `x` and `y`, and the form in which those are."""
    pairs = {form: (form.format(x="x", X="X"), form.format(x="y", X="Y")) for form in _POSITIONS}
    sheet = read_sheet(source, _HEADINGS, list(zip(*pairs.values(), strict=True)))
    if (form := next((form for form, pair in pairs.items() if set(pair) <= set(sheet)), None)) is None:
        raise ValueError(f"{sheet.attrs['origin']} gives x and y in different units: {listing(sheet.columns, 20)}.")
    x, y = pairs[form]
    # QuPath can export annotations and the image itself as rows among its cells.
    if "Object type" in sheet and (is_cell := text(sheet, "Object type").str.lower().isin(CELL_KINDS)).any():
        sheet = sheet[is_cell]
    columns = {"x": numbers(sheet, x), "y": numbers(sheet, y)}
    fields = [name for name in _INFORM_FIELDS if form == _INFORM and name in sheet and typed(sheet, name).notna().all()]
    if naming := ["image"] * ("image" in sheet) + fields:
        columns["image"] = text(sheet, naming[0])
    for name in sheet.columns.drop(["image", x, y], errors="ignore"):
        columns[f"{name}_imported" if name in columns else name] = typed(sheet, name)
    # inForm names its unit only in the headings of other columns.
    is_in_pixels = form == _INFORM and not any("micron" in name.lower() for name in sheet)
    frame = pd.DataFrame({name: column.array for name, column in columns.items()}, sheet.index)
    return frame, _INDICES if is_in_pixels else form


def _on_grid(sdata: SpatialData, xy: np.ndarray, form: str | None, image: Image, origin: str) -> np.ndarray:
    if form == _INDICES:
        return xy + 0.5
    if form not in (_MICRONS, _INFORM):
        return xy
    if image.pixel_size is None:
        raise ValueError(
            f"{origin} gives positions in µm, but the pixel size of {image.key!r} is unknown. Give it with "
            "`ss.io.set_pixel_size`."
        )
    # inForm measures from the corner of the slide, where a field has a place on one.
    if form == _INFORM and (centre := field_centre(get_notes(sdata, image.key).get("aliases", []))):
        return (xy - centre) / image.pixel_size + np.divide(image.shape[::-1], 2)
    return xy / image.pixel_size


def _check_inside(positions: Positions) -> None:
    image, frame = positions.image, positions.frame
    # Tools differ by half a pixel in where they put the origin.
    indices = frame[["y", "x"]].to_numpy() - 0.5
    if (outside := ((indices < -0.5) | (indices >= image.shape)).any(axis=1)).any():
        y, x = indices[outside][0]
        raise ValueError(
            f"{positions.origin}: {outside.sum():,} of {len(frame):,} points lie outside image {image.key!r}, which is "
            f"{image.shape[1]} pixels wide and {image.shape[0]} high; the first is row {frame.index[outside][0]} (x = "
            f"{x:g}, y = {y:g} pixels). Is it the right image, and are x and y not swapped? A sheet in µm needs the "
            "headings x_um and y_um."
        )
