"""The labelling screen's side in Python: suggestions, labels, refits, the map and the galleries."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._app.calls import Json, exposed, noting, packed
from sandi_sc._app.labels import Labels
from sandi_sc._app.viewer import Viewer
from sandi_sc._elements.colors import colors_of
from sandi_sc._elements.journal import Journal, refitting
from sandi_sc._elements.references import PERSON
from sandi_sc._elements.steps import get_step, set_entry
from sandi_sc._elements.table import BACKGROUND, UNASSIGNED, get_table, rows_of
from sandi_sc.tl._fitted import PHENOTYPE, get_embedded

# A round is 8 cells. The others are labelled while the classifier refits, so that nobody waits for it.
_SUGGESTED = 14
_GALLERY = 8
# Labels that an estimate of accuracy needs. Even with these, its standard error is up to 9 points.
_FEWEST_SCORED, _FEWEST_OF_A_TYPE = 30, 5


@dataclass(frozen=True, eq=False)
class Fit:
    """One fit's calls, apart from the table so that they can be read while the next fit rewrites it."""

    calls: pd.Categorical
    classes: list[str]
    chances: np.ndarray
    doubtful: np.ndarray


class Labelling:
    """A sitting at one table. Calls come on several threads, and a label never waits for a refit."""

    def __init__(self, sdata: SpatialData, table_key: str | None = None, use_rep: str | None = None) -> None:
        if not isinstance(sdata, SpatialData):
            raise TypeError(f"Labelling needs a SpatialData object with the images, not {type(sdata).__name__}.")
        self._sdata, self._table = sdata, get_table(sdata, table_key)
        self._key = next(key for key, table in sdata.tables.items() if table is self._table)
        earlier = (get_step(self._table, "classify") or {}).get("parameters", {})
        self._options = {**earlier, "use_rep": use_rep or earlier.get("use_rep")}
        get_embedded(self._table, self._options["use_rep"])
        self._viewer, self._names = Viewer(sdata, self._table), self._table.obs_names
        self._notices: list[str] = []
        journal = Journal(sdata, self._key)
        with noting(self._notices):
            self.restored = journal.restore()
        self.labels = Labels(journal)
        self.labels.follow(self._table)
        self._fit: Fit | None = None
        self._skipped: set[str] = set()
        self._lock = threading.RLock()
        # The colours live in a table of their own, so that a new type gets one while the real table is busy.
        self._palette, self._palette_lock = AnnData(), threading.Lock()
        colors_of(self._table, PHENOTYPE)
        set_entry(self._palette, "colors", get_step(self._table, "colors"))

    @contextmanager
    def settled(self) -> Iterator[AnnData]:
        """Hold the table, with every label in it and phenotypes that follow from them."""
        with self._lock:
            table = self._checked_table()
            with noting(self._notices), refitting():
                self.labels.journal.apply()
                self.labels.follow(table)
                is_learnable = "reference_label" in table.obs and table.obs["reference_label"].nunique() > 1
                if is_learnable and get_step(table, "classify") is None:
                    ss.tl.classify(table, **self._options)
            set_entry(table, "colors", get_step(self._palette, "colors"))
            self._fit = _fit_of(table)
            yield table

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leave the table to other code, having first brought in any label that it lacks."""
        with self._lock, self.settled() if self.labels.journal.has_waiting else nullcontext():
            yield

    @exposed
    def start(self) -> Json:
        """Give what does not change in a sitting, and the types."""
        return {"view": self._viewer.describe(), "journal": str(self.labels.journal.path), **self._types()}

    @exposed
    def refit(self, image: int | None = None, besides: Sequence[str] = ()) -> Json:
        """Learn from the labels so far, and suggest the next cells, from one image or all."""
        with self.settled() as table:
            is_open = self._viewer.image_of >= 0 if image is None else self._viewer.image_of == image
            is_open[rows_of(table, [*self._skipped, *besides], "besides")] = False
            options = {"among": is_open, "use_rep": self._options["use_rep"]}
            suggested = ss.tl.suggest_references(table, _SUGGESTED, **options) if is_open.any() else []
            notices, self._notices = self._notices, []
            return {"suggested": suggested, "notices": notices, **self._types()}

    @exposed
    def accuracy(self) -> Json | None:
        """Estimate the accuracy, once people have labelled enough cells, and of two types."""
        with self.settled() as table:
            counts = self.labels.counts(by_person=True)
            has_two_types = sum(count >= _FEWEST_OF_A_TYPE for count in counts.values()) > 1
            if counts.total() < _FEWEST_SCORED or not has_two_types or self._fit is None:
                return None
            scores = ss.tl.evaluate(table)
            return {"value": scores.accuracy, "method": scores.method, "f1": list(scores.per_class["f1"].items())}

    @exposed
    def label(self, cell: str, label: str | None) -> Json:
        """Label a cell. When this returns, the label is on disk."""
        self._row(cell)
        self.labels.give(cell, label)
        return self._types()

    @exposed
    def skip(self, cell: str) -> None:
        """Suggest a cell no more in this sitting."""
        self._row(cell)
        self._skipped = self._skipped | {cell}

    @exposed
    def undo(self) -> Json:
        """Take back the last label or change of types."""
        return {"cells": self.labels.undo(), **self._types()}

    @exposed
    def add_type(self, name: str) -> Json:
        """Add a type."""
        self.labels.add_type(name)
        return self._types()

    @exposed
    def rename_type(self, old: str, new: str | None) -> Json:
        """Rename, merge or remove a type; a renamed one keeps its colour."""
        before = self.labels.types
        self.labels.rename_type(old, new)
        with self._palette_lock:
            stored = get_step(self._palette, "colors") or {}
            for name in set(self.labels.types) - set(before) - set(stored["names"]):
                if name.isdigit() != old.isdigit():
                    continue  # Numbers are coloured apart from words, so another type may have this colour.
                names = np.array([name if own == old else own for own in stored["names"]], str)
                set_entry(self._palette, "colors", {**stored, "names": names})
        return self._types()

    @exposed
    def picture(self, cell: str, channels: Sequence[str] = ()) -> Json:
        """Give a cell's surroundings, its place and its strongest markers."""
        row = self._row(cell)
        strongest = self._viewer.strongest([row])
        place = {"image": int(self._viewer.image_of[row]), "at": self._viewer.centres[row, ::-1].tolist()}
        return {**self._viewer.cut([row], channels, strongest)[0], **place, "strongest": list(strongest.items())}

    @exposed
    def guess(self, cell: str) -> Json:
        """Give a cell's label, if it has one, and its chance of being of each type."""
        row, fit = self._row(cell), self._fit
        label, source = self.labels.references.get(cell, (None, None))
        chances = [] if fit is None else zip(fit.classes, np.nan_to_num(fit.chances[row]).tolist(), strict=True)
        return {"label": label, "isOwn": source == PERSON, "chances": list(chances)}

    @exposed
    def tissue(self, image: int) -> Json:
        """Give the (x, y) of an image's cells, and each one's phenotype as a position in `types`."""
        rows, fit = self._viewer.images[image].rows, self._fit
        return {
            "centres": packed(self._viewer.centres[rows, ::-1], "<f4"),
            "codes": packed(np.zeros(len(rows)) if fit is None else fit.calls.codes[rows], "<i2"),
            "types": [UNASSIGNED] if fit is None else list(fit.calls.categories),
            "diameter": self._viewer.images[image].diameter,
        }

    @exposed
    def cell_at(self, image: int, index: int) -> str:
        """Name a cell of `tissue`."""
        return self._names[self._viewer.images[image].rows[index]]

    @exposed
    def gallery(self, name: str, kind: str, channels: Sequence[str] = ()) -> list[Json]:
        """Cut out a type's `random`, `uncertain` or `labelled` cells; of the last, the doubtful ones come first."""
        fit, references = self._fit, self.labels.references
        given = [cell for cell, own in references.items() if own == (name, PERSON)]
        labelled = rows_of(self._table, given, "cells")[::-1]
        called = labelled if fit is None else np.flatnonzero((fit.calls == name) & (self._viewer.image_of >= 0))
        if fit is None or kind == "labelled":
            rows = labelled if fit is None else labelled[np.argsort(~fit.doubtful[labelled], kind="stable")]
        elif kind == "uncertain":
            rows = called[np.argsort(fit.chances[called].max(axis=1))]
        else:
            # One order for all fits, so that a gallery changes only where the calls do.
            rows = called[np.argsort(np.random.default_rng(0).random(len(self._names))[called])]
        if not (shown := rows[: _GALLERY * (3 if kind == "labelled" else 1)].tolist()):
            return []
        pictures = self._viewer.cut(shown, channels, self._viewer.strongest(called if len(called) else shown), True)
        return [
            {**own, "cell": self._names[row], "isDoubtful": fit is not None and bool(fit.doubtful[row])}
            for row, own in zip(shown, pictures, strict=True)
        ]

    def _row(self, cell: str) -> int:
        return int(rows_of(self._checked_table(), [cell], "cell")[0])

    def _checked_table(self) -> AnnData:
        if self._sdata.tables.get(self._key) is not self._table or not self._table.obs_names.equals(self._names):
            raise ValueError("The table was replaced or filtered since this view opened. Run `ss.annotate` again.")
        return self._table

    def _types(self) -> Json:
        edits, names = self.labels.edits, [*self.labels.types, BACKGROUND]
        with self._palette_lock:
            colors = colors_of(self._palette, PHENOTYPE, names)
        own, gated = self.labels.counts(by_person=True), self.labels.counts(by_person=False)
        called = {} if self._fit is None else self._fit.calls.value_counts()
        types = [
            {"name": name, "color": color, "labels": own[name], "gated": gated[name], "cells": int(called.get(name, 0))}
            for name, color in colors.items()
        ]
        return {"types": types, "edits": edits, "canUndo": self.labels.can_undo}


def _fit_of(table: AnnData) -> Fit | None:
    if (record := get_step(table, "classify")) is None:
        return None
    classes, doubtful = [str(name) for name in record["classes"]], table.obs["doubtful"].to_numpy(bool)
    return Fit(pd.Categorical(table.obs[PHENOTYPE]), classes, np.asarray(table.obsm[f"{PHENOTYPE}_proba"]), doubtful)
