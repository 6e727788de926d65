"""The store of reference cells, which outlives any one segmentation.

For the cells in a table, `obs["reference_label"]` and `obs["reference_source"]` are the truth. People's references are
also listed with their positions in `uns["sandi"]["references"]`, which keeps those whose cell has been filtered out
or segmented away. While there is no table, that list waits in `attrs["sandi"]["references"]`.
"""

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.notes import KEY, get_shared, set_shared
from sandi_sc._elements.steps import drop_dependents, set_entry
from sandi_sc._elements.table import PIXEL_POSITIONS, REFERENCE_COLUMNS, is_ours, pixel_positions, storable

PERSON = "user"
# What a step names in `reads` if it learns from the references.
REFERENCES = "obs/reference_label"
_DTYPES = {"cell": object, "image": object, "y": float, "x": float, "label": object}


def get_references(table: AnnData) -> pd.DataFrame:
    """Give `label` and `source` for every row of the table; both are missing where a cell is no reference."""
    obs = table.obs.reindex(columns=list(REFERENCE_COLUMNS[:2])).astype(object)
    label = obs["reference_label"]
    source = obs["reference_source"].where(obs["reference_source"].notna(), PERSON).where(label.notna())
    return pd.DataFrame({"label": label, "source": source})


def named_types(references: pd.DataFrame) -> list[str]:
    """List the types in a frame or list of references, the commonest first."""
    return list(references["label"].value_counts().index)


def put_references(table: AnnData, references: pd.DataFrame, listed: pd.DataFrame | None = None) -> None:
    """Store a frame like that of `get_references`, and drop what was learnt from other references.

    `listed` replaces the list of people's references; an empty one forgets those that are not in the table.
    """
    clashes = [key for key in REFERENCE_COLUMNS if key in table.obs]
    if clashes and not is_ours(table) and "references" not in table.uns.get(KEY, {}):
        raise ValueError(f"The table already has obs[{clashes[0]!r}], which sandi_sc will not replace. Rename it.")
    changed = not np.array_equal(
        *(frame.to_numpy(object, na_value="") for frame in (get_references(table), references))
    )
    table.obs["is_reference"] = references["label"].notna()
    table.obs["reference_label"] = storable(references["label"])
    table.obs["reference_source"] = storable(references["source"].where(references["label"].notna()))
    set_entry(table, "references", _stored(list_references(table, listed)))
    if changed:
        drop_dependents(table, [REFERENCES], "the references changed")


def list_references(table: AnnData, listed: pd.DataFrame | None = None) -> pd.DataFrame:
    """List people's references: `cell` (empty if it has none), `image`, `y`, `x` and `label`."""
    listed = as_list(table.uns.get(KEY, {}).get("references") if listed is None else listed)
    references = get_references(table)
    rows = np.flatnonzero(references["source"] == PERSON)
    labels = references["label"].iloc[rows]
    # A reference stays where it was first given, so that it does not drift over many segmentations.
    kept = listed[~listed["cell"].isin(table.obs_names) | (listed["cell"].map(labels) == listed["label"])]
    rows = rows[~labels.index.isin(kept["cell"])]
    placed = is_ours(table) and PIXEL_POSITIONS in table.obsm
    y, x = pixel_positions(table)[rows].T if placed else (np.nan, np.nan)
    image = table.obs["image"].to_numpy()[rows] if placed else ""
    label = references["label"].to_numpy()[rows]
    new = as_list({"cell": table.obs_names[rows], "image": image, "y": y, "x": x, "label": label})
    return pd.concat([kept, new], ignore_index=True)


def all_references(sdata: SpatialData) -> pd.DataFrame:
    """List people's references, whether or not our table exists."""
    waiting = as_list(get_shared(sdata, "references"))
    return (
        pd.concat([waiting, list_references(sdata.tables[KEY])], ignore_index=True) if KEY in sdata.tables else waiting
    )


def set_waiting(sdata: SpatialData, listed: pd.DataFrame | None) -> None:
    """Keep the list while there is no table; `None` once there is one again."""
    set_shared(sdata, "references", None if listed is None else listed.to_dict("list"))


def as_list(columns: object = None) -> pd.DataFrame:
    """Make a list of references from its columns; with none, an empty one."""
    return pd.DataFrame(columns, columns=list(_DTYPES)).astype(_DTYPES).reset_index(drop=True)


def _stored(listed: pd.DataFrame) -> dict[str, np.ndarray]:
    return {name: listed[name].to_numpy(dtype=float if kind is float else str) for name, kind in _DTYPES.items()}
