"""Short digests that change whenever a step's inputs or options do."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path

import sandi_sc
from sandi_sc._pipeline.options import Options
from sandi_sc.io._rasters import SUFFIXES, image_files


def digest(value: object) -> str:
    """Digest anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:20]


def fingerprint(options: Options, names: Iterable[str], earlier: Iterable[str] = ()) -> str:
    """Digest some options, the files that they name, the library's version and the fingerprints of earlier steps."""
    values = {name: getattr(options, name) for name in names}
    described = {name: _described(value) if isinstance(value, Path) else value for name, value in values.items()}
    return digest([sandi_sc.__version__, described, list(earlier)])


def _described(path: Path) -> object:
    if path.is_file() and path.suffix.lower() not in SUFFIXES:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    # Images are too large to read for this. Copying can preserve a file's modification time, but not its change time.
    stats = {str(file): file.stat() for file in (image_files(path, "**/*") if path.is_dir() else [path])}
    return {name: (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for name, stat in stats.items()}
