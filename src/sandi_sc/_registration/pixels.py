"""Reading reduced windows of an image, whether it is a small field or a whole slide."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias, TypeVar

import dask.array as da
import numpy as np

from sandi_sc._tiles import Box, Job, gather

T = TypeVar("T")
Pixels: TypeAlias = np.ndarray | da.Array

# Matching returns to an image several times, so one that is no larger than this is decoded once and held.
_HELD_BYTES = 2**26


def hold_if_small(image: Pixels) -> Pixels:
    """Read a small lazy image into memory, and leave a large one lazy."""
    if isinstance(image, np.ndarray) or image.nbytes > _HELD_BYTES:
        return image
    return read(image, [(np.asarray, Box(0, 0, *image.shape[-2:]))])[0]


def read(image: Pixels, requests: Sequence[tuple[Callable[[np.ndarray], T], Box]]) -> list[T]:
    """Apply each function to the pixels in its box."""
    if isinstance(image, np.ndarray):
        return [function(image[(..., *box.slices)]) for function, box in requests]
    return gather([Job(function, [(image, box)]) for function, box in requests], "Reading cycles")


def binned(pixels: np.ndarray, factor: int) -> np.ndarray:
    """Average blocks of `factor` by `factor` pixels. Incomplete blocks are dropped, and gaps (NaN) count as zero."""
    if factor == 1:
        result = pixels.astype(np.float32)
    else:
        height, width = pixels.shape[-2] // factor, pixels.shape[-1] // factor
        whole = pixels[..., : height * factor, : width * factor]
        rows = whole.reshape(*pixels.shape[:-2], height, factor, width * factor).sum(axis=-2, dtype=np.float32)
        result = (rows.reshape(-1, factor) @ np.full(factor, factor**-2.0, np.float32)).reshape(*rows.shape[:-1], width)
    if pixels.dtype.kind == "f":
        result[~np.isfinite(result)] = 0
    return result


def windows(image: Pixels, origins: np.ndarray, size: int, factor: int) -> np.ndarray:
    """Cut squares of `size` binned pixels from a plane, from `origins` (n, 2) on the binned grid.

    Where a square reaches past the plane, the edge goes on.
    """
    shape = (image.shape[0] // factor, image.shape[1] // factor)
    requests = []
    for top, left in origins.tolist():
        wanted = Box(top, left, top + size, left + size)
        inside = wanted.clipped(shape)
        padding = ((inside.top - top, wanted.bottom - inside.bottom), (inside.left - left, wanted.right - inside.right))
        box = Box(inside.top * factor, inside.left * factor, inside.bottom * factor, inside.right * factor)
        requests.append((partial(_window, factor=factor, padding=padding), box))
    return np.stack(read(image, requests))


def _window(pixels: np.ndarray, factor: int, padding: tuple[tuple[int, int], ...]) -> np.ndarray:
    window = binned(pixels, factor)
    return np.pad(window, padding, mode="edge") if any(map(any, padding)) else window
