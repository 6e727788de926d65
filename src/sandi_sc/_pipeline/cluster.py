"""Running on a dask cluster."""

import asyncio
import threading
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress

from distributed import Client, KilledWorker, rpc

from sandi_sc._messages import inform, warn

_TIMEOUT_SECONDS = 5
_POLL_SECONDS = 2


@contextmanager
def on_cluster(address: str) -> Iterator[None]:
    """Send all of dask's work inside the block to the scheduler at this address."""
    asyncio.run(_check_scheduler(address))
    with Client(address) as client:
        workers = len(client.nthreads())
        inform(f"Workers at {address}: {workers or 'none yet, so the run will wait for one'}.")
        is_over = threading.Event()
        threading.Thread(target=_watch_workers, args=(client, workers, is_over), daemon=True).start()
        try:
            yield
        except KilledWorker as error:
            raise OSError("One tile stopped several workers. Give each more memory, and run this again.") from error
        except CancelledError as error:
            raise ConnectionError(f"The scheduler at {address} was lost. Run this again to resume.") from error
        finally:
            is_over.set()


def _watch_workers(client: Client, workers: int, is_over: threading.Event) -> None:
    """Say when the last worker has gone, as dask waits for another in silence."""
    # The run itself tells of a lost scheduler.
    with suppress(OSError, RuntimeError, CancelledError):
        while not is_over.wait(_POLL_SECONDS):
            before, workers = workers, len(client.nthreads())
            if before and not workers:
                warn("The scheduler has no workers left. The run waits for one; start one, or stop with Ctrl+C.")


async def _check_scheduler(address: str) -> None:
    """Ask who is there. A client would wait for ever at a port that is open but not dask's, such as the dashboard's."""
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS), rpc(address) as remote:
            kind = (await remote.identity())["type"]
    except (ValueError, OverflowError, TypeError) as error:
        raise ValueError(f"`scheduler` is {address!r}, which is not an address like tcp://HOST:8786.") from error
    except (OSError, MemoryError) as error:  # Another server's greeting is read as the length of a message.
        raise ConnectionError(
            f"No dask scheduler answers at {address}. Is it running, and is that its port?"
        ) from error
    if kind != "Scheduler":
        raise ValueError(f"{address} is a dask {kind.lower()}. Give the address of its scheduler.")
