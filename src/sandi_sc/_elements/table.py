"""Finding a step's table, and choosing cells in it."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.notes import KEY
from sandi_sc._messages import listing

# Each cell's (x, y) on its image's grid. Unlike obsm["spatial"], no other library writes to it.
PIXEL_POSITIONS = "spatial_px"
UNASSIGNED = "Unassigned"
# The phenotype of false detections, in any letter case.
BACKGROUND = "background"

REFERENCE_COLUMNS = ("reference_label", "reference_source", "is_reference")
# The columns of obs that `quantify` fills, and all that our steps write, which an imported column may not take.
MEASURED_COLUMNS = ("specimen", "image", "region", "instance_id", "area", "complete", *REFERENCE_COLUMNS)
OWN_COLUMNS = (
    *MEASURED_COLUMNS,
    "phenotype",
    "uncertainty",
    "novelty",
    "doubtful",
    "sharpness",
    "gate",
    "cluster",
    "excluded",
)

Cells: TypeAlias = Iterable[str] | np.ndarray | pd.Series


def get_table(data: SpatialData | AnnData, table_key: str | None = None) -> AnnData:
    """Give the table named, or else ours, or else the only one, ready to be written to."""
    if isinstance(data, AnnData):
        table = data
    elif not isinstance(data, SpatialData):
        raise TypeError(f"Expected a SpatialData or AnnData object, not {type(data).__name__}.")
    elif table_key is None and (KEY in data.tables or len(data.tables) == 1):
        table = data.tables[KEY if KEY in data.tables else next(iter(data.tables))]
    elif table_key in data.tables:
        table = data.tables[table_key]
    elif not data.tables:
        raise ValueError("There is no table of cells yet. Run `ss.im.quantify` first.")
    else:
        raise KeyError(
            f"There is no table {table_key or KEY!r}. Run `ss.im.quantify`, or choose from {listing(data.tables)} with "
            "`table_key`."
        )
    if not table.n_obs:
        raise ValueError("The table has no cells.")
    if not table.obs_names.is_unique:
        doubled = table.obs_names[table.obs_names.duplicated()].unique()
        raise ValueError(f"The table has several cells named {listing(doubled)}. Run its `obs_names_make_unique()`.")
    if table.is_view:
        # A filtered table is a view. Writing to it would do this too, with a warning, but not for nested `uns`.
        table._init_as_actual(table.copy())
    return table


def is_ours(table: AnnData) -> bool:
    """Tell whether `quantify` made this table."""
    return "quantify" in table.uns.get(KEY, {})


def rows_of(table: AnnData, names: Iterable[str], option: str) -> np.ndarray:
    """Give the row of each obs name."""
    wanted = pd.Index([str(name) for name in names], dtype=object)
    rows = table.obs_names.get_indexer(wanted)
    if (rows < 0).any():
        raise KeyError(
            f"`{option}` names cells that are not in the table: {listing(wanted[rows < 0])}. Its cells have names "
            f"such as {listing(table.obs_names[:2])}."
        )
    return rows


def cell_mask(table: AnnData, cells: Cells | None, option: str) -> np.ndarray:
    """Turn a boolean mask over the table, or obs names, into a mask; `None` is every cell."""
    if cells is None:
        return np.ones(table.n_obs, bool)
    values = cells if isinstance(cells, pd.Series) else pd.Series([cells] if isinstance(cells, str) else list(cells))
    mask = np.zeros(table.n_obs, bool)
    if pd.api.types.infer_dtype(values) != "boolean":
        mask[rows_of(table, values, option)] = True
    elif len(values) != table.n_obs:
        raise ValueError(f"`{option}` is a mask of {len(values):,} values, but the table has {table.n_obs:,} cells.")
    else:
        by_name = not pd.api.types.is_integer_dtype(values.index)
        rows = rows_of(table, values.index, option) if by_name else np.arange(table.n_obs)
        mask[rows] = values.to_numpy(dtype=bool, na_value=False)
    if not mask.any():
        raise ValueError(f"`{option}` selects no cell.")
    return mask


def included_cells(table: AnnData) -> np.ndarray:
    """Mask the cells that lie in no excluded area."""
    return ~table.obs["excluded"].to_numpy(bool) if "excluded" in table.obs else np.ones(table.n_obs, bool)


def counted_cells(table: AnnData, cluster_key: str = "phenotype") -> np.ndarray:
    """Mask the cells that belong in training and statistics: neither in an excluded area nor false detections.

    One whose phenotype is background is no cell, whichever column names the types.
    """
    counted = included_cells(table)
    for key in {cluster_key, "phenotype"} & set(table.obs):
        names = table.obs[key]
        counted &= ~names.isin([name for name in names.unique() if str(name).lower() == BACKGROUND]).to_numpy()
    return counted


def obs_column(table: AnnData, key: str, option: str) -> pd.Series:
    """Give the column of obs that an option names."""
    if key not in table.obs:
        raise KeyError(f"`{option}` is {key!r}, which is not in obs; its columns are {listing(table.obs, 30)}.")
    return table.obs[key]


def storable(column: pd.Series) -> pd.Series:
    """Give a column the dtype that zarr and h5ad can store, gaps included: text becomes categorical."""
    kind = pd.api.types.infer_dtype(column)
    if kind == "categorical":
        return column.cat.remove_unused_categories()
    if kind == "boolean":
        return column.astype("boolean" if column.hasnans else bool)
    if kind in ("integer", "floating", "mixed-integer-float"):
        return column.astype(np.int64 if kind == "integer" and not column.hasnans else np.float64)
    text = column.astype(object).map(str, na_action="ignore")
    return text.astype(pd.CategoricalDtype(pd.Index(sorted(text.dropna().unique()), dtype=object)))


def pixel_positions(table: AnnData) -> np.ndarray:
    """Give each cell's (y, x) on its image's grid."""
    return np.asarray(table.obsm[PIXEL_POSITIONS])[:, ::-1]
