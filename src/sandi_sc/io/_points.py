"""Adding cell positions."""

import numpy as np
import pandas as pd
from spatialdata import SpatialData

from sandi_sc._elements.cells import add_point_frames
from sandi_sc._elements.names import legal_key
from sandi_sc._elements.table import storable
from sandi_sc._messages import counted, listing, warn
from sandi_sc._sheets import text
from sandi_sc.io._positions import Positions, PositionSource, read_positions
from sandi_sc.io._qupath import CELL_KINDS


def add_points(sdata: SpatialData, source: PositionSource) -> None:
    """Add one point a cell.

    Parameters
    ----------
    source
        A CSV, TSV or xlsx file, or a DataFrame, with the columns `image`, `x` and `y` in pixels from 0 (or `x_um` and
        `y_um`), and optionally `cell_id`; a cell table of QuPath or inForm; QuPath's GeoJSON; or Cell Counter's XML.
        Also a list or folder of such files, or a mapping from image to one. A file that does not name its image is
        matched by its own name. Other columns reach `obs` with `quantify`. Where an image also has a mask, its cells
        stay those of the mask, and each takes the columns of its point.

    Returns
    -------
    Writes `points["<image>_points"]` for each image listed. Cells without a whole-number id are numbered from 1.
    """
    by_image: dict[str, Positions] = {}
    for own in read_positions(sdata, source):
        if (other := by_image.setdefault(own.image.key, own)) is not own:
            raise ValueError(f"Both {other.origin} and {own.origin} list the cells of {own.image.key!r}. Give one.")
    add_point_frames(sdata, [(own.image, _points(own)) for own in by_image.values()])


def _points(positions: Positions) -> pd.DataFrame:
    frame = positions.frame
    if "object_type" in frame and 0 < (is_cell := frame["object_type"].isin(CELL_KINDS)).sum() < len(frame):
        warn(f"Left out {counted((~is_cell).sum(), 'annotation')} among the detections of {positions.origin}.")
        frame = frame[is_cell]
    # A store with a column of no values cannot be opened again.
    frame = frame.dropna(axis=1, how="all")
    ids = _whole_ids(frame)
    columns = {axis: frame[axis].to_numpy() for axis in "xy"}
    for name in frame.columns.drop(["x", "y"] + ["cell_id"] * (ids is not None)):
        # SpatialData would take a column `z` for an axis.
        columns[legal_key("z_imported" if name == "z" else name, columns)] = storable(frame[name]).array
    points = pd.DataFrame(columns, np.arange(1, len(frame) + 1) if ids is None else ids)
    if points.index.has_duplicates:
        doubled = listing(points.index[points.index.duplicated()].unique())
        raise ValueError(f"{positions.origin} has the cell ids {doubled} more than once for {positions.image.key!r}.")
    return points


def _whole_ids(frame: pd.DataFrame) -> np.ndarray | None:
    if "cell_id" not in frame:
        return None
    ids = text(frame, "cell_id").str.removesuffix(".0")
    return ids.to_numpy().astype(np.int64) if ids.str.fullmatch(r"\d{1,18}").all() else None
