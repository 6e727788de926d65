"""The steps that ran, as a paragraph to start a methods section from, and their parameters."""

import json
import numbers
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

import sandi_sc
from sandi_sc._elements.notes import KEY, get_notes, keys_with_role
from sandi_sc._elements.references import PERSON, get_references
from sandi_sc._elements.steps import steps
from sandi_sc._messages import counted
from sandi_sc._report.blocks import Section
from sandi_sc._report.space import enrichment_options, has_correlations
from sandi_sc.tl._compare_distances import asked_comparisons
from sandi_sc.tl._nearest_distance import measured_distances
from sandi_sc.tl._neighborhood_enrichment import USUAL_NEIGHBORS
from sandi_sc.tl._population import Population

_REGISTRATION = {
    "default": "by a sub-pixel shift and a rotation for each field",
    "paper": "by masked cross-correlation, with one shift for each cycle, as in CycloNET",
}
_ENCODERS = {
    "default": "by marker means, colour and texture features and a contrastive network",
    "paper": "by SANDI's self-supervised network",
}
_CLASSIFIERS = {"default": "logistic regression", "paper": "a linear support vector machine"}


def describe_methods(
    section: Section, sdata: SpatialData, table: AnnData | None, population: Population | None
) -> None:
    """Write the paragraph, and list every parameter."""
    records = {} if table is None else steps(table)
    sentences = [f"Images were analysed with sandi_sc {sandi_sc.__version__}.", *_on_images(sdata)]
    sentences += [] if table is None else _on_cells(table, {name: own["parameters"] for name, own in records.items()})
    sentences += [] if population is None else _on_space(population)
    section.say(" ".join(sentences))
    unit = None if table is None else table.uns.get(KEY, {}).get("unit")
    rows = [(*step.partition(".")[::2], _parameters(step, own, unit), own["version"]) for step, own in records.items()]
    if rows:
        frame = pd.DataFrame(sorted(rows), columns=["Step", "For", "Parameters", "Version"])
        section.tabulate("Parameters.", frame)


def _parameters(step: str, record: dict[str, Any], unit: str | None) -> str:
    values = {name: _decoded(value) for name, value in record["parameters"].items()}
    if step == "quantify":
        # It is 0 where no cell is a point.
        values["diameter"] = f"{values['diameter']:.3g} {unit}" if values["diameter"] else None
    return _readable(values.get("question", dict(sorted(values.items()))))


def _on_images(sdata: SpatialData) -> Iterator[str]:
    stacks = [notes for key in keys_with_role(sdata, "image") if "shifts" in (notes := get_notes(sdata, key))]
    for recipe in dict.fromkeys(notes["recipe"] for notes in stacks):
        yield f"Imaging cycles were aligned {_REGISTRATION[recipe]}."
    if any(row["quench"] in ("ok", "consensus", "flat") for notes in stacks for row in notes["shifts"]):
        yield "Each quench image was subtracted from the cycle that followed it."
    records = [get_notes(sdata, key).get("segmentation") for key in keys_with_role(sdata, "cells")]
    yield from dict.fromkeys(_segmentation(record) for record in records)
    if not records and keys_with_role(sdata, "points"):
        yield "Cells were supplied as points."


def _segmentation(record: dict[str, Any] | None) -> str:
    if not record:
        return "Cell masks were supplied."
    what = "Cells" if record["membrane"] else "Nuclei"
    stains = "the brightfield image" if record["brightfield"] else _and([*record["nucleus"], *record["membrane"]])
    model = "the package's U-Net" if record["model"] == "shipped" else "a custom model"
    kept = ", keeping those that carry a membrane marker" * record["positive_only"]
    return f"{what} were segmented{f' from {stains}' * bool(stains)} by {model}{kept}."


def _on_cells(table: AnnData, used: dict[str, dict[str, Any]]) -> Iterator[str]:
    if "quantify" in used:
        yield f"Mean intensities of {counted(table.n_vars, 'channel')} were measured in {counted(table.n_obs, 'cell')}."
    if "excluded" in table.obs and (excluded := int(table.obs["excluded"].sum())):
        yield f"Excluded areas held {counted(excluded, 'cell')}, left out of the statistics."
    if own := used.get("gate"):
        by_hand = _and(json.loads(own["thresholds"]))
        thresholds = "automatic thresholds" + f" except for {by_hand}" * bool(by_hand)
        yield f"Cells were gated by {counted(len(json.loads(own['rules'])), 'marker rule')}, with {thresholds}."
    if own := used.get("embed"):
        cells = own.get("training_cells")
        trained = f"trained without labels on {counted(cells, 'cell')}" if cells else "fitted earlier"
        batches = f", with intensities evened out by {own['batch_key']}" * (own["batch_key"] != "null")
        yield f"Cells were embedded {_ENCODERS[own['recipe']]}, {trained}{batches}."
    if own := used.get("classify"):
        sources = get_references(table)["source"].dropna()
        by_person = int((sources == PERSON).sum())
        kinds = {"named by the user": by_person, "chosen by gating": len(sources) - by_person}
        taught = _and(f"{counted(count, 'reference cell')} {kind}" for kind, count in kinds.items() if count)
        origin = f"from {taught}" if taught else "fitted earlier"
        yield f"Phenotypes were assigned by {_CLASSIFIERS[own['recipe']]}, {origin}."
    if own := used.get("cluster"):
        features = "z-scored markers" if own["use_rep"] == "X" else own["use_rep"]
        yield (
            f"Clusters of at least {own['min_cluster_size']} cells were found by HDBSCAN on a UMAP of {features} "
            f"({own['n_neighbors']} neighbours)."
        )
        if isinstance(most := own.get("max_cells"), numbers.Integral) and table.n_obs > most:
            yield f"The map was made from at most {most:,} random cells, and the others followed those most like them."


def _on_space(population: Population) -> Iterator[str]:
    if len(population.type_names) > 1:
        if has_correlations(population):
            yield "Percentages were correlated over specimens (Pearson, with Benjamini-Hochberg correction)."
        graph = enrichment_options(population)
        links = f"each cell's {graph.get('n_neighs') or USUAL_NEIGHBORS} nearest neighbours"
        links = f"cells within {graph['radius']:g} {graph['unit']}" if graph.get("radius") else links
        links = "a supplied graph" if graph.get("connectivity_key") else links
        yield f"Neighbourhood enrichment was scored on {links}, against all permutations of types within each image."
    if measured_distances(population.table):
        yield "Distances to the nearest cell of a type were measured between centres, within each image."
    if asked_comparisons(population.table):
        yield (
            "Distances of two types to a third were compared within images as restricted means, by Kaplan-Meier with "
            "censoring at the field's edge, and tested by a t test over specimens or, in one specimen, by permutation."
        )


def _decoded(value: object) -> Any:
    """Undo the JSON in which a record keeps lists, mappings and `None`."""
    if isinstance(value, str) and (value == "null" or value.startswith(("[", "{"))):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _readable(value: object, is_inner: bool = False) -> str:
    """Write a value as plain text, without what is unset."""
    if isinstance(value, dict):
        texts = {name: _readable(own, True) for name, own in value.items()}
        text = "; ".join(f"{name}: {own}" for name, own in texts.items() if own)
        return f"({text})" if text and is_inner else text
    if isinstance(value, list):
        return ", ".join(" or ".join(map(str, own)) if isinstance(own, list) else _readable(own, True) for own in value)
    return "" if value is None else f"{value:g}" if isinstance(value, float) else str(value)


def _and(names: Iterable[str]) -> str:
    *others, last = list(names) or [""]
    return f"{', '.join(others)} and {last}" if others else last
