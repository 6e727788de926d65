"""The one routine through which pixels are read: a function applied to tiles of lazy arrays, by dask."""

import math
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, product
from typing import Any, Generic, TypeVar

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from sandi_sc._messages import progress

T = TypeVar("T")

TILE_SIZE = 1024
# Tiles computed together share the chunks under their margins; this bounds what such a group may hold.
_GROUP_BYTES = 2**27 * max(4, os.cpu_count() or 1)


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


@dataclass(frozen=True)
class Job(Generic[T]):
    """A call `function(*pixels)`, with one NumPy array for each `(array, box)` in `reads`.

    Arrays are `(..., y, x)`, and each box lies inside its array. The function must not write to the pixels, and must
    be picklable (a module's function or a `functools.partial` of one) to run on a cluster. With `in_layers`, each array
    comes as a list of its chunks along the first axis, which spares copying them into one.
    """

    function: Callable[..., T]
    reads: Sequence[tuple[da.Array, Box]]
    in_layers: bool = False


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
    """Group (y, x) positions by tile; give each group's rows, and the part of the image within `reach` of them."""
    groups = []
    for rows in split_by_tile(positions, shape, size):
        (top, left), (bottom, right) = positions[rows].min(axis=0) - reach, positions[rows].max(axis=0) + reach
        groups.append((rows, Box(math.floor(top), math.floor(left), int(bottom) + 1, int(right) + 1).clipped(shape)))
    return groups


def stream(jobs: Iterable[Job[T]], description: str) -> Iterator[T]:
    """Run jobs on dask's current scheduler, a bounded group at a time, and yield their results in order."""
    jobs = list(jobs)
    results = (result for group in _groups(jobs) for result in dask.compute(*_delayed(group)))
    yield from progress(results, description, total=len(jobs))


def lazy(jobs: Sequence[Sequence[Job[np.ndarray]]], chunks: tuple[tuple[int, ...], ...], dtype: Any) -> da.Array:
    """Make a lazy `(..., y, x)` array whose chunk in row `i` and column `j` is the result of `jobs[i][j]`.

    Each leading axis has one chunk.
    """
    name = f"tiles-{uuid.uuid4().hex}"
    leading = (0,) * (len(chunks) - 2)
    keyed = {(name, *leading, i, j): job for i, row in enumerate(jobs) for j, job in enumerate(row)}
    return da.Array(_graph(name, keyed), name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _groups(jobs: Sequence[Job[T]]) -> Iterator[list[Job[T]]]:
    group: list[Job[T]] = []
    held = 0
    for job in jobs:
        group.append(job)
        held += sum(math.prod((*array.shape[:-2], *box.shape, max(array.itemsize, 4))) for array, box in job.reads)
        if held >= _GROUP_BYTES:
            yield group
            group, held = [], 0
    if group:
        yield group


def _delayed(jobs: Sequence[Job[T]]) -> list[Delayed]:
    name = f"tiles-{uuid.uuid4().hex}"
    keyed = {(name, index): job for index, job in enumerate(jobs)}
    graph = _graph(name, keyed)
    return [Delayed(key, graph, layer=name) for key in keyed]


def _graph(name: str, jobs: dict[Any, Job[T]]) -> HighLevelGraph:
    """Tie each job to the chunks under its boxes. Slicing with dask instead would decode a shared chunk per job."""
    arrays = {array.name: array for job in jobs.values() for array, _ in job.reads}
    edges = {key: [np.cumsum((0, *sizes)) for sizes in array.chunks] for key, array in arrays.items()}
    tasks = {}
    for key, job in jobs.items():
        plans = [_Plan(array, box, edges[array.name]) for array, box in job.reads]
        chunk_keys = [[(plan.name, *index) for index in plan.indices] for plan in plans]
        tasks[key] = (partial(_call, job.function, plans, job.in_layers), chunk_keys)
    return HighLevelGraph.from_collections(name, tasks, dependencies=list(arrays.values()))


class _Plan:
    """Which chunks of an array lie under a box, and where each goes."""

    def __init__(self, array: da.Array, box: Box, edges: list[np.ndarray]) -> None:
        spans = [(0, size) for size in array.shape[:-2]] + [(box.top, box.bottom), (box.left, box.right)]
        axes = []
        for (start, stop), edge in zip(spans, edges, strict=True):
            touched = range(np.searchsorted(edge, start, "right") - 1, np.searchsorted(edge, stop))
            parts = [(i, max(start, int(edge[i])), min(stop, int(edge[i + 1]))) for i in touched]
            axes.append([(i, slice(a - edge[i], b - edge[i]), slice(a - start, b - start)) for i, a, b in parts])
        pieces = [tuple(zip(*piece, strict=True)) for piece in product(*axes)]
        self.indices = [piece[0] for piece in pieces]
        self.moves = [piece[1:] for piece in pieces]
        self.name, self.dtype, self.shape = array.name, array.dtype, (*array.shape[:-2], *box.shape)

    def assemble(self, chunks: list[np.ndarray]) -> np.ndarray:
        return self._joined(self.shape, chunks, self.moves)

    def layers(self, chunks: list[np.ndarray]) -> list[np.ndarray]:
        if len(self.shape) == 2:
            return [self.assemble(chunks)]
        layers = []
        for _, group in groupby(zip(self.indices, chunks, self.moves, strict=True), key=lambda piece: piece[0][0]):
            _, own, moves = zip(*group, strict=True)
            moves = tuple((source, (slice(None), *target[1:])) for source, target in moves)
            layers.append(self._joined((len(own[0]), *self.shape[1:]), own, moves))
        return layers

    def _joined(self, shape: tuple[int, ...], chunks: Sequence[np.ndarray], moves: Sequence[Any]) -> np.ndarray:
        if len(chunks) == 1:
            return np.asarray(chunks[0])[moves[0][0]]
        pixels = np.empty(shape, self.dtype)
        for chunk, (source, target) in zip(chunks, moves, strict=True):
            pixels[target] = chunk[source]
        return pixels


def _call(function: Callable[..., T], plans: list[_Plan], in_layers: bool, chunks: list[list[np.ndarray]]) -> T:
    join = _Plan.layers if in_layers else _Plan.assemble
    return function(*(join(plan, own) for plan, own in zip(plans, chunks, strict=True)))
