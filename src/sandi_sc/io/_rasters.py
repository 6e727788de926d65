"""Finding image files, and opening one of any format as lazy `(c, y, x)` pixels."""

import os
import re
import struct
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from xml.etree.ElementTree import ParseError

import numpy as np

from sandi_sc._files import PathLike
from sandi_sc._messages import listing
from sandi_sc.io._imc import is_imc_text, open_imc_text, open_mcd
from sandi_sc.io._ome_zarr import is_ome_zarr, is_zarr, open_ome_zarr
from sandi_sc.io._pictures import open_picture
from sandi_sc.io._raster import PlaneChoice, Raster
from sandi_sc.io._tiff_image import open_tiff

_TIFF_SUFFIXES = (".tif", ".tiff", ".btf", ".qptiff", ".svs", ".ndpi")
_PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg")
SUFFIXES = (*_TIFF_SUFFIXES, *_PICTURE_SUFFIXES, ".mcd")
IMAGE_KINDS = f"{', '.join(SUFFIXES)}, OME-Zarr or IMC .txt"
# What the formats' libraries raise on a damaged header.
_DAMAGE = (ValueError, LookupError, TypeError, ArithmeticError, RuntimeError, OSError, struct.error, ParseError)
_NO_CHOICE = PlaneChoice()

Source = PathLike | Sequence[PathLike]


def is_path(source: object) -> bool:
    """Tell one path from a list, a mapping or an array."""
    return isinstance(source, str | os.PathLike)


def is_raster(path: Path) -> bool:
    """Tell whether a file, or a zarr folder, is of a format that holds images."""
    return is_ome_zarr(path) if path.is_dir() else path.suffix.lower() in SUFFIXES or is_imc_text(path)


def find_files(
    source: Source, is_wanted: Callable[[Path], bool], kinds: str, sift: Callable[[list[Path]], list[Path]] = list
) -> list[Path]:
    """List the files given, and the wanted files in each folder given or, if it has none, in its subfolders.

    `sift` narrows a folder's files further.
    """
    found: list[Path] = []
    for entry in [source] if isinstance(source, str | os.PathLike) else source:
        path = Path(entry).expanduser().absolute()
        if not path.exists():
            raise FileNotFoundError(f"There is no file or folder at {path}.")
        if not path.is_dir() or is_zarr(path):
            found.append(path)
        elif files := _listed(path, False, is_wanted) or _listed(path, True, is_wanted):
            found += sift(files)
        else:
            raise FileNotFoundError(f"{path} holds no {kinds}.")
    if not found:
        raise ValueError("The list of files is empty.")
    return list(dict.fromkeys(found))


def images_or_masks(paths: list[Path], *, masks: bool) -> list[Path]:
    """Keep one side of a folder that has a subfolder `masks` beside that of the images; any other is kept whole."""
    return [path for path in paths if (path.parent.name.lower() == "masks") == masks] or paths


def image_files(folder: Path, *, is_deep: bool) -> list[Path]:
    """List the images in a folder, or in all of its tree, in natural order, without hidden ones."""
    return [] if is_zarr(folder) else _listed(folder, is_deep, is_raster)


def all_files(path: Path, is_wanted: Callable[[Path], bool]) -> list[Path]:
    """List the wanted files in all of a folder's tree; a file or a zarr store is listed itself."""
    return _listed(path, True, is_wanted) if path.is_dir() and not is_zarr(path) else [path]


def _listed(folder: Path, is_deep: bool, is_wanted: Callable[[Path], bool]) -> list[Path]:
    files = filter(is_wanted, _entries(folder, is_deep))
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda number: number[0].zfill(20), str(path).lower()))


def _entries(folder: Path, is_deep: bool) -> Iterator[Path]:
    """Yield files, with each zarr store as one."""
    for path in folder.glob("[!.]*"):
        if path.is_file() or is_zarr(path):
            yield path
        elif is_deep and path.is_dir() and not path.is_symlink():
            yield from _entries(path, is_deep)


def stem_of(path: Path) -> str:
    """Give a file's name without its suffix; `.ome.tif` counts as one."""
    return re.sub(r"\.ome$", "", path.stem, flags=re.IGNORECASE)


def open_raster(path: PathLike, *, as_labels: bool = False) -> Raster:
    """Open a file that holds one image."""
    rasters = open_rasters(path, as_labels=as_labels)
    if len(rasters) > 1:
        raise ValueError(f"{path} holds several images, {listing(rasters)}, where one is needed.")
    return next(iter(rasters.values()))


def open_rasters(path: PathLike, planes: PlaneChoice = _NO_CHOICE, *, as_labels: bool = False) -> dict[str, Raster]:
    """Open a file's images by their names within it, reading headers alone; in most formats that is one, named `""`."""
    path = Path(path).expanduser().absolute()
    if not path.is_file() and not is_zarr(path):
        raise FileNotFoundError(f"There is no file at {path}.")
    try:
        return {name: _analysable(raster) for name, raster in _opened(path, planes, as_labels).items()}
    except PermissionError:
        raise
    except _DAMAGE as error:
        cause = str(error) if isinstance(error, ValueError | OSError) else f"it is damaged ({error!r})"
        raise ValueError(f"{path} cannot be read: {cause.rstrip('.')}{'.' * (not cause.endswith('?'))}") from error


def _opened(path: Path, planes: PlaneChoice, as_labels: bool) -> dict[str, Raster]:
    suffix = path.suffix.lower()
    if path.is_dir():
        return open_ome_zarr(path, planes)
    if suffix == ".mcd":
        return open_mcd(path)
    if suffix in _TIFF_SUFFIXES:
        return {"": open_tiff(path, planes, as_labels)}
    if suffix in _PICTURE_SUFFIXES:
        return {"": open_picture(path, as_labels)}
    if is_imc_text(path):
        return {"": open_imc_text(path)}
    raise ValueError(f"it is not an image of the kinds {IMAGE_KINDS}. For a list of cells, use `ss.io.add_points`")


def _analysable(raster: Raster) -> Raster:
    dtype = raster.pixels.dtype
    if dtype.kind not in "buif":
        raise ValueError(f"it holds {dtype} pixels; only real numbers can be analysed")
    # No narrower or byte-swapped type survives zarr, numba and torch alike.
    wider = {"bool": np.uint8, "float16": np.float32}.get(dtype.name, dtype.newbyteorder("="))
    return replace(raster, pixels=raster.pixels.astype(wider), coarser=[own.astype(wider) for own in raster.coarser])
