"""The sections on gates, phenotypes and clusters."""

import json
from functools import partial
from typing import Any

import pandas as pd
from anndata import AnnData

from sandi_sc import pl, tl
from sandi_sc._elements.references import PERSON, get_references
from sandi_sc._elements.steps import get_step
from sandi_sc._elements.table import UNASSIGNED
from sandi_sc._messages import counted, listing
from sandi_sc._report.blocks import Section
from sandi_sc._report.images import MOST_PICTURES
from sandi_sc.tl._composition import count_types
from sandi_sc.tl._fitted import EMBEDDING, PHENOTYPE
from sandi_sc.tl._population import Population

_GALLERY_CELLS = 240
# Shares of the cells, and a score, beyond which the reader is told.
_MANY_UNASSIGNED, _MANY_NOVEL, _MUCH_NOISE, _LOW_F1 = 0.2, 0.05, 0.3, 0.7
_NOVEL = 0.5


def describe_gates(section: Section, table: AnnData | None) -> None:
    """Show the rules and the thresholds."""
    if table is None or "gate" not in table.obs or (record := get_step(table, "gate")) is None:
        return
    rules, counts = json.loads(record["parameters"]["rules"]), table.obs["gate"].value_counts()
    frame = pd.DataFrame({"Type": list(rules), "Rule": list(rules.values())})
    section.tabulate("Rules.", frame.assign(Cells=[counts.get(name, 0) for name in rules]))
    section.draw("Mean intensities, with each specimen's threshold.", partial(pl.gates, table))
    if unmet := [name for name in rules if not counts.get(name, 0)]:
        section.problems.append(f"No cell meets the rules for {listing(unmet)}.")


def describe_phenotypes(section: Section, population: Population | None, table_key: str | None) -> None:
    """Show how many cells of each type there are, what they look like, where they lie, and how sure that is."""
    if population is None:
        return
    sdata, table, key = population.data, population.table, population.cluster_key
    options: dict[str, Any] = {"cluster_key": key, "table_key": table_key}
    is_classified = key == PHENOTYPE and get_step(table, "classify") is not None and "uncertainty" in table.obs
    left_out = f" {(~population.counted).sum():,} excluded or background cells are left out." * (
        not population.counted.all()
    )
    section.say(f"{counted(int(population.counted.sum()), 'cell')}, by the types in the column “{key}”.{left_out}")
    section.tabulate("Types.", _type_counts(population, is_classified))
    if (share := (population.types[population.counted] == UNASSIGNED).mean()) > _MANY_UNASSIGNED:
        section.problems.append(f"{share:.0%} of the cells have no type.")
    if is_classified:
        _describe_doubts(section, population)
    for image in list(population.images)[:MOST_PICTURES]:
        section.draw(f"Map of {image}.", partial(pl.phenotypes, sdata, image, **options))
    galleries = {"random": "Cells of each type, drawn at random: what the counts are made of."}
    if is_classified and get_references(table)["label"].notna().any():
        galleries["references"] = "References, which the classifier learnt from."
    if is_classified:
        galleries["uncertain"] = "The least certain cells of each type."
    n = max(1, min(5, _GALLERY_CELLS // len(population.type_names)))
    for kind, caption in galleries.items() if sdata.images else ():
        section.draw(caption, partial(pl.gallery, sdata, kind, n=n, **options))
    if table.X is not None and 0 < table.n_vars <= 200:
        section.draw("Markers of single cells.", partial(pl.cell_markers, table, key))
    if EMBEDDING in table.obsm:
        section.draw("The embedding, laid out by t-SNE.", partial(pl.embedding, table, cluster_key=key, max_cells=1500))
    if (record := get_step(table, "embed")) and len(record["history"]["training"]):
        section.draw("Training of the encoder.", partial(pl.training, table))


def describe_clusters(section: Section, table: AnnData | None, cluster_key: str | None) -> None:
    """Show the map of clusters and what is in them."""
    if table is None or "cluster" not in table.obs or (record := get_step(table, "cluster")) is None:
        return
    layout = next(field for field in record["writes"] if field.startswith("obsm/")).removeprefix("obsm/")
    section.draw("Clusters.", partial(pl.embedding, table, layout, cluster_key="cluster"))
    if cluster_key not in (None, "cluster"):
        section.draw("Types on the same map.", partial(pl.embedding, table, layout, cluster_key=cluster_key))
        section.draw("How each type spreads over the clusters.", partial(pl.cluster_phenotypes, table, cluster_key))
    if table.X is not None:
        section.draw("Markers of each cluster.", partial(pl.cluster_markers, table))
    if (share := (table.obs["cluster"] == "Noise").mean()) > _MUCH_NOISE:
        section.problems.append(f"{share:.0%} of the cells are in no cluster.")


def _type_counts(population: Population, is_classified: bool) -> pd.DataFrame:
    counts = count_types(population, [], with_areas=False)
    names = list(counts[population.cluster_key])
    frame = pd.DataFrame({"Type": names, "Cells": counts["count"], "%": counts["percent"]})
    if is_classified:
        obs = population.table.obs[population.counted]
        references = get_references(population.table)["label"].value_counts()
        frame["References"] = references.reindex(names, fill_value=0).to_numpy()
        uncertainty = obs["uncertainty"].groupby(obs[PHENOTYPE].to_numpy(str)).mean()
        frame["Mean uncertainty"] = uncertainty.reindex(names).to_numpy()
    return frame


def _describe_doubts(section: Section, population: Population) -> None:
    table = population.table
    if len(doubtful := table.obs_names[table.obs["doubtful"].to_numpy(bool)]):
        section.problems.append(
            f"{counted(len(doubtful), 'reference')} should be looked at again, being unlike the others of their type "
            f"or out of focus: {listing(doubtful, 5)}."
        )
    if (share := (table.obs["novelty"][population.counted] > _NOVEL).mean()) > _MANY_NOVEL:
        section.problems.append(
            f"{share:.0%} of the cells are unlike every reference, as debris or a missing type would be."
        )
    references = get_references(table)
    if references["label"][references["source"] == PERSON].duplicated().sum() < 2:
        return section.say("The accuracy is unknown: estimating it takes cells that a person has named.")
    with section.attempting("The estimate of accuracy"):
        scores = tl.evaluate(table)
        section.say(f"Weighted F1 is {scores.weighted_f1:.2f} and macro F1 {scores.macro_f1:.2f}. {scores.method}")
        section.draw("References, each called from the others.", partial(pl.confusion, scores))
        if scores.weighted_f1 < _LOW_F1:
            section.problems.append(f"Weighted F1 is estimated at only {scores.weighted_f1:.2f}. Label more cells.")
