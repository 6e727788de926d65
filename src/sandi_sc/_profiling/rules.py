"""Marker rules such as `CD3+ CD4+ FOXP3-`, and those that ship."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sandi_sc._messages import listing

# From standard immunology. A rule gives way to one that adds terms to it, and rivals are settled by the stronger
# signal, so few negative terms are needed.
IMMUNE_RULES = {
    "T cell": "CD3+",
    "CD4 T cell": "CD3+ CD4+",
    "Treg": "CD3+ CD4+ FOXP3+",
    "CD8 T cell": "CD3+ CD8+",
    "B cell": "CD20|CD19|CD79a|PAX5+",
    "Plasma cell": "CD138+ CD38+",
    "NK cell": "CD56|NKp46+ CD3-",
    "Macrophage": "CD68|CD163+",
    "Monocyte": "CD14+ CD68- CD163-",
    "Dendritic cell": "CD11c+ CD68- CD163- CD14-",
    "Neutrophil": "CD66b|CD15|MPO+",
    "Mast cell": "Tryptase+",
}
_SYNONYMS = {"cd3e": "cd3", "cd3d": "cd3", "cd8a": "cd8", "ncam": "cd56", "ncam1": "cd56", "cd335": "nkp46"}
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "⁺": "+", "⁻": "-"})
# A hyphen is a sign unless a name goes on after it, as in HLA-DR.
_TERM = re.compile(r"[\s,;&/]*(?:and\s+)?([^\s,;&+-][^+,;&]*?)\s*(\+|-(?=$|[\s,;&/]))")


class Term(NamedTuple):
    """Positive for at least one of some markers, given by column, or negative for them all."""

    columns: frozenset[int]
    is_positive: bool


Rule = frozenset[Term]


def parse_rules(rules: Mapping[str, str], markers: Sequence[str]) -> dict[str, Rule]:
    """Read the user's rules; every marker must be known, whatever its letter case and punctuation."""
    parsed: dict[str, Rule] = {}
    for name, rule in rules.items():
        terms = set()
        for spelling, is_positive in _terms(name, rule, markers):
            columns = [find_marker(option, markers) for option in spelling.split("|")]
            if None in columns:
                raise KeyError(
                    f"The rule for {name!r} has the unknown marker {spelling!r}; there are {listing(markers, 60)}."
                )
            terms.add(Term(frozenset(column for column in columns if column is not None), is_positive))
        if len({term.columns for term in terms}) < len(terms):
            raise ValueError(f"The rule for {name!r}, {rule!r}, wants a marker both positive and negative.")
        if twin := next((other for other, own in parsed.items() if own == terms), None):
            raise ValueError(f"{twin!r} and {name!r} have the same rule, so no cell could tell them apart.")
        parsed[name] = frozenset(terms)
    return parsed


def immune_rules(markers: Sequence[str]) -> dict[str, Rule]:
    """Give the shipped rules whose positive markers are in the panel, without the negative ones that are not."""
    parsed = {}
    for name, rule in IMMUNE_RULES.items():
        terms = [
            Term(
                frozenset(i for option in spelling.split("|") if (i := find_marker(option, markers)) is not None), sign
            )
            for spelling, sign in _terms(name, rule, markers)
        ]
        if all(term.columns for term in terms if term.is_positive):
            parsed[name] = frozenset(term for term in terms if term.columns)
    return parsed


def spell(rule: Rule, markers: Sequence[str]) -> str:
    """Write a rule out with the table's own names."""
    terms = sorted(rule, key=lambda term: (not term.is_positive, sorted(term.columns)))
    return " ".join("|".join(markers[i] for i in sorted(term.columns)) + "-+"[term.is_positive] for term in terms)


def find_marker(name: str, markers: Sequence[str]) -> int | None:
    """Find a marker's column: as typed, then without case and punctuation, then by a synonym such as CD3e for CD3."""
    for key in (str.strip, _plain, lambda text: _SYNONYMS.get(_plain(text), _plain(text))):
        if (wanted := key(name)) in (keys := [key(marker) for marker in markers]):
            return keys.index(wanted)
    return None


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).lower()


def _terms(name: str, rule: str, markers: Sequence[str]) -> list[tuple[str, bool]]:
    text, position, terms = rule.translate(_SIGNS).strip(" \t,;"), 0, []
    while found := _TERM.match(text, position):
        *negatives, last = _split_at_hyphens(found[1], markers)
        terms += [(spelling, False) for spelling in negatives] + [(last, found[2] == "+")]
        position = found.end()
    if not terms or position < len(text):
        raise ValueError(f"The rule for {name!r} is {rule!r}; each marker needs a + or -, as in 'CD3+ CD4+ FOXP3-'.")
    return terms


def _split_at_hyphens(spelling: str, markers: Sequence[str]) -> list[str]:
    """Take `CD4-CD8` apart, but leave `HLA-DR` whole."""
    if find_marker(spelling, markers) is None:
        for hyphen in reversed(list(re.finditer("-", spelling))):
            if find_marker(spelling[: hyphen.start()], markers) is not None:
                return [spelling[: hyphen.start()], *_split_at_hyphens(spelling[hyphen.end() :], markers)]
    return [spelling]
