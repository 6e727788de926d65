"""Keeping what `transfer` copied to other tables from going stale.

Each copy's record notes its origin, with a digest of it. A step that changes a table's columns ends by checking these.
"""

from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.steps import drop_dependents, steps
from sandi_sc._elements.table import counted_cells


def origin_of(sdata: SpatialData, table_key: str, cluster_key: str, keys: list[str]) -> dict[str, Any]:
    """Describe, for a step's record, the counted cells of a table and these of their columns."""
    digest = _digest(sdata.tables[table_key], cluster_key, keys)
    return {"origin": {"table": table_key, "cluster_key": cluster_key, "keys": np.array(keys, str), "digest": digest}}


def drop_stale_copies(data: SpatialData | AnnData) -> None:
    """Drop, and tell of, the copies whose origin has changed. Those of a table that is not in the object stay."""
    tables = data.tables if isinstance(data, SpatialData) else {}
    for name, target in tables.items():
        stale = [
            field
            for record in steps(target).values()
            if (origin := record.get("origin")) is not None
            and origin["table"] in tables
            and origin["digest"] != _digest(tables[origin["table"]], origin["cluster_key"], list(origin["keys"]))
            for field in record["writes"]
        ]
        drop_dependents(target, stale, f"a change to the cells that they were copied from, into {name!r}")


def _digest(table: AnnData, cluster_key: str, keys: list[str]) -> str:
    if not set(keys) <= set(table.obs):
        return ""
    # Text hashes alike whether or not saving has made it categorical.
    cells = table.obs[keys].reset_index(drop=True).assign(**{"": counted_cells(table, cluster_key)})
    return f"{pd.util.hash_pandas_object(cells).to_numpy().sum():x}"
