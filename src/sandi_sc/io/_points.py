"""Adding cell positions."""

import numpy as np
import pandas as pd
from spatialdata import SpatialData

from sandi_sc._elements.cells import add_point_frames
from sandi_sc._elements.images import Image, get_image, image_keys, match_images
from sandi_sc._elements.names import legal_key
from sandi_sc._elements.table import storable
from sandi_sc._messages import listing
from sandi_sc._sheets import Sheet, numbers, read_sheet, text, typed

IMAGE_HEADINGS = ("image_name", "image_id", "file", "file_name")
_HEADINGS = {
    "image": IMAGE_HEADINGS,
    "x": ("x_centroid", "centroid_x", "x_px", "x (px)"),
    "y": ("y_centroid", "centroid_y", "y_px", "y (px)"),
    "cell_id": ("instance_id",),
}


def add_points(sdata: SpatialData, source: Sheet) -> None:
    """Add one point a cell.

    Parameters
    ----------
    source
        A CSV, TSV or xlsx file, or a DataFrame, with the columns `image` (needless for a single image), `x` and `y`
        in pixels from 0, and optionally `cell_id`. Other columns reach `obs` with `quantify`. Where an image also has
        a mask, its cells stay those of the mask, and each takes the columns of its point.

    Returns
    -------
    Writes `points["<image>_points"]` for each image in the sheet. Cells without a whole-number id are numbered from 1.
    """
    keys = image_keys(sdata)
    sheet = read_sheet(source, _HEADINGS, ["x", "y"] + ["image"] * (len(keys) > 1))
    origin = sheet.attrs["origin"]
    if sheet.empty:
        raise ValueError(f"{origin} lists no cells.")
    names = text(sheet, "image") if "image" in sheet else pd.Series(keys[0], sheet.index)
    matched = match_images(sdata, names.unique(), keys)
    if unknown := [name for name in names.unique() if name not in matched]:
        raise ValueError(f"{origin} names images that are not here: {listing(unknown)}. There are {listing(keys)}.")
    points = pd.DataFrame({axis: numbers(sheet, axis).to_numpy() + 0.5 for axis in "xy"})
    ids = _whole_ids(sheet)
    for name in sheet.columns.drop(["image", "x", "y"] + ["cell_id"] * (ids is not None), errors="ignore"):
        # SpatialData would take a column `z` for an axis.
        key = legal_key("z_imported" if name == "z" else name, points.columns)
        points[key] = storable(typed(sheet, name)).array
    frames = []
    for key, rows in points.groupby(names.map(matched).to_numpy(), sort=False).indices.items():
        image = get_image(sdata, key)
        frame = points.iloc[rows].set_axis(np.arange(1, len(rows) + 1) if ids is None else ids[rows])
        _check(frame, image, sheet.index[rows], origin)
        frames.append((image, frame))
    add_point_frames(sdata, frames)


def _whole_ids(sheet: pd.DataFrame) -> np.ndarray | None:
    if "cell_id" not in sheet:
        return None
    ids = text(sheet, "cell_id").str.removesuffix(".0")
    return ids.to_numpy().astype(np.int64) if ids.str.fullmatch(r"\d{1,18}").all() else None


def _check(frame: pd.DataFrame, image: Image, lines: pd.Index, origin: str) -> None:
    # Tools differ by half a pixel in where they put the origin.
    positions = frame[["y", "x"]].to_numpy() - 0.5
    if (outside := ((positions < -0.5) | (positions >= image.shape)).any(axis=1)).any():
        y, x = positions[outside][0]
        raise ValueError(
            f"{origin}: {outside.sum():,} of {len(frame):,} points lie outside image {image.key!r}, which is "
            f"{image.shape[1]} pixels wide and {image.shape[0]} high; the first is row {lines[outside][0]} (x = {x:g}, "
            f"y = {y:g}). Are x and y swapped, or in µm?"
        )
    if frame.index.has_duplicates:
        doubled = frame.index[frame.index.duplicated()].unique()
        raise ValueError(f"{origin} has the cell ids {listing(doubled)} more than once for image {image.key!r}.")
