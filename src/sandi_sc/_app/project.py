"""An input with its settings and results, and the work that can be done on them."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._app import inputs, settings
from sandi_sc._app.calls import Json, in_plain_words, noting
from sandi_sc._app.script import Saved, script
from sandi_sc._elements.cells import candidate_cells
from sandi_sc._elements.images import get_images
from sandi_sc._elements.journal import Journal
from sandi_sc._elements.notes import KEY, keys_with_role
from sandi_sc._pipeline.companions import images_and_masks, marker_sheet_in
from sandi_sc._pipeline.exports import PHENOTYPER_FILE, write_geojson
from sandi_sc._pipeline.options import Options
from sandi_sc._pipeline.outputs import Outputs
from sandi_sc._pipeline.run import Listener, has_outdated_steps, run, run_step
from sandi_sc._pipeline.steps import READ_OPTIONS, Step, read, resolved, steps
from sandi_sc._profiling.rules import immune_rules
from sandi_sc._swap import recover_folder
from sandi_sc.io._store import is_store, read_as_saved

_STORE = "data.zarr"


class Project:
    """Files to be taken through the pipeline or, with `is_store`, a store made elsewhere to be worked on in place."""

    def __init__(self, path: Path) -> None:
        for own in (path, path / _STORE):
            recover_folder(own)
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder at {path}.")
        store = next((own.resolve() for own in (path, path / _STORE) if is_store(own)), None)
        self.outputs = Outputs.at(path.with_name(f"{path.name}_results")) if store is None else _outputs_of(store)
        self._ran_with = settings.saved_settings(self.outputs.store)
        self.is_store = store is not None and self._ran_with is None
        source = images_and_masks(path)[0].resolve()
        is_resumed = self._ran_with is not None and (store is not None or self._ran_with.source.resolve() == source)
        self.options = self._ran_with if self._ran_with and is_resumed else _first_options(store or path)
        if not self.is_store and settings.has_new_markers(self.outputs.store):
            self.options = _with_markers(self.options, settings.marker_sheet_of(self.outputs.store))
        self.sdata: SpatialData | None = None
        self.load()
        self._look()

    def load(self) -> None:
        """Open the results, if there are any."""
        recover_folder(self.outputs.store)
        self.sdata = read_as_saved(self.outputs.store) if is_store(self.outputs.store) else None
        self._saved = Saved.of(self.sdata)

    def results(self) -> SpatialData:
        """Give the results, which must exist."""
        if self.sdata is None:
            raise ValueError("There are no results yet. Run the steps first.")
        return self.sdata

    def configure(self, values: Mapping[str, Any]) -> None:
        """Change settings, and read the input again if they bear on it."""
        before, self.options = self.options, settings.changed(self.options, values)
        if self._problem or any(getattr(before, name) != getattr(self.options, name) for name in READ_OPTIONS):
            self._look()

    def move_results(self, out: Path) -> None:
        """Put the results elsewhere from now on."""
        if file := next((own for own in (out, *out.parents) if own.is_file()), None):
            raise ValueError(f"{file} is a file. Choose a folder for the results.")
        if out.resolve().is_relative_to(self.options.source.resolve()):
            raise ValueError("The results cannot lie among the images, as they would be read as images next time.")
        if is_store((outputs := Outputs.at(out)).store) and outputs != self.outputs:
            raise ValueError(f"{out} already holds results. Open them, or choose another folder.")
        self.outputs, self._ran_with = outputs, None
        self.load()

    def rename_marker(self, index: int, name: str) -> None:
        """Write the markers, with this new name, to a sheet beside the store, and read the input with it."""
        if self._overview is None or self.is_store:
            raise ValueError("Markers can be renamed only in files that have been read.")
        sheet, earlier = settings.marker_sheet_of(self.outputs.store), self._overview["markers"]
        inputs.write_markers(self._overview["channels"], index, name, sheet)
        self.options = settings.changed(self.options, {"panel" if self._is_cycles else "channel_names": sheet})
        self._look()
        renamed = dict(zip(earlier, self._overview["markers"], strict=False)) if self._overview else {}
        stains = {role: getattr(self.options, role) for role in ("nucleus", "membrane")}
        self.configure({role: [renamed.get(old, old) for old in own] for role, own in stains.items()})

    def run(self, last: str | None, tell: Listener) -> None:
        """Run the steps up to `last` that are out of date; in a store made elsewhere, `last` and what it lacks."""
        if not self.is_store:
            run(self.options, self.outputs, until=last, tell=lambda *news: self._note_settings(tell, *news))
            return
        sdata = self.results()
        Journal(sdata).restore()
        for step in self._steps():
            if step.name == last or not _is_done(step, sdata):
                tell(step.name, "started")
                if not (reason := run_step(step, sdata, self.options)):
                    ss.io.write(sdata, self.outputs.store)
                tell(step.name, f"skipped: {reason}" if reason else "done")
            if step.name == last:
                break

    def export_paths(self) -> dict[str, Path]:
        """Give the place of each thing that can be saved."""
        return {
            "store": self.outputs.store,
            "sheets": self.outputs.sheets["cells"],
            "report": self.outputs.report,
            "images": self.outputs.beside("aligned"),
            "geojson": self.outputs.beside("geojson"),
            "phenotyper": self.outputs.beside(PHENOTYPER_FILE),
        }

    def export(self, what: str) -> None:
        """Save one of `export_paths`."""
        sdata, path = self.results(), self.export_paths()[what]
        if what == "sheets":
            self.outputs.write_sheets(sdata)
            return
        writers: dict[str, Callable[[SpatialData, Path], None]] = {
            "store": ss.io.write,
            "images": ss.io.write_images,
            "report": ss.report,
            "geojson": write_geojson,
            "phenotyper": lambda own, file: ss.Phenotyper.from_sdata(own).save(file),
        }
        writers[what](sdata, path)
        if what == "store":
            self._saved = Saved.of(sdata)
        if what == "store" and self.outputs.sheets["cells"].exists() and not self.is_store:
            self.outputs.write_sheets(sdata)

    def describe(self) -> Json:
        """Give everything that the page shows of this project."""
        options, sdata = replace(self.options, cycles=self._is_cycles), self.sdata
        done = {"read": sdata is not None} | {
            own.name: sdata is not None and _is_done(own, sdata) for own in self._steps()
        }
        wanted = [name for name in done if not (self.is_store and done[name])]
        is_gated = bool(options.rules or (self._overview and immune_rules(self._overview["markers"])))
        is_outdated = self._is_outdated()
        # With other settings, a cell's name may be another cell's.
        saved = Saved() if is_outdated else self._saved
        return {
            "source": str(options.source),
            "out": str(self.outputs.store.parent if self.outputs.store.name == _STORE else self.outputs.store),
            "isStore": self.is_store,
            "settings": settings.form_values(options),
            "isOutdated": is_outdated,
            "overview": self._overview,
            "problem": self._problem,
            "notices": self._notices,
            "steps": list(done.items()),
            "cells": sdata.tables[KEY].n_obs if sdata is not None and KEY in sdata.tables else None,
            "exports": {name: str(path) for name, path in self.export_paths().items()},
            "script": script(options, self.outputs, wanted, is_gated, saved),
        }

    def _steps(self) -> list[Step]:
        return steps(replace(self.options, cycles=self._is_cycles))

    def _is_outdated(self) -> bool:
        if self.sdata is None or self.is_store:
            return False
        if self._ran_with != self.options or settings.has_new_markers(self.outputs.store):
            return True
        try:
            return has_outdated_steps(self.sdata, replace(self.options, cycles=self._is_cycles))
        except (ValueError, OSError):
            return True  # A file that they were made with has gone.

    def _note_settings(self, tell: Listener, step: str, state: str) -> None:
        # Input that was read anew replaces earlier results only when the next step is saved.
        holds_other_input = step == "read" and state == "done" and self.sdata is not None
        if state in ("done", "reused") and not holds_other_input:
            settings.save_settings(self.options, self.outputs.store)
            self._ran_with = self.options
        tell(step, state)

    def _look(self) -> None:
        """Read the input without its pixels. What is wrong with it is shown beside the settings that may mend it."""
        self._overview: Json | None = None
        self._problem: str | None = None
        self._notices: list[str] = []
        self._is_cycles = bool(self.options.cycles)
        try:
            with noting(self._notices):
                if self.is_store:
                    self._is_cycles = bool(keys_with_role(sdata := self.results(), "cycle"))
                else:
                    options = resolved(self.options)
                    self._is_cycles = bool(options.cycles)
                    sdata = read(options)
                self._overview = inputs.overview(sdata)
        except (ValueError, KeyError, OSError) as error:
            self._problem = in_plain_words(error)


def _outputs_of(store: Path) -> Outputs:
    return replace(Outputs.at(store.parent if store.name == _STORE else store.with_suffix(".zarr")), store=store)


def _first_options(path: Path) -> Options:
    if is_store(path):
        # A store may have its own types already, which those of the rules must not join unasked.
        return Options(path, phenotypes=False, labelling=True)
    source, masks = images_and_masks(path)
    options = Options(source, masks=masks, labelling=True)
    sheet = marker_sheet_in(source) or marker_sheet_in(path)
    return options if sheet is None else _with_markers(options, sheet)


def _with_markers(options: Options, sheet: Path) -> Options:
    is_cycles = options.panel or resolved(Options(options.source, options.cycles, pattern=options.pattern)).cycles
    return settings.changed(options, {"panel" if is_cycles else "channel_names": sheet})


def _is_done(step: Step, sdata: SpatialData) -> bool:
    if step.name not in ("register", "cells"):
        return step.trace(sdata) is not None
    if set(sdata.images) <= set(keys_with_role(sdata, "cycle")):
        return False
    return step.name == "register" or all(candidate_cells(sdata, image) for image in get_images(sdata))
