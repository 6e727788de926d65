"""Saving and opening SpatialData stores."""

import logging
import os
import shutil
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import zarr
from anndata import AnnData
from spatialdata import SpatialData, read_zarr
from spatialdata.transformations import get_transformation
from xarray import DataArray, DataTree

from sandi_sc._elements.journal import restore_labels
from sandi_sc._elements.names import check_storable_names
from sandi_sc._elements.notes import KEY, get_shared
from sandi_sc._elements.rows import relink
from sandi_sc._files import PathLike
from sandi_sc._messages import listing, warn
from sandi_sc._swap import recover_folder, replacing_folder
from sandi_sc._tiles import TILE_SIZE
from sandi_sc.io._ome_zarr import is_ome_zarr, is_zarr

_RASTERS = ("images", "labels")
_KINDS = (*_RASTERS, "points", "shapes", "tables")
_ROOT_FILES = ("zarr.json", ".zgroup", ".zattrs", ".zmetadata", "zmetadata")

Content = dict[str, dict[str, Any]]


def read(path: PathLike) -> SpatialData:
    """Open a store, as `spatialdata.read_zarr` does, first undoing a save that was killed where that is needed.

    Returns
    -------
    The object. Labels that were given in the app after the last save are taken from its journal, with a warning.
    """
    sdata = read_as_saved(path)
    restore_labels(sdata)
    return sdata


def read_as_saved(path: PathLike) -> SpatialData:
    """Open a store without the labels that only its journal has."""
    store = Path(path).expanduser().resolve()
    recover_folder(store)
    if not is_store(store):
        raise FileNotFoundError(f"There is no SpatialData store at {store}. For image files, use `ss.io.read_images`.")
    with _without_chatter():
        return read_zarr(store)


def write(sdata: SpatialData, path: PathLike, *, overwrite: bool = False) -> None:
    """Save to a zarr store, or save again over the object's own.

    The new store is built beside the old one and then takes its place, so a failure or a kill at any point leaves one
    of the two whole. Pixels that have not changed are not written again.

    Parameters
    ----------
    path
        The store's folder, usually ending in `.zarr`.
    overwrite
        Replace a store that this object was not read from or saved to. A folder that is no store is never replaced.

    Returns
    -------
    Afterwards `sdata.path` is the store, and images, labels and points are read from it.
    """
    table_was_dropped = get_shared(sdata, "references") is not None
    for key, table in sdata.tables.items():
        check_storable_names(table, key)
    target = Path(path).expanduser().resolve()
    recover_folder(target)
    is_own = sdata.path is not None and Path(sdata.path).resolve() == target and is_store(target)
    _check_target(target, overwrite or is_own)
    content: Content = {kind: dict(getattr(sdata, kind)) for kind in _KINDS}
    with _without_chatter(), replacing_folder(target) as scratch:
        unchanged: list[tuple[str, str]] = []
        if is_own:
            unread = [kind for kind in _KINDS if not content[kind] and (target / kind).exists()]
            stored = read_zarr(target, selection=tuple({*_RASTERS, *unread}))
            if table_was_dropped and KEY in stored.tables:
                del stored.tables[KEY]
            _keep_unread(content, stored, unread)
            unchanged = _unchanged_rasters(content, stored) if (target / "zarr.json").exists() else []
        _write_new(content, sdata.attrs, unchanged, scratch)
        _link_rasters(unchanged, target, scratch)
        _link_users_files(target, scratch)
        zarr.consolidate_metadata(scratch)
        # Opening takes a moment for each element, so a kind of which none was written is left as it is.
        reopened = (*(kind for kind in _RASTERS if {(kind, key) for key in content[kind]} - {*unchanged}), "points")
        # What cannot be opened must not replace what can.
        read_zarr(scratch, selection=reopened)
    with _without_chatter():
        saved = read_zarr(target, selection=reopened)
        for kind in reopened:
            for key in list(getattr(sdata, kind)):
                getattr(sdata, kind)[key] = getattr(saved, kind)[key]
        sdata.path = target


def is_store(path: Path) -> bool:
    """Tell whether a folder is a SpatialData store, rather than an OME-Zarr image or plate, or other zarr data."""
    return is_zarr(path) and not is_ome_zarr(path) and "spatialdata_attrs" in zarr.open(path, mode="r").attrs


def _check_target(target: Path, may_replace: bool) -> None:
    if store := next((parent for parent in target.parents if is_store(parent)), None):
        raise ValueError(f"{target} lies inside the store {store}. Choose a place outside it.")
    if is_store(target):
        if not may_replace:
            raise FileExistsError(f"{target} holds other data. Choose another path, or pass `overwrite=True`.")
    elif target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"{target} exists and is not a SpatialData store, so it will not be replaced.")
    if Path.cwd().is_relative_to(target):
        raise ValueError(f"{target} holds the working directory. Name a folder for the store, such as 'result.zarr'.")


def _keep_unread(content: Content, stored: SpatialData, unread: Sequence[str]) -> None:
    """Keep each kind of element of which the object has none, since `read_zarr(selection=...)` leaves kinds out."""
    taken = {key for elements in content.values() for key in elements}
    for kind in unread:
        content[kind] = {key: element for key, element in getattr(stored, kind).items() if key not in taken}
    if kept := [key for kind in unread for key in content[kind]]:
        warn(
            f"The store's {listing(kept)}, which this object lacks, were kept. `delete_element_from_disk` removes one."
        )


def _unchanged_rasters(content: Content, stored: SpatialData) -> list[tuple[str, str]]:
    return [
        (kind, key)
        for kind in _RASTERS
        for key, element in content[kind].items()
        if key in getattr(stored, kind) and _identity(element) == _identity(getattr(stored, kind)[key])
    ]


def _identity(element: DataArray | DataTree) -> tuple[Any, ...]:
    """Describe a raster; dask names an array after the zarr array that it reads and all that was done to it."""
    levels = [next(iter(level.values())) for level in element.values()] if isinstance(element, DataTree) else [element]
    axes = tuple(levels[0].dims)
    return (
        [getattr(level.data, "name", id(level)) for level in levels],
        list(levels[0].coords["c"].values) if "c" in axes else None,
        {
            space: transformation.to_affine_matrix(axes, (*axes, "z")[: len({*axes, "z"})]).tolist()
            for space, transformation in get_transformation(element, get_all=True).items()
        },
    )


def _write_new(content: Content, attrs: Mapping[str, Any], skip: Sequence[tuple[str, str]], path: Path) -> None:
    prepare = {"images": _in_tiles, "labels": _in_tiles, "tables": storable_table}
    elements = {
        kind: {key: prepare.get(kind, lambda same: same)(own) for key, own in some.items() if (kind, key) not in skip}
        for kind, some in content.items()
    }
    # The root's attributes are parsed again for each element, and ours grow with the cohort, so they go in last.
    described = SpatialData(attrs=attrs)
    described.write_attrs(zarr_group=zarr.group())  # What cannot be stored is refused before the pixels are written.
    SpatialData(**elements).write(path, consolidate_metadata=False)
    described.write_attrs(zarr_group=zarr.open_group(path, mode="r+"))


def _in_tiles(element: DataArray | DataTree) -> DataArray | DataTree:
    """Store square tiles, so that looking at one cell of a stripped or many-channel image decodes little else."""
    if isinstance(element, DataTree):
        return element
    depth = max(element.chunksizes.get("c", (1,)))
    sizes = {"c": depth if depth <= 4 else 1, "y": TILE_SIZE, "x": TILE_SIZE}
    tiled = element.chunk({axis: size for axis, size in sizes.items() if axis in element.dims})
    tiled.attrs = dict(element.attrs)
    return tiled


def storable_table(table: AnnData) -> AnnData:
    """Mend what filtering and squidpy leave in a table that zarr and h5ad would refuse."""
    if table.is_view:
        table = table.copy()
    table.uns = _without_tuples(table.uns)
    return relink(table)


def _without_tuples(value: Any) -> Any:
    """Turn tuples, which squidpy leaves in `uns` and zarr cannot store, into lists."""
    if isinstance(value, Mapping):
        return {key: _without_tuples(entry) for key, entry in value.items()}
    return list(value) if isinstance(value, tuple) else value


def _link_rasters(rasters: Sequence[tuple[str, str]], old: Path, new: Path) -> None:
    root = zarr.open_group(new, mode="r+", use_consolidated=False)
    groups = {kind: root.require_group(kind) for kind in {kind for kind, _ in rasters}}
    for kind, key in rasters:
        shutil.copytree(old / kind / key, new / kind / key, copy_function=_link)
    if labels := [key for kind, key in rasters if kind == "labels"]:
        ome: Any = groups["labels"].attrs.get("ome", {})
        groups["labels"].attrs["ome"] = {**ome, "labels": [*np.atleast_1d(ome.get("labels", [])).tolist(), *labels]}


def _link_users_files(old: Path, new: Path) -> None:
    for entry in old.iterdir() if old.exists() else ():
        if entry.name in (*_KINDS, *_ROOT_FILES):
            continue
        if entry.is_dir() and not entry.is_symlink():
            shutil.copytree(entry, new / entry.name, symlinks=True, copy_function=_link)
        else:
            shutil.copy2(entry, new / entry.name, follow_symlinks=False)


def _link(source: str, destination: str) -> None:
    # Metadata may be rewritten, which through a link would change the old store too.
    if not source.endswith(".json"):
        try:
            return os.link(source, destination)
        except OSError:
            pass  # exFAT and many network drives have no hard links.
    shutil.copy2(source, destination)


@contextmanager
def _without_chatter() -> Iterator[None]:
    """Silence what the libraries say about a store in parts, and about every labels element that they read."""
    logger = logging.getLogger("ome_zarr.reader")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", message=".*(table is annotating|already exists|zarr|Zarr)")
            yield
    finally:
        logger.setLevel(level)
