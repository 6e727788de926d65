"""A table's cells, found on their images, as the embedding engine takes them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.fresh_means import is_as_measured
from sandi_sc._elements.images import common_unit
from sandi_sc._elements.measuring import estimate_diameter, measure, open_field
from sandi_sc._elements.placements import Placement
from sandi_sc._elements.places import instance_ids
from sandi_sc._elements.rows import marker_means, pixel_areas
from sandi_sc._elements.table import is_ours, pixel_positions
from sandi_sc._messages import listing, warn
from sandi_sc._phenotyping.cohort import Cohort, Slide

# Cells this much larger or smaller than those of training are taken for another magnification.
_SAME_SCALE = 1.5


@dataclass(frozen=True, eq=False)
class Located:
    """The (y, x) and area in pixels and the channel means of every row; NaN for those on no chosen image."""

    placements: Sequence[Placement]
    channels: Sequence[str]
    centres: np.ndarray
    areas: np.ndarray
    means: np.ndarray

    @property
    def usable(self) -> np.ndarray:
        """Mask the rows that can be embedded."""
        return np.isfinite(self.means).all(axis=1)

    def scale(self, rows: np.ndarray) -> dict[str, Any]:
        """Give these cells' median diameter in pixels and, if known, µm."""
        microns = np.full(len(self.areas), np.nan)
        for own in self.placements:
            microns[own.rows] = own.image.pixel_size or np.nan
        pixels = 2 * np.sqrt(self.areas[rows] / np.pi)
        known = np.isfinite(microns[rows]).all()
        return {"px": float(np.median(pixels)), "µm": float(np.median(pixels * microns[rows])) if known else None}

    def cohort(self, scale: dict[str, Any], batches: np.ndarray | None) -> Cohort:
        """Give the usable cells, to be seen as those of this `scale` were."""
        usable = self.usable
        ratio = self.scale(np.flatnonzero(usable))["px"] / scale["px"]
        unscaled = scale["px"] * (1 if 1 / _SAME_SCALE < ratio < _SAME_SCALE else ratio)
        slides = []
        for own in self.placements:
            size = own.image.pixel_size
            diameter = scale["µm"] / size if size and scale["µm"] else unscaled
            if not 1 <= diameter <= 1000:
                raise ValueError(
                    f"Cells would be {diameter:.3g} pixels wide in {own.image.key!r}. Is its pixel size right?"
                )
            if len(rows := own.rows[usable[own.rows]]):
                slides.append(Slide(own.image.select(self.channels), rows, diameter))
        return Cohort(slides, self.centres, self.areas, self.means, batches)


def locate(
    sdata: SpatialData,
    table: AnnData,
    placements: Sequence[Placement],
    channels: Sequence[str] | None,
    *,
    needs_means: bool,
) -> Located:
    """Find the cells. By default the channels are the table's markers, less any that are NaN in every cell."""
    unit = common_unit({own.image.key: own.image.pixel_size for own in placements})
    names = list(channels or (table.var_names if is_ours(table) else placements[0].image.channels))
    for own in placements:
        own.image.channel_rows(names)
    centres, areas, means = (np.full((table.n_obs, *width), np.nan) for width in ((2,), (), (len(names),)))
    is_in_table = is_ours(table) and set(names) <= set(table.var_names)
    fields = [open_field(sdata, own.image, names, own.region) for own in placements if needs_means or not is_in_table]
    if is_in_table and (not needs_means or is_as_measured(table, fields, [own.rows for own in placements])):
        rows = np.concatenate([own.rows for own in placements])
        centres[rows], means[rows] = (
            pixel_positions(table)[rows],
            marker_means(table)[rows][:, table.var_names.get_indexer(names)],
        )
        # Rounding undoes the trip through µm², so that a mask's areas are the same whether measured again or not.
        areas[rows] = pixel_areas(sdata, table)[rows].round(6)
    else:
        # Users scale X in place, and another tool's table may hold transcripts, so the pixels are measured afresh.
        points = [own.rows for own, field in zip(placements, fields, strict=True) if field.is_points]
        disc = None
        if points:
            disc = (
                2 * np.sqrt(table.obs["area"].iloc[points[0][0]] / np.pi)
                if is_ours(table)
                else estimate_diameter(fields, unit)
            )
        ids = instance_ids(table)
        for own, (cells, own_means) in zip(placements, measure(fields, disc), strict=True):
            found = cells.ids.get_indexer(pd.Index(ids[own.rows]))
            rows, found = own.rows[found >= 0], found[found >= 0]
            centres[rows], areas[rows], means[rows] = cells.centres[found], cells.areas[found], own_means[found]
            if is_ours(table) and (
                len(rows) < len(own.rows) or not np.allclose(centres[rows], pixel_positions(table)[rows])
            ):
                raise ValueError(
                    f"The cells of {own.region!r} have changed since the table was made. Run `ss.im.quantify`."
                )
    measured = np.isfinite(means).any(axis=0)
    if channels is None and measured.any() and not measured.all():
        warn(f"The markers {listing(np.array(names)[~measured])} are NaN in every cell, and were left out.")
        names, means = [names[index] for index in np.flatnonzero(measured)], means[:, measured]
    located = Located(placements, names, centres, areas, means.astype(np.float32))
    chosen = sum(len(own.rows) for own in placements)
    if not located.usable.any():
        gaps = listing(np.array(names)[np.isnan(means[np.isfinite(areas)]).any(axis=0)])
        raise ValueError(f"Every cell has NaN for one of the markers {gaps}. Train `embed` on `channels` without them.")
    if left_out := chosen - int(located.usable.sum()):
        warn(
            f"{left_out:,} of {chosen:,} cells have NaN for a marker, or are missing from their mask. Their embedding "
            "is NaN and their phenotype will be 'Unassigned'; to include them, leave the marker out with `channels`."
        )
    return located
