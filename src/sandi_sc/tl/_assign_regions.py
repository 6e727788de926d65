"""Compartments and excluded areas, from shapes."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import shapely
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.copies import drop_stale_copies
from sandi_sc._elements.places import Places, geometries_of, places_beside, places_of, spaces_of
from sandi_sc._elements.steps import check_writable, get_step, record_step
from sandi_sc._elements.table import get_table, storable
from sandi_sc._messages import counted, listing, warn
from sandi_sc._spatial.matching import cells_in_shapes, shape_areas
from sandi_sc.tl._population import as_names, check_key_added

OUTSIDE = "Outside"
_NAME_COLUMNS = ("compartment", "classification", "class", "name", "label", "annotation", "region")


class _Hits(NamedTuple):
    """The `row` of each cell in a shape, with that shape's `name` and `area`; and the rows that the shapes apply to."""

    cells: pd.DataFrame
    reached: np.ndarray


def assign_regions(
    sdata: SpatialData,
    shapes_key: str | Sequence[str] | None,
    exclude: str | Sequence[str] | None = None,
    *,
    name_key: str | None = None,
    key_added: str = "compartment",
    table_key: str | None = None,
) -> None:
    """Give each cell the name of the shape that holds its centre, and mark the cells in areas to leave out.

    Shapes apply to the images with which they share a coordinate system; other images keep what they have.

    Parameters
    ----------
    shapes_key
        The shapes element with the compartments, or several; `None` if there are only areas to exclude. Where shapes
        overlap, the smallest wins.
    exclude
        Names among those shapes, such as `"fold"`, or keys of whole shapes elements. They replace the earlier
        exclusions in the images that the shapes apply to. `None` leaves those as they are, and `[]` lifts them.
    name_key
        The shapes' column with their names. By default one such as `name` or QuPath's `classification`, or the only
        column of text. Shapes without a name take their element's key.

    Returns
    -------
    Writes `obs[key_added]`, which is `Outside` beyond all shapes, and with `exclude` the boolean `obs["excluded"]`.
    Excluded cells stay out of later training and of all statistics; gates, clusters and distances from before are
    dropped.
    """
    if not isinstance(sdata, SpatialData):
        raise TypeError(f"This step needs a SpatialData object with the shapes, not {type(sdata).__name__}.")
    table = get_table(sdata, table_key)
    keys, banned = ([] if names is None else as_names(names) for names in (shapes_key, exclude))
    if not keys and exclude is None:
        raise ValueError("Give `shapes_key`, `exclude` or both.")
    if unknown := [key for key in keys if key not in sdata.shapes]:
        raise KeyError(f"There are no shapes {listing(unknown)}; there are {listing(sdata.shapes)}.")
    check_key_added(key_added)
    check_writable(table, [f"obs/{key_added}"] * bool(keys) + ["obs/excluded"] * (exclude is not None))
    names = {key: _shape_names(sdata.shapes[key], key, name_key) for key in keys}
    known = {name for own in names.values() for name in own}
    if unknown := [name for name in banned if name not in known and name not in sdata.shapes]:
        named = f"the shapes are named {listing(sorted(known), 20)}" if keys else "no `shapes_key` says where to look"
        raise KeyError(
            f"`exclude` names {listing(unknown)}, but {named}, and the shapes elements are {listing(sdata.shapes)}."
        )
    names |= {key: np.full(len(sdata.shapes[key]), key, object) for key in banned if key not in known | set(keys)}

    places = {own: spaces_of(sdata, own.key) for own in places_of(sdata, table)}
    hits = {key: _hits(sdata, key, own, places) for key, own in names.items()}
    if keys:
        column = _compartments(table, key_added, [hits[key] for key in keys])
        record_step(table, f"assign_regions.{key_added}", {"shapes_key": keys}, {f"obs/{key_added}": column})
    if exclude is not None:
        before = table.obs["excluded"].to_numpy(bool) if "excluded" in table.obs else np.zeros(table.n_obs, bool)
        excluded = _excluded(before, hits, banned)
        # Writing the column drops what counted on it, so it is done only when there is news.
        if (excluded != before).any() or (banned and "excluded" not in table.obs):
            record_step(table, "exclude_regions", {"exclude": banned}, {"obs/excluded": excluded})
        if banned and (lifted := int((before & ~excluded).sum())):
            warn(f"The exclusion of {counted(lifted, 'cell')} was lifted. To keep it, exclude all areas at once.")
    drop_stale_copies(sdata)


def _compartments(table: AnnData, key: str, hits: Sequence[_Hits]) -> pd.Series:
    is_earlier = key in table.obs and get_step(table, f"assign_regions.{key}") is not None
    names = table.obs[key].to_numpy(object, copy=True) if is_earlier else np.full(table.n_obs, None, object)
    names[np.concatenate([own.reached for own in hits])] = OUTSIDE
    smallest = pd.concat([own.cells for own in hits]).sort_values("area", kind="stable").drop_duplicates("row")
    names[smallest["row"].to_numpy()] = smallest["name"].to_numpy()
    return storable(pd.Series(names, table.obs_names, object))


def _excluded(before: np.ndarray, hits: Mapping[str, _Hits], banned: Sequence[str]) -> np.ndarray:
    excluded = before & bool(hits)
    for own in hits.values():
        excluded[own.reached] = False
    for key, own in hits.items():
        excluded[own.cells["row"][own.cells["name"].isin(banned) | (key in banned)]] = True
    return excluded


def _hits(sdata: SpatialData, key: str, names: np.ndarray, places: Mapping[Places, dict[str, np.ndarray]]) -> _Hits:
    spaces = spaces_of(sdata, key)
    beside = places_beside(places, spaces)
    if not beside:
        theirs = dict.fromkeys(space for own in places.values() for space in own)
        raise ValueError(
            f"The shapes {key!r} are in the coordinate system {listing(spaces)}, but the cells are in "
            f"{listing(theirs)}. Give the shapes their image's transformation with "
            "`spatialdata.transformations.set_transformation`."
        )
    rows = np.concatenate([own.rows for own, _ in beside])
    geometries, radii = geometries_of(sdata.shapes[key])
    positions = np.concatenate([own.moved(matrix) for own, matrix in beside])
    shape, cell = cells_in_shapes(positions, shapely.make_valid(geometries), radii)
    if not len(cell):
        warn(f"No cell lies in the shapes {key!r}. Check that their transformation fits the unit they were drawn in.")
    areas = shape_areas(geometries, radii) / abs(np.linalg.det(beside[0][1]))
    return _Hits(pd.DataFrame({"row": rows[cell], "name": names[shape], "area": areas[shape]}), rows)


def _shape_names(shapes: Any, key: str, name_key: str | None) -> np.ndarray:
    columns = [name for name in shapes.columns if name not in ("geometry", "radius") and shapes[name].notna().any()]
    if name_key is None:
        usual = [name for wanted in _NAME_COLUMNS for name in columns if str(name).lower() == wanted]
        text = [name for name in columns if not pd.api.types.is_numeric_dtype(shapes[name])]
        text = [name for name in text if name not in ("id", "objectType")]
        if not usual and len(text) > 1:
            raise ValueError(f"The names of the shapes {key!r} could be in {listing(text)}. Choose with `name_key`.")
        name_key = next(iter(usual + text), None)
    elif name_key not in shapes.columns:
        raise KeyError(f"`name_key` is {name_key!r}, but the shapes {key!r} have the columns {listing(columns)}.")
    values = [None] * len(shapes) if name_key is None else shapes[name_key].astype(object)
    return np.array([_name(value) or key for value in values], object)


def _name(value: Any) -> str:
    """Read a shape's name. QuPath's classification is a mapping with a name, or that as JSON."""
    if isinstance(value, str) and value.startswith("{"):
        with suppress(ValueError):
            value = json.loads(value)
    if isinstance(value, dict):
        value = value.get("name")
    return "" if pd.api.types.is_scalar(value) and pd.isna(value) else str(value).strip()
