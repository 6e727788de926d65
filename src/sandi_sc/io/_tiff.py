"""The pixels of a TIFF file as a lazy array.

Chunks decode their own tiles or strips from the file's path. Unlike tifffile's zarr store, that works with every zarr
release and can be sent to a cluster.
"""

import math
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import product
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import tifffile

from sandi_sc._tiles import TILE_SIZE, Box

MOST_CHUNKS = 2_000_000


def series_pixels(series: Any, leading: tuple[int, ...] = ()) -> da.Array:
    """Give a series, or a level of one, as `(page, sample, y, x)`, or with other `leading` axes before y and x.

    Pages of several samples keep those as the last leading axis. Reshaping afterwards would double the dask graph.
    """
    key = series.keyframe
    if key.imagedepth > 1:
        raise ValueError("its pages are volumes; save it with one plane a page")
    n_pages = math.prod(series.shape) // key.size
    separate, _, height, width, interleaved = key.shaped
    is_mapped = series.dataoffset is not None and key.is_final or series.is_truncated
    step = [TILE_SIZE] * 2 if is_mapped else [size * max(1, TILE_SIZE // size) for size in _segment_shape(key)]
    if n_pages * separate * math.ceil(height / step[0]) * math.ceil(width / step[1]) > MOST_CHUNKS:
        raise ValueError(f"it claims {n_pages:,} pages of {height:,} × {width:,} pixels, more than can be read")
    if is_mapped:
        stamp = _Stamp.of(series.parent.filehandle.path)
        dtype = key.dtype.newbyteorder(series.parent.byteorder)
        stamp.check_holds(series.dataoffset + n_pages * key.nbytes)
        starts = [series.dataoffset + page * key.nbytes for page in range(n_pages)]
        layout = (separate, height, width, interleaved)
        readers: list[Callable[..., np.ndarray]] = [_Mapped(stamp, start, dtype, layout) for start in starts]
    else:
        pages = list(series.pages)
        if len(pages) != n_pages or None in pages:
            raise ValueError("some of its planes are missing; is it incomplete, or one of several files?")
        readers = [_Segmented.of(page) for page in pages]
    name = f"tiff-{uuid.uuid4().hex}"
    shape = (*(leading or (n_pages, separate * interleaved)), height, width)
    chunks = da.core.normalize_chunks((*[1] * (len(shape) - 3), interleaved, *step), shape)
    corners = product(range(0, height, step[0]), range(0, width, step[1]))
    boxes = [Box(top, left, top + step[0], left + step[1]).clipped(shape) for top, left in corners]
    parts = product(readers, range(separate), boxes)
    keys = product([name], *(range(len(sizes)) for sizes in chunks))
    graph = {own: (partial(_chunk, len(shape), *part),) for own, part in zip(keys, parts, strict=True)}
    return da.Array(graph, name, chunks, meta=np.empty((0,) * len(shape), key.dtype))


def _chunk(ndim: int, reader: Callable[..., np.ndarray], plane: int, box: Box) -> np.ndarray:
    pixels = np.moveaxis(reader(plane, box), -1, 0)
    return np.array(pixels, dtype=pixels.dtype.newbyteorder("="), order="C", copy=None, subok=False, ndmin=ndim)


def _segment_shape(page: Any) -> tuple[int, int]:
    return (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, page.imagewidth)


@dataclass(frozen=True)
class _Stamp:
    """A file as it was when opened; the positions of its pixels hold only for that."""

    path: str
    size: int

    @classmethod
    def of(cls, path: str) -> "_Stamp":
        return cls(str(Path(path).resolve()), Path(path).stat().st_size)

    def check_holds(self, end: int) -> None:
        if end > self.size:
            raise ValueError(f"it is truncated: its pixels reach to byte {end:,}, but it has {self.size:,}")

    def check_unchanged(self) -> None:
        if Path(self.path).stat().st_size != self.size:
            raise ValueError(f"{self.path} has changed since it was opened. Read it again.")


@dataclass(frozen=True)
class _Mapped:
    """An uncompressed page."""

    file: _Stamp
    start: int
    dtype: np.dtype
    layout: tuple[int, int, int, int]

    def __call__(self, plane: int, box: Box) -> np.ndarray:
        self.file.check_unchanged()
        return np.array(np.memmap(self.file.path, self.dtype, "r", self.start, self.layout)[plane][box.slices])


@dataclass(frozen=True, eq=False)
class _Segmented:
    """A page of tiles or strips, each encoded by itself. `spans` is `(plane, row, column, [offset, length])`."""

    file: _Stamp
    key_file: _Stamp
    key_offset: int
    spans: np.ndarray

    @classmethod
    def of(cls, page: Any) -> "_Segmented":
        key, file = page.keyframe, _Stamp.of(page.parent.filehandle.path)
        height, width = _segment_shape(key)
        counts = (key.shaped[0], math.ceil(key.imagelength / height), math.ceil(key.imagewidth / width))
        if not len(page.dataoffsets) == len(page.databytecounts) == math.prod(counts):
            raise ValueError(f"it claims {key.imagelength:,} × {key.imagewidth:,} pixels, but does not hold them")
        spans = np.array([page.dataoffsets, page.databytecounts], np.int64).T
        file.check_holds(int(spans.sum(axis=1).max()))
        return cls(file, _Stamp.of(key.parent.filehandle.path), key.offset, spans.reshape(*counts, 2))

    def __call__(self, plane: int, box: Box) -> np.ndarray:
        self.file.check_unchanged()
        key, decode = _decoder(self.key_file, self.key_offset, Path(self.key_file.path).stat().st_mtime_ns)
        height, width = _segment_shape(key)
        pixels = np.zeros((*box.shape, key.shaped[-1]), key.dtype)
        places = product(range(box.top, box.bottom, height), range(box.left, box.right, width))
        with open(self.file.path, "rb") as file:
            for top, left in places:
                place = (plane, top // height, left // width)
                offset, length = self.spans[place]
                if not length:
                    continue
                file.seek(offset)
                try:
                    segment = decode(file.read(length), int(np.ravel_multi_index(place, self.spans.shape[:3])))[0][0]
                except (RuntimeError, ValueError) as error:
                    raise ValueError(f"{self.file.path} is damaged near row {top}, column {left}: {error}") from error
                target = pixels[top - box.top :, left - box.left :][:height, :width]
                target[:] = segment[: target.shape[0], : target.shape[1]]
        return pixels


@lru_cache(maxsize=64)
def _decoder(file: _Stamp, offset: int, modified: int) -> tuple[Any, Callable[..., Any]]:
    with tifffile.TiffFile(file.path) as tiff:
        # The pages of a pyramid's levels are not in the file's list of pages.
        tiff.filehandle.seek(offset)
        key = tifffile.TiffPage(tiff, 0)
        return key, partial(key.decode, jpegtables=key.jpegtables, jpegheader=key.jpegheader)
