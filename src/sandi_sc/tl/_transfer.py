"""From the cells of an image to the cells or spots of a transcriptomics table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.cells import labels_at
from sandi_sc._elements.colors import colors_of
from sandi_sc._elements.copies import drop_stale_copies, origin_of
from sandi_sc._elements.notes import get_notes
from sandi_sc._elements.places import (
    Places,
    geometries_of,
    instance_ids,
    label_array,
    places_beside,
    places_of,
    spaces_of,
)
from sandi_sc._elements.steps import check_writable, discard_step, record_step, set_entry, steps, written_fields
from sandi_sc._elements.table import UNASSIGNED, counted_cells, get_table, storable
from sandi_sc._messages import check_choice, inform, listing, warn
from sandi_sc._spatial.matching import cells_in_shapes, is_aligned, pair_cells
from sandi_sc.tl._population import as_names, check_length, type_column, unassigned_for_gaps

_CELLS_IN_A_SPOT = 2
_MOST_CODES = 100


@dataclass(frozen=True, eq=False)
class _Overlay:
    """Our cells `rows` at `positions` in the coordinates of a target element, where our unit is `scale` long."""

    target: Places
    rows: np.ndarray
    positions: np.ndarray
    scale: float


def transfer(
    sdata: SpatialData,
    target_key: str = "table",
    keys: str | Sequence[str] = ("phenotype",),
    *,
    mode: str | None = None,
    max_distance: float | None = None,
    prefix: str = "",
    cluster_key: str = "phenotype",
    table_key: str | None = None,
) -> None:
    """Copy phenotypes and measurements onto another table of the same section, through the elements' transformations.

    Parameters
    ----------
    target_key
        The table to write to. The labels, shapes or points that it annotates must share a coordinate system with the
        images.
    keys
        Columns of our `obs`, such as `"phenotype"` and `"distance_to_Treg"`. Integers are codes of types if their
        column is `cluster_key`, or if it has at most 100 values and the rows are spots. Floats are measurements.
    mode
        `"cells"` pairs cells one to one by their centres (Xenium). `"spots"` sums up our cells within each shape
        (Visium). By default, shapes that typically hold two or more of our cells are spots.
    max_distance
        For cells, how far apart two centres may be, in µm if known. By default 0.6 of the spacing between neighbours.
    prefix
        Put before each of `keys`, for a table that has such columns already.

    Returns
    -------
    Writes to the target table, leaving out excluded and background cells:

    - `obs[key]`: the paired cell's value, or the spot's commonest type or mean. Rows without a cell are `Unassigned`
      or NaN. A type with a single row becomes `Unassigned` too, since `scanpy.tl.rank_genes_groups` refuses it.
    - For cells, `obs["sandi_cell"]`: the name of the paired cell.
    - For spots, `obs["sandi_n_cells"]`, and `obsm["<key>_composition"]` with each type's share, in the order of
      `uns["<key>_composition"]`.

    Columns of earlier calls stay, unless the matching has changed. A later step on this object that changes a column
    of ours, or the cells that count, drops its copies.
    """
    if not isinstance(sdata, SpatialData):
        raise TypeError(f"This step needs a SpatialData object with both tables, not {type(sdata).__name__}.")
    if target_key not in sdata.tables:
        raise KeyError(f"`target_key` is {target_key!r}, but the tables are {listing(sdata.tables)}.")
    source, target = get_table(sdata, table_key), get_table(sdata, target_key)
    if source is target:
        raise ValueError(f"{target_key!r} is the table to copy from. Run `ss.im.quantify`, or choose another table.")
    if mode is not None:
        check_choice("mode", mode, ("cells", "spots"))
    check_length("max_distance", max_distance)
    if not (columns := {key: _column(source, key, cluster_key) for key in as_names(keys)}):
        raise ValueError("`keys` names no column.")
    if held := [
        key for key in columns if prefix + key in target.obs and f"obs/{prefix}{key}" not in written_fields(target)
    ]:
        raise ValueError(f"{target_key!r} has its own columns {listing(held)}. Keep ours apart with `prefix`.")
    overlays = _overlays(sdata, source, target)
    mode = mode or _guess_mode(sdata, target, overlays)
    if mode == "spots" and max_distance is not None:
        raise ValueError("`max_distance` is for pairing cells, but the target's rows are spots. See `mode`.")
    found = [_paired(own, max_distance) if mode == "cells" else _contained(sdata, target, own) for own in overlays]
    theirs, ours = np.hstack(found)
    is_counted = counted_cells(source, cluster_key)[ours]
    theirs, ours = theirs[is_counted], ours[is_counted]
    if not len(ours):
        raise ValueError(f"No cell lies on a row of {target_key!r}. Check the transformations that align the two.")
    if mode == "cells" and (
        astray := [own.target.key for own in overlays if not is_aligned(own.positions, own.target.centres)]
    ):
        warn(f"The cells coincide with those of {listing(astray)} no better than by chance. Align the two first.")

    if mode == "cells":
        names = pd.Series(source.obs_names[ours], target.obs_names[theirs], object)
        link, matching = "sandi_cell", storable(names.reindex(target.obs_names))
    else:
        link, matching = "sandi_n_cells", pd.Series(np.bincount(theirs, minlength=target.n_obs), target.obs_names)
    source_key = next(key for key, table in sdata.tables.items() if table is source)
    copies = {}
    for key, column in columns.items():
        if mode == "spots" and _could_be_codes(source.obs[key]) and key != cluster_key:
            inform(f"The integers in {key!r} are taken for types. To average them instead, make that column float.")
            column = type_column(source, key, "keys")
        if isinstance(column, pd.Categorical):
            copies[key] = _types(source, key, prefix + key, column[ours], theirs, target.n_obs, mode)
        else:
            means = pd.Series(column[ours]).groupby(theirs).mean().reindex(range(target.n_obs))
            copies[key] = {f"obs/{prefix}{key}": means.to_numpy()}

    # Each copy is a step of its own, which lasts as long as its origin and the matching in `obs[link]` do.
    check_writable(target, [f"obs/{link}", *(field for fields in copies.values() for field in fields)])
    for key in copies:
        discard_step(target, f"transfer.{prefix}{key}")
    origin = partial(origin_of, sdata, source_key, cluster_key)
    if link not in target.obs or not target.obs[link].astype(object).equals(matching.astype(object)):
        record_step(target, "transfer", {"mode": mode}, {f"obs/{link}": matching})
    set_entry(target, "transfer", {**steps(target)["transfer"], **origin([])})
    for key, fields in copies.items():
        parameters = {"mode": mode, "max_distance": max_distance}
        record_step(target, f"transfer.{prefix}{key}", parameters, fields, reads=[f"obs/{link}"], fitted=origin([key]))
    drop_stale_copies(sdata)


def _column(table: AnnData, key: str, cluster_key: str) -> pd.Categorical | np.ndarray:
    if key != cluster_key and key in table.obs and pd.api.types.is_numeric_dtype(table.obs[key]):
        return table.obs[key].to_numpy(float, na_value=np.nan)
    return type_column(table, key, "keys")


def _could_be_codes(column: pd.Series) -> bool:
    return pd.api.types.is_integer_dtype(column) and column.nunique() <= _MOST_CODES


def _overlays(sdata: SpatialData, source: AnnData, target: AnnData) -> list[_Overlay]:
    ours, theirs = ({own: spaces_of(sdata, own.key) for own in places_of(sdata, table)} for table in (source, target))
    overlays = []
    for places, spaces in theirs.items():
        if (beside := places_beside(ours, spaces)) and len(places.rows):
            first, matrix = beside[0]
            scale = np.sqrt(abs(np.linalg.det(matrix))) / (get_notes(sdata, first.key).get("pixel_size") or 1)
            rows = np.concatenate([own.rows for own, _ in beside])
            overlays.append(_Overlay(places, rows, np.concatenate([own.moved(move) for own, move in beside]), scale))
    if not overlays:
        our_spaces, their_spaces = (
            dict.fromkeys(space for own in side.values() for space in own) for side in (ours, theirs)
        )
        raise ValueError(
            f"Our cells are in the coordinate system {listing(our_spaces)}, but the target's rows are in "
            f"{listing(their_spaces)}. Align them first, as with "
            "`spatialdata.transformations.align_elements_using_landmarks`."
        )
    return overlays


def _guess_mode(sdata: SpatialData, target: AnnData, overlays: Sequence[_Overlay]) -> str:
    with_extent = [own for own in overlays if own.target.key not in sdata.points]
    held = [_contained(sdata, target, own)[0] for own in with_extent]
    sizes = np.unique(np.concatenate([np.empty(0, int), *held]), return_counts=True)[1]
    return "spots" if len(sizes) and np.median(sizes) >= _CELLS_IN_A_SPOT else "cells"


def _paired(overlay: _Overlay, max_distance: float | None) -> np.ndarray:
    """List `(their row, our row)` as `(2, n)`."""
    partners = pair_cells(overlay.positions, overlay.target.centres, max_distance and max_distance * overlay.scale)
    return np.stack([overlay.target.rows[partners >= 0], overlay.rows[partners[partners >= 0]]])


def _contained(sdata: SpatialData, target: AnnData, overlay: _Overlay) -> np.ndarray:
    """List `(their row, our row)` as `(2, n)`."""
    key, rows = overlay.target.key, overlay.target.rows
    ids = instance_ids(target)[rows]
    if key in sdata.points:
        raise ValueError(f"{key!r} are points, which hold no cells. Make circles of them, or use `mode='cells'`.")
    if key in sdata.shapes:
        spot, cell = cells_in_shapes(overlay.positions, *geometries_of(sdata.shapes[key].loc[ids]))
    else:
        labels, at = label_array(sdata, key), overlay.positions[:, ::-1]
        cell = np.flatnonzero(((at >= 0) & (at < labels.shape)).all(axis=1))
        spot = pd.Index(ids).get_indexer(labels_at(labels, at[cell]))
        spot, cell = spot[spot >= 0], cell[spot >= 0]
    return np.stack([rows[spot], overlay.rows[cell]])


def _types(
    source: AnnData, key: str, name: str, types: pd.Categorical, rows: np.ndarray, n_rows: int, mode: str
) -> dict[str, Any]:
    """Give the fields for a column of types, from each cell's type and its row in the target."""
    types = types.remove_unused_categories()
    n_types = len(types.categories)
    counts = np.bincount(rows * n_types + types.codes, minlength=n_rows * n_types).reshape(n_rows, n_types)
    commonest = pd.Categorical.from_codes(np.where(counts.any(axis=1), counts.argmax(axis=1), -1), types.categories)
    if lone := [kind for kind, count in commonest.value_counts().items() if count == 1 and kind != UNASSIGNED]:
        warn(f"Only one row is of the type {listing(lone)}, which scanpy cannot rank; it is {UNASSIGNED!r} instead.")
    commonest = unassigned_for_gaps(commonest.remove_categories(lone)).remove_unused_categories()
    if commonest.value_counts().get(UNASSIGNED) == 1:
        commonest = commonest.remove_categories(UNASSIGNED)
    colors = list(colors_of(source, key, commonest.categories).values())
    fields = {f"obs/{name}": commonest, f"uns/{name}_colors": np.array(colors)}
    if mode == "spots":
        fields[f"obsm/{name}_composition"] = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        fields[f"uns/{name}_composition"] = np.array(list(types.categories), str)
    return fields
