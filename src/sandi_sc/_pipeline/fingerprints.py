"""Short digests that change whenever a step's inputs or options do."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import sandi_sc
from sandi_sc._pipeline.options import Options
from sandi_sc.io._masks import holds_masks
from sandi_sc.io._positions import lists_cells
from sandi_sc.io._rasters import all_files, is_raster

# In `attrs["sandi"]`, so that it is saved together with the results: for each finished step, its fingerprint and trace.
STATE = "pipeline"
# These count only where they are given, so that runs which were made without them are still reused.
_OPTIONAL = ("by_marker", "z", "time", "phenotyper")
_KINDS_OF_FILE = {"masks": holds_masks, "points": lists_cells, "references": lists_cells}


def digest(value: object) -> str:
    """Digest anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def fingerprint(options: Options, names: Iterable[str], earlier: Iterable[str] = ()) -> str:
    """Digest some options, the files that they name, the library's version and the fingerprints of earlier steps."""
    values = {name: getattr(options, name) for name in names if name not in _OPTIONAL or options.given(name)}
    described = {name: _described(value, name) if isinstance(value, Path) else value for name, value in values.items()}
    return digest([sandi_sc.__version__, described, list(earlier)])


def _described(path: Path, option: str) -> object:
    if path.is_file() and not is_raster(path):
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    # Images are too large to read for this. Copying can preserve a file's modification time, but not its change time.
    entries = all_files(path, _KINDS_OF_FILE.get(option, is_raster))
    stats = {str(file): file.stat() for entry in entries for file in (entry, *entry.rglob("*"))}
    return {name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()}
