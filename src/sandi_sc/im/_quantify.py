"""The table of cells."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import pairwise

import dask.array as da
import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.cells import CellsKey, find_cells, get_labels, get_points
from sandi_sc._elements.copies import drop_stale_copies
from sandi_sc._elements.fresh_means import note_measured
from sandi_sc._elements.grids import note_grid, onto_grid
from sandi_sc._elements.images import Image, ImageKey, common_unit, get_images
from sandi_sc._elements.matching import PlacedCells, closest_only, rematch_references
from sandi_sc._elements.measuring import Field, estimate_diameter, measure, open_field
from sandi_sc._elements.notes import KEY, get_notes, keys_with_role
from sandi_sc._elements.references import PERSON, all_references, put_references, set_waiting
from sandi_sc._elements.rows import (
    build_table,
    imported_key,
    marker_means,
    recalled_table,
    users_columns,
    warn_of_dropped_results,
)
from sandi_sc._elements.sizes import describe_giants, giant_cells
from sandi_sc._elements.steps import record_step
from sandi_sc._elements.table import pixel_positions
from sandi_sc._messages import counted, listing, warn

_LARGEST_DISC = 512
_LEAST_COVERAGE = 0.95


def quantify(
    sdata: SpatialData,
    *,
    image_key: ImageKey = None,
    cells_key: CellsKey = None,
    channels: Sequence[str] | None = None,
    diameter: float | None = None,
) -> None:
    """Measure every cell's marker means, area and position, into one table for all images.

    Parameters
    ----------
    image_key
        The images to measure; the table keeps its rows for the others.
    cells_key
        The labels, shapes or points that hold the cells, or a mapping from image to those. It is needed only in an
        object made elsewhere that has several for an image. Masks are preferred to points.
    channels
        The markers to measure. By default all, which every image must then have, in any order.
    diameter
        The diameter in pixels of the disc measured around a point. By default it is estimated from the images.

    Returns
    -------
    Writes `tables["sandi"]`, with obs names `<image>_<instance_id>`:

    - `X`: the raw mean of each marker. NaN and infinite pixels are left out; a mean of no pixels is NaN.
    - `obs`: `specimen`, `image`, `region`, `instance_id`, `area`, `complete` (no mean is NaN), the columns of
      `add_points` and `add_metadata`, and references matched to these cells by position.
    - `obsm["spatial"]`: (x, y), in µm like `area`, or in pixels if no image's size is known. `obsm["spatial_px"]` is
      always in pixels.

    Results on an earlier table are dropped with a warning; your own `obs` columns stay for cells that have not changed.
    """
    images = get_images(sdata, image_key)
    old = recalled_table(sdata)
    if old is None and KEY in sdata.tables:
        raise ValueError(
            f"The table {KEY!r} has no record of `quantify` (concatenating tables drops it), so it will not be "
            "replaced. Rename it; afterwards, pass its obs['reference_label'], if any, to `ss.tl.set_references`."
        )
    is_kept = None if old is None else old.obs["image"].isin(set(sdata.images) - {image.key for image in images})
    kept = old[is_kept.to_numpy()] if old is not None and is_kept is not None and is_kept.any() else None
    in_table = [image.key for image in images] + ([] if kept is None else list(kept.obs["image"].unique()))
    unit = common_unit({key: get_notes(sdata, key).get("pixel_size") for key in in_table})
    var = _markers(sdata, images, channels, kept)
    fields = [open_field(sdata, image, list(var.index), find_cells(sdata, image, cells_key)) for image in images]
    disc = _disc_diameter(fields, diameter, unit, kept)
    measured = _measure_in_overlap(sdata, fields, disc)

    frames = [_rows(sdata, field, cells, list(var.index)) for field, (cells, _) in zip(fields, measured, strict=True)]
    blocks = [(frame, means, cells.centres) for frame, (cells, means) in zip(frames, measured, strict=True)]
    if kept is not None:
        blocks.insert(
            0, (kept.obs[["image", "region", "instance_id", "area"]], marker_means(kept), pixel_positions(kept))
        )
    obs, means, positions = _joined(blocks, images)
    if old is not None:
        obs = _with_users_columns(obs, positions, old)
    table = build_table(sdata, obs, means, positions, var, unit)
    record_step(table, "quantify", {"diameter": disc or 0.0}, {})
    starts = np.cumsum([0 if kept is None else kept.n_obs, *map(len, frames)])
    note_measured(table, fields, [np.arange(*ends) for ends in pairwise(starts)])

    listed = all_references(sdata)
    for field, (cells, _), frame in zip(fields, measured, frames, strict=True):
        if (own := listed["image"] == field.image.key).any():
            listed.loc[own] = onto_grid(sdata, field.image, listed[own])
            listed.loc[own, "cell"] = rematch_references(listed[own], cells, frame.index)
    if len(listed):
        labels = listed.groupby("cell")["label"].last().reindex(table.obs_names)
        put_references(table, pd.DataFrame({"label": labels, "source": PERSON}), listed)

    _report(table, [image for image, frame in zip(images, frames, strict=True) if frame.empty], listed, old)
    sdata.tables[KEY] = table
    set_waiting(sdata, None)
    for image in images:
        note_grid(sdata, image)
    drop_stale_copies(sdata)


def _markers(
    sdata: SpatialData, images: Sequence[Image], channels: Sequence[str] | None, kept: AnnData | None
) -> pd.DataFrame:
    """Give `var`."""
    first = images[0]
    asked = None if channels is None else [channels] if isinstance(channels, str) else list(channels)
    if kept is not None:
        if asked is not None and {name.lower() for name in asked} != set(kept.var_names.str.lower()):
            raise ValueError("`channels` differs from those of the table's other images. Measure all images anew.")
        return kept.var.loc[:, kept.var.columns.isin(["marker", "cycle", "channel"])].copy()
    if asked is None:
        for image in images:
            if extra := sorted(set(map(str.lower, image.channels)) ^ set(map(str.lower, first.channels))):
                spelt = {name.lower(): name for name in first.channels + image.channels}
                raise ValueError(
                    f"Images {first.key!r} and {image.key!r} do not both have the channels "
                    f"{listing([spelt[name] for name in extra], 20)}. Choose the shared ones with `channels`."
                )
    elif not asked:
        raise ValueError("`channels` is empty.")
    rows = list(dict.fromkeys(first.channel_rows(asked or first.channels)))
    columns = {
        "marker": first.channels,
        "cycle": 1,
        "channel": first.channels,
        **get_notes(sdata, first.key).get("var", {}),
    }
    var = pd.DataFrame(columns, pd.Index(first.channels, dtype=object)).iloc[rows]
    return var.astype({key: object for key in var if pd.api.types.is_string_dtype(var[key])})


def _disc_diameter(fields: Sequence[Field], diameter: float | None, unit: str, kept: AnnData | None) -> float | None:
    """Give the diameter of the discs around points, in the table's unit."""
    points = [field for field in fields if field.is_points]
    if diameter is not None:
        if not isinstance(diameter, numbers.Real) or not 0 < diameter <= _LARGEST_DISC:
            raise ValueError(f"`diameter` is {diameter!r}; it must be a number of pixels up to {_LARGEST_DISC}.")
        if not points:
            raise ValueError("`diameter` is for cells given as points, but these all have outlines.")
        return diameter * float(np.median([field.image.pixel_size or 1 for field in points]))
    if points and kept is not None and kept.uns[KEY]["quantify"]["parameters"]["diameter"]:
        return float(2 * np.sqrt(kept.obs["area"].mode().iloc[0] / np.pi))
    return estimate_diameter(points, unit) if points else None


def _measure_in_overlap(
    sdata: SpatialData, fields: Sequence[Field], disc: float | None
) -> list[tuple[PlacedCells, np.ndarray]]:
    """Measure, leaving out imported cells where some cycle was not imaged; the aligned stack is zero there."""
    overlaps = [keys_with_role(sdata, "overlap", field.image.key) for field in fields]
    extended = [
        replace(
            field, pixels=da.concatenate([field.pixels, get_labels(sdata, keys[0], field.image)[None].astype(bool)])
        )
        if keys
        else field
        for field, keys in zip(fields, overlaps, strict=True)
    ]
    measured = measure(extended, disc)
    for index in [index for index, keys in enumerate(overlaps) if keys]:
        cells, means = measured[index]
        inside = means[:, -1] >= _LEAST_COVERAGE
        if not inside.all():
            warn(
                f"{(~inside).sum():,} of the {len(inside):,} cells of {fields[index].image.key!r} lie where not every "
                "cycle was imaged, and were left out."
            )
        kept = PlacedCells(cells.ids[inside], cells.centres[inside], cells.areas[inside], cells.labels)
        measured[index] = kept, means[inside, :-1]
    return measured


def _rows(sdata: SpatialData, field: Field, cells: PlacedCells, markers: Sequence[str]) -> pd.DataFrame:
    """Give an image's rows of `obs`, with the columns of its points."""
    image = field.image
    names = pd.Index([f"{image.key}_{cell}" for cell in cells.ids.tolist()], dtype=object)
    area = cells.areas * (image.pixel_size or 1) ** 2
    own = {"image": image.key, "region": field.region, "instance_id": cells.ids.to_numpy(), "area": area}
    columns: dict[str, object] = {}
    imported = (
        field.frame.loc[cells.ids]
        if field.frame is not None and field.is_points
        else _points_on_cells(sdata, image, cells)
    )
    for name in () if imported is None else imported.columns.drop(["y", "x"]):
        columns[imported_key(str(name), markers, list(columns))] = imported[name].array  # type: ignore[index]
    return pd.DataFrame({**own, **columns}, names)


def _points_on_cells(sdata: SpatialData, image: Image, cells: PlacedCells) -> pd.DataFrame | None:
    """Give, for each cell, the row of the point on it."""
    keys = keys_with_role(sdata, "points", image.key)
    if not keys or set(sdata.points[keys[0]].columns) <= {"y", "x"}:
        return None
    points = get_points(sdata, keys[0], image)
    rows = closest_only(*cells.locate(points[["y", "x"]].to_numpy(), cells.ids.get_indexer(points.index)))
    if (rows < 0).any():
        warn(
            f"{(rows < 0).sum():,} of the {len(rows):,} points of {image.key!r} lie on no cell, or share theirs with "
            "another, so their columns are not in the table."
        )
    return points[rows >= 0].set_axis(rows[rows >= 0]).reindex(range(len(cells.ids)))


def _joined(
    blocks: Sequence[tuple[pd.DataFrame, np.ndarray, np.ndarray]], images: Sequence[Image]
) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    filled = [block for block in blocks if len(block[0])]
    if not filled:
        raise ValueError(f"There are no cells in {listing(image.key for image in images)}.")
    frames, means, positions = zip(*filled, strict=True)
    obs = pd.concat(frames)
    if len(frames) > 1:
        if (doubled := obs.duplicated(["region", "instance_id"])).any():
            raise ValueError(
                f"The cells of {obs['region'][doubled].iloc[0]!r} lie on several images. Choose one with `image_key`."
            )
        if obs.index.has_duplicates:
            raise ValueError(
                f"Cells of different images would share the names {listing(obs.index[obs.index.duplicated()])}."
            )
    return obs, np.concatenate(means), np.concatenate(positions)


def _with_users_columns(obs: pd.DataFrame, positions: np.ndarray, old: AnnData) -> pd.DataFrame:
    """Carry over what the user added to `obs` or changed in it, for the cells that are where they were."""
    rows = old.obs_names.get_indexer(obs.index)
    is_same = (rows >= 0) & np.isclose(pixel_positions(old)[rows], positions).all(axis=1)
    carried: Mapping[str, pd.Series] = dict(users_columns(old).iloc[rows[is_same]].reindex(obs.index).items())
    for key, column in carried.items():
        if key in obs:
            obs[key] = column.astype(object).where(column.notna(), obs[key].astype(object))
        elif column.notna().any():
            obs[key] = column
    return obs


def _report(table: AnnData, empty: Sequence[Image], listed: pd.DataFrame, old: AnnData | None) -> None:
    if empty:
        warn(f"There are no cells in {listing(image.key for image in empty)}.")
    if lacking := (~table.obs["complete"]).sum():
        markers = table.var_names[np.isnan(table.X).any(axis=0)]
        warn(
            f"There are only NaN pixels for {listing(markers)} in {counted(lacking, 'cell')}. Those means are "
            "NaN, and obs['complete'] is False."
        )
    if len(giants := giant_cells(table)):
        warn(describe_giants(giants))
    if lost := int((listed["cell"] == "").sum()):
        warn(
            f"{lost:,} of {len(listed):,} references lie on no cell, or on one with another label. They are kept, "
            "and matched again after each new segmentation."
        )
    if old is not None:
        warn_of_dropped_results(old)
