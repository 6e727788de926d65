"""Files for other programs, each kind kept only while it agrees with the store.

A list in their folder tells which files a run wrote, and from what, so that no file of the user's is removed.
"""

import json
import shutil
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._elements.notes import KEY, get_shared
from sandi_sc._elements.steps import get_step
from sandi_sc._files import replacing
from sandi_sc._messages import check_choice, warn
from sandi_sc._pipeline.fingerprints import STATE, digest
from sandi_sc._pipeline.options import Options
from sandi_sc._pipeline.outputs import Outputs

PHENOTYPER_FILE = "panel.sandi"
_LIST = ".written.json"


def write_geojson(sdata: SpatialData, folder: Path) -> None:
    """Write the cells under the best names that they have."""
    named_by = next((key for key in ("phenotype", "gate", "cluster") if key in sdata.tables[KEY].obs), None)
    ss.io.write_geojson(sdata, folder, cluster_key=named_by)


_WRITERS: dict[str, Callable[[SpatialData, Path], None]] = {
    "geojson": write_geojson,
    "images": lambda sdata, folder: ss.io.write_images(sdata, folder),
    "masks": lambda sdata, folder: ss.io.write_masks(sdata, folder),
    "h5ad": lambda sdata, folder: ss.io.write_h5ad(sdata, folder / "cells.h5ad"),
    "phenotyper": lambda sdata, folder: ss.Phenotyper.from_sdata(sdata).save(folder / PHENOTYPER_FILE),
}
# The kinds that do not show the table, with the steps that they do show.
_SHOWN_STEPS = {"images": ("read", "register"), "masks": ("cells",)}


def check_exports(options: Options, outputs: Outputs, overwrite: bool) -> None:
    """Refuse, before any work, exports that cannot be made or would land among other files, and exports as input."""
    exported = [outputs.exports / kind / name for kind, own in _written(outputs).items() for name in own["files"]]
    for path in (options.source, options.masks, options.points, options.references, options.phenotyper):
        if path is not None and any(file.is_relative_to(path.resolve()) for file in exported):
            raise ValueError(f"This run may replace or remove its earlier exports in {path}. Give a copy of them.")
    if not options.exports:
        return
    for kind in options.exports:
        check_choice("exports", kind, _WRITERS)
    if "masks" in options.exports and options.points and not options.masks:
        raise ValueError("Cells given as `points` have no masks to export.")
    if "phenotyper" in options.exports and not options.phenotypes:
        raise ValueError("There will be no phenotyper to export, as phenotypes were not asked for.")
    for folder in (options.source, options.masks, options.points, options.references):
        if folder is not None and outputs.exports.is_relative_to(folder.resolve()):
            raise ValueError(f"Exports inside {folder} would be read as input next time. Put the results elsewhere.")
    if outputs.exports.exists() and not (outputs.exports / _LIST).exists() and not overwrite:
        raise FileExistsError(f"No earlier run made {outputs.exports}. Move it, or allow replacing with `overwrite`.")


def why_not_exportable(kind: str, sdata: SpatialData) -> str | None:
    """Tell what the results lack for a kind of file."""
    if kind in ("geojson", "h5ad", "phenotyper") and KEY not in sdata.tables:
        return "no cells have been measured"
    if kind == "phenotyper" and get_step(sdata.tables[KEY], "classify") is None:
        return "there are no phenotypes, which take references of two types"
    return None


def remove_outdated_exports(sdata: SpatialData, outputs: Outputs, wanted: Collection[str]) -> None:
    """Remove what earlier runs exported from other results than those just saved; tell of kinds not `wanted`."""
    written = _written(outputs)
    outdated = [kind for kind, own in written.items() if own["from"] != _origin(kind, sdata, outputs)]
    for kind in outdated:
        for name in written.pop(kind)["files"]:
            (outputs.exports / kind / name).unlink(missing_ok=True)
        with suppress(OSError):  # It holds files of the user's.
            (outputs.exports / kind).rmdir()
        if kind not in wanted:
            warn(f"The export in {outputs.exports / kind} was outdated and is removed. Ask for it with `exports`.")
    if outdated:
        _note(outputs, written)
        if not written and list(outputs.exports.iterdir()) == [outputs.exports / _LIST]:
            shutil.rmtree(outputs.exports)


def is_exported(kind: str, outputs: Outputs) -> bool:
    """Tell whether all files of a kind are there, after `remove_outdated_exports`."""
    own = _written(outputs).get(kind)
    return own is not None and all((outputs.exports / kind / name).exists() for name in own["files"])


def export(kind: str, sdata: SpatialData, outputs: Outputs) -> None:
    """Write the files of one kind into a folder of its name."""
    _note(outputs, written := _written(outputs))
    with TemporaryDirectory(prefix=".", dir=outputs.exports) as scratch:
        _WRITERS[kind](sdata, Path(scratch))
        files = sorted(Path(scratch).iterdir())
        own = {"from": _origin(kind, sdata, outputs), "files": [file.name for file in files]}
        _note(outputs, written | {kind: own})
        (outputs.exports / kind).mkdir(exist_ok=True)
        for file in files:
            file.replace(outputs.exports / kind / file.name)


def _origin(kind: str, sdata: SpatialData, outputs: Outputs) -> str:
    if kind in _SHOWN_STEPS:
        return digest([get_shared(sdata, STATE).get(step) for step in _SHOWN_STEPS[kind]])
    # Every save writes this file, also one from the app or from the user's own code.
    return digest((outputs.store / "zarr.json").stat().st_mtime_ns)


def _written(outputs: Outputs) -> dict[str, Any]:
    path = outputs.exports / _LIST
    return json.loads(path.read_text()) if path.exists() else {}


def _note(outputs: Outputs, written: dict[str, Any]) -> None:
    with replacing(outputs.exports / _LIST) as scratch:
        scratch.write_text(json.dumps(written, indent=1))
