"""Tables as CSV files for spreadsheets."""

import re

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.names import unique_names
from sandi_sc._elements.notes import KEY
from sandi_sc._elements.rows import marker_means
from sandi_sc._elements.table import get_table
from sandi_sc._files import PathLike, replacing


def write_csv(data: SpatialData | AnnData, path: PathLike, *, table_key: str | None = None) -> None:
    """Write a row for each cell: its name, `obs`, `x_um` and `y_um` (or `x` and `y`), the UMAP, and the marker means.

    Text that a spreadsheet would run as a formula, such as a file named `=1+1`, gets an apostrophe in front.
    """
    table = get_table(data, table_key)
    parts = [table.obs]
    unit = "_um" if table.uns.get(KEY, {}).get("unit") == "µm" else ""
    for key, names in {"spatial": (f"x{unit}", f"y{unit}"), "X_umap": ("umap_1", "umap_2")}.items():
        if key in table.obsm:
            parts.append(pd.DataFrame(np.asarray(table.obsm[key])[:, :2], table.obs_names, names))
    if table.X is not None:
        parts.append(pd.DataFrame(marker_means(table), table.obs_names, table.var_names))
    write_frame(pd.concat(parts, axis=1).rename_axis("cell").reset_index(allow_duplicates=True), path)


def write_frame(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a frame without its index, whole or not at all, in the UTF-8 that Excel recognises."""
    with replacing(path) as scratch:
        inert(frame).to_csv(scratch, index=False, encoding="utf-8-sig", lineterminator="\r\n")


def inert(frame: pd.DataFrame) -> pd.DataFrame:
    """Mark as text whatever a spreadsheet would take for a formula."""
    frame = frame.set_axis([_as_text(name) for name in unique_names(frame.columns)], axis=1)
    # A categorical column maps only its categories.
    texts = {name: own.map(_as_text) for name, own in frame.items() if not pd.api.types.is_numeric_dtype(own)}
    return pd.DataFrame({**dict(frame.items()), **texts})


def _as_text(value: object) -> object:
    return f"'{value}" if isinstance(value, str) and re.match(r"\s*[=+\-@]|[\t\r]", value) else value
