"""The one `device` option."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch

_ACCELERATOR = threading.Lock()


def resolve_device(device: str = "auto") -> torch.device:
    """Turn `"auto"`, `"cpu"`, `"cuda"`, `"cuda:1"` or `"mps"` into a device that this machine has."""
    present = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present += ["cuda"] * bool(present) + ["mps"] * torch.backends.mps.is_available() + ["cpu"]
    name = str(device).lower()
    if name != "auto" and name not in present:
        raise ValueError(f"`device` is {device!r}, but this machine has only: auto, {', '.join(present)}.")
    return torch.device(present[0] if name == "auto" else name)


def threads_for_tiles(n_tiles: int) -> AbstractContextManager[None]:
    """Share torch's threads among tiles that run side by side; each would otherwise ask for every core."""
    return torch_threads(max(1, torch.get_num_threads() // max(n_tiles, 1)))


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
