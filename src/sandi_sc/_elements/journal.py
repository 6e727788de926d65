"""Labels on disk from the moment that they are given, as saving the store takes seconds.

The journal is a file of JSON lines beside the store, which only ever grows. A line is one change, numbered within its
sitting. `attrs["sandi"]["journal"]` tells how many changes of each sitting an object has taken in, so a change is
applied once however the object is saved, and of two people at one store neither loses a label.
"""

import hashlib
import json
import os
import secrets
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.notes import KEY, get_shared, set_shared
from sandi_sc._elements.references import PERSON, get_references, put_references
from sandi_sc._elements.table import PIXEL_POSITIONS, get_table
from sandi_sc._messages import SandiWarning, counted, warn

JOURNAL = "journal"

Line = dict[str, Any]


class Reference(NamedTuple):
    """A cell's label, or `None` for none, and who gave it."""

    label: str | None
    source: str = PERSON


class Journal:
    """The changes to one table's references. `record` may be called while another thread works on the table."""

    def __init__(self, sdata: SpatialData, table_key: str = KEY) -> None:
        self._sdata, self._table_key = sdata, table_key
        self._sitting, self._count = secrets.token_hex(8), 0
        self._waiting: list[Line] = []
        self._lock = threading.Lock()

    @property
    def path(self) -> Path:
        """The file: beside the store or, while there is none, in the working directory under the cells' digest."""
        store = self._sdata.path
        return self._path_without_store if store is None else Path(f"{store}.labels.jsonl")

    @property
    def has_waiting(self) -> bool:
        """Whether the table lacks a recorded change."""
        return bool(self._waiting)

    @property
    def types(self) -> list[str]:
        """The types in the order of their keys, as of the last change that was applied."""
        return list(self._notes.get("types", []))

    def record(self, cells: Mapping[str, Reference], types: Sequence[str]) -> None:
        """Put a change on disk; `apply` brings it into the table."""
        changed = [{"cell": cell, "at": self._place(cell), **own._asdict()} for cell, own in cells.items()]
        with self._lock:
            line = {"sitting": self._sitting, "number": self._count + 1, "table": self._table_key}
            line |= {"types": list(types), "cells": changed}
            with self.path.open("ab") as file:
                # The newline comes first, so that a line cut short by a crash does not spoil the next.
                file.write(b"\n" + json.dumps(line).encode())
                file.flush()
                os.fsync(file.fileno())
            self._count += 1
            self._waiting.append(line)

    def apply(self) -> None:
        """Bring the recorded changes into the table."""
        with self._lock:
            lines = list(self._waiting)
        self._take_in(lines)
        with self._lock:
            del self._waiting[: len(lines)]

    def restore(self) -> int:
        """Bring in the file's changes that the object lacks, and count them."""
        if self._table_key not in self._sdata.tables or not self.path.exists():
            return 0
        taken = self._notes.get("taken", {})
        lines = [line for line in self._read() if line["number"] > taken.get(line["sitting"], 0)]
        self._take_in(lines)
        return len(lines)

    @property
    def _table(self) -> AnnData:
        return self._sdata.tables[self._table_key]

    @property
    def _notes(self) -> dict[str, Any]:
        return get_shared(self._sdata, JOURNAL, {})

    @cached_property
    def _path_without_store(self) -> Path:
        digest = hashlib.sha256("\n".join(self._table.obs_names).encode())
        digest.update(np.asarray(self._table.obsm.get(PIXEL_POSITIONS, 0)).tobytes())
        return Path(f"sandi_{digest.hexdigest()[:10]}.labels.jsonl").absolute()

    def _place(self, cell: str) -> list[float] | None:
        """Give a cell's position, which tells it from the one that has its name after another segmentation."""
        positions = self._table.obsm.get(PIXEL_POSITIONS)
        return None if positions is None else np.round(positions[self._table.obs_names.get_loc(cell)], 2).tolist()

    def _read(self) -> Iterator[Line]:
        for text in self.path.read_bytes().splitlines():
            try:
                line = json.loads(text)
            except ValueError:
                continue  # A crash cut it short, so the page never showed it as given.
            if line["table"] == self._table_key:
                yield line

    def _take_in(self, lines: Sequence[Line]) -> None:
        if not lines:
            return
        table = get_table(self._sdata, self._table_key)
        latest = {own["cell"]: own for line in lines for own in line["cells"]}
        found = {
            cell: own for cell, own in latest.items() if cell in table.obs_names and own["at"] == self._place(cell)
        }
        if found:
            references = get_references(table)
            for column in references:
                references.loc[list(found), column] = [own[column] for own in found.values()]
            with refitting():
                put_references(table, references)
        taken = self._notes.get("taken", {}) | {line["sitting"]: line["number"] for line in lines}
        set_shared(self._sdata, JOURNAL, {"taken": taken, "types": lines[-1]["types"]})
        if lost := len(latest) - len(found):
            warn(f"This table has no cell for {counted(lost, 'label')} in {self.path}. That file is left as it is.")


def restore_labels(sdata: SpatialData) -> None:
    """Bring into every table the labels that the store's journal has and the table lacks, and say so."""
    for key in list(sdata.tables):
        if count := (journal := Journal(sdata, key)).restore():
            warn(
                f"The store lacks {count:,} of the label edits in {journal.path}; they were added to this object. Any "
                "phenotypes that date from before them are dropped: run `ss.tl.classify`, and save."
            )


@contextmanager
def refitting() -> Iterator[None]:
    """Say nothing of phenotypes that are dropped only to be made again."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The results of 'classify' were dropped", SandiWarning)
        yield
