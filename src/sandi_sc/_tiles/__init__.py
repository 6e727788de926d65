"""The one way in which pixels are read: a function applied to tiles of lazy arrays, by dask."""

from sandi_sc._tiles.boxes import TILE_SIZE, Box, around, grid, split_by_tile
from sandi_sc._tiles.jobs import Job, lazy
from sandi_sc._tiles.streaming import as_computed, gather, gather_each, stream

__all__ = [
    "TILE_SIZE",
    "Box",
    "Job",
    "around",
    "as_computed",
    "gather",
    "gather_each",
    "grid",
    "lazy",
    "split_by_tile",
    "stream",
]
