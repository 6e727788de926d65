"""Running jobs on dask's current scheduler, in bounded memory, decoding each chunk about once."""

import ctypes
import math
import platform
import uuid
import warnings
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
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
Graph = Mapping[Any, Any]

# What the jobs that are computed together may read, unless that is less than a few tiles of all channels.
_GROUP_BYTES = 2**29
_FEWEST_TILES = 6
# A cluster needs enough jobs at a time for many workers, and for any that join or die meanwhile.
_CLUSTER_GROUPS = 64
_BATCHES_A_THREAD, _FEWEST_BATCHES = 3, 8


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
    results = _results([jobs[index] for index in order], description, _CLUSTER_GROUPS)
    return zip(order, results, strict=True)


def gather(jobs: Iterable[Job[T]], description: str) -> list[T]:
    """Give the jobs' results in order."""
    results = dict(as_computed(list(jobs), description))
    return [results[index] for index in range(len(results))]


def gather_each(jobs: Sequence[Sequence[Job[T]]], description: str) -> list[list[T]]:
    """Gather the jobs of several images at once, which keeps every core busy when the images are small."""
    results = iter(gather(chain.from_iterable(jobs), description))
    return [list(islice(results, len(own))) for own in jobs]


def _results(jobs: Sequence[Job[T]], description: str, groups_at_once: int) -> Iterator[T]:
    name = f"tiles-{uuid.uuid4().hex}"
    by_key = {(name, index): job for index, job in enumerate(jobs)}
    graph, get = task_graph(name, by_key).to_dict(), get_scheduler(cls=da.Array)
    if get in (threaded.get, local.get_sync):
        results = _compute(graph, _groups(by_key), get)
    else:
        waves = ({key: by_key[key] for key in keys} for keys in _groups(by_key, groups_at_once))
        results = chain.from_iterable(_on_cluster(graph, wave, get) for wave in waves)
    return iter(progress(results, description, total=len(jobs)))


def _compute(graph: Graph, groups: Sequence[list[Any]], get: Callable[..., Any]) -> Iterator[Any]:
    """Yield the value of each key, a group at a time. A group hands on the chunks that the next needs."""
    held: dict[Any, Any] = {}
    needed = _needed(graph, groups[0], ()) if groups else set()
    for keys, following in zip(groups, [*groups[1:], []], strict=False):
        needed_next = _needed(graph, following, needed)
        kept = list(needed_next & needed)
        # Popping leaves dask the only holder, so that it frees each chunk after its last use.
        tasks = {key: (partial(held.pop, key),) if key in held else graph[key] for key in needed}
        results, chunks = get(tasks, [keys, kept])
        held, needed = dict(zip(kept, chunks, strict=True)), needed_next
        del chunks
        yield from results
    if len(groups) > 1 and platform.libc_ver()[0] == "glibc":
        # Each thread's heap keeps its freed chunks, about a gigabyte in all, where no later table step can use them.
        ctypes.CDLL(None).malloc_trim(0)


def _on_cluster(graph: Graph, jobs: Mapping[Any, Job[T]], get: Callable[..., Any]) -> Iterator[T]:
    """Make one task of each batch of neighbouring jobs. Scheduling and sending a chunk costs more than decoding it."""
    from distributed import Client, Future

    client, keys, name = getattr(get, "__self__", None), list(jobs), f"tiles-{uuid.uuid4().hex}"
    threads = sum(client.nthreads().values()) if isinstance(client, Client) else 0
    size = math.ceil(len(keys) / max(_FEWEST_BATCHES, _BATCHES_A_THREAD * threads))
    tasks: dict[Any, Any] = {}
    names = [(name, start) for start in range(0, len(keys), size)]
    for _, start in names:
        batch = {key: jobs[key] for key in keys[start : start + size]}
        own = {key: graph[key] for key in _needed(graph, list(batch), ())}
        # The chunks of a persisted array are on the workers already.
        persisted = {key: own.pop(key) for key in list(own) if isinstance(own[key], Future)}
        tasks |= persisted | {(name, start): (partial(_batch, own, _groups(batch), list(persisted)), list(persisted))}
    with warnings.catch_warnings():
        # A slide's graph holds its cells' outlines and positions, which no user can make smaller.
        warnings.filterwarnings("ignore", "Sending large graph")
        return chain.from_iterable(get(tasks, names))


def _batch(graph: Graph, groups: Sequence[list[Any]], keys: Sequence[Any], chunks: Sequence[Any]) -> list[Any]:
    return list(_compute({**graph, **dict(zip(keys, chunks, strict=True))}, groups, local.get_sync))


def _needed(graph: Graph, keys: Sequence[Any], at_hand: Container[Any]) -> set[Any]:
    """Find all that these keys depend on, but not what is behind those at hand."""
    found, waiting = set(keys), list(keys)
    while waiting:
        if (key := waiting.pop()) not in at_hand:
            fresh = get_dependencies(graph, key) - found
            found |= fresh
            waiting += fresh
    return found


def _groups(jobs: Mapping[Any, Job[T]], scale: int = 1) -> list[list[Any]]:
    """Split the jobs' keys into runs that each read about `scale` groups' worth of pixels."""
    groups: list[list[Any]] = []
    room = 0
    for key, job in jobs.items():
        if room <= 0:
            groups.append([])
            room = scale * _group_bytes(job)
        groups[-1].append(key)
        room -= sum(_pixel_bytes(array) * math.prod(box.shape) for array, box in job.reads)
    return groups


def _group_bytes(job: Job[T]) -> int:
    return max(_GROUP_BYTES, _FEWEST_TILES * _tile_bytes(job))


def _tile_bytes(job: Job[T]) -> int:
    return sum(_pixel_bytes(array) for array, _ in job.reads) * TILE_SIZE**2


def _pixel_bytes(array: da.Array) -> int:
    return math.prod(array.shape[:-2]) * max(array.itemsize, 4)
