"""The section on composition, neighbours and distances."""

import json
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from spatialdata import SpatialData

from sandi_sc import pl, tl
from sandi_sc._elements.steps import get_step
from sandi_sc._messages import listing
from sandi_sc._report.blocks import Section
from sandi_sc.tl._compare_distances import asked_comparisons, comparison_frame, open_comparison
from sandi_sc.tl._composition import count_types
from sandi_sc.tl._nearest_distance import measured_distances
from sandi_sc.tl._neighborhood_enrichment import STEP, enrichment_frame
from sandi_sc.tl._population import Population, open_population

# With three specimens, every interval runs from -1 to 1.
FEWEST_TO_CORRELATE = 4


def describe_space(section: Section, population: Population | None, table_key: str | None) -> None:
    """Show composition and enrichment, and the distances that were asked for, all computed from today's types."""
    if population is None:
        return
    table, key, library_key = population.table, population.cluster_key, population.library_key
    bars = partial(pl.composition, table, cluster_key=key)
    section.draw("Composition of each image.", partial(bars, library_key))
    if "compartment" in table.obs and key != "compartment":
        section.draw("Composition of each compartment.", partial(bars, "compartment"))
    with section.attempting("The table of composition"):
        frame = count_types(population, [library_key], population.known_unit(None) == "µm")
        section.tabulate("Composition. Any density is in cells a mm² of tissue.", frame)
    if len(population.type_names) > 1:
        if has_correlations(population):
            with section.attempting("The correlations"):
                frame = tl.correlate_composition(table, cluster_key=key)
                caption = "Correlations of percentages. These add up to 100, which itself makes common types opposed."
                section.draw(caption, partial(pl.correlation, frame))
        with section.attempting("The neighbourhood enrichment"):
            frame = enrichment_frame(population, **enrichment_options(population))
            caption = "Red pairs are neighbours more often than if types were shuffled within each image."
            section.draw(caption, partial(pl.enrichment, frame))
    for name, options in measured_distances(table).items():
        boxes = {option: options[option] for option in ("to", "unit", "cluster_key", "library_key")}
        plot = partial(pl.distances, population.data, **boxes, table_key=table_key)
        section.draw(f"{name}: medians, quartiles, and whiskers at 5% and 95%.", plot)
    for question in asked_comparisons(table).values():
        with section.attempting(f"The comparison of distances to {listing(question['to'])}"):
            _describe_comparison(section, population.data, {**question, "table_key": table_key})


def has_correlations(population: Population) -> bool:
    """Tell whether there are enough specimens to correlate types over."""
    return len(population.specimens(population.usual_specimen_key()[0])[1].categories) >= FEWEST_TO_CORRELATE


def enrichment_options(population: Population) -> dict[str, Any]:
    """Give the graph that the user last chose, if any."""
    record = get_step(population.table, STEP)
    return {} if record is None else json.loads(record["parameters"]["graph"])


def _describe_comparison(section: Section, sdata: SpatialData, question: dict[str, Any]) -> None:
    cells = {name: question[name] for name in ("cluster_key", "library_key", "table_key")}
    asked = {name: question[name] for name in ("groups", "to", "max_distance", "specimen_key", "unit")}
    comparison = open_comparison(open_population(sdata, **cells), **asked)
    frame = comparison_frame(comparison, question["n_permutations"], question["rng"])
    (first, second), pooled, unit = comparison.groups, frame.iloc[0], comparison.unit
    interval = f"95% interval {pooled['ci_low']:.1f} to {pooled['ci_high']:.1f}; " * bool(np.isfinite(pooled["ci_low"]))
    test = f"p = {pooled['p_value']:.2g}, {pooled['test']}" if np.isfinite(pooled["p_value"]) else "no test is possible"
    section.say(
        f"By the types in “{question['cluster_key']}”, the nearest {comparison.to} is an estimated mean of "
        f"{pooled['mean_first']:.1f} {unit} from {first} and "
        f"{pooled['mean_second']:.1f} {unit} from {second}: a difference of {pooled['difference']:.1f} {unit} "
        f"({interval}{test})." + " With one specimen, this says nothing of others." * (len(frame) == 2)
    )
    section.say(
        f"These are not plain means of the distances seen. They stop at {comparison.horizon:.4g} {unit}"
        + f", and each {comparison.specimen_key} counts equally however many cells it has" * (len(frame) > 2)
        + f". A cell nearer to the edge than to any {comparison.to} is censored: it may have one just outside, so it "
        "is taken to be like the cells that see farther (Kaplan-Meier). That goes for "
        f"{pooled['censored_first']:.0%} of {first} and {pooled['censored_second']:.0%} of {second}; the more, the "
        "rougher the estimate."
    )
    caption = "The estimated distances. Dashed lines are the means."
    section.draw(caption, partial(pl.distances, sdata, **cells, **asked))
    tests = {"difference": f"Difference ({unit})", "ci_low": "95% from", "ci_high": "95% to", "p_value": "p"}
    section.tabulate(f"{first} less {second}.", _headed(frame, tests | {"test": "Test"}))
    measures = {"n": "Cells", "mean": f"Mean ({unit})", "within": "Share in range", "censored": "Share censored"}
    for place, name in zip(("first", "second"), comparison.groups, strict=True):
        own = _headed(frame, {f"{key}_{place}": heading for key, heading in measures.items()})
        section.tabulate(f"{name}. The mean and the share in range allow for targets beyond the edge.", own)
    section.problems += comparison.doubts()


def _headed(frame: pd.DataFrame, headings: dict[str, str]) -> pd.DataFrame:
    return frame[list(headings)].rename(columns=headings).reset_index(allow_duplicates=True)
