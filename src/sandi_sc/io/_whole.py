"""Lazy pixels of formats that can only be decoded in one piece."""

import math
import threading
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import numpy as np
from cachetools import LRUCache, cached

_LARGEST_BYTES = 2**33
_KEPT_BYTES = 2**29


def lazy_whole(
    decode: Callable[..., np.ndarray], path: Path, *options: Hashable, shape: tuple[int, ...], dtype: Any
) -> da.Array:
    """Make one chunk of `decode(path, *options)`, which is a module's function."""
    if (size := math.prod(shape) * np.dtype(dtype).itemsize) > _LARGEST_BYTES:
        raise ValueError(
            f"it claims {size / 2**30:,.0f} GB of pixels, which this format gives only in one piece; the limit is "
            f"{_LARGEST_BYTES // 2**30} GB. Convert it to a tiled TIFF"
        )
    return da.from_delayed(dask.delayed(_chunk)(decode, str(path), options, shape), shape, dtype)


def _chunk(decode: Callable[..., np.ndarray], path: str, options: tuple, shape: tuple[int, ...]) -> np.ndarray:
    stat = Path(path).stat()
    try:
        pixels = _decoded(decode, path, options, (stat.st_size, stat.st_mtime_ns))
    except (OSError, RuntimeError, SyntaxError, ValueError, IndexError) as error:
        raise ValueError(f"{path} cannot be read: {str(error).rstrip('.')}.") from error
    if pixels.shape != shape:
        raise ValueError(f"{path} has changed since it was opened. Read it again.")
    return pixels.copy()


# Each group of tiles asks for the chunk again, so the latest files stay decoded; one that is larger stays alone.
@cached(LRUCache(_KEPT_BYTES, lambda pixels: min(pixels.nbytes, _KEPT_BYTES)), lock=threading.Lock())
def _decoded(decode: Callable[..., np.ndarray], path: str, options: tuple, version: tuple[int, int]) -> np.ndarray:
    return decode(path, *options)
