"""Legal, unique keys made from what people type."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from difflib import get_close_matches

import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData, sanitize_name

from sandi_sc._messages import listing, warn


def legal_key(text: str, taken: Iterable[str] = ()) -> str:
    """Spell `text` as a key that SpatialData can store, and that differs from `taken` in more than letter case."""
    if not re.fullmatch(r"[\w.-]+", text):
        text = re.sub(r"[^\w.-]+", "_", text.replace("+", "_pos_")).strip("_")
    text = re.sub(r"^(\.+|__+)", "", text)
    return unique_name({"": "unnamed", "_index": "index"}.get(text, text), taken)


def unique_name(name: str, taken: Iterable[str]) -> str:
    """Add a number to `name` (`CD3_2`, `CD3_3`, ...) if it is taken, whatever the letter case."""
    used = {other.lower() for other in taken}
    candidate, number = name, 1
    while candidate.lower() in used:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def unique_names(names: Iterable[str]) -> list[str]:
    """Add numbers to the repeats among `names`."""
    given = [str(name) for name in names]
    result: list[str] = []
    for name in given:
        repeated = name.lower() in {earlier.lower() for earlier in result}
        result.append(unique_name(name, result + given) if repeated else name)
    return result


def one_spelling(names: pd.Series, known: Iterable[str] = ()) -> pd.Series:
    """Spell alike the names of types that differ only in letter case or spacing, and tell of it.

    The spelling is one of those `known`, or else the commonest.
    """
    typed = names.dropna().value_counts().sort_index().sort_values(ascending=False, kind="stable").index
    known = dict.fromkeys(known)
    chosen: dict[str, str] = {}
    for name in (*known, *typed):
        chosen.setdefault(_folded(name), name)
    changed = {name: usual for name in typed if name not in known and (usual := chosen[_folded(name)]) != name}
    if changed:
        warn(
            "Names that differ only in letter case or spacing are one type, so "
            f"{listing(changed)} became {listing(changed.values())}."
        )
    return names.map(lambda name: changed.get(name, name)).astype(object)


def alike_names(names: Iterable[str]) -> list[str]:
    """List the names that differ from another only in letter case or spacing."""
    folded = {name: _folded(name) for name in names}
    spellings = Counter(folded.values())
    return sorted((name for name in folded if spellings[folded[name]] > 1), key=folded.__getitem__)


def close_names(name: str, names: Sequence[str]) -> list[str]:
    """List what a name may have meant: those that hold it as a word, or else those that are spelt nearly so."""
    word = re.compile(rf"(?<![^\W_]){re.escape(name.strip())}(?![^\W_])", re.IGNORECASE)
    spelt = {_folded(own): own for own in names}
    holding = [own for own in names if name.strip() and word.search(own)]
    return holding or [spelt[own] for own in get_close_matches(_folded(name), spelt, cutoff=0.8)]


def _folded(name: str) -> str:
    return "".join(name.split()).casefold()


def check_storable_names(table: AnnData, table_key: str) -> None:
    """Refuse the columns and other keys of a table that a SpatialData store cannot hold."""
    for place in ("obs", "var", "obsm", "varm", "obsp", "varp", "layers", "uns"):
        names, where = (
            [name for name in getattr(table, place) if name is not None],
            f"`{place}` of the table {table_key!r}",
        )
        if illegal := [name for name in names if name != sanitize_name(name, place in ("obs", "var"))]:
            raise ValueError(
                f"{where} has {listing(illegal)}, which a store cannot hold: a name is text of letters, digits, '_', "
                f"'-' and '.'. Rename {illegal[0]!r} to {legal_key(str(illegal[0]), map(str, names))!r}, for example."
            )
        spellings = Counter(name.lower() for name in names)
        if alike := [name for name in names if spellings[name.lower()] > 1]:
            raise ValueError(f"{where} has {listing(alike)}, which a store cannot tell apart. Rename one.")


def element_keys(sdata: SpatialData) -> list[str]:
    """List the keys of all elements, which share one namespace."""
    return [*sdata.images, *sdata.labels, *sdata.shapes, *sdata.points, *sdata.tables]
