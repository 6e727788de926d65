"""Raw cycles: how they are named and noted, and how they and their field's other elements are moved."""

import re
from dataclasses import dataclass

import numpy as np
from spatialdata import SpatialData
from spatialdata.transformations import Affine, get_transformation

from sandi_sc._elements.images import Image, ImageKey, get_image, place_element
from sandi_sc._elements.notes import cell_elements, get_notes, get_shared, keys_with_role, set_notes
from sandi_sc._elements.references import all_references, get_references, put_references, set_waiting
from sandi_sc._elements.rows import drop_images, own_table
from sandi_sc._messages import listing, warn
from sandi_sc._segmentation.channels import nuclear_channels

_AXES = ("y", "x")
_KEY = re.compile(r"(?P<image>(?P<specimen>.+)_fov(?P<fov>\d+))_cycle(?P<cycle>\d+)(?P<quench>_quench)?")


@dataclass(frozen=True, eq=False)
class RawCycle:
    """One round of imaging in the field whose aligned stack is `field_key`.

    `filters` are the channels as the files name them; with `is_one_file`, their order means something too.
    """

    image: Image
    field_key: str
    specimen: str
    fov: int
    cycle: int
    is_quench: bool
    markers: list[str]
    filters: list[str]
    is_one_file: bool

    @property
    def nuclear_rows(self) -> list[int]:
        """The channels whose marker or filter is named like a nuclear stain."""
        return [
            row for row, names in enumerate(zip(self.markers, self.filters, strict=True)) if nuclear_channels(names)
        ]


def cycle_key(field_key: str, cycle: int, is_quench: bool) -> str:
    """Name a raw cycle."""
    return f"{field_key}_cycle{cycle}" + "_quench" * is_quench


def get_cycles(sdata: SpatialData) -> list[RawCycle]:
    """Open all raw cycles, in order: those of `read_cycles`, and images made elsewhere that are named like them."""
    noted = get_shared(sdata, "elements", {})
    cycles = []
    for key in sdata.images:
        notes, named = noted.get(key, {}), _KEY.fullmatch(key)
        if named and notes.get("role") == "cycle":
            field_key = notes["image"]
        elif named and "reference_cycle" not in notes:
            field_key = named["image"]
        else:
            continue
        image = get_image(sdata, key)
        cycles.append(
            RawCycle(
                image,
                field_key,
                notes.get("specimen", named["specimen"]),
                int(named["fov"]),
                int(named["cycle"]),
                bool(named["quench"]),
                notes.get("markers", image.channels),
                notes.get("filters", image.channels),
                notes.get("is_one_file", True),
            )
        )
    if not cycles:
        raise ValueError(
            "There are no raw cycles. Start with `ss.io.read_cycles`, or name the images `<specimen>_fov<n>_cycle<k>`; "
            f"the images are {listing(sdata.images)}."
        )
    return sorted(cycles, key=lambda raw: (raw.specimen, raw.fov, raw.cycle, raw.is_quench))


def by_field(cycles: list[RawCycle], image_key: ImageKey = None) -> dict[str, list[RawCycle]]:
    """Group raw cycles by their field, keeping all fields or those named."""
    fields: dict[str, list[RawCycle]] = {}
    for raw in cycles:
        fields.setdefault(raw.field_key, []).append(raw)
    wanted = list(fields) if image_key is None else [image_key] if isinstance(image_key, str) else list(image_key)
    if not wanted or any(key not in fields for key in wanted):
        raise KeyError(f"`image_key` names {listing(wanted)}, but the fields are {listing(fields)}.")
    return {key: own for key, own in fields.items() if key in wanted}


def place_cycle(sdata: SpatialData, raw: RawCycle, matrix: np.ndarray, pixel_size: float | None) -> None:
    """Put a raw cycle in its field's coordinate system, by the 3 × 3 matrix from its (y, x) to the stack's."""
    place_element(sdata, raw.image.key, {raw.field_key: Affine(_scaling(pixel_size) @ matrix, _AXES, _AXES)})
    set_notes(sdata, raw.image.key, role="cycle", image=raw.field_key, specimen=raw.specimen)


def vacate_field(sdata: SpatialData, key: str, matrix: np.ndarray, pixel_size: float | None) -> None:
    """Prepare for a new stack, to whose (y, x) the 3 × 3 `matrix` leads from the old one's.

    Measurements and segmented cells are dropped. What the user gave (references, masks and points) is moved along.
    """
    drop_images(sdata, [key])
    in_space = _scaling(pixel_size) @ matrix @ np.linalg.inv(_scaling(pixel_size))
    for own in keys_with_role(sdata, "cells", key) + keys_with_role(sdata, "points", key):
        if get_notes(sdata, own).get("segmentation"):
            del sdata[own]
            warn(f"The cells {own!r} were dropped, as they date from before `register` ran. Run `ss.im.segment` again.")
        else:
            before = get_transformation(cell_elements(sdata)[own], key).to_affine_matrix(_AXES, _AXES)
            place_element(sdata, own, {key: Affine(in_space @ before, _AXES, _AXES)})
    listed = all_references(sdata)
    if (rows := listed["image"] == key).any():
        listed.loc[rows, ["y", "x"]] = listed.loc[rows, ["y", "x"]].to_numpy() @ matrix[:2, :2].T + matrix[:2, 2]
        if (table := own_table(sdata)) is None:
            set_waiting(sdata, listed)
        else:
            put_references(table, get_references(table), listed)


def _scaling(pixel_size: float | None) -> np.ndarray:
    return np.diag([pixel_size or 1.0, pixel_size or 1.0, 1.0])
