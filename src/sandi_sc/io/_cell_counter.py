"""The XML files of ImageJ's Cell Counter."""

from pathlib import Path
from xml.etree import ElementTree

import pandas as pd

from sandi_sc._sheets import numbers


def read_dots(path: Path) -> tuple[pd.DataFrame, str]:
    """List the dots from 1, with `x` and `y` as pixel indices, `slice` and `type`; and give their image's name."""
    try:
        root = ElementTree.parse(path).getroot()
    except ElementTree.ParseError as error:
        raise ValueError(f"{path.name} is not XML, or is truncated: {error}.") from error
    if root.tag != "CellCounter_Marker_File":
        raise ValueError(f"{path.name} was not saved by ImageJ's Cell Counter: it starts with <{root.tag}>.")
    rows = [
        (dot.findtext("MarkerX"), dot.findtext("MarkerY"), dot.findtext("MarkerZ", "1"), _name(kind))
        for kind in root.iter("Marker_Type")
        for dot in kind.iter("Marker")
    ]
    sheet = pd.DataFrame(rows, range(1, len(rows) + 1), ["MarkerX", "MarkerY", "MarkerZ", "type"], object)
    sheet.attrs["origin"] = path.name
    dots = {name: numbers(sheet, f"Marker{axis}") for name, axis in {"x": "X", "y": "Y", "slice": "Z"}.items()}
    image = root.findtext(".//Image_Filename", "").strip().removeprefix("Counter Window - ")
    return pd.DataFrame({**dots, "type": sheet["type"]}), image


def _name(kind: ElementTree.Element) -> str:
    return kind.findtext("Name", "").strip() or f"Type {kind.findtext('Type', '').strip()}"
