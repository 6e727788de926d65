"""Which of two types lies nearer to a third."""

import json
import numbers
from collections.abc import Sequence, Set, Sized
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.names import legal_key
from sandi_sc._elements.steps import record_step, steps
from sandi_sc._messages import check_count, listing, warn
from sandi_sc._spatial.distances import clearances
from sandi_sc._spatial.inference import mean_against_zero
from sandi_sc._spatial.proximity import Sightings, censored_share, permutation_p, summarize, unseen_part
from sandi_sc.tl._nearest_distance import distances_to
from sandi_sc.tl._population import Population, Types, as_names, check_length, open_population, pooled_name

_STEP = "compare_distances."
# The farthest reach of signals between cells, in µm, as the SANDI paper takes it.
_USUAL_RANGE = 250.0
# The share of a mean distance that may be guessed before the user is told.
_MOST_UNSEEN = 0.1
_SUMMARY = ["mean_first", "mean_second", "within_first", "within_second", "censored_first", "censored_second"]


@dataclass(frozen=True, eq=False)
class Comparison:
    """The images that hold both groups and a target, by specimen, and the other images by what they lack."""

    groups: list[str]
    to: str
    unit: str
    horizon: float
    specimen_key: str
    specimens: dict[str, list[Sightings]]
    left_out: dict[str, list[str]]

    def summary(self) -> pd.DataFrame:
        """Give each specimen's means, shares in range and censored shares."""
        rows = [np.append(summarize(images), censored_share(images)) for images in self.specimens.values()]
        return pd.DataFrame(rows, list(self.specimens), _SUMMARY)

    def doubts(self) -> list[str]:
        """Say what the reader of the result must know: images left out, and fields too small for the range."""
        doubts = [
            f"The image {listing(images)} was left out, as it has no {lacking}."
            if len(images) == 1
            else f"The images {listing(images)} were left out, as they have no {lacking}."
            for lacking, images in self.left_out.items()
        ]
        unseen = np.mean([unseen_part(images) for images in self.specimens.values()], axis=0)
        means = self.summary().mean().to_numpy()[:2]
        if (unseen > _MOST_UNSEEN * means).any():
            sight = min(
                own.curves()[0][-1] for images in self.specimens.values() for own in images if own.unseen().any()
            )
            doubts.append(
                f"The range of {self.horizon:g} {self.unit} is too wide for these fields: in one, the distances to "
                f"{self.to!r} are known only up to {sight:.3g} {self.unit}. The rest count as out of range, which "
                "inflates the means and their difference. Lower `max_distance`."
            )
        return doubts


def compare_distances(
    data: SpatialData | AnnData,
    groups: Sequence[Types],
    to: Types,
    *,
    max_distance: float | None = None,
    cluster_key: str = "phenotype",
    specimen_key: str | None = None,
    n_permutations: int = 999,
    rng: int | np.random.Generator | None = 0,
    unit: str | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
) -> pd.DataFrame:
    """Test whether the cells of one type lie nearer to a target type than those of another.

    The groups are compared within each image. A cell that is nearer to the field's edge or to an excluded area than
    to a target is censored there (Kaplan-Meier), and one with no target in range counts as lying at `max_distance`.

    Parameters
    ----------
    groups
        Two types, or two lists of types.
    to
        The target type, or several.
    max_distance
        The range; by default 250 µm (in pixels, the largest distance found), or half a field's width if that is less.
        It warns if the fields are too small for the range.
    specimen_key
        The column that tells independent samples apart; by default `patient`, or else `specimen`, or else the image.
    n_permutations
        The number of shuffles behind each specimen's own p-value.
    unit, library_key
        As for `nearest_distance`.

    Returns
    -------
    The row `pooled`, then a row for each specimen:

    - `difference`: `mean_first - mean_second`, the mean distances; below 0, the first group is the nearer.
    - `within_first`, `within_second`: the estimated share with a target in range, inside the field or beyond it.
    - `censored_first`, `censored_second`: the share whose distance the edge hides; `n_first`, `n_second`: cells.
    - `p_value`, by the `test` named. `pooled` averages the specimens equally, and has Student's t test and the 95%
      interval `ci_low`, `ci_high` over them. A single specimen has a permutation test, which says nothing of others.

    The question is noted in `uns["sandi"]`, so that `ss.report` shows it.
    """
    check_count("n_permutations", n_permutations)
    population = open_population(data, cluster_key, library_key, table_key)
    comparison = open_comparison(population, groups, to, max_distance, specimen_key, unit)
    seed = int(rng if isinstance(rng, numbers.Integral) else np.random.default_rng(rng).integers(2**31))
    frame = comparison_frame(comparison, n_permutations, seed)
    for doubt in comparison.doubts():
        warn(doubt)
    question = {
        "groups": [as_names(group) for group in groups],
        "to": as_names(to),
        "max_distance": None if max_distance is None else float(max_distance),
        "cluster_key": cluster_key,
        "specimen_key": specimen_key,
        "n_permutations": int(n_permutations),
        "rng": seed,
        "unit": comparison.unit,
        "library_key": library_key,
    }
    taken = [
        name for name, earlier in asked_comparisons(population.table).items() if _subject(earlier) != _subject(question)
    ]
    name = legal_key(f"{_STEP}{'_and_'.join(comparison.groups)}_to_{comparison.to}", taken)
    record_step(population.table, name, {"question": question}, {})
    return frame


def asked_comparisons(table: AnnData) -> dict[str, dict[str, Any]]:
    """Give the arguments of the comparisons that were made on this table."""
    records = steps(table).items()
    return {name: json.loads(record["parameters"]["question"]) for name, record in records if name.startswith(_STEP)}


def open_comparison(
    population: Population,
    groups: Sequence[Types],
    to: Types,
    max_distance: float | None,
    specimen_key: str | None,
    unit: str | None,
) -> Comparison:
    """Measure how far the cells of two groups are from a target, and how far they can see."""
    check_length("max_distance", max_distance)
    if isinstance(groups, str | Set) or not isinstance(groups, Sized) or len(groups) != 2:
        raise ValueError(f"`groups` is {groups!r}; it must be two types, or two lists of types, in order.")
    first, second = (population.of_types(group, "groups") for group in groups)
    if shared := set(as_names(groups[0])) & set(as_names(groups[1])):
        raise ValueError(f"Both `groups` hold {listing(sorted(shared))}.")
    unit = population.unit(unit)
    specimen_key, specimens = population.specimens(specimen_key)
    positions, excluded = population.positions(unit), population.excluded
    distances = distances_to(population, positions, population.of_types(to, "to"))
    group = np.select([first, second], [0, 1], -1)
    views = {image: clearances(positions[rows], excluded[rows]) for image, rows in population.images.items()}
    usual = _USUAL_RANGE if unit == "µm" else distances[np.isfinite(distances)].max(initial=0)
    # Beyond the middle of a field no cell can see, and what is not seen would all count as lying at the horizon.
    horizon = float(max_distance or min(usual, np.median([view.max(initial=0) for view in views.values()]) or usual))

    by_specimen: dict[str, list[Sightings]] = {name: [] for name in specimens.categories}
    names = [" or ".join(as_names(own)) for own in (*groups, to)]
    left_out: dict[str, list[str]] = {}
    for image, rows in population.images.items():
        sighted = {}
        # The cores of a tissue microarray are specimens within one image.
        for code, part in pd.Series(rows).groupby(specimens.codes[rows]).indices.items():
            part = part[population.counted[rows[part]]]
            own = rows[part]
            if first[own].any() and second[own].any() and np.isfinite(distances[own]).any():
                sighted[code] = Sightings.of(distances[own], views[image][part], group[own], horizon)
        for code, sightings in sighted.items():
            by_specimen[specimens.categories[code]].append(sightings)
        if not sighted:
            present = (first[rows].any(), second[rows].any(), np.isfinite(distances[rows]).any())
            lacking = " and no ".join(repr(name) for name, is_in in zip(names, present, strict=True) if not is_in)
            left_out.setdefault(lacking or f"{specimen_key} with each of {listing(names)}", []).append(image)
    if not any(by_specimen.values()):
        raise ValueError(f"No image holds cells of each of {listing(names)}, so there is nothing to compare.")
    usable = {name: images for name, images in by_specimen.items() if images}
    return Comparison(names[:2], names[2], unit, horizon, specimen_key, usable, left_out)


def comparison_frame(comparison: Comparison, n_permutations: int, seed: int) -> pd.DataFrame:
    """Test each specimen, and all together."""
    specimens, frame = comparison.specimens, comparison.summary()
    frame.insert(0, "difference", frame["mean_first"] - frame["mean_second"])
    pooled = frame.mean().to_dict()
    frame[["n_first", "n_second"]] = [sum(image.sizes for image in images) for images in specimens.values()]
    # Each starts from the seed, so that its p-value does not depend on the names or number of the others.
    frame["p_value"] = [permutation_p(own, n_permutations, np.random.default_rng(seed)) for own in specimens.values()]
    frame["test"] = "permutation within images"
    frame["ci_low"] = frame["ci_high"] = np.nan
    pooled = {**frame.iloc[0], **pooled, **frame[["n_first", "n_second"]].sum()}
    if len(frame) > 1:
        pooled["ci_low"], pooled["ci_high"], pooled["p_value"] = mean_against_zero(frame["difference"].to_numpy())
        pooled["test"] = f"t test by {comparison.specimen_key}, n = {len(frame)}"
    frame = pd.concat([pd.DataFrame([pooled], [pooled_name(specimens)]), frame]).rename_axis(comparison.specimen_key)
    columns = ["difference", "ci_low", "ci_high", "p_value", *_SUMMARY, "n_first", "n_second", "test"]
    first, second = comparison.groups
    return frame[columns].assign(
        first=first, second=second, to=comparison.to, max_distance=comparison.horizon, unit=comparison.unit
    )


def _subject(question: dict[str, Any]) -> list[Any]:
    return [question[name] for name in ("groups", "to", "cluster_key")]
