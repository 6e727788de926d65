"""PNG and JPEG files."""

from pathlib import Path

import imagecodecs
import numpy as np
import PIL.Image

from sandi_sc.io._raster import Raster, check_size
from sandi_sc.io._whole import lazy_whole


def open_picture(path: Path, as_labels: bool) -> Raster:
    """Open a picture without its alpha. `as_labels` takes a palette's indices rather than its colours."""
    try:
        with PIL.Image.open(path) as picture:
            width, height = picture.size
            is_colour = picture.mode in ("RGB", "RGBA", "CMYK", "YCbCr") or (picture.mode == "P" and not as_labels)
            # Pillow would cut 16-bit colour down to 8 bits.
            is_deep = picture.format == "PNG" and ";16" in str(picture.tile[0][3])
    except PIL.Image.DecompressionBombError as error:
        raise ValueError("it claims too many pixels to decode in one piece. Convert it to a tiled TIFF") from error
    check_size(height, width)
    shape, dtype = (3 if is_colour else 1, height, width), np.uint16 if is_deep else np.uint8
    pixels = lazy_whole(_decode, path, is_colour, is_deep, shape=shape, dtype=dtype)
    return Raster(pixels, list("rgb") if is_colour else None, None)


def _decode(path: str, is_colour: bool, is_deep: bool) -> np.ndarray:
    if is_deep:
        pixels = imagecodecs.png_decode(Path(path).read_bytes())
    else:
        with PIL.Image.open(path) as picture:
            pixels = np.asarray(picture.convert("RGB") if is_colour else picture, np.uint8)
    planes = np.moveaxis(np.atleast_3d(pixels), -1, 0)
    return np.ascontiguousarray(planes[[0, 1, 2] if is_colour and len(planes) > 2 else [0] * (3 if is_colour else 1)])
