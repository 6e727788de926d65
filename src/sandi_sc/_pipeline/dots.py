"""References that a run takes from files, and takes back when those change."""

import warnings
from pathlib import Path
from typing import cast

import pandas as pd
from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._elements.notes import get_shared, set_shared
from sandi_sc._elements.references import all_references, as_list, get_references, put_references, set_waiting
from sandi_sc._elements.rows import own_table
from sandi_sc._pipeline.options import Options

# In `attrs["sandi"]`: the references that came from files, which tells them from those given in the app or in code.
DOTS = "imported_references"
_IDENTITY = ["image", "y", "x", "label"]


def import_dots(sdata: SpatialData, options: Options) -> None:
    """Put the dots of `options.references` in place of those that an earlier run imported."""
    withdraw_dots(sdata)
    others = all_references(sdata)
    with warnings.catch_warnings():
        # The cells may yet change. Dots with no cell are told of at `quantify`, whether that runs or is reused.
        warnings.filterwarnings("ignore", ".* dots lie on no cell", ss.SandiWarning)
        ss.io.add_references(sdata, cast(Path, options.references), label_key=options.label_key)
    listed = all_references(sdata)
    set_shared(sdata, DOTS, listed.loc[~_is_among(listed, others), _IDENTITY].to_dict("list"))


def withdraw_dots(sdata: SpatialData) -> bool:
    """Remove the imported references that nobody has corrected since, and tell whether there was an import."""
    if (imported := get_shared(sdata, DOTS)) is None:
        return False
    listed = all_references(sdata)
    is_imported = _is_among(listed, as_list(imported))
    if (table := own_table(sdata)) is None:
        set_waiting(sdata, listed[~is_imported])
    else:
        references = get_references(table)
        references.loc[references.index.isin(set(listed["cell"]) - set(listed["cell"][~is_imported]))] = None
        put_references(table, references, listed[~is_imported])
    set_shared(sdata, DOTS, None)
    return True


def _is_among(listed: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    own, known = (pd.MultiIndex.from_frame(frame[_IDENTITY]) for frame in (listed, others))
    return pd.Series(own.isin(known), listed.index)
