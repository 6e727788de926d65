"""Either recipe's classifier behind one interface."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from sandi_sc._phenotyping import classifier, novelty, svm
from sandi_sc._phenotyping.classifier import Arrays, Problem, per_class
from sandi_sc._phenotyping.logistic import fit_logistic, softmax
from sandi_sc._phenotyping.projection import project

RECIPES = {"default": classifier, "paper": svm}
_FOLDS = 5
_MOST_CHECKED = 600
_FEWEST_TO_CHECK = 3
_DOUBT = 0.1


@dataclass(frozen=True, eq=False)
class Calls:
    """Each cell's probabilities, and its features as the classifier sees them."""

    chances: np.ndarray
    seen: np.ndarray


@dataclass(frozen=True, eq=False)
class Classifier:
    """A fitted classifier. `settings` is JSON, with `recipe` and `classes`."""

    settings: dict[str, Any]
    arrays: Arrays

    @classmethod
    def fit(cls, problem: Problem, recipe: str, classes: Sequence[str]) -> tuple["Classifier", Calls]:
        """Learn from the references, and call every cell."""
        model = cls({"recipe": recipe, "classes": list(classes)}, RECIPES[recipe].fit(problem))
        calls = model.predict(problem.features, problem.images)
        return replace(model, arrays=model.arrays | novelty.fit(problem, model.arrays, calls.seen)), calls

    def predict(self, features: np.ndarray, images: np.ndarray) -> Calls:
        """Call cells, given the number of each one's image."""
        return Calls(*RECIPES[self.settings["recipe"]].predict(self.arrays, features, images))

    def novelty(self, calls: Calls) -> np.ndarray:
        """Give how unlike the references each cell is, from 0 to 1."""
        return novelty.score(self.arrays, calls.seen)


def disagreeing(problem: Problem, seen: np.ndarray) -> np.ndarray:
    """Mask the references whose label the other references make very unlikely."""
    features, labels = seen[problem.rows], problem.labels
    features = features - features.mean(axis=0)
    features /= np.sqrt((features**2).sum(axis=1).mean()) + 1e-12
    order = np.argsort(labels, kind="stable")
    folds = np.empty(len(labels), int)
    folds[order] = np.arange(len(labels)) % _FOLDS
    folds[np.bincount(labels)[labels] < _FEWEST_TO_CHECK] = -1
    own_chance = np.ones(len(labels))
    for fold in np.unique(folds[folds >= 0]):
        held, others = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
        others = others[per_class(labels[others], max(5, _MOST_CHECKED // problem.n_classes))]
        weights = fit_logistic(features[others], labels[others], problem.n_classes, sum(problem.blocks[:1]))
        chances = softmax(project(features[held], weights))
        own_chance[held] = chances[np.arange(len(held)), labels[held]] / chances.max(axis=1)
    return own_chance < _DOUBT
