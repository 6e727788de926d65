"""Cross-validation of a classifier, and scores."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from sandi_sc._phenotyping.classifier import Problem
from sandi_sc._phenotyping.model import RECIPES

FOLDS = 5
_BUDGETS = (1, 2, 3, 5, 10, 20, 50, 100)
_DRAWS = 3


def grouped_folds(groups: np.ndarray) -> np.ndarray:
    """Deal whole groups into folds of about equal size."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    folds, filled = np.empty(len(sizes), int), np.zeros(min(FOLDS, len(sizes)))
    for group in np.argsort(-sizes, kind="stable"):
        folds[group] = filled.argmin()
        filled[folds[group]] += sizes[group]
    return folds[numbers]


def stratified_folds(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Deal each class's cells into folds."""
    folds = np.empty(len(labels), int)
    folds[np.lexsort((rng.random(len(labels)), labels))] = np.arange(len(labels)) % FOLDS
    return folds


def held_out_calls(problem: Problem, recipe: str, folds: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Call each cell in the rows `scored` from the references outside its fold; -1 where there are none.

    `folds` has a number for every cell; references in fold -1 always teach.
    """
    calls = np.full(len(scored), -1)
    for fold in np.unique(folds[scored]):
        teaching, held = folds[problem.rows] != fold, folds[scored] == fold
        calls[held] = calls_from(problem, recipe, np.flatnonzero(teaching))[scored[held]]
    return calls


def budget_calls(
    problem: Problem, recipe: str, folds: np.ndarray, scored: np.ndarray, rng: np.random.Generator
) -> Iterator[tuple[int, int, np.ndarray]]:
    """Yield the mean number of references, the draw and the held-out calls, for ever more references a class."""
    largest = int(np.bincount(problem.labels).max())
    for budget in [size for size in _BUDGETS if size < 0.8 * largest] + [largest] * (largest <= _BUDGETS[-1]):
        for draw in range(_DRAWS):
            calls, used = np.full(len(scored), -1), []
            for fold in np.unique(folds[scored]):
                others = rng.permutation(np.flatnonzero(folds[problem.rows] != fold))
                chosen = np.concatenate(
                    [others[problem.labels[others] == own][:budget] for own in range(problem.n_classes)]
                )
                held = folds[scored] == fold
                calls[held] = calls_from(problem, recipe, chosen)[scored[held]]
                used.append(len(chosen))
            yield round(np.mean(used)), draw, calls


def calls_from(problem: Problem, recipe: str, references: np.ndarray) -> np.ndarray:
    """Call every cell from some of the references, given by their position among them."""
    classes, labels = np.unique(problem.labels[references], return_inverse=True)
    if len(classes) < 2:
        return np.full(len(problem.features), classes[0] if len(classes) else -1)
    model = RECIPES[recipe].fit(replace(problem, rows=problem.rows[references], labels=labels))
    return classes[RECIPES[recipe].predict(model, problem.features, problem.images)[0].argmax(axis=1)]
