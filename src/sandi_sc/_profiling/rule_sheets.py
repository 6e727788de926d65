"""Rules as people give them: a dict, lines of text or a sheet."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from sandi_sc._messages import listing
from sandi_sc._sheets import Sheet, read_sheet, text

Rules: TypeAlias = Mapping[str, str | Sequence[str]] | Sheet

_HEADINGS = {
    "phenotype": ("phenotypes", "cell_type", "cell_types", "type", "name", "population", "label", "gate"),
    "rule": ("rules", "markers", "marker", "definition"),
}
_SIGNS = {
    **dict.fromkeys(("+", "pos", "positive", "1", "+1"), "+"),
    **dict.fromkeys(("-", "\N{MINUS SIGN}", "\N{EN DASH}", "neg", "negative", "-1"), "-"),
}
_LINE = re.compile(r"([^:]+):(.*[+\-\N{MINUS SIGN}\N{EN DASH}⁺⁻])")


def read_rules(source: Rules) -> dict[str, str]:
    """Give the text of each type's rule."""
    if isinstance(source, Mapping):
        pairs = [(name, rule if isinstance(rule, str) else _joined(name, rule)) for name, rule in source.items()]
    elif isinstance(source, str) and _is_lines(source):
        pairs = _from_lines(source)
    elif not isinstance(source, pd.DataFrame) and _is_lines(_start(Path(source).expanduser())):
        pairs = _from_lines(Path(source).expanduser().read_text(encoding="utf-8-sig"))
    else:
        pairs = _from_sheet(read_sheet(source, _HEADINGS, ["phenotype"]))
    rules: dict[str, str] = {}
    for name, rule in pairs:
        if not (name := " ".join(str(name).split())):
            raise ValueError(f"The rule {rule!r} has no name.")
        if rules.setdefault(name, rule) != rule:
            raise ValueError(f"There are several rules for {name!r}. Join alternative markers as in 'CD68|CD163+'.")
    if not rules:
        raise ValueError("There are no rules. Give them as in {'Treg': 'CD3+ CD4+ FOXP3+'}.")
    return rules


def _joined(name: str, terms: object) -> str:
    if isinstance(terms, Mapping) or not isinstance(terms, Iterable):
        raise TypeError(f"The rule for {name!r} must be text such as 'CD3+ CD4-', not {terms!r}.")
    return " ".join(map(str, terms))


def _lines(content: str) -> list[str]:
    return [line for line in map(str.strip, content.splitlines()) if line and not line.startswith("#")]


def _is_lines(content: str) -> bool:
    return any(map(_LINE.fullmatch, _lines(content)[:1]))


def _start(path: Path) -> str:
    """Give the start of a file, to tell lines of rules from a sheet; `read_sheet` explains any that is neither."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            return file.read(4096)
    except (OSError, UnicodeDecodeError):
        return ""


def _from_lines(content: str) -> list[tuple[str, str]]:
    lines = _lines(content)
    if bad := [line for line in lines if ":" not in line]:
        raise ValueError(f"Each rule is a line such as 'Treg: CD3+ CD4+ FOXP3+', unlike {listing(bad, 3)}.")
    return [(name, rule.strip()) for name, _, rule in (line.rpartition(":") for line in lines)]


def _from_sheet(sheet: pd.DataFrame) -> list[tuple[str, str]]:
    """Read a column of rules, or else a column of signs for each marker."""
    if "rule" in sheet:
        return list(zip(text(sheet, "phenotype"), text(sheet, "rule"), strict=True))
    terms: list[list[str]] = [[] for _ in range(len(sheet))]
    # A column without any sign holds remarks.
    for marker in [
        name for name in sheet.columns.drop("phenotype") if text(sheet, name).str.lower().isin(_SIGNS).any()
    ]:
        for own, (row, cell) in zip(terms, text(sheet, marker).items(), strict=True):
            if cell and cell.lower() not in _SIGNS:
                raise ValueError(
                    f"{sheet.attrs['origin']}, row {row}: {marker!r} is {cell!r}. Without a column 'rule', each column "
                    "is a marker, and holds +, - or nothing."
                )
            own += [marker + _SIGNS[cell.lower()]] if cell else []
    return list(zip(text(sheet, "phenotype"), map(" ".join, terms), strict=True))
