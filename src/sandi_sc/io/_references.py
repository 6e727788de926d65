"""Adding reference cells that were marked in another program."""

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.cells import get_labels
from sandi_sc._elements.images import get_image
from sandi_sc._elements.matching import PlacedCells, rematch_references
from sandi_sc._elements.names import one_spelling
from sandi_sc._elements.references import (
    PERSON,
    all_references,
    as_list,
    get_references,
    named_types,
    put_references,
    set_waiting,
)
from sandi_sc._elements.rows import own_table
from sandi_sc._elements.table import UNASSIGNED, pixel_positions
from sandi_sc._messages import counted, inform, listing, warn
from sandi_sc._sheets import find_column, text
from sandi_sc.io._positions import Positions, PositionSource, read_positions

_LABEL_HEADINGS = ("phenotype", "classification", "class", "cell_type", "type", "label")


def add_references(
    sdata: SpatialData, source: PositionSource, *, label_key: str | None = None, replace: bool = False
) -> None:
    """Make a reference of the cell under each named dot.

    Parameters
    ----------
    source
        Anything that `add_points` takes. Dots without a name are passed over. Names that differ only in letter case
        or spacing are one type.
    label_key
        The column with the phenotypes. By default the first of `phenotype`, `classification`, `class`, `cell_type`,
        `type` and `label`.
    replace
        First remove all references.

    Returns
    -------
    Writes the columns of `ss.tl.set_references`, now or at the first `quantify`. A dot on no cell, or on a cell with a
    dot of another name, is reported, and kept in `uns["sandi"]["references"]` for the next segmentation.
    """
    dots = pd.concat([_named_dots(own, label_key) for own in read_positions(sdata, source)], ignore_index=True)
    if dots.empty:
        raise ValueError("None of these cells has a phenotype. Is it in another column? Choose that with `label_key`.")
    earlier = as_list() if replace else all_references(sdata)
    places = ["image", "y", "x"]
    earlier = earlier[~pd.MultiIndex.from_frame(earlier[places]).isin(pd.MultiIndex.from_frame(dots[places]))]
    table, known = own_table(sdata), named_types(earlier)
    if table is not None and not replace:
        known += named_types(get_references(table).loc[lambda own: own["source"] != PERSON])
    dots = dots.assign(label=one_spelling(dots["label"], known)).drop_duplicates().reset_index(drop=True)
    if table is None:
        set_waiting(sdata, pd.concat([earlier, dots], ignore_index=True))
        inform(f"The quantify step will match {counted(len(dots), 'reference')} to the cells.")
        return
    measured = table.obs.groupby("image", observed=True).indices
    for key, own in dots.groupby("image"):
        if (rows := measured.get(key)) is None:
            dots.loc[own.index, "cell"] = ""
        else:
            dots.loc[own.index, "cell"] = rematch_references(own, _cells(sdata, table, rows), table.obs_names[rows])
    labels = dots[dots["cell"] != ""].groupby("cell")["label"].first()
    references = get_references(table)
    if replace:
        references.iloc[:] = None
    references.loc[labels.index, "label"], references.loc[labels.index, "source"] = labels, PERSON
    if len(lost := dots[dots["cell"] == ""]):
        where = (f"{dot.label} on {dot.image} at x = {int(dot.x)}, y = {int(dot.y)}" for dot in lost.itertuples())
        warn(
            f"{len(lost):,} of {len(dots):,} dots lie on no cell of the table, or share theirs with another name: "
            f"{listing(where, 5)}. They are kept for the next segmentation."
        )
    put_references(table, references, pd.concat([earlier[~earlier["cell"].isin(labels.index)], dots]))


def _named_dots(positions: Positions, label_key: str | None) -> pd.DataFrame:
    frame, wanted = positions.frame, _LABEL_HEADINGS if label_key is None else [label_key]
    if (column := find_column(frame, wanted)) is None:
        raise ValueError(
            f"{positions.origin} has no phenotypes under {listing(wanted)}; it has {listing(frame.columns, 20)}. "
            "Choose one with `label_key`."
        )
    labels = text(frame, column)
    # An id counts only where its cell lies at the dot; it settles a centre that falls on a neighbour.
    cells = (f"{positions.image.key}_" + text(frame, "cell_id")).to_numpy() if "cell_id" in frame else ""
    dots = {"cell": cells, "image": positions.image.key, **{axis: frame[axis].to_numpy() for axis in "yx"}}
    return as_list({**dots, "label": labels.to_numpy()})[~labels.str.lower().isin(["", UNASSIGNED.lower()]).to_numpy()]


def _cells(sdata: SpatialData, table: AnnData, rows: np.ndarray) -> PlacedCells:
    """Give the cells in the rows of one image."""
    obs = table.obs.iloc[rows]
    image, region = get_image(sdata, obs["image"].iloc[0]), obs["region"].iloc[0]
    labels = get_labels(sdata, region, image) if region in sdata.labels else None
    areas = obs["area"].to_numpy() / (image.pixel_size or 1) ** 2
    return PlacedCells(pd.Index(obs["instance_id"]), pixel_positions(table)[rows], areas, labels)
