"""Naming reference cells."""

from collections.abc import Mapping

import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.copies import drop_stale_copies
from sandi_sc._elements.names import one_spelling
from sandi_sc._elements.references import PERSON, as_list, get_references, list_references, named_types, put_references
from sandi_sc._elements.table import UNASSIGNED, get_table, rows_of
from sandi_sc._messages import listing


def set_references(
    data: SpatialData | AnnData,
    labels: Mapping[str, str | None] | pd.Series,
    *,
    replace: bool = False,
    table_key: str | None = None,
) -> None:
    """Add, correct or remove reference cells, from which `classify` learns.

    Parameters
    ----------
    labels
        The phenotype of each obs name; `None` removes a reference. Name false detections `"background"`.
        Names that differ only in letter case or spacing are one type, spelt as the other references have it.
    replace
        First remove all references.

    Returns
    -------
    Writes `obs["is_reference"]`, `obs["reference_label"]` and `obs["reference_source"]`. Phenotypes that were learnt
    from other references are dropped; run `classify` again.
    """
    table = get_table(data, table_key)
    if not isinstance(labels, Mapping | pd.Series):
        raise TypeError(f"`labels` must map obs names to phenotypes, as a dict or Series, not {type(labels).__name__}.")
    given = pd.Series(dict(labels) if isinstance(labels, Mapping) else labels, dtype=object)
    rows = rows_of(table, given.index, "labels")
    names = given.map(lambda name: str(name).strip(), na_action="ignore").astype(object)
    if (unusable := names.map(str).str.lower().isin(["", UNASSIGNED.lower()])).any():
        raise ValueError(
            f"The cells {listing(given.index[unusable])} have an empty name or {UNASSIGNED!r}, which is no phenotype. "
            "Use None to remove a reference."
        )
    references, listed = get_references(table), list_references(table)
    if replace:
        references.iloc[:], listed = None, as_list()
    references.iloc[rows] = None
    names = one_spelling(names, named_types(references) + named_types(listed[~listed["cell"].isin(table.obs_names)]))
    distinct = pd.DataFrame({"row": rows, "name": names.to_numpy()}).drop_duplicates()["row"]
    if distinct.duplicated().any():
        raise ValueError(
            f"`labels` gives several names to {listing(table.obs_names[distinct[distinct.duplicated()]])}."
        )
    references.iloc[rows, 0], references.iloc[rows, 1] = names.to_numpy(), PERSON
    put_references(table, references, as_list() if replace else None)
    drop_stale_copies(data)
