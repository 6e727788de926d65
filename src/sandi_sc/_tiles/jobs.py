"""Functions of an image's parts, as dask tasks."""

import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, product
from typing import Any, Generic, TypeVar

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from sandi_sc._tiles.boxes import TILE_SIZE, Box, grid

T = TypeVar("T")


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


def lazy(job: Callable[[Box], Job[np.ndarray]], shape: tuple[int, int], dtype: Any) -> da.Array:
    """Make a lazy `(y, x)` array, each of whose tiles is the result of the job for its box."""
    name = f"tiles-{uuid.uuid4().hex}"
    jobs = {(name, tile.top // TILE_SIZE, tile.left // TILE_SIZE): job(tile) for tile in grid(shape)}
    chunks = da.core.normalize_chunks(TILE_SIZE, shape)
    return da.Array(task_graph(name, jobs), name, chunks, meta=np.empty((0, 0), dtype))


def task_graph(name: str, jobs: Mapping[Any, Job[T]]) -> HighLevelGraph:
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
