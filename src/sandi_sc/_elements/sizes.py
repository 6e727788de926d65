"""Labels that are too large to be cells."""

import pandas as pd
from anndata import AnnData

from sandi_sc._elements.table import counted_cells
from sandi_sc._messages import listing

# In median cells of the image. Seven times as wide is beyond a large tumour cell among lymphocytes.
_GIANT = 50
_NAMED = 10


def giant_cells(table: AnnData) -> pd.Series:
    """Give the cells that are too large to be one, largest first, with their areas in median cells of their image.

    Those that are already excluded or named as background are left out.
    """
    ratios = table.obs["area"] / table.obs.groupby("image", observed=True)["area"].transform("median")
    return ratios[(ratios > _GIANT) & counted_cells(table, "reference_label")].sort_values(ascending=False)


def describe_giants(giants: pd.Series) -> str:
    """Name the result of `giant_cells`, and say what to do."""
    return (
        f"Some cells are over {_GIANT} times the area of their image's median cell (up to {giants.iloc[0]:,.0f} "
        f"times), so they are probably background or merged cells: {listing(giants.index, _NAMED)}. Erase them from "
        "the mask, or name them 'background' with `ss.tl.set_references`, which keeps them out of statistics."
    )
