"""What is particular to the files that Akoya's inForm exports for a field."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import dask.array as da

from sandi_sc.io._tiff import series_pixels

COMPONENTS, SEGMENTATION = "_component_data", "_binary_seg_maps"


def field_of(stem: str) -> str:
    """Give the name of the field that an export belongs to; any other name stays as it is."""
    return re.sub(rf"({COMPONENTS}|{SEGMENTATION}|_cell_seg_data)$", "", stem)


def exports_of_kind(paths: Sequence[Path], kind: str) -> list[Path]:
    """Leave out the other exports, such as composite pictures, of each field that has one of this `kind`."""
    fields = tuple(f"{path.parent / field_of(path.stem)}_" for path in paths if path.stem.endswith(kind))
    return [path for path in paths if path.stem.endswith(kind) or not str(path).startswith(fields)]


def field_centre(names: Iterable[str]) -> tuple[float, float] | None:
    """Give the (x, y) on the slide, in µm, from a name such as `slide_[16142,55840]`."""
    found = next(filter(None, (re.search(r"_\[([\d.]+),([\d.]+)\][^\[]*$", name) for name in names)), None)
    return (float(found[1]), float(found[2])) if found else None


def is_segmentation(tiff: Any) -> bool:
    """Tell whether an open TIFF file holds inForm's maps of tissue classes and cell compartments."""
    return (
        re.search("<(TissueClassMap|SegmentationImage|ProcessRegionImage)>", tiff.pages.first.description) is not None
    )


def whole_cells(tiff: Any) -> da.Array:
    """Join nuclei and cytoplasm as `(1, y, x)` labels. The map of membranes has no ids, and is left out."""
    maps = {
        compartment[1]: pixels
        for series in tiff.series
        for page, pixels in zip(series.pages, series_pixels(series), strict=True)
        if (compartment := re.search(r"<CompartmentType>(\w+)<", page.aspage().description))
    }
    if (nuclei := maps.get("Nucleus")) is None:
        raise ValueError("it has no map of nuclei; export it again after inForm's cell segmentation")
    return da.where(nuclei > 0, nuclei, maps["Cytoplasm"]) if "Cytoplasm" in maps else nuclei
