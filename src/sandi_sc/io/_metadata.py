"""Adding what is known about each image or specimen."""

import json

import numpy as np
import pandas as pd
from spatialdata import SpatialData

from sandi_sc._elements.notes import get_notes, keys_with_role, set_notes
from sandi_sc._elements.rows import own_table, refresh_metadata
from sandi_sc._messages import listing, warn
from sandi_sc._sheets import Sheet, read_sheet, text, typed
from sandi_sc.io._file_names import match_names
from sandi_sc.io._positions import IMAGE_HEADINGS

_HEADINGS = {"image": IMAGE_HEADINGS, "specimen": ("specimen_id", "specimen_name")}


def add_metadata(sdata: SpatialData, source: Sheet) -> None:
    """Add columns such as patient, group or batch, to be copied to each cell of an image.

    Parameters
    ----------
    source
        A CSV, TSV or xlsx file, or a DataFrame, with one row an `image` or one row a `specimen`. With both columns,
        it also says which images belong to one specimen.

    Returns
    -------
    Keeps the values in `attrs["sandi"]`, and writes them to `obs` now or at the next `quantify`.
    """
    if not (keys := list(sdata.images)):
        raise ValueError("There is no image to describe. Start with `ss.io.read_images`.")
    sheet = read_sheet(source, _HEADINGS, [("image", "specimen")])
    origin, by = sheet.attrs["origin"], "image" if "image" in sheet else "specimen"
    members = _members(sdata, text(sheet, by), keys, by)
    # A row of units or totals would turn the columns of numbers into text.
    sheet = sheet[np.array([bool(members[name]) for name in text(sheet, by)], bool)]
    names = text(sheet, by)
    columns = {name: typed(sheet, name).array for name in sheet.columns.drop(["image", "specimen"], errors="ignore")}
    if by == "image" and "specimen" in sheet:
        columns["specimen"] = text(sheet, "specimen").replace("", None).array
    values = pd.DataFrame(columns, index=range(len(sheet)))
    rows = json.loads(values.to_json(orient="records", date_format="iso", double_precision=15)) or [{}] * len(sheet)
    by_image: dict[str, dict[str, object]] = {}
    for name, row in zip(names, rows, strict=True):
        for key in members[name]:
            if by_image.setdefault(key, row) != row:
                raise ValueError(f"{origin} has several different rows for the {by} {name!r}.")
    unknown = [name for name, own in members.items() if not own]
    if not by_image:
        known = keys if by == "image" else dict.fromkeys(_specimen(sdata, key) for key in keys)
        raise ValueError(f"{origin} lists {listing(unknown)} under {by!r}, but there are only {listing(known)}.")
    cycles = keys_with_role(sdata, "cycle")
    if lacking := [key for key in keys if key not in by_image and key not in cycles]:
        hint = f" Its rows for {listing(unknown)} match nothing." if unknown else ""
        warn(f"{origin} has no row for the images {listing(lacking)}.{hint}")
    elif unknown:
        warn(f"The rows of {origin} for {listing(unknown)} match no {by}, and were left out.")
    for key, row in by_image.items():
        metadata = {**get_notes(sdata, key).get("metadata", {}), **row}
        set_notes(sdata, key, specimen=metadata.pop("specimen", None) or _specimen(sdata, key), metadata=metadata)
    if (table := own_table(sdata)) is not None:
        refresh_metadata(sdata, table)


def _specimen(sdata: SpatialData, key: str) -> str:
    return get_notes(sdata, key).get("specimen", key)


def _members(sdata: SpatialData, names: pd.Series, keys: list[str], by: str) -> dict[str, list[str]]:
    """Give the images that each name in the sheet stands for."""
    specimens: dict[str, list[str]] = {}
    for key in keys if by == "specimen" else ():
        specimens.setdefault(_specimen(sdata, key).lower(), []).append(key)
    images = match_names(sdata, [name for name in names if name.lower() not in specimens], keys)
    return {name: [images[name]] if name in images else specimens.get(name.lower(), []) for name in names}
