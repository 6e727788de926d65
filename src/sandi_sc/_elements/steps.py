"""The record of what each step wrote to a table and read from it, so that nothing stale stays.

`uns["sandi"][step]` holds `parameters`, `version`, `writes`, `reads` and whatever the step has fitted. A field is
named by its place, as in `"obs/phenotype"`, `"obsm/X_sandi"` or `"X"`.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from anndata import AnnData

import sandi_sc
from sandi_sc._elements.names import legal_key
from sandi_sc._elements.notes import KEY
from sandi_sc._elements.table import PIXEL_POSITIONS, REFERENCE_COLUMNS, is_ours
from sandi_sc._messages import listing, warn

# What scanpy and squidpy keep in `uns` about a column of `obs`.
_SUMMARIES = (
    *("{}_colors", "dendrogram_{}", "{}_nhood_enrichment", "{}_co_occurrence", "{}_interactions"),
    *("{}_centrality_scores", "{}_ripley_F", "{}_ripley_G", "{}_ripley_L"),
)


def get_step(table: AnnData, step: str) -> dict[str, Any] | None:
    """Give a step's record, if it has run."""
    return table.uns.get(KEY, {}).get(step)


def set_entry(table: AnnData, name: str, value: Any) -> None:
    """Write an entry of `uns["sandi"]`; `None` removes it."""
    entries = {**table.uns.get(KEY, {}), name: value}
    table.uns[KEY] = {key: entry for key, entry in entries.items() if entry is not None}


def steps(table: AnnData) -> dict[str, dict[str, Any]]:
    """Give the records of all steps that have run."""
    entries = table.uns.get(KEY, {}).items()
    return {name: entry for name, entry in entries if isinstance(entry, dict) and "writes" in entry}


def written_fields(table: AnnData) -> set[str]:
    """Give every field that one of our steps wrote."""
    return {field for record in steps(table).values() for field in record["writes"]}


def check_writable(table: AnnData, fields: Iterable[str]) -> None:
    """Refuse, before the work starts, keys that cannot be stored or would overwrite what no step of ours wrote."""
    ours = written_fields(table)
    for field in fields:
        place, key = field.split("/", 1)
        if key != legal_key(key):
            raise ValueError(f"{key!r} cannot be stored as a key. Use letters, digits and `_-.`: {legal_key(key)!r}.")
        present = [name for name in getattr(table, place) if str(name).lower() == key.lower()]
        if key.lower() in REFERENCE_COLUMNS:
            raise ValueError(f"obs[{key!r}] is kept for the references. Choose another name with `key_added`.")
        # In our own table, arrays such as a UMAP are results whoever made them; columns may be the user's work.
        is_result = field in ours or (is_ours(table) and place != "obs" and key not in ("spatial", PIXEL_POSITIONS))
        if present and not (is_result and present == [key]):
            raise ValueError(
                f"The table already has {place}[{present[0]!r}], which this step did not write and will not replace. "
                "Rename it, or choose another name with `key_added`."
            )


def record_step(
    table: AnnData,
    step: str,
    parameters: Mapping[str, Any],
    fields: Mapping[str, Any],
    *,
    reads: Iterable[str] = (),
    fitted: Mapping[str, Any] | None = None,
) -> None:
    """Write a step's `fields`, replacing its earlier output and dropping what was computed from that.

    Parameters
    ----------
    parameters
        The options used. Any that is not a number or text is stored as JSON.
    fields
        Values by field, such as `{"obs/cluster": ...}`; the places are obs, var, obsm, obsp, layers and uns.
    reads
        The fields that the result depends on. When one of them is rewritten, this step's output is dropped.
    fitted
        Further arrays, text or frames to keep in the record, under legal keys.
    """
    check_writable(table, fields)
    discard_step(table, step)
    drop_dependents(table, fields, f"`{step}` ran")
    for field, values in fields.items():
        place, key = field.split("/", 1)
        getattr(table, place)[key] = values
    record = {
        "parameters": {name: _plain(value) for name, value in parameters.items()},
        "version": sandi_sc.__version__,
        "writes": list(fields),
        "reads": list(reads),
    }
    set_entry(table, step, {**record, **(fitted or {})})


def discard_step(table: AnnData, step: str) -> None:
    """Drop, unannounced, the output of a step that is about to be replaced; what was computed from it is told of."""
    if (record := get_step(table, step)) is not None:
        _erase(table, step)
        drop_dependents(table, record["writes"], f"`{step}` ran")


def drop_dependents(table: AnnData, changed: Iterable[str], cause: str) -> None:
    """Drop, and tell of, the output of every step that was computed from these fields, however indirectly."""
    stale, dropped = set(changed), []
    while found := [name for name, record in steps(table).items() if stale & {*record["reads"], *record["writes"]}]:
        for name in found:
            stale.update(steps(table)[name]["writes"])
            _erase(table, name)
        dropped += found
    if dropped:
        warn(f"The results of {listing(dropped)} were dropped, as they date from before {cause}. Run them again.")


def _erase(table: AnnData, step: str) -> None:
    for field in steps(table)[step]["writes"]:
        place, key = field.split("/", 1)
        if key in getattr(table, place):
            del getattr(table, place)[key]
        for summary in _SUMMARIES if place == "obs" else ():
            table.uns.pop(summary.format(key), None)
    set_entry(table, step, None)


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value if isinstance(value, str | int | float) else json.dumps(value, default=str)
