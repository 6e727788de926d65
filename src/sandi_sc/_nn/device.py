"""Where networks run: the one `device` option, and their share of the processor."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import torch
from threadpoolctl import threadpool_limits

from sandi_sc._tiles import Job, gather_each

T = TypeVar("T")

_ACCELERATOR = threading.Lock()


def resolve_device(device: str = "auto") -> torch.device:
    """Turn `"auto"`, `"cpu"`, `"cuda"`, `"cuda:1"` or `"mps"` into a device that this machine has."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["cuda"] * bool(present) + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = str(device).lower()
    if name != "auto" and name not in present:
        raise ValueError(f"`device` is {device!r}, but this machine has only: auto, {', '.join(present)}.")
    return torch.device(present[0] if name == "auto" else name)


def gather_side_by_side(jobs: Sequence[Sequence[Job[T]]], description: str) -> list[list[T]]:
    """Do as `gather_each`, with jobs that use torch."""
    with side_by_side(jobs) as shared:
        return gather_each(shared, description)


@contextmanager
def side_by_side(jobs: Sequence[Sequence[Job[T]]]) -> Iterator[list[list[Job[T]]]]:
    """Give the jobs, to be run in the block, with a share of the threads; each would otherwise take every core."""
    count = max(1, torch.get_num_threads() // max(sum(map(len, jobs)), 1))
    # Each thread has its own count, and a new one starts with the last that was set anywhere.
    with torch_threads(count), threadpool_limits(count, "blas"):
        yield [[replace(job, function=partial(_with_threads, count, job.function)) for job in own] for own in jobs]


def _with_threads(count: int, function: Callable[..., T], *pixels: Any) -> T:
    with torch_threads(count):
        return function(*pixels)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Give torch this many threads inside the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def turn_on(device: torch.device) -> AbstractContextManager[object]:
    """Wait for an accelerator, which takes work from one thread at a time."""
    return nullcontext() if device.type == "cpu" else _ACCELERATOR
