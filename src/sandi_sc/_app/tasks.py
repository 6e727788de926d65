"""Long work on a thread of its own, which tells how far it is and can be stopped."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from typing import Any

from dask.callbacks import Callback

from sandi_sc._app.calls import Json, in_plain_words, noting
from sandi_sc._messages import watcher


class Cancelled(BaseException):
    """Unwinds a task; like an interrupt, it passes every `except Exception`."""


class Task:
    """Runs `work(task)`, and then `afterwards` however that ended."""

    def __init__(self, title: str, work: Callable[["Task"], str], afterwards: Callable[[], object]) -> None:
        self._title, self._outcome, self._message = title, "running", ""
        self._steps: dict[str, str] = {}
        self._loops: list[Json] = []
        self._notices: list[str] = []
        self._is_cancelled, self._started = False, time.monotonic()
        self._thread = threading.Thread(target=self._run, args=(work, afterwards), daemon=True)
        self._thread.start()

    @property
    def is_running(self) -> bool:
        """Whether the work goes on."""
        return self._outcome == "running"

    def cancel(self) -> None:
        """Stop at the next tile, training step or pipeline step."""
        self._is_cancelled = True

    def wait(self) -> None:
        """Return when the work has ended."""
        self._thread.join()

    def tell(self, step: str, state: str) -> None:
        """Listen to the pipeline."""
        if state == "started":
            self._check()
            self._started, self._loops = time.monotonic(), []
        self._steps[step] = state + f" in {time.monotonic() - self._started:.1f} s" * (state == "done")

    def describe(self) -> Json:
        """Give the state for the page."""
        return {
            "title": self._title,
            "outcome": self._outcome,
            "message": self._message,
            "isCancelled": self._is_cancelled,
            "steps": dict(self._steps),
            "loops": [dict(loop) for loop in self._loops],
            "notices": list(self._notices),
        }

    def _run(self, work: Callable[["Task"], str], afterwards: Callable[[], object]) -> None:
        watcher.set(self._watch)
        try:
            try:
                with noting(self._notices), Callback(pretask=self._check):
                    outcome, self._message = "done", work(self)
            finally:
                watcher.set(None)
                afterwards()
        except Cancelled:
            outcome, self._message = (
                "cancelled",
                "Cancelled. Nothing is half-written, and the next run goes on from the last saved step.",
            )
        except Exception as error:
            outcome, self._message = "failed", in_plain_words(error)
        self._outcome = outcome

    def _check(self, *_: Any) -> None:
        # dask's callbacks are those of every thread.
        if self._is_cancelled and threading.current_thread() is self._thread:
            raise Cancelled

    def _watch(self, items: Iterable[Any], description: str, total: int | None) -> Iterator[Any]:
        loop: Json = {"text": description, "done": 0, "total": len(items) if isinstance(items, Sized) else total}
        self._loops = [*self._loops, loop]
        try:
            for item in items:
                self._check()
                yield item
                loop["done"] += 1
        finally:
            self._loops = [own for own in self._loops if own is not loop]
