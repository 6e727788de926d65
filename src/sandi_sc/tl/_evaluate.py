"""How good the phenotypes are."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import pandas as pd
from anndata import AnnData
from sklearn.metrics import precision_recall_fscore_support
from spatialdata import SpatialData

from sandi_sc._elements.names import one_spelling
from sandi_sc._elements.references import PERSON, get_references
from sandi_sc._elements.table import UNASSIGNED, get_table, obs_column
from sandi_sc._messages import check_choice, listing, progress
from sandi_sc._phenotyping import validation
from sandi_sc._phenotyping.model import RECIPES
from sandi_sc.tl._fitted import (
    PHENOTYPE,
    Embedded,
    check_classes,
    get_embedded,
    record_of,
    reference_labels,
    teaching_cells,
)

_MOST_CELLS = 20_000


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """Scores of phenotypes on cells that the classifier did not learn from.

    Attributes
    ----------
    method
        Which cells were scored, and what was held out.
    accuracy, weighted_f1, macro_f1
        Over those cells. When they are references, each type counts as often as it is called in the tissue.
    per_class
        `precision`, `recall`, `f1` and `support` (the number of cells) of each true type.
    confusion
        The number of cells by true type (rows) and phenotype (columns).
    """

    method: str
    accuracy: float
    weighted_f1: float
    macro_f1: float
    per_class: pd.DataFrame
    confusion: pd.DataFrame
    _make_curve: Callable[[], pd.DataFrame] = field(repr=False)

    @cached_property
    def curve(self) -> pd.DataFrame:
        """`weighted_f1` and `macro_f1` by `n_references` and `draw`. Once it is flat, more labels add little."""
        return self._make_curve()

    def __repr__(self) -> str:
        scores = f"Weighted F1 {self.weighted_f1:.3f}, macro F1 {self.macro_f1:.3f}, accuracy {self.accuracy:.3f}"
        return f"{scores}\n{self.method}\n\n{self.per_class.round(3)}"


def evaluate(
    data: SpatialData | AnnData,
    truth_key: str | None = None,
    *,
    recipe: str | None = None,
    cluster_key: str = PHENOTYPE,
    rng: int | np.random.Generator | None = 0,
    table_key: str | None = None,
) -> Evaluation:
    """Score the phenotypes against known types or, with none, estimate their accuracy from the references.

    Parameters
    ----------
    truth_key
        A column of `obs` with the true type of some cells. The phenotypes are scored on images with no references.
        If there are none, the classifier is refitted with whole images held out, or with strips of a single image.
        Without it, people's references are cross-validated; those from `suggest_references` are the hard cells, so the
        estimate then tends to be low.
    recipe
        The classifier to refit; by default the one that made the phenotypes.

    Returns
    -------
    An `Evaluation`. The table is not changed.
    """
    table = get_table(data, table_key)
    parameters = (record_of(table, f"obs/{cluster_key}") or {}).get("parameters", {})
    is_current = cluster_key in table.obs and recipe in (None, parameters.get("recipe"))
    recipe = recipe or parameters.get("recipe", "default")
    check_choice("recipe", recipe, RECIPES)
    generator, labels = np.random.default_rng(rng), reference_labels(table)
    embedded = get_embedded(table, parameters.get("use_rep")).among(teaching_cells(table, labels))
    if truth_key is None:
        return _from_references(table, embedded, labels, recipe, generator)
    typed = obs_column(table, truth_key, "truth_key").astype(object).map(str, na_action="ignore")
    called = table.obs[cluster_key] if cluster_key in table.obs else pd.Series(labels)
    truth = one_spelling(typed, map(str, called.dropna().unique())).to_numpy(object)
    if not (is_scored := (pd.notna(truth) & pd.isna(labels))[embedded.rows]).any():
        raise ValueError(f"obs[{truth_key!r}] names no embedded cell that is not a reference.")

    def curve() -> pd.DataFrame:
        few = _sampled(embedded, np.zeros(table.n_obs, bool), generator)
        scored = np.flatnonzero(pd.notna(truth[few.rows]))
        folds = _spatial_folds(table, few, scored)[0]
        return _curve(few, truth, recipe, folds, scored, truth[few.rows[scored]], None, generator)

    is_unseen = is_scored & ~np.isin(embedded.images, embedded.images[pd.notna(labels[embedded.rows])])
    if is_current and is_unseen.any():
        rows = embedded.rows[is_unseen]
        method = f"{len(rows):,} cells of the {len(set(embedded.images[is_unseen]))} images that have no references."
        return _scored(method, truth[rows], table.obs[cluster_key].to_numpy(object)[rows], None, curve)
    problem, classes = embedded.problem(labels)
    check_classes(classes)
    scored = np.flatnonzero(is_unseen if is_unseen.any() else is_scored)
    folds, unit = _spatial_folds(table, embedded, problem.rows)
    if is_unseen.any():
        folds, unit = np.where(is_unseen, 0, -1), "image"
    calls = _named(validation.held_out_calls(problem, recipe, folds, scored), classes)
    method = f"{len(scored):,} cells, each called from the references outside its {unit}."
    teaching_folds = pd.Series(folds[problem.rows]).groupby(problem.labels)
    if lone := [classes[label] for label, own in teaching_folds if own.nunique() == 1 and own.iloc[0] >= 0]:
        method += (
            f" The references of {listing(lone)} lie together and are held out together, so these types score lower "
            "here than the phenotypes do; label some elsewhere."
        )
    return _scored(method, truth[embedded.rows[scored]], calls, None, curve)


def _from_references(
    table: AnnData, embedded: Embedded, labels: np.ndarray, recipe: str, rng: np.random.Generator
) -> Evaluation:
    few = _sampled(embedded, pd.notna(labels), rng)
    problem, classes = few.problem(labels)
    check_classes(classes)
    # A gate's labels come from the same pixels, and would agree by construction. A lone reference has no teacher.
    is_scored = (get_references(table)["source"].to_numpy()[few.rows[problem.rows]] == PERSON) & (
        np.bincount(problem.labels)[problem.labels] > 1
    )
    if not is_scored.any():
        raise ValueError(
            f"Accuracy is estimated from cells that a person has named, two or more of a type, but there are none for "
            f"{listing(classes)}. Add some with `ss.tl.set_references`, or give `truth_key`."
        )
    scored, own = problem.rows[is_scored], problem.labels[is_scored]
    folds, by_image = np.full(len(few.rows), -1), validation.grouped_folds(few.images[scored])
    is_spread = by_image.max() >= 2 and all(len(set(by_image[own == label])) > 1 for label in set(own))
    folds[scored] = by_image if is_spread else validation.stratified_folds(own, rng)
    frequencies = np.bincount(
        validation.calls_from(problem, recipe, np.arange(len(problem.rows))), minlength=len(classes)
    )
    weights = frequencies.clip(1)[own] / np.bincount(own)[own]
    truth, calls = _named(own, classes), _named(validation.held_out_calls(problem, recipe, folds, scored), classes)
    held_out = "whole images" if is_spread else "a fifth at a time"
    method = f"Estimated from {len(scored):,} references, holding out {held_out}."
    return _scored(
        method, truth, calls, weights, lambda: _curve(few, labels, recipe, folds, scored, truth, weights, rng)
    )


def _sampled(embedded: Embedded, needed: np.ndarray, rng: np.random.Generator) -> Embedded:
    kept = needed.copy()
    kept[rng.permutation(embedded.rows)[:_MOST_CELLS]] = True
    return embedded.among(kept)


def _spatial_folds(table: AnnData, embedded: Embedded, teaching: np.ndarray) -> tuple[np.ndarray, str]:
    """Deal out whole images or, if the cells that teach are all on one, strips of it."""
    if len(set(embedded.images[teaching])) > 1:
        folds = np.zeros(embedded.images.max() + 1, int)
        folds[embedded.images[teaching]] = validation.grouped_folds(embedded.images[teaching])
        return folds[embedded.images], "image"
    along = np.asarray(table.obsm["spatial"])[embedded.rows, 0] if "spatial" in table.obsm else embedded.rows
    return np.argsort(np.argsort(along)) * validation.FOLDS // len(along), "strip of the image"


def _curve(
    embedded: Embedded,
    labels: np.ndarray,
    recipe: str,
    folds: np.ndarray,
    scored: np.ndarray,
    truth: np.ndarray,
    weights: np.ndarray | None,
    rng: np.random.Generator,
) -> pd.DataFrame:
    problem, classes = embedded.problem(labels)
    check_classes(classes)
    rows = []
    for count, draw, calls in progress(validation.budget_calls(problem, recipe, folds, scored, rng), "Label budgets"):
        scores = _scored("", truth, _named(calls, classes), weights, pd.DataFrame)
        rows.append((count, draw, scores.weighted_f1, scores.macro_f1))
    return pd.DataFrame(rows, columns=["n_references", "draw", "weighted_f1", "macro_f1"])


def _named(numbers: np.ndarray, classes: list[str]) -> np.ndarray:
    return np.array([*classes, UNASSIGNED], object)[numbers]


def _scored(
    method: str, truth: np.ndarray, calls: np.ndarray, weights: np.ndarray | None, curve: Callable[[], pd.DataFrame]
) -> Evaluation:
    codes, names = pd.factorize(
        pd.Series(np.concatenate([truth, calls]), dtype=object).fillna(UNASSIGNED).map(str), sort=True
    )
    true, called = np.split(codes, 2)
    present = np.unique(true)
    *columns, mass = precision_recall_fscore_support(
        true, called, labels=present, average=None, sample_weight=weights, zero_division=0
    )
    per_class = pd.DataFrame(dict(zip(("precision", "recall", "f1"), columns, strict=True)), names[present])
    per_class["support"] = np.bincount(true)[present]
    counts = np.bincount(true * len(names) + called, minlength=len(names) ** 2).reshape(len(names), -1)
    confusion = pd.DataFrame(counts, names.rename("true"), names.rename("predicted")).iloc[present]
    f1 = per_class["f1"].to_numpy()
    accuracy = float(np.average(true == called, weights=weights))
    return Evaluation(
        method, accuracy, float(np.average(f1, weights=mass)), float(f1.mean()), per_class, confusion, curve
    )
