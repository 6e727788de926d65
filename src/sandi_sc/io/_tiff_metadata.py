"""Channel names and pixel size from the microscopy metadata of a TIFF file. Screen and print DPI are never used."""

import re
from typing import Any
from xml.etree import ElementTree

from sandi_sc._messages import warn
from sandi_sc.io._raster import MICRONS, named_channels, square_side

_CENTIMETRE = 3


def described(tiff: Any, count: int) -> tuple[list[str] | None, float | None]:
    """Give the names of the `count` channels, and the side of a pixel in µm, where the file states them."""
    names, sides = _from_ome(tiff, count) if tiff.is_ome else (_names(tiff, count), _sides(tiff))
    return named_channels(names, count), square_side(sides, tiff.filename)


def _from_ome(tiff: Any, count: int) -> tuple[list[str | None], list[float]]:
    pixels = ElementTree.fromstring(tiff.ome_metadata).find("{*}Image/{*}Pixels")
    if pixels is None:
        return [], []
    names = [channel.get("Name") for channel in pixels.findall("{*}Channel")]
    sides = [
        float(pixels.get(f"PhysicalSize{axis}", 0))
        * MICRONS.get(pixels.get(f"PhysicalSize{axis}Unit", "µm").lower(), 0)
        for axis in "XY"
    ]
    page = tiff.series[0].keyframe
    held, stated = (count, page.imagelength, page.imagewidth), tuple(int(pixels.get(f"Size{a}", 0)) for a in "CYX")
    if tiff.series[0].kind == "ome" or held == stated:
        return names, sides
    # Tools that crop, shrink or pick channels often copy the description unchanged.
    is_resized, is_picked = held[1:] != stated[1:], count < len(names)
    warn(
        f"{tiff.filename} holds {held} channels, rows and columns, but its OME description is of {stated}."
        + f" Without `channel_names`, the first {count} of its channel names are used." * is_picked
        + " Its pixel size may not apply, so only `pixel_size` can set one." * (is_resized and any(sides))
    )
    return names[:count], [] if is_resized else sides


def _names(tiff: Any, count: int) -> list[str | None]:
    pages = tiff.series[0].pages
    if tiff.is_imagej:
        labels = tiff.imagej_metadata.get("Labels", [])
        return [label.split("\n")[0] for label in ([labels] if isinstance(labels, str) else labels)[:count]]
    if len(pages) != count:
        return []
    if tiff.is_qpi:
        return [_qpi_name(page.aspage().description) for page in pages]
    return [page.aspage().tags.valueof("PageName") for page in pages]


def _sides(tiff: Any) -> list[float]:
    page = tiff.series[0].keyframe
    if tiff.is_imagej:
        return _per_pixel(page, MICRONS.get(str(tiff.imagej_metadata.get("unit")).lower(), 0))
    if page.is_svs and (stated := re.search(r"\|\s*MPP\s*=\s*([\d.]+)", page.description)):
        return [float(stated[1])]
    return _per_pixel(page, 1e4) if (tiff.is_qpi or tiff.is_ndpi) and page.resolutionunit == _CENTIMETRE else []


def _qpi_name(description: str) -> str | None:
    root = ElementTree.fromstring(description.partition("?>")[2] or description)
    marker = (root.findtext("Biomarker/Name") or root.findtext("Biomarker") or "").strip()
    return marker if marker not in ("", "--", "None") else root.findtext("Name")


def _per_pixel(page: Any, microns: float) -> list[float]:
    ratios = [page.tags.valueof(f"{axis}Resolution", (0, 1)) for axis in "XY"]
    return [microns * units / pixels for pixels, units in ratios if pixels]
