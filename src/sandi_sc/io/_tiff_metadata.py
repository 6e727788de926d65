"""Channel names and pixel size from the microscopy metadata of a TIFF file. Screen and print DPI are never used."""

import re
from typing import Any
from xml.etree import ElementTree

from sandi_sc._messages import warn

_MICRONS = {
    **dict.fromkeys(("µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer", "micrometre"), 1.0),
    "nm": 1e-3,
    "mm": 1e3,
}
_CENTIMETRE = 3


def channel_names(tiff: Any, count: int) -> list[str] | None:
    """Give the `count` names that the file has for its channels, if it does."""
    series = tiff.series[0]
    if tiff.is_ome:
        names = [channel.get("Name") for channel in _ome_pixels(tiff).findall("{*}Channel")]
    elif tiff.is_imagej:
        labels = tiff.imagej_metadata.get("Labels", [])
        names = [label.split("\n")[0] for label in ([labels] if isinstance(labels, str) else labels)[:count]]
    elif len(series.pages) != count:
        return None
    elif tiff.is_qpi:
        names = [_qpi_name(page.aspage().description) for page in series.pages]
    else:
        names = [page.aspage().tags.valueof("PageName") for page in series.pages]
    if len(names) != count or not any(names):
        return None
    return [(name or "").strip() or f"channel_{index}" for index, name in enumerate(names)]


def pixel_size(tiff: Any) -> float | None:
    """Give the side of a pixel in µm, if the file states it."""
    page = tiff.series[0].keyframe
    sides: list[float] = []
    if tiff.is_ome:
        pixels = _ome_pixels(tiff)
        sides = [
            float(pixels.get(f"PhysicalSize{axis}", 0))
            * _MICRONS.get(pixels.get(f"PhysicalSize{axis}Unit", "µm").lower(), 0)
            for axis in "XY"
        ]
    elif tiff.is_imagej:
        sides = _per_pixel(page, _MICRONS.get(str(tiff.imagej_metadata.get("unit")).lower(), 0))
    elif page.is_svs and (stated := re.search(r"\|\s*MPP\s*=\s*([\d.]+)", page.description)):
        sides = [float(stated[1])]
    elif (tiff.is_qpi or tiff.is_ndpi) and page.resolutionunit == _CENTIMETRE:
        sides = _per_pixel(page, 1e4)
    if not (sides := [side for side in sides if 0 < side < float("inf")]):
        return None
    if max(sides) > 1.01 * min(sides):
        warn(f"{tiff.filename} has pixels of {sides[0]:g} × {sides[1]:g} µm; as they are not square, no size is used.")
        return None
    return sides[0]


def _ome_pixels(tiff: Any) -> Any:
    return ElementTree.fromstring(tiff.ome_metadata).find("{*}Image/{*}Pixels")


def _qpi_name(description: str) -> str | None:
    root = ElementTree.fromstring(description.partition("?>")[2] or description)
    marker = (root.findtext("Biomarker/Name") or root.findtext("Biomarker") or "").strip()
    return marker if marker not in ("", "--", "None") else root.findtext("Name")


def _per_pixel(page: Any, microns: float) -> list[float]:
    ratios = [page.tags.valueof(f"{axis}Resolution", (0, 1)) for axis in "XY"]
    return [microns * units / pixels for pixels, units in ratios if pixels]
