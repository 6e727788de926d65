"""Running jobs on dask's current scheduler, in bounded memory, decoding each chunk about once."""

import ctypes
import math
import platform
import uuid
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any, TypeVar

import dask.array as da
from dask import local, threaded
from dask.base import get_scheduler
from dask.core import get_dependencies

from sandi_sc._messages import progress
from sandi_sc._tiles.boxes import TILE_SIZE
from sandi_sc._tiles.jobs import Job, task_graph

T = TypeVar("T")

# What the jobs that are computed together may read, unless that is less than a few tiles of all channels.
_GROUP_BYTES = 2**29
_FEWEST_TILES = 6
# A cluster bounds its memory by itself, and needs enough jobs at a time for many workers.
_CLUSTER_GROUPS = 64


def stream(jobs: Iterable[Job[T]], description: str) -> Iterator[T]:
    """Yield the jobs' results in order, holding only a few at a time."""
    return _results(list(jobs), description, 1)


def as_computed(jobs: Sequence[Job[T]], description: str) -> Iterator[tuple[int, T]]:
    """Yield each job's position and result, going down narrow strips of each image so that neighbours share chunks."""
    images: dict[str, int] = {}

    def place(index: int) -> tuple[int, ...]:
        array, box = jobs[index].reads[0]
        row, column = (box.bottom - 1) // TILE_SIZE, (box.right - 1) // TILE_SIZE
        # A group spans a row of a strip, margins and all, so that the next row finds what this one has decoded.
        columns = math.ceil(array.shape[-1] / TILE_SIZE)
        strips = math.ceil(columns / int(0.75 * _group_bytes(jobs[index]) / _tile_bytes(jobs[index])))
        return images.setdefault(array.name, len(images)), column * strips // columns, row, column

    order = sorted(range(len(jobs)), key=place)
    results = _results([jobs[index] for index in order], description, 1 if _is_local() else _CLUSTER_GROUPS)
    return zip(order, results, strict=True)


def gather(jobs: Iterable[Job[T]], description: str) -> list[T]:
    """Give the jobs' results in order."""
    results = dict(as_computed(list(jobs), description))
    return [results[index] for index in range(len(results))]


def gather_each(jobs: Sequence[Sequence[Job[T]]], description: str) -> list[list[T]]:
    """Gather the jobs of several images at once, which keeps every core busy when the images are small."""
    results = iter(gather(chain.from_iterable(jobs), description))
    return [list(islice(results, len(own))) for own in jobs]


def _is_local() -> bool:
    """Tell whether jobs run in this process, rather than on a cluster."""
    return get_scheduler(cls=da.Array) in (threaded.get, local.get_sync)


def _results(jobs: Sequence[Job[T]], description: str, groups_at_once: int) -> Iterator[T]:
    name = f"tiles-{uuid.uuid4().hex}"
    graph = task_graph(name, {(name, index): job for index, job in enumerate(jobs)}).to_dict()
    groups = [[(name, index) for index in group] for group in _groups(jobs, groups_at_once)]
    return iter(progress(_compute(graph, groups), description, total=len(jobs)))


def _compute(graph: Mapping[Any, Any], groups: Sequence[list[Any]]) -> Iterator[Any]:
    """Yield the value of each key, a group at a time. In this process, a group hands on the chunks the next needs."""
    get, hands_on = get_scheduler(cls=da.Array), _is_local()
    held: dict[Any, Any] = {}
    needed = _needed(graph, groups[0], ()) if groups else set()
    for keys, following in zip(groups, [*groups[1:], []], strict=False):
        at_hand = needed if hands_on else set()
        needed_next = _needed(graph, following, at_hand)
        kept = list(needed_next & at_hand)
        # Popping leaves dask the only holder, so that it frees each chunk after its last use.
        tasks = {key: (partial(held.pop, key),) if key in held else graph[key] for key in needed}
        results, chunks = get(tasks, [keys, kept])
        held, needed = dict(zip(kept, chunks, strict=True)), needed_next
        del chunks
        yield from results
    if len(groups) > 1 and platform.libc_ver()[0] == "glibc":
        # Each thread's heap keeps its freed chunks, about a gigabyte in all, where no later table step can use them.
        ctypes.CDLL(None).malloc_trim(0)


def _needed(graph: Mapping[Any, Any], keys: Sequence[Any], at_hand: Container[Any]) -> set[Any]:
    """Find all that these keys depend on, but not what is behind those at hand."""
    found, waiting = set(keys), list(keys)
    while waiting:
        if (key := waiting.pop()) not in at_hand:
            fresh = get_dependencies(graph, key) - found
            found |= fresh
            waiting += fresh
    return found


def _groups(jobs: Sequence[Job[T]], scale: int) -> Iterator[range]:
    start = held = 0
    for index, job in enumerate(jobs, 1):
        held += sum(_pixel_bytes(array) * math.prod(box.shape) for array, box in job.reads)
        if held >= scale * _group_bytes(job) or index == len(jobs):
            yield range(start, index)
            start, held = index, 0


def _group_bytes(job: Job[T]) -> int:
    return max(_GROUP_BYTES, _FEWEST_TILES * _tile_bytes(job))


def _tile_bytes(job: Job[T]) -> int:
    return sum(_pixel_bytes(array) for array, _ in job.reads) * TILE_SIZE**2


def _pixel_bytes(array: da.Array) -> int:
    return math.prod(array.shape[:-2]) * max(array.itemsize, 4)
