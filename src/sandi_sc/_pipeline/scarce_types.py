"""Gated types with too few cells to be learnt."""

import json

import numpy as np
import pandas as pd
from anndata import AnnData

from sandi_sc._elements.references import get_references
from sandi_sc._elements.steps import get_step
from sandi_sc._elements.table import UNASSIGNED
from sandi_sc.tl._fitted import PHENOTYPE
from sandi_sc.tl._gate import _FEWEST_REFERENCES


def keep_scarce_types(table: AnnData) -> None:
    """After `classify`, give their gate's name back to the cells of types for which the gate could make no references.

    The classifier does not know those types, so it has called each cell something else. Nor can it say how sure the
    gate's name is, so the uncertainty is NaN.
    """
    if (gating := get_step(table, "gate")) is None or not gating["parameters"]["as_references"]:
        return
    gates, labels = table.obs["gate"].astype(object), get_references(table)["label"]
    confident = gates[table.obs["gate_confident"]].value_counts()
    names = [name for name in json.loads(gating["parameters"]["rules"]) if confident.get(name, 0) < _FEWEST_REFERENCES]
    taught = {label.casefold() for label in labels.dropna()}
    is_lost = gates.isin([name for name in names if name.casefold() not in taught]) & labels.isna()
    if is_lost.any():
        named = table.obs[PHENOTYPE].astype(object).mask(is_lost, gates)
        table.obs[PHENOTYPE] = pd.Categorical(named, sorted(set(named), key=lambda name: (name == UNASSIGNED, name)))
        table.obs.loc[is_lost, "uncertainty"] = np.nan
