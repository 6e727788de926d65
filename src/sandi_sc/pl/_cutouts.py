"""Small pictures of single cells with their outlines."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
import shapely
from anndata import AnnData
from matplotlib.colors import to_rgb
from scipy import ndimage
from spatialdata import SpatialData

from sandi_sc._elements.cells import get_labels, get_shapes, to_pixels
from sandi_sc._elements.images import Image
from sandi_sc._elements.placements import place_rows
from sandi_sc._elements.places import instance_ids, places_of
from sandi_sc._messages import listing
from sandi_sc._phenotyping.patches import Cutter
from sandi_sc._tiles import Box, Job, stream
from sandi_sc.pl._composite import Composite, edges_of, thickened

# In cell diameters.
VIEW = 3.2
_USUAL_DIAMETER = 16.0


@dataclass(frozen=True, eq=False)
class CellsOnImage:
    """Some rows of a table: their `ids` in the element `region`, (y, x) `centres` and typical `diameter` in pixels."""

    image: Image
    region: str
    rows: np.ndarray
    ids: np.ndarray
    centres: np.ndarray
    diameter: float


@dataclass(frozen=True, eq=False)
class Cutout:
    """A cell's `(size, size, c)` surroundings, NaN beyond the image, and its `(size, size)` outline."""

    values: np.ndarray
    outline: np.ndarray

    def picture(self, composite: Composite, channels: Sequence[str]) -> np.ndarray:
        """Colour the values, which are those of `channels`, and draw the outline."""
        picture = composite(self.values[..., [list(channels).index(name) for name in composite.channels]])
        line = thickened(self.outline) if composite.is_light else self.outline
        # A shadow keeps the line visible on a bright cell.
        picture[ndimage.binary_dilation(line)] *= 0.3 if composite.is_light else 0.55
        picture[line] = to_rgb(composite.line_color)
        picture[np.isnan(self.values[..., 0])] = 0.5
        return picture


def cells_on_images(sdata: SpatialData, table: AnnData) -> list[CellsOnImage]:
    """Find a table's cells on each image."""
    if not isinstance(sdata, SpatialData):
        raise TypeError(f"This figure needs a SpatialData object with the images, not {type(sdata).__name__}.")
    placed = {key: own for own in place_rows(sdata, table, None) for key in (own.image.key, own.region)}
    ids, found = instance_ids(table), []
    for own in places_of(sdata, table):
        image, region = placed[own.key].image, placed[own.key].region
        matrix = to_pixels(sdata, own.key, image)
        centres = own.centres[:, ::-1] @ matrix[:2, :2].T + matrix[:2, 2]
        area = pd.Series(own.areas).median() * abs(np.linalg.det(matrix))
        diameter = np.clip(2 * np.sqrt(area / np.pi), 3, 300) if area > 0 else _USUAL_DIAMETER
        found.append(CellsOnImage(image, region, own.rows, ids[own.rows], centres, float(diameter)))
    return found


def cut_out(
    sdata: SpatialData,
    images: Sequence[CellsOnImage],
    rows: Sequence[int],
    channels: Sequence[str],
    size: int = 96,
    view: float = VIEW,
) -> list[Cutout]:
    """Cut out the cells in these rows of the table, `view` diameters wide. A point is outlined by a circle."""
    jobs: dict[int, Job[Cutout]] = {}
    for cells in images:
        if not len(wanted := np.flatnonzero(np.isin(cells.rows, rows))):
            continue
        pixels, span = cells.image.select(channels), view * cells.diameter
        labels = get_labels(sdata, cells.region, cells.image) if cells.region in sdata.labels else None
        shapes = get_shapes(sdata, cells.region, cells.image) if cells.region in sdata.shapes else None
        for index in wanted:
            centre = np.clip(cells.centres[index], 0, np.subtract(cells.image.shape, 0.5))
            y, x = centre.astype(int).tolist()
            box = Box(y, x, y + 1, x + 1).grown(int(span / 2) + 3).clipped(cells.image.shape)
            square = _View(centre, box, span, size)
            if labels is not None:
                job = Job(partial(_with_label, square, cells.ids[index]), [(pixels, box), (labels, box)])
            else:
                circle = shapely.Point(centre[::-1]).buffer(0.65 * cells.diameter)
                job = Job(
                    partial(_with_shape, square, circle if shapes is None else shapes.loc[cells.ids[index]]),
                    [(pixels, box)],
                )
            jobs[int(cells.rows[index])] = job
    if lost := [row for row in rows if row not in jobs]:
        raise ValueError(f"The cells in the table's rows {listing(lost)} are on no image.")
    cutouts = dict(zip(jobs, stream(jobs.values(), "Cutting out cells"), strict=True))
    return [cutouts[row] for row in rows]


@dataclass(frozen=True, eq=False)
class _View:
    """A square of `span` pixels around `centre`, sampled `size` times a side from the pixels of `box`."""

    centre: np.ndarray
    box: Box
    span: float
    size: int

    @property
    def grid(self) -> tuple[np.ndarray, np.ndarray]:
        y, x = self.centre[:, None] + ((np.arange(self.size) + 0.5) / self.size - 0.5) * self.span
        return y[:, None], x[None]

    def cut(self, planes: np.ndarray) -> np.ndarray:
        within = self.centre - (self.box.top, self.box.left)
        values = Cutter(np.array(planes, np.float32, order="C"), self.span, self.size)(within[None])[0]
        # The cutter mirrors the image at its edge, which a person would take for tissue.
        y, x = self.grid
        values[(y < self.box.top) | (y > self.box.bottom) | (x < self.box.left) | (x > self.box.right)] = np.nan
        return values


def _with_label(view: _View, label: int, pixels: np.ndarray, labels: np.ndarray) -> Cutout:
    return Cutout(view.cut(pixels), edges_of(view.cut((labels == label)[None])[..., 0] > 0.5))


def _with_shape(view: _View, shape: shapely.Geometry, pixels: np.ndarray) -> Cutout:
    return Cutout(view.cut(pixels), edges_of(shapely.contains_xy(shape, *view.grid[::-1])))
