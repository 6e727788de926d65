"""Naming every cell from the references."""

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.copies import drop_stale_copies
from sandi_sc._elements.references import REFERENCES
from sandi_sc._elements.steps import check_writable, record_step
from sandi_sc._elements.table import UNASSIGNED, get_table
from sandi_sc._messages import check_choice
from sandi_sc._phenotyping.model import RECIPES, Calls, Classifier, disagreeing
from sandi_sc.tl._fitted import (
    EMBEDDING,
    PHENOTYPE,
    Embedded,
    check_classes,
    get_embedded,
    out_of_focus,
    reference_labels,
    step_name,
    stored,
    teaching_cells,
)
from sandi_sc.tl._gate import scarce_types


def classify(
    data: SpatialData | AnnData,
    recipe: str = "default",
    *,
    max_uncertainty: float | None = None,
    max_novelty: float | None = None,
    use_rep: str | None = None,
    table_key: str | None = None,
    key_added: str = PHENOTYPE,
) -> None:
    """Give every cell the phenotype of the references that it resembles.

    Parameters
    ----------
    recipe
        `"default"` is a logistic regression that allows for each image's staining and for how common each type is.
        `"paper"` is a linear support vector machine.
    max_uncertainty, max_novelty
        Call a cell `Unassigned` if it is above this value, between 0 and 1.
    use_rep
        The features in `obsm`; by default `X_sandi`.
    key_added
        With another name than `phenotype`, the other fields are `<key_added>_uncertainty` and so on.

    Returns
    -------
    - `obs["phenotype"]`: a reference keeps its label; a cell with no embedding is `Unassigned`. Where the references
      come from `gate`, the cells of a type that was too scarce to give any keep the gate's name, with NaN uncertainty.
    - `obs["uncertainty"]`: the chance that the phenotype is wrong, given that the cell is of a type with references.
    - `obs["novelty"]`: from 0 to 1, how unlike every reference the cell is; above 0.5, a type may be missing.
    - `obs["doubtful"]`: references to look at again, as they disagree with the others or are out of focus.
    - `obsm["phenotype_proba"]`: a column for each of `uns["sandi"]["classify"]["classes"]`.
    """
    table = get_table(data, table_key)
    check_choice("recipe", recipe, RECIPES)
    limits = checked_limits(max_uncertainty, max_novelty)
    check_writable(table, field_names(key_added).values())
    embedded, labels = get_embedded(table, use_rep), reference_labels(table)
    teaching = embedded.among(teaching_cells(table, labels))
    problem, classes = teaching.problem(labels)
    check_classes(classes)
    model, calls = Classifier.fit(problem, recipe, classes)
    doubtful = out_of_focus(table) & pd.notna(labels)
    doubtful[teaching.rows[problem.rows]] |= disagreeing(problem, calls.seen)
    if teaching is not embedded:
        calls = model.predict(embedded.features, embedded.images)
    record_phenotypes(table, model, embedded, calls, limits, doubtful, use_rep or EMBEDDING, key_added)
    drop_stale_copies(data)


def checked_limits(max_uncertainty: float | None, max_novelty: float | None) -> dict[str, float]:
    """Give the limits that were set, by the field that they apply to."""
    limits = {"uncertainty": max_uncertainty, "novelty": max_novelty}
    for name, limit in limits.items():
        if limit is not None and not (isinstance(limit, numbers.Real) and 0 <= limit <= 1):
            raise ValueError(f"`max_{name}` is {limit!r}; it must be between 0 and 1.")
    return {name: float(limit) for name, limit in limits.items() if limit is not None}


def field_names(key: str) -> dict[str, str]:
    """Give the fields that phenotyping writes under this key."""
    prefix = "" if key == PHENOTYPE else f"{key}_"
    columns = {name: f"obs/{prefix}{name}" for name in ("uncertainty", "novelty", "doubtful")}
    return {"phenotype": f"obs/{key}", **columns, "proba": f"obsm/{key}_proba"}


def record_phenotypes(
    table: AnnData,
    model: Classifier,
    embedded: Embedded,
    calls: Calls,
    limits: Mapping[str, float],
    doubtful: np.ndarray,
    use_rep: str,
    key: str,
) -> None:
    """Write a classifier's calls to a table, whose references keep their labels."""
    labels = reference_labels(table)
    references = np.flatnonzero(pd.notna(labels))
    classes = pd.Index(sorted({*model.settings["classes"], *map(str, labels[references])}), dtype=object)
    chances = np.full((table.n_obs, len(classes)), np.nan, np.float32)
    chances[embedded.rows] = (
        calls.chances @ np.eye(len(classes), dtype=np.float32)[classes.get_indexer(model.settings["classes"])]
    )
    chances[references] = np.eye(len(classes))[classes.get_indexer(labels[references].astype(str))]
    values: dict[str, Any] = {
        "uncertainty": 1 - chances.max(axis=1),
        "novelty": np.full(table.n_obs, np.nan, np.float32),
    }
    values["novelty"][embedded.rows] = model.novelty(calls)
    values["novelty"][references] = 0
    is_unassigned = np.any(
        [np.isnan(values["uncertainty"]), *(values[name] > limit for name, limit in limits.items())], axis=0
    )
    categories = classes.append(pd.Index([UNASSIGNED] * bool(is_unassigned.any()), dtype=object))
    phenotypes = pd.Categorical.from_codes(np.where(is_unassigned, len(classes), chances.argmax(axis=1)), categories)
    if (is_scarce := pd.notna(gated := scarce_types(table, classes))).any():
        # The classifier does not know these types, so it can neither name their cells nor say how sure the gate is.
        phenotypes = phenotypes.set_categories(sorted({*classes, *gated[is_scarce]}) + [UNASSIGNED])
        phenotypes[is_scarce], values["uncertainty"][is_scarce] = gated[is_scarce], np.nan
    values |= {"phenotype": phenotypes.remove_unused_categories(), "doubtful": doubtful, "proba": chances}
    record_step(
        table,
        step_name("classify", key),
        {"recipe": model.settings["recipe"], "use_rep": use_rep}
        | {f"max_{name}": limit for name, limit in limits.items()},
        {field: values[name] for name, field in field_names(key).items()},
        reads=[f"obsm/{use_rep}", REFERENCES],
        fitted={**stored(model.settings, model.arrays), "classes": list(classes)},
    )
