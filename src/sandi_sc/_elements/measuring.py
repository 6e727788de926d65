"""Measuring each image's labels, shapes or points."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import shapely
from spatialdata import SpatialData

from sandi_sc._elements.cells import get_labels, get_points, get_shapes
from sandi_sc._elements.images import Image
from sandi_sc._elements.matching import PlacedCells, is_on
from sandi_sc._elements.notes import cell_elements
from sandi_sc._measurement.diameter import diameter_job
from sandi_sc._measurement.means import combine, disc_jobs, label_jobs, polygon_jobs
from sandi_sc._messages import listing, warn
from sandi_sc._tiles import gather_each, stream

_SAMPLED_IMAGES = 8
_USUAL_DIAMETER = {"µm": 8.0, "px": 16.0}


@dataclass(frozen=True, eq=False)
class Field:
    """An image, its chosen channels, and the element `region` that holds its cells, on the image's grid."""

    image: Image
    pixels: da.Array
    region: str
    labels: da.Array | None = None
    # The `y` and `x` of points or shapes by id, with the points' other columns.
    frame: pd.DataFrame | None = None
    polygons: np.ndarray | None = None

    @property
    def is_points(self) -> bool:
        """Whether nothing is known of the cells but their positions."""
        return self.labels is None and self.polygons is None

    @property
    def centres(self) -> np.ndarray:
        """The (y, x) of points or shapes."""
        return np.empty((0, 2)) if self.frame is None else self.frame[["y", "x"]].to_numpy(float)


def open_field(sdata: SpatialData, image: Image, channels: Sequence[str], region: str) -> Field:
    """Put an image's cells on its grid, leaving out points and shapes that lie off it."""
    if region not in cell_elements(sdata):
        raise KeyError(f"The cells {region!r} are no longer in this object.")
    field = partial(Field, image, image.select(channels), region)
    if region in sdata.labels:
        return field(labels=get_labels(sdata, region, image))
    if region in sdata.points:
        frame, polygons = get_points(sdata, region, image), None
    else:
        shapes = get_shapes(sdata, region, image)
        frame, polygons = pd.DataFrame({"y": shapes.centroid.y, "x": shapes.centroid.x}), shapes.to_numpy()
    if frame.index.has_duplicates:
        raise ValueError(f"{region!r} has the ids {listing(frame.index[frame.index.duplicated()])} more than once.")
    inside = is_on(frame[["y", "x"]].to_numpy(float), image.shape)
    if not inside.all():
        warn(f"{(~inside).sum():,} of the {len(frame):,} cells of {region!r} lie off {image.key!r} and were left out.")
    return field(frame=frame[inside], polygons=None if polygons is None else polygons[inside])


def estimate_diameter(fields: Sequence[Field], unit: str) -> float:
    """Give one diameter, in the table's unit, for all cells that are points."""
    fullest = sorted((field for field in fields if field.is_points), key=lambda field: -len(field.centres))
    sample = [field for field in fullest[:_SAMPLED_IMAGES] if len(field.centres)]
    found = stream([diameter_job(field.pixels, field.centres) for field in sample], "Sizing cells")
    sizes = [size * (field.image.pixel_size or 1) for field, size in zip(sample, found, strict=True) if size > 0]
    return float(np.median(sizes)) if sizes else _USUAL_DIAMETER[unit]


def measure(fields: Sequence[Field], diameter: float | None) -> list[tuple[PlacedCells, np.ndarray]]:
    """Give each field's cells and their marker means. `diameter`, in the table's unit, is that of points."""
    discs = [(diameter or 0) / (field.image.pixel_size or 1) for field in fields]
    jobs = []
    for field, disc in zip(fields, discs, strict=True):
        if field.labels is not None:
            jobs.append(label_jobs(field.pixels, field.labels))
        elif field.polygons is not None:
            jobs.append(polygon_jobs(field.pixels, field.polygons, field.centres))
        else:
            jobs.append(disc_jobs(field.pixels, field.centres, disc))
    results = []
    for field, disc, totals in zip(fields, discs, gather_each(jobs, "Measuring"), strict=True):
        found = combine(totals, len(field.pixels))
        if field.frame is None:
            cells = PlacedCells(pd.Index(found.ids), found.centres, found.areas, field.labels)
        else:
            areas = np.full(len(found.ids), np.pi * disc**2 / 4) if field.is_points else shapely.area(field.polygons)
            cells = PlacedCells(field.frame.index, field.centres, areas, None)
        results.append((cells, found.means))
    return results
