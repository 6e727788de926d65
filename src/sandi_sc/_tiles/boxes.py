"""Parts of an image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

TILE_SIZE = 1024


@dataclass(frozen=True)
class Box:
    """Rows `top:bottom` and columns `left:right` of an image."""

    top: int
    left: int
    bottom: int
    right: int

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.bottom - self.top, self.right - self.left

    @property
    def slices(self) -> tuple[slice, slice]:
        """The box as an index into the whole image."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def grown(self, margin: int) -> "Box":
        """Add `margin` pixels on every side."""
        return Box(self.top - margin, self.left - margin, self.bottom + margin, self.right + margin)

    def clipped(self, shape: Sequence[int]) -> "Box":
        """Keep the part that lies inside an image whose last two axes are given by `shape`."""
        top, bottom = (min(max(row, 0), shape[-2]) for row in (self.top, self.bottom))
        left, right = (min(max(column, 0), shape[-1]) for column in (self.left, self.right))
        return Box(top, left, bottom, right)

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Index this box in an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )


def grid(shape: Sequence[int], size: int = TILE_SIZE) -> list[Box]:
    """Cover an image with tiles, row by row."""
    corners = product(range(0, shape[-2], size), range(0, shape[-1], size))
    return [Box(top, left, top + size, left + size).clipped(shape) for top, left in corners]


def split_by_tile(positions: np.ndarray, shape: Sequence[int], size: int = TILE_SIZE) -> list[np.ndarray]:
    """Group the rows of `positions` (y, x) by the tile that holds them; tiles without any are left out."""
    cell = (np.clip(positions, 0, np.subtract(shape[-2:], 1)) // size).astype(np.int64)
    tile = cell[:, 0] * math.ceil(shape[-1] / size) + cell[:, 1]
    order = np.argsort(tile, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(tile[order])) + 1) if len(order) else []


def around(
    positions: np.ndarray, reach: float, shape: Sequence[int], size: int = TILE_SIZE
) -> list[tuple[np.ndarray, Box]]:
    """Group (y, x) positions by tile; give each group's rows, and the part of the image within `reach` of them.

    A part reaches only into the tiles above and to the left, which have been read by then.
    """
    groups = []
    for rows in split_by_tile(positions + reach, shape, size):
        (top, left), (bottom, right) = positions[rows].min(axis=0) - reach, positions[rows].max(axis=0) + reach
        groups.append((rows, Box(math.floor(top), math.floor(left), int(bottom) + 1, int(right) + 1).clipped(shape)))
    return groups
