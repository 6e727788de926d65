"""What we know about each element, kept as JSON in `sdata.attrs["sandi"]`.

`attrs["sandi"]["elements"][key]` always has `role` and `image` (the key of the image that it belongs to).

| Role | Element | Further notes |
|---|---|---|
| `image` | an image to analyse | `pixel_size`, `specimen`, `metadata`, `aliases`, `var`, `own_space`, `measured_on` |
| `cycle` | a raw cycle | `pixel_size`, `specimen`, `metadata`, `own_space` |
| `overlap` | labels of the pixels that every cycle covers | |
| `cells` | labels or shapes, one instance a cell | `segmentation` |
| `points` | one point a cell | |
| `regions` | shapes of annotated areas | |

`aliases` are other names that the user may call an image by, such as its file's. `var` maps a column of the table's
`var` to one value a channel. `own_space` is true where we made the element's coordinate systems.
"""

from collections import ChainMap
from collections.abc import Mapping
from typing import Any

from spatialdata import SpatialData

KEY = "sandi"


def get_shared(sdata: SpatialData, name: str, default: Any = None) -> Any:
    """Read an entry of `attrs["sandi"]`."""
    if not isinstance(sdata, SpatialData):
        raise TypeError(f"This step needs a SpatialData object with the images, not {type(sdata).__name__}.")
    return sdata.attrs.get(KEY, {}).get(name, default)


def set_shared(sdata: SpatialData, name: str, value: Any) -> None:
    """Write an entry of `attrs["sandi"]`; `None` removes it."""
    # Subsets share their parent's attrs, so nothing is changed in place.
    entries = {**sdata.attrs.get(KEY, {}), name: value}
    sdata.attrs = {**sdata.attrs, KEY: {key: entry for key, entry in entries.items() if entry is not None}}


def get_notes(sdata: SpatialData, key: str) -> dict[str, Any]:
    """Read the notes on an element; one made elsewhere has none."""
    return dict(get_shared(sdata, "elements", {}).get(key, {}))


def set_notes(sdata: SpatialData, key: str, **notes: Any) -> None:
    """Add to the notes on an element."""
    set_shared(sdata, "elements", {**get_shared(sdata, "elements", {}), key: {**get_notes(sdata, key), **notes}})


def keys_with_role(sdata: SpatialData, role: str, image: str | None = None) -> list[str]:
    """List the elements present that have this role, for one image or for all."""
    noted, present = get_shared(sdata, "elements", {}), spatial_elements(sdata)
    return [
        key
        for key, notes in noted.items()
        if notes.get("role") == role and image in (None, notes.get("image")) and key in present
    ]


def spatial_elements(sdata: SpatialData) -> Mapping[str, Any]:
    """Give all elements but the tables by key, where `sdata[key]` would go through every one to find it."""
    return ChainMap(sdata.points, sdata.shapes, sdata.labels, sdata.images)


def cell_elements(sdata: SpatialData) -> Mapping[str, Any]:
    """Give the labels, shapes and points by key."""
    return ChainMap(sdata.points, sdata.shapes, sdata.labels)
