"""Finding the input, and showing how it was understood."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd
from spatialdata import SpatialData

from sandi_sc._app.calls import Json
from sandi_sc._elements.cycles import by_field, get_cycles
from sandi_sc._elements.images import get_images
from sandi_sc._elements.notes import keys_with_role
from sandi_sc._segmentation.channels import nuclear_channels
from sandi_sc.im._stack import stack_channels
from sandi_sc.io._csv import write_frame
from sandi_sc.io._rasters import is_raster
from sandi_sc.io._store import is_store

_SHEETS = (".csv", ".tsv", ".xlsx", ".txt", ".geojson")
_MOST_ENTRIES = 2000


def folder_listing(folder: Path) -> Json:
    """List the folders, stores, images and sheets in a folder, or in the nearest one above it that exists."""
    folder = next(own for own in (folder, *folder.parents) if own.is_dir())
    entries = [
        {"name": path.name, "path": str(path), "kind": kind}
        for path in sorted(folder.iterdir(), key=lambda path: path.name.lower())
        if not path.name.startswith(".") and (kind := _kind(path))
    ]
    entries.sort(key=lambda entry: entry["kind"] not in ("folder", "store"))
    more = max(0, len(entries) - _MOST_ENTRIES)
    return {"path": str(folder), "parent": str(folder.parent), "entries": entries[:_MOST_ENTRIES], "more": more}


def _kind(path: Path) -> str | None:
    try:
        if is_raster(path):
            return "image"
        if path.is_dir():
            return "store" if is_store(path) else "folder"
    except (OSError, ValueError):
        return None  # One entry that cannot be read must not hide the others.
    return "sheet" if path.suffix.lower() in _SHEETS else None


def overview(sdata: SpatialData) -> Json:
    """Describe the fields with their cycles, or the images, and the channels."""
    if keys_with_role(sdata, "cycle"):
        fields = by_field(cycles := get_cycles(sdata))
        channels, images = stack_channels(cycles), [own[0].image for own in fields.values()]
        rows: list[Json] = [
            {
                "name": own[0].specimen,
                "field": own[0].fov,
                "rounds": [{"cycle": raw.cycle, "isQuench": raw.is_quench, "channels": raw.filters} for raw in own],
            }
            for own in fields.values()
        ]
    else:
        images = get_images(sdata)
        names = images[0].channels
        channels = pd.DataFrame({"marker": names, "cycle": None, "channel": range(1, len(names) + 1)}, names)
        rows = [{"name": image.key, "channels": len(image.channels)} for image in images]
    return {
        "fields": [
            {**row, "shape": own.shape, "pixelSize": own.pixel_size} for row, own in zip(rows, images, strict=True)
        ],
        "channels": channels[["cycle", "channel", "marker"]].to_dict("records"),
        "markers": list(channels.index),
        "nuclear": nuclear_channels(list(channels.index))[:1],
    }


def write_markers(channels: Sequence[Json], index: int, name: str, path: Path) -> None:
    """Write an overview's channels, one with a new name, as a sheet that the readers take."""
    if not name.strip():
        raise ValueError("Every channel needs a name.")
    sheet = pd.DataFrame(channels).dropna(axis=1)
    sheet.loc[index, "marker"] = name.strip()
    write_frame(sheet, path)
