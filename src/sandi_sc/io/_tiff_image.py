"""The image in a TIFF file: which of its pages make it up, and what their axes mean."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import tifffile

from sandi_sc._messages import warn
from sandi_sc.io import _tiff_metadata
from sandi_sc.io._inform import is_segmentation, whole_cells
from sandi_sc.io._raster import PlaneChoice, Raster, check_size
from sandi_sc.io._tiff import series_pixels
from sandi_sc.io._whole import lazy_whole


def open_tiff(path: Path, planes: PlaneChoice, as_labels: bool) -> Raster:
    """Open any kind of TIFF file. With `as_labels`, inForm's segmentation maps give one plane of cells."""
    with _without_log(), tifffile.TiffFile(path) as tiff:
        if not tiff.series:
            raise ValueError("it holds no image; is it truncated?")
        if tiff.pages.next_page_offset and _points_past_end(tiff):
            raise ValueError("it is truncated: some of its pages are missing")
        key = tiff.series[0].keyframe
        check_size(key.imagelength, key.imagewidth)
        if is_segmentation(tiff):
            if not as_labels:
                raise ValueError("it holds inForm's segmentation, not markers; give it to `ss.io.add_masks`")
            return Raster(whole_cells(tiff), None, None)
        levels = _levels(tiff, path, planes)
        count = len(levels[0])
        check_size(key.imagelength, key.imagewidth, count)
        names, pixel_size = _tiff_metadata.described(tiff, count)
        if key.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR) and names is None:
            if count == 4 and _is_opaque(levels[0][3]):
                levels = [level[:3] for level in levels]
            names = list("rgb") if len(levels[0]) == 3 else None
        return Raster(levels[0], names, pixel_size, levels[1:])


@contextmanager
def _without_log() -> Iterator[None]:
    """Silence tifffile, which logs a line for every plane that it misses; we say once what is wrong."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("tifffile")
    logger.addFilter(drop)
    try:
        yield
    finally:
        logger.removeFilter(drop)


def _points_past_end(tiff: Any) -> bool:
    """Tell whether the last page that could be read links to a further one; tifffile only logs that."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return any(tiff.filehandle.read(tiff.tiff.offsetsize)) and not tiff.is_ndpi


def _levels(tiff: Any, path: Path, planes: PlaneChoice) -> list[da.Array]:
    """Give the first series as `(c, y, x)`, from its finest level to its coarsest."""
    first = tiff.series[0]
    alike = [series for series in tiff.series if (series.shape, series.dtype) == (first.shape, first.dtype)]
    if first.axes == "YX" and len(alike) > 1 and not tiff.is_ome:
        # Planes that were appended to a plain file one by one.
        return [da.concatenate([series_pixels(series)[0] for series in alike])]
    if len(alike) > 1:
        warn(f"{tiff.filename} holds {len(alike)} images of one size; only the first is read.")
    if _has_channels_last(first):
        return [lazy_whole(tifffile.imread, path, shape=first.shape, dtype=first.dtype).transpose(2, 0, 1)]
    stacks = [_stack(level) for level in first.levels]
    return planes.flatten([pixels for pixels, _ in stacks], stacks[0][1], path.name)


def _has_channels_last(series: Any) -> bool:
    """Recognise a `(y, x, c)` array that was saved as many narrow pages."""
    if series.axes not in ("QYX", "IYX", "YXC", "YXQ"):
        return False
    return series.axes[0] == "Y" or series.shape[2] < min(100, *series.shape[:2]) / 2 or (
        series.shape[2] <= 100 < min(series.shape[:2])
    )  # fmt: skip


def _stack(series: Any) -> tuple[da.Array, str]:
    """Give a series with its pages along their own axes, then any samples `S`, y and x; and the axes before y."""
    key = series.keyframe
    samples = key.shaped[0] * key.shaped[-1]
    outer = [(axis, size) for axis, size in zip(series.axes, series.shape, strict=True) if size > 1]
    while math.prod(size for _, size in outer) > math.prod(series.shape) // key.size:
        outer.pop()
    if samples > 1 or not outer:
        outer.append(("S", samples))
    axes = "".join(axis for axis, _ in outer)
    # ImageJ calls the planes of any stack slices until told that they are channels.
    if axes == "Z" and series.kind == "imagej" and _are_markers(series):
        axes = "C"
    return series_pixels(series, tuple(size for _, size in outer)), axes


def _are_markers(series: Any) -> bool:
    """Tell whether an ImageJ stack's slices have names of their own, and no spacing in depth."""
    metadata = series.parent.imagej_metadata
    labels = [str(label).split("\n")[0] for label in metadata.get("Labels", [])]
    return "spacing" not in metadata and len({re.sub(r"\d+", "", label) for label in labels}) > 1


def _is_opaque(plane: da.Array) -> bool:
    """Tell an alpha plane from the fourth marker that writers also label so."""
    full = np.iinfo(plane.dtype).max if plane.dtype.kind in "ui" else 1
    corner = plane.blocks[0, 0].compute()
    return bool((corner == full).mean() > 0.5 and np.isin(corner, (0, full)).mean() > 0.99)
