"""Finding image files, and opening one as lazy `(c, y, x)` pixels."""

import math
import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import dask
import dask.array as da
import imagecodecs
import numpy as np
import PIL.Image
import tifffile

from sandi_sc._files import PathLike
from sandi_sc._messages import listing, warn
from sandi_sc.io import _tiff_metadata
from sandi_sc.io._tiff import series_pixels

_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
SUFFIXES = (".tif", ".tiff", ".btf", ".qptiff", ".svs", ".ndpi", *_PICTURE_SUFFIXES)
MOST_CHANNELS = 1000
LONGEST_SIDE = 500_000

Source = PathLike | Sequence[PathLike]


@dataclass(frozen=True)
class Raster:
    """Lazy `(c, y, x)` pixels, with the channel names and the µm a pixel that their file states."""

    pixels: da.Array
    channels: list[str] | None
    pixel_size: float | None


def find_rasters(source: Source) -> list[Path]:
    """List the files given, and the image files in each folder given or, if it has none, in its subfolders."""
    found: list[Path] = []
    for entry in [source] if isinstance(source, str) or hasattr(source, "__fspath__") else source:
        path = Path(entry).expanduser().absolute()
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder at {path}.")
        files = (image_files(path, "*") or image_files(path, "**/*")) if path.is_dir() else [path]
        if not files:
            raise FileNotFoundError(f"{path} holds no image files ({', '.join(SUFFIXES)}).")
        found += files
    if not found:
        raise ValueError("The list of files is empty.")
    return list(dict.fromkeys(found))


def image_files(folder: Path, pattern: str) -> list[Path]:
    """List the image files that match a glob, in natural order, without hidden ones."""
    files = [
        path
        for path in folder.glob(pattern)
        if path.suffix.lower() in SUFFIXES
        and path.is_file()
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path).lower()))


def stem_of(path: Path) -> str:
    """Give a file's name without its suffix; `.ome.tif` counts as one."""
    return re.sub(r"\.ome$", "", path.stem, flags=re.IGNORECASE)


def open_raster(path: PathLike, *, as_labels: bool = False) -> Raster:
    """Open an image file, reading its header alone. `as_labels` takes a palette's indices rather than its colours."""
    path = Path(path).expanduser().absolute()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file at {path}.")
    if path.suffix.lower() not in SUFFIXES:
        raise ValueError(f"{path.name} is not an image file that can be read; the kinds are {listing(SUFFIXES, 20)}.")
    try:
        raster = _open_picture(path, as_labels) if path.suffix.lower() in _PICTURE_SUFFIXES else _open_tiff(path)
    except PIL.Image.DecompressionBombError as error:
        raise ValueError(f"{path} is too large to decode in one piece. Convert it to a tiled TIFF.") from error
    except (ValueError, IndexError, RuntimeError, struct.error, ParseError, PIL.UnidentifiedImageError) as error:
        raise ValueError(f"{path} cannot be read: {str(error).rstrip('.')}.") from error
    if raster.pixels.dtype.kind not in "buif":
        raise ValueError(f"{path} holds {raster.pixels.dtype} pixels; only real numbers can be analysed.")
    # No narrower type survives zarr, numba and torch alike.
    wider = {"bool": np.uint8, "float16": np.float32}.get(raster.pixels.dtype.name, raster.pixels.dtype)
    return Raster(raster.pixels.astype(wider), raster.channels, raster.pixel_size)


def _open_picture(path: Path, as_labels: bool) -> Raster:
    with PIL.Image.open(path) as picture:
        width, height = picture.size
        is_colour = picture.mode in ("RGB", "RGBA", "CMYK", "YCbCr") or (picture.mode == "P" and not as_labels)
        # Pillow would cut 16-bit colour down to 8 bits.
        is_deep = picture.format == "PNG" and ";16" in str(picture.tile[0][3])
    decoded = dask.delayed(_decode_picture)(str(path), is_colour, is_deep)
    pixels = da.from_delayed(decoded, (3 if is_colour else 1, height, width), np.uint16 if is_deep else np.uint8)
    return Raster(pixels, list("rgb") if is_colour else None, None)


def _decode_picture(path: str, is_colour: bool, is_deep: bool) -> np.ndarray:
    try:
        if is_deep:
            pixels = imagecodecs.png_decode(Path(path).read_bytes())
        else:
            with PIL.Image.open(path) as picture:
                pixels = np.asarray(picture.convert("RGB") if is_colour else picture, np.uint8)
    except (OSError, RuntimeError, SyntaxError) as error:
        raise ValueError(f"{path} cannot be read: {error}.") from error
    planes = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    return np.ascontiguousarray(planes[[0, 1, 2] if is_colour and len(planes) > 2 else [0] * (3 if is_colour else 1)])


def _open_tiff(path: Path) -> Raster:
    with tifffile.TiffFile(path) as tiff:
        if not tiff.series:
            raise ValueError("it holds no image; is it truncated?")
        if tiff.pages.next_page_offset and _points_past_end(tiff):
            raise ValueError("it is truncated: some of its pages are missing")
        parts = _main_series(tiff)
        series, key = parts[0], parts[0].keyframe
        if max(key.imagelength, key.imagewidth) > LONGEST_SIDE:
            raise ValueError(
                f"it claims {key.imagelength:,} × {key.imagewidth:,} pixels; the limit is {LONGEST_SIDE:,}"
            )
        if _has_channels_last(series):
            whole = dask.delayed(tifffile.imread)(str(path))
            pixels = da.from_delayed(whole, series.shape, series.dtype).transpose(2, 0, 1)
        else:
            pixels = da.concatenate([_channels_first(part, path) for part in parts])
        is_colour = key.photometric in (tifffile.PHOTOMETRIC.RGB, tifffile.PHOTOMETRIC.YCBCR)
        names = _tiff_metadata.channel_names(tiff, len(pixels))
        if is_colour and names is None and len(pixels) == 4 and _is_opaque(pixels[3]):
            pixels = pixels[:3]
        if len(pixels) > MOST_CHANNELS:
            raise ValueError(f"it has {len(pixels):,} channels; the limit is {MOST_CHANNELS:,}")
        names = names or (list("rgb") if is_colour and len(pixels) == 3 else None)
        return Raster(pixels, names, _tiff_metadata.pixel_size(tiff))


def _points_past_end(tiff: Any) -> bool:
    """Tell whether the last page that could be read links to a further one; tifffile only logs that."""
    tiff.filehandle.seek(tiff.pages.next_page_offset)
    return any(tiff.filehandle.read(tiff.tiff.offsetsize)) and not tiff.is_ndpi


def _main_series(tiff: Any) -> list[Any]:
    """Give the first series, with its like where planes were appended to a plain file one by one."""
    first = tiff.series[0]
    alike = [series for series in tiff.series if (series.shape, series.dtype) == (first.shape, first.dtype)]
    if first.axes == "YX" and not tiff.is_ome:
        return alike
    if len(alike) > 1:
        warn(f"{tiff.filename} holds {len(alike)} images of one size; only the first is read.")
    return [first]


def _has_channels_last(series: Any) -> bool:
    """Recognise a `(y, x, c)` array that was saved as many narrow pages."""
    if series.axes not in ("QYX", "IYX", "YXC", "YXQ"):
        return False
    return series.axes[0] == "Y" or series.shape[2] < min(100, *series.shape[:2]) / 2 or (
        series.shape[2] <= 100 < min(series.shape[:2])
    )  # fmt: skip


def _channels_first(series: Any, path: Path) -> da.Array:
    pages = series_pixels(series)
    outer = list(zip(series.axes, series.shape, strict=True))
    while math.prod(size for _, size in outer) > len(pages):
        outer.pop()
    sizes = {axis: size for axis, size in outer if size > 1}
    if "T" in sizes:
        raise ValueError(f"it has {sizes['T']} time points; save the one to analyse by itself")
    # ImageJ calls the planes of any stack slices until told that they are channels.
    if "Z" not in sizes or (series.kind == "imagej" and len(sizes) == pages.shape[1] == 1 and _are_markers(series)):
        return pages.reshape(-1, *pages.shape[2:])
    warn(f"{path.name} has {sizes['Z']} focal planes; their maximum is used.")
    stack = pages.reshape(*(size for _, size in outer), *pages.shape[1:])
    return stack.max(axis=[axis for axis, _ in outer].index("Z")).reshape(-1, *pages.shape[2:])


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
