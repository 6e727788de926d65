"""One colour for each name, in every column and figure of a table.

`uns["sandi"]["colors"]` remembers the names that have had a colour, so filtering or classifying again changes none.
`uns["<key>_colors"]`, which scanpy and spatialdata-plot read, is kept in step, and outranks it when the user sets it.
Columns that describe whole images have only that list, so that they leave the best colours to the types of cells.
"""

import colorsys
from collections.abc import Iterable, Iterator
from itertools import chain, count

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.colors import to_hex

from sandi_sc._elements.notes import KEY
from sandi_sc._elements.steps import set_entry
from sandi_sc._elements.table import BACKGROUND, OWN_COLUMNS, UNASSIGNED

# The first seven are Okabe and Ito's, for colour-blind readers. All show on both white paper and a dark image.
PALETTE = (
    *("#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#f0e442"),
    *("#7b4fc9", "#8c564b", "#a6d854", "#e7298a", "#5fe0cf", "#b2182b", "#c5b0f5"),
    *("#6b7d1e", "#ffbc9b", "#1f6f78", "#d94fe8", "#c2a56b", "#4657f0"),
)
_GREYS = {UNASSIGNED.lower(): "#b0b0b0", BACKGROUND: "#5f5f5f", "noise": "#b0b0b0", "excluded": "#e6e6e6"}
# The rest is often the commonest type, and should not drown those that were asked for.
_GREYS |= dict.fromkeys(("other", "others"), "#cbc1a9")


def colors_of(table: AnnData, key: str, names: Iterable[str] = ()) -> dict[str, str]:
    """Give the colours of these names, or else of the categories of `obs[key]`, as hex codes."""
    column = table.obs.get(key)
    is_categorical = column is not None and isinstance(column.dtype, pd.CategoricalDtype)
    categories = [str(name) for name in column.cat.categories] if is_categorical else []
    is_shared = not _describes_images(table, key)
    stored = table.uns.get(KEY, {}).get("colors", {}) if is_shared else {}
    known = dict(zip(map(str, stored.get("names", ())), map(str, stored.get("values", ())), strict=True))
    chosen = [to_hex(color) for color in table.uns.get(f"{key}_colors", ())]
    # The list that was last written is no choice of the user's, though the categories may have been reordered since.
    if len(chosen) == len(categories) and chosen != list(stored.get("written", {}).get(key, ())):
        known |= dict(zip(categories, chosen, strict=True))
    wanted = [str(name) for name in names] or categories
    _extend(known, categories + wanted)
    written = dict(stored.get("written", {}))
    if categories:
        written[key] = np.array([known[name] for name in categories])
        table.uns[f"{key}_colors"] = written[key].copy()
    if is_shared:
        remembered = {"names": np.array(list(known), str), "values": np.array(list(known.values()), str)}
        set_entry(table, "colors", {**remembered, "written": written})
    return {name: known[name] for name in wanted}


def _describes_images(table: AnnData, key: str) -> bool:
    """Tell whether a column names images or groups of them, as `specimen` and the user's `patient` do."""
    if key in OWN_COLUMNS or key not in table.obs or "image" not in table.obs:
        return key in ("image", "region", "specimen")
    column = table.obs[key]
    return column.nunique() > 1 and column.groupby(table.obs["image"], observed=True).nunique().max() == 1


def _extend(known: dict[str, str], names: list[str]) -> None:
    for name in names:
        if name not in known:
            # Numbered clusters come by the dozen, and must not use up the best colours before the phenotypes come.
            taken = {color for other, color in known.items() if other.isdigit() == name.isdigit()}
            free = (color for color in chain(PALETTE, _further_colors()) if color not in taken)
            known[name] = _GREYS.get(name.lower()) or next(free)


def _further_colors() -> Iterator[str]:
    for index in count():
        yield to_hex(colorsys.hsv_to_rgb(index * 0.618034 % 1, (0.45, 0.9, 0.65)[index % 3], (0.9, 0.7)[index % 2]))
