"""Legal, unique keys made from what people type."""

import re
from collections import Counter
from collections.abc import Iterable

from anndata import AnnData
from spatialdata import SpatialData, sanitize_name

from sandi_sc._messages import listing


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
