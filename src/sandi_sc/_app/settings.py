"""The form's values as the pipeline's options, and the file that keeps them beside the store."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sandi_sc._app.calls import Json
from sandi_sc._files import replacing
from sandi_sc._pipeline.options import Options


def as_path(text: object) -> Path:
    """Read a typed path, which may be in the quotes that file managers copy with it."""
    return Path(str(text).strip().strip('"')).expanduser().absolute()


def _positive(text: object) -> float:
    if not 0 < (value := float(str(text).replace(",", "."))) < math.inf:
        raise ValueError
    return value


_READERS: dict[str, Callable[[Any], object]] = {
    **dict.fromkeys(("panel", "channel_names", "metadata", "masks", "points", "model", "rules"), as_path),
    **dict.fromkeys(("pixel_size", "diameter"), _positive),
    **dict.fromkeys(("nucleus", "membrane"), lambda names: tuple(map(str, names))),
    **dict.fromkeys(("cycles", "positive_only", "phenotypes"), bool),
    "pattern": str,
    "reference_cycle": int,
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
            raise ValueError(f"The {name.replace('_', ' ')} must be a number above 0, not {value!r}.") from None
    return replace(options, **fields)


def form_values(options: Options) -> Json:
    """Give what the form shows."""
    values = {name: getattr(options, name) for name in _READERS}
    return {name: str(value) if isinstance(value, Path) else value for name, value in values.items()}


def save_settings(options: Options, store: Path) -> None:
    """Keep the options with which a store is made."""
    with replacing(f"{store}.settings.json") as scratch:
        scratch.write_text(json.dumps({"source": str(options.source), **form_values(options)}, indent=1))


def saved_settings(store: Path) -> Options | None:
    """Give the options with which the app made a store, if it did and the input is still there."""
    try:
        values = json.loads(Path(f"{store}.settings.json").read_text())
        options = changed(Options(Path(values.pop("source")), labelling=True), values)
    except (OSError, ValueError, KeyError):
        return None
    return options if options.source.exists() else None
