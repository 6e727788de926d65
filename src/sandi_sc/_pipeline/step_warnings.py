"""Each step's warnings, kept with its result for the report and for runs that reuse it."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spatialdata import SpatialData

from sandi_sc._elements.notes import get_shared, set_shared
from sandi_sc._elements.rows import own_table
from sandi_sc._elements.steps import get_step, set_entry
from sandi_sc._messages import SandiWarning, warn
from sandi_sc._report.page import WARNINGS, warnings_of


@contextmanager
def overheard() -> Iterator[list[str]]:
    """List those of our warnings that this thread shows inside the block."""
    heard: list[str] = []
    thread = threading.current_thread()
    with warnings.catch_warnings():
        show = warnings.showwarning

        def note(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> None:
            if (
                issubclass(category, SandiWarning)
                and threading.current_thread() is thread
                and str(message) not in heard
            ):
                heard.append(str(message))
            show(message, category, *place, **more)

        warnings.showwarning = note
        yield heard


def keep_warnings(sdata: SpatialData, step: str, heard: list[str]) -> None:
    """Replace a step's warnings. In its record in the table, where it has one, they go when its result does."""
    table, step = own_table(sdata), _recorded_as(step)
    if table is not None and "writes" in (record := get_step(table, step) or {}):
        if heard:
            set_entry(table, step, {**record, WARNINGS: heard})
    else:
        kept = {**get_shared(sdata, WARNINGS, {}), step: heard}
        set_shared(sdata, WARNINGS, {name: own for name, own in kept.items() if own} or None)


def repeat_warnings(sdata: SpatialData, step: str) -> None:
    """Give the warnings of a step that is reused."""
    for message in warnings_of(sdata, _recorded_as(step)):
        warn(message)


def _recorded_as(step: str) -> str:
    return "embed" if step == "predict" else step
