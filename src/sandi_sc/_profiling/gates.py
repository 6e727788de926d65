"""Naming cells by rules on their markers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from sandi_sc._profiling.rules import Rule, Term
from sandi_sc._profiling.thresholds import Cut

NO_RULE = -1
# How far from each threshold a confident cell lies, where the typical cell on its side lies at 1.
_CLEAR_MARGIN = 0.4
_BLOCK = 2**14


class Gated(NamedTuple):
    """The index of each cell's rule, or `NO_RULE`, and whether that would hold with somewhat different thresholds."""

    choice: np.ndarray
    is_confident: np.ndarray


def gate_cells(
    values: np.ndarray, groups: np.ndarray, cuts: Mapping[int, Sequence[Cut]], rules: Sequence[Rule]
) -> Gated:
    """Apply the rules to `(cell, marker)` values, where `cuts` gives each column a cut for each group."""
    fields = {column: np.array(own).T for column, own in cuts.items()}
    blocks = []
    for start in range(0, len(values), _BLOCK):
        rows = slice(start, start + _BLOCK)
        margins = {i: Cut(*own[:, groups[rows]]).margins(values[rows, i]) for i, own in fields.items()}
        blocks.append(apply_rules(margins, rules))
    return Gated(*map(np.concatenate, zip(*blocks, strict=True)))


def apply_rules(margins: Mapping[int, np.ndarray], rules: Sequence[Rule]) -> Gated:
    """Give each cell the rule that it meets, from the `Cut.margins` of each column, which are NaN where unmeasured.

    A rule gives way to one that adds terms to it. Among rivals the strongest positive signal wins, since a neighbour's
    spill is weaker than a cell's own stain.
    """
    # Each rule's margin if every unmeasured marker went against it, and if every one went its way.
    worst, best = (
        np.array([np.min([_margin(term, margins, gap) for term in rule], axis=0) for rule in rules])
        for gap in (-np.inf, np.inf)
    )
    refines = np.array([[broad < narrow for narrow in rules] for broad in rules])
    is_met = (worst > 0) & ~(refines @ (best > 0))
    strength = np.array([_strength(rule, margins, worst.shape[1]) for rule in rules])
    choice = np.where(is_met.any(axis=0), np.where(is_met, strength, -np.inf).argmax(axis=0), NO_RULE)

    is_rival = ~((refines | np.eye(len(rules), dtype=bool))[:, choice] & (choice != NO_RULE))
    is_clear = (choice == NO_RULE) | (worst[choice, np.arange(len(choice))] > _CLEAR_MARGIN)
    return Gated(choice, is_clear & ~(is_rival & (best > -_CLEAR_MARGIN)).any(axis=0))


def _margin(term: Term, margins: Mapping[int, np.ndarray], gap: float) -> np.ndarray:
    sign = 1 if term.is_positive else -1
    # A value at the threshold is negative.
    highest = np.max([np.where(np.isnan(margins[i]), sign * gap, margins[i]) for i in term.columns], axis=0)
    return sign * np.where(highest == 0, -1, highest)


def _strength(rule: Rule, margins: Mapping[int, np.ndarray], count: int) -> np.ndarray:
    """Rank by the weakest positive term; their mean breaks the tie between rules that share it."""
    positives = [_margin(term, margins, 0) for term in rule if term.is_positive]
    return np.min(positives, axis=0) + 0.01 * np.mean(positives, axis=0) if positives else np.zeros(count)
