"""An image with its cells' outlines, and the map of their types."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd
import shapely
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import to_rgba_array
from matplotlib.patheffects import withStroke
from scipy import ndimage
from spatialdata import SpatialData

from sandi_sc._elements.cells import find_cells, get_labels, get_points, get_shapes
from sandi_sc._elements.colors import colors_of
from sandi_sc._elements.images import Image, coarser_levels, get_image, image_keys
from sandi_sc._elements.notes import KEY, get_notes, keys_with_role
from sandi_sc._elements.places import instance_ids, label_array
from sandi_sc._elements.rows import own_table
from sandi_sc._elements.table import is_ours, pixel_positions
from sandi_sc._messages import listing
from sandi_sc._segmentation.channels import is_colour_picture, nuclear_channels
from sandi_sc._spatial.distances import search_tree, spacing
from sandi_sc._tiles import Box
from sandi_sc.pl._canvas import add_legend, add_scale_bar, get_axes, legend_height, legend_width, plain, set_title
from sandi_sc.pl._composite import Composite, contrast_limits, edges_of, read_channels, read_window, thickened
from sandi_sc.tl._population import Population, as_names, open_population

Window = tuple[int, int, int, int]

_CLOSE_UP = 512
_MOST_PIXELS = 2048
_INCHES = 6.0
_SHADOW = 0.5
_EXCLUDED = {"Excluded or background": "#e6e6e6"}


def segmentation(
    sdata: SpatialData,
    image_key: str | None = None,
    *,
    channels: Sequence[str] | None = None,
    window: Window | None = None,
    cells_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the cells' outlines, or points, on an image.

    Parameters
    ----------
    image_key
        The image; by default the first.
    channels
        The channels to show; by default those that were segmented, or else the nuclear stain.
    window
        The part to show, as `(left, top, right, bottom)` in pixels; by default 512 pixels a side, among the cells.
    cells_key
        As for `ss.im.quantify`.

    Returns
    -------
    The axes, in the image's pixels.
    """
    image = get_image(sdata, image_keys(sdata, image_key)[0])
    region = find_cells(sdata, image, cells_key)
    names = _segmented_channels(sdata, image, region) if channels is None else as_names(channels)
    names = [image.channels[row] for row in image.channel_rows(names)]
    box = close_up(sdata, image, _CLOSE_UP) if window is None else checked_box(window, image)
    step = math.ceil(max(box.shape) / _MOST_PIXELS)
    composite = Composite.of(names, contrast_limits([image], names))
    picture = composite(np.moveaxis(read_channels(sdata, image, image.channel_rows(names), box, step), 0, -1))
    # White stands out from markers, but not from grey nuclei.
    color = "#ff2a55" if len(names) == 1 else composite.line_color
    ax = _tissue_axes(ax, box.shape, list(composite.legend))
    _show_box(ax, picture, box)
    if region in sdata.labels:
        labels = _read_labels(sdata, region, image, box, step)
        _show_box(ax, _outlines(_enlarged(labels), color, composite.is_light), box)
    elif region in sdata.shapes:
        shapes = get_shapes(sdata, region, image).cx[box.left : box.right, box.top : box.bottom]
        rings = shapely.get_rings(shapely.get_parts(shapes.to_numpy()))
        lines = LineCollection([np.array(ring.coords) for ring in rings], colors=color, linewidths=0.7)
        lines.set_path_effects([withStroke(linewidth=1.5, foreground="black", alpha=_SHADOW)])
        ax.add_collection(lines)
    else:
        points = get_points(sdata, region, image)
        ax.scatter(points["x"], points["y"], _dot_size(box), color, edgecolors="black", linewidths=0.5)
    ax.set(xlim=(box.left, box.right), ylim=(box.bottom, box.top))
    add_scale_bar(ax, image.pixel_size or 1, "µm" if image.pixel_size else "px")
    if composite.legend:
        add_legend(ax, composite.legend)
    set_title(ax, _title(image.key, len(image_keys(sdata, image_key))))
    return ax


def phenotypes(
    data: SpatialData | AnnData,
    image_key: str | None = None,
    *,
    cluster_key: str = "phenotype",
    window: Window | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Map the types of an image's cells: as their masks where those can be seen, and otherwise as dots.

    Parameters
    ----------
    image_key
        The image, a value of `obs[library_key]`; by default the first.
    cluster_key
        Any column of types, such as `"gate"`, `"cluster"` or `"compartment"`.
    window
        The part to show, as `(left, top, right, bottom)` in pixels; in a table made elsewhere, in its own unit.

    Returns
    -------
    The axes, in the image's pixels or, without the image, in the table's unit.
    """
    population = open_population(data, cluster_key, library_key, table_key)
    # The table sorts its images by name, which need not be the order in which they were read.
    read = keys_with_role(data, "image") if isinstance(data, SpatialData) else []
    first = next(key for key in (*read, *population.images) if key in population.images)
    key = first if image_key is None else str(image_key)
    if key not in population.images:
        raise KeyError(f"The table has no cells in {key!r}; its images are {listing(population.images)}.")
    table, rows = population.table, population.images[key]
    colors = colors_of(table, cluster_key, population.types.categories)
    paints = to_rgba_array([*colors.values(), *_EXCLUDED.values()])
    paints = paints[np.where(population.counted[rows], population.types.codes[rows], -1)]
    present = set(population.types[rows[population.counted[rows]]].unique())
    legend = {name: color for name, color in colors.items() if name in present}
    legend |= {} if population.counted[rows].all() else _EXCLUDED

    if isinstance(data, SpatialData) and is_ours(table) and key in data.images:
        image, region = get_image(data, key), table.obs["region"].iloc[rows[0]]
        box = Box(0, 0, *image.shape) if window is None else checked_box(window, image)
        ax = _tissue_axes(ax, box.shape, list(legend))
        if region in data.labels and max(box.shape) <= _MOST_PIXELS:
            labels = read_window(get_labels(data, region, image), box)
            _show_box(ax, _filled(labels, instance_ids(table)[rows], paints), box)
        else:
            _draw_dots(ax, pixel_positions(table)[rows, ::-1], paints, (box.left, box.top, box.right, box.bottom))
        add_scale_bar(ax, image.pixel_size or 1, "µm" if image.pixel_size else "px")
    else:
        ax = _map_positions(ax, population, rows, paints, window, list(legend))
    add_legend(ax, legend)
    set_title(ax, _title(key, len(population.images) if image_key is None else 1))
    return ax


def close_up(sdata: SpatialData, image: Image, side: int) -> Box:
    """Choose a square to look at: around the table's most central cell, which is on tissue, or else the middle."""
    centre, table = np.divide(image.shape, 2), own_table(sdata)
    if table is not None and len(centres := pixel_positions(table)[(table.obs["image"] == image.key).to_numpy()]):
        centre = centres[np.abs(centres - np.median(centres, axis=0)).sum(axis=1).argmin()]
    top, left = np.clip(centre - side / 2, 0, np.maximum(np.subtract(image.shape, side), 0)).astype(int).tolist()
    return Box(top, left, top + side, left + side).clipped(image.shape)


def checked_box(window: Window, image: Image) -> Box:
    """Give the part of a window that lies on an image."""
    left, top, right, bottom = map(round, _checked_window(window))
    box = Box(top, left, bottom, right).clipped(image.shape)
    if not all(box.shape):
        raise ValueError(f"`window` lies off {image.key!r}, which is {image.shape[1]} × {image.shape[0]} pixels.")
    return box


def _show_box(ax: Axes, picture: np.ndarray, box: Box) -> None:
    """Draw a picture of a box, on axes in the image's pixels."""
    ax.imshow(picture, extent=(box.left, box.right, box.bottom, box.top), interpolation="antialiased")


def _title(key: str, n_images: int) -> str:
    return plain(key) + f" (the first of {n_images:,} images)" * (n_images > 1)


def _outlines(labels: np.ndarray, color: str, is_bold: bool) -> np.ndarray:
    """Draw the edges of labels as RGBA. Bold ones have a shadow, so that they show on dark nuclei and on glass."""
    edges, picture = edges_of(labels), np.zeros((*labels.shape, 4), np.float32)
    if is_bold:
        edges = thickened(edges)
        picture[ndimage.binary_dilation(edges), 3] = _SHADOW
    picture[edges] = to_rgba_array(color)
    return picture


def _dot_size(box: Box) -> float:
    """Give the area, in points, of a mark on a cell: smaller in a wide view, lest the marks hide the tissue."""
    return float(np.clip(4.5 * _CLOSE_UP / max(box.shape), 2, 6) ** 2)


def _checked_window(window: Window) -> list[float]:
    edges = np.array(window, float).ravel()
    if len(edges) != 4 or not np.isfinite(edges).all() or (edges[:2] >= edges[2:]).any():
        raise ValueError(f"`window` is {window!r}; it must be (left, top, right, bottom).")
    return edges.tolist()


def _tissue_axes(ax: Axes | None, shape: Sequence[float], legend: Sequence[str]) -> Axes:
    height, width = np.maximum(_INCHES * np.divide(shape, max(shape)), 1.5)
    ax = get_axes(ax, width + legend_width(legend) + 0.3, max(height + 0.4, legend_height(legend)))
    ax.set(xticks=[], yticks=[], aspect=1, anchor="NW")
    ax.spines[:].set(visible=True, color="0.8")
    return ax


def _segmented_channels(sdata: SpatialData, image: Image, region: str) -> list[str]:
    if is_colour_picture(image.channels):
        return image.channels
    record = get_notes(sdata, region).get("segmentation") or {}
    used = [*(record.get("nucleus") or [])[:1], *(record.get("membrane") or [])[:4]]
    return used or nuclear_channels(image.channels)[:1] or image.channels[:3]


def _read_labels(sdata: SpatialData, region: str, image: Image, box: Box, step: int) -> np.ndarray:
    labels = get_labels(sdata, region, image)
    is_on_grid = labels.name == label_array(sdata, region).name
    return read_window(labels, box, step, coarser_levels(sdata.labels[region]) if is_on_grid else ())


def _enlarged(labels: np.ndarray) -> np.ndarray:
    """Repeat the pixels of a small image, so that lines on it are thinner than they are."""
    zoom = max(1, 1100 // max(labels.shape))
    return labels.repeat(zoom, axis=0).repeat(zoom, axis=1)


def _filled(labels: np.ndarray, ids: np.ndarray, paints: np.ndarray) -> np.ndarray:
    rows = _enlarged(pd.Index(ids).get_indexer(labels.ravel()).reshape(labels.shape))
    picture = np.vstack([paints[:, :3], np.ones(3)]).astype(np.float32)[rows]
    # Touching cells of one type would merge into a blot.
    edges = edges_of(rows)
    picture[edges] = 0.55 * picture[edges] + 0.45
    return picture


def _map_positions(
    ax: Axes | None,
    population: Population,
    rows: np.ndarray,
    paints: np.ndarray,
    window: Window | None,
    legend: Sequence[str],
) -> Axes:
    in_pixels = window is not None and is_ours(population.table)
    positions = population.positions("px" if in_pixels else None)[rows]
    margin = 0.02 * np.ptp(positions, axis=0).max() or 1
    whole = [*(positions.min(axis=0) - margin), *(positions.max(axis=0) + margin)]
    left, top, right, bottom = whole if window is None else _checked_window(window)
    ax = _tissue_axes(ax, (bottom - top, right - left), legend)
    _draw_dots(ax, positions, paints, (left, top, right, bottom))
    if unit := "px" if in_pixels else population.table.uns.get(KEY, {}).get("unit"):
        add_scale_bar(ax, 1, unit)
    return ax


def _draw_dots(ax: Axes, positions: np.ndarray, paints: np.ndarray, window: Sequence[float]) -> None:
    left, top, right, bottom = window
    points_a_unit = 72 * min(ax.bbox.size / (right - left, bottom - top)) / ax.figure.dpi
    diameter = np.clip(np.nan_to_num(spacing(search_tree(positions)) * points_a_unit, nan=6), 0.7, 9)
    # In the table's order, one type could cover all others.
    order = np.random.default_rng(0).permutation(len(positions))
    ax.scatter(*positions[order].T, diameter**2, paints[order], linewidths=0, rasterized=True)
    ax.set(xlim=(left, right), ylim=(bottom, top))
