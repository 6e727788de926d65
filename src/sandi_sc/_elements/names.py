"""Legal, unique keys made from what people type."""

import re
from collections.abc import Iterable

from spatialdata import SpatialData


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


def element_keys(sdata: SpatialData) -> list[str]:
    """List the keys of all elements, which share one namespace."""
    return [*sdata.images, *sdata.labels, *sdata.shapes, *sdata.points, *sdata.tables]
