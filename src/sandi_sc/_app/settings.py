"""The form's values as the pipeline's options, and the file that keeps them beside the store."""

import json
import math
import os
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sandi_sc._app.calls import Json
from sandi_sc._files import replacing
from sandi_sc._pipeline.options import Options


def as_path(text: object) -> Path:
    """Read a typed path, which may be in the quotes that file managers copy with it."""
    typed = str(text).strip()
    is_quoted = len(typed) > 1 and typed[0] == typed[-1] == "'"
    path = Path(typed[1:-1] if is_quoted else typed.strip('"')).expanduser().absolute()
    # The results are named after the last part.
    return path.resolve() if ".." in path.parts else path


def _positive(text: object) -> float:
    if not 0 < (value := float(str(text).replace(",", "."))) < math.inf:
        raise ValueError
    return value


def _index(text: object) -> int:
    if (value := int(str(text))) < 0:
        raise ValueError
    return value


_READERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("panel", "channel_names", "metadata", "masks", "points", "model", "rules"), as_path),
    **dict.fromkeys(("pixel_size", "diameter"), _positive),
    **dict.fromkeys(("nucleus", "membrane"), lambda names: tuple(map(str, names))),
    **dict.fromkeys(("cycles", "positive_only", "phenotypes"), bool),
    "pattern": str,
    "reference_cycle": int,
    "z": lambda text: "max" if str(text).strip().lower() == "max" else _index(text),
    "time": _index,
}
_DEMANDS = {
    "z": "focal plane must be 'max' or a whole number from 0",
    "time": "time point must be a whole number from 0",
}


def changed(options: Options, values: Mapping[str, Any]) -> Options:
    """Give options with some of the form's values; an empty one is the default."""
    fields: dict[str, Any] = {}
    for name, value in values.items():
        if name not in _READERS:
            raise ValueError(f"There is no setting {name!r}.")
        try:
            fields[name] = getattr(Options, name) if value in (None, "") else _READERS[name](value)
        except ValueError:
            demand = _DEMANDS.get(name, f"{name.replace('_', ' ')} must be a number above 0")
            raise ValueError(f"The {demand}, not {value!r}.") from None
    return replace(options, **fields)


def form_values(options: Options) -> Json:
    """Give what the form shows."""
    values = {name: getattr(options, name) for name in _READERS}
    return {name: str(value) if isinstance(value, Path) else value for name, value in values.items()}


def save_settings(options: Options, store: Path) -> None:
    """Keep the options with which a store is made."""
    with replacing(f"{store}.settings.json") as scratch:
        places = {"source": str(options.source), "store": str(store)}
        scratch.write_text(json.dumps(places | form_values(options), indent=1))


def saved_settings(store: Path) -> Options | None:
    """Give the options with which the app made a store, if it did and the input is still there."""
    try:
        values = json.loads(Path(f"{store}.settings.json").read_text())
        made_at = Path(values.pop("store", store))
        options = changed(Options(Path(values.pop("source")), labelling=True), values)
    except (OSError, ValueError, KeyError):
        return None
    if made_at != store:
        paths = {name: own for name, own in vars(options).items() if isinstance(own, Path)}
        moved: dict[str, Any] = {name: _moved_along(own, made_at, store) for name, own in paths.items()}
        options = replace(options, **moved)
    return options if options.source.exists() else None


def _moved_along(path: Path, old_store: Path, store: Path) -> Path:
    """Find a file that was moved or copied together with the store; one that was not is where it was."""
    try:
        moved = Path(os.path.normpath(store / os.path.relpath(path, old_store)))
    except ValueError:
        return path  # They were on two drives.
    return moved if moved.exists() else path


def marker_sheet_of(store: Path) -> Path:
    """Give the place of the marker names that were edited on the page."""
    return Path(f"{store}.markers.csv")


def has_new_markers(store: Path) -> bool:
    """Tell whether marker names were edited since the last run, if there was one."""
    sheet, saved = marker_sheet_of(store), Path(f"{store}.settings.json")
    return sheet.exists() and (not saved.exists() or sheet.stat().st_mtime_ns > saved.stat().st_mtime_ns)
