"""What files are called, and which image a file or a typed name belongs to."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from spatialdata import SpatialData

from sandi_sc._elements.images import image_keys, match_images
from sandi_sc._messages import listing, warn
from sandi_sc.io._inform import field_of
from sandi_sc.io._rasters import stem_of

_WORDS = (
    "(cp_masks|masks?|labels?|seg|segmentation|cells?|nuclei|whole_cell|cellcounter|points|references|detections"
    "|annotations|regions|measurements)"
)
_DECORATION = re.compile(rf"^{_WORDS}[_.\- ]|([_.\- ]{_WORDS})+$", re.IGNORECASE)
# A comma stands before the suffix where every point of a table was made a decimal comma.
_SUFFIX = re.compile(r"([.,]ome)?[.,][a-z][a-z\d]{1,5}( - .*)?$", re.IGNORECASE)


def file_names(paths: Sequence[Path]) -> list[list[str]]:
    """Give what each file, or folder of markers, may be called, first the name that tells it from the others."""
    names = stems = [path.name if path.is_dir() and path.suffix != ".zarr" else stem_of(path) for path in paths]
    for depth in range(max(len(path.parents) for path in paths)):
        folders: dict[str, set[Path]] = defaultdict(set)
        for name, path in zip(names, paths, strict=True):
            folders[name.lower()].add(path.parent)
        names = [
            f"{path.parents[depth].name}_{name}"
            if len(folders[name.lower()]) > 1 and depth < len(path.parents)
            else name
            for name, path in zip(names, paths, strict=True)
        ]
    return [
        list(dict.fromkeys([name, stem, field_of(stem), path.stem, path.name, f"{path.parent.name}/{path.name}"]))
        for name, stem, path in zip(names, stems, paths, strict=True)
    ]


def match_names(sdata: SpatialData, names: Iterable[str], keys: Sequence[str]) -> dict[str, str]:
    """Find the image that each name means, also where another program wrote it: `a.im3`, or `a.tif - Series 1`."""
    matched = match_images(sdata, names := list(names), keys)
    stems = {name: _SUFFIX.sub("", name) for name in names if name not in matched}
    by_stem = match_images(sdata, stems.values(), keys)
    return matched | {name: by_stem[stem] for name, stem in stems.items() if stem in by_stem}


def given_by_image(sdata: SpatialData, source: Mapping[str, Any]) -> dict[str, Any]:
    """Turn a mapping by image name into one by key."""
    matched = match_images(sdata, source, keys := image_keys(sdata))
    if unknown := [name for name in source if name not in matched]:
        raise KeyError(f"There is no image {listing(unknown)}; the images are {listing(keys)}.")
    return {key: source[name] for name, key in matched.items()}


def image_of_file(sdata: SpatialData, path: Path, keys: Sequence[str], name: str | None = None) -> str | None:
    """Find the image that a file such as `a.geojson` or `a_mask.tif` is named after, or that `name` is."""
    stem = stem_of(path)
    whole = [name or stem, field_of(name or stem)]
    guesses = [*whole, *(_DECORATION.sub("", own) for own in whole), f"{path.parent.name}_{_DECORATION.sub('', stem)}"]
    return next((key for guess in guesses for key in match_names(sdata, [guess], keys).values()), None)


def files_by_image(sdata: SpatialData, paths: Sequence[Path], kind: str) -> dict[str, Path]:
    """Give each image the one file, a `kind` such as a mask, that is named after it."""
    if len(paths) == len(keys := image_keys(sdata)) == 1:
        return {keys[0]: paths[0]}
    files: dict[str, Path] = {}
    for path, names in zip(paths, file_names(paths), strict=True):
        key = image_of_file(sdata, path, keys, names[0])
        if key in files:
            raise ValueError(f"Both {files[key]} and {path} could be the {kind} of {key!r}. List the files to use.")
        if key is not None:
            files[key] = path
    if spare := [path.name for path in paths if path not in files.values()]:
        if bare := [key for key in keys if key not in files]:
            raise ValueError(
                f"The {kind}s {listing(spare)} match no image by name, and the images {listing(bare)} got none. Rename "
                "the files, or give a mapping from image to file."
            )
        warn(f"The {kind}s {listing(spare)} match no image, and were left out.")
    return files
