"""Choosing the cells to label next. Each function gives rows out of `candidates`, best first."""

import numpy as np

from sandi_sc._phenotyping import classifier
from sandi_sc._phenotyping.classifier import Problem
from sandi_sc._phenotyping.logistic import softmax
from sandi_sc._phenotyping.novelty import squared_distances
from sandi_sc._phenotyping.projection import project
from sandi_sc._phenotyping.sampling import diverse_subset

MOST_SUGGESTIONS = 1000
_POOL = 1200
_MOST_KNOWN = 400
_LABEL_NOISE = 0.1
# As a share of the median squared distance between cells.
_TWIN = 0.01


def covering(problem: Problem, candidates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Choose typical cells, each of which stands for many that no reference or earlier choice is like."""
    features = problem.features
    pool = _pool(features, candidates, count, rng)
    distances = squared_distances(features[pool], features[pool])
    reach = np.median(distances) + 1e-12
    likeness = np.exp(-distances / reach)
    covered = np.exp(-squared_distances(features[pool], features[problem.rows[:_MOST_KNOWN]]) / reach).max(
        axis=1, initial=0
    )
    chosen: list[int] = []
    for _ in range(count):
        gains = np.maximum(likeness - covered, 0).sum(axis=1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return pool[chosen]


def informative(problem: Problem, candidates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Choose the cells whose labels would most reduce the variance of a Gaussian process at the uncertain cells.

    An outlier tells about no other cell, and the twin of an earlier choice adds nothing, so neither is chosen.
    """
    model = classifier.fit(problem)
    seen = classifier.predict(model, problem.features, problem.images)[1]
    pool = _pool(seen, candidates, count, rng)
    # Without the class frequencies, the borders of rare types get their share of questions.
    second, first = np.sort(softmax(project(seen[pool], model["weights"])), axis=1)[:, -2:].T
    doubt = (1 - first + second) ** 2 + 0.03
    points = seen[np.concatenate([pool, rng.permutation(problem.rows)[:_MOST_KNOWN]])].astype(np.float64)
    distances = squared_distances(points, points)
    usual, size = np.median(distances) + 1e-12, len(pool)
    kernel, is_twin = np.exp(-distances / (3 * usual)), distances[:size] < _TWIN * usual
    is_repeat = is_twin[:, size:].any(axis=1)
    known = kernel[size:, size:] + _LABEL_NOISE * np.eye(len(points) - size)
    open_ = (kernel[:size, :size] - kernel[:size, size:] @ np.linalg.solve(known, kernel[size:, :size])).astype(
        np.float32
    )
    chosen: list[int] = []
    for _ in range(count):
        gains = open_**2 @ doubt / (open_.diagonal() + _LABEL_NOISE)
        gains[is_repeat], gains[chosen] = 0, -1
        chosen.append(best := int(gains.argmax()))
        is_repeat |= is_twin[:, best]
        open_ -= np.outer(open_[best], open_[best] / (open_[best, best] + _LABEL_NOISE))
    return pool[chosen]


def farthest(problem: Problem, candidates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Apply the paper's rule: name cells after their nearest reference, and take each class's farthest in turn."""
    references = problem.features[problem.rows]
    classes, gaps = np.empty(len(candidates), int), np.empty(len(candidates))
    for part in np.array_split(np.arange(len(candidates)), len(candidates) * len(references) // 2**24 + 1):
        distances = squared_distances(problem.features[candidates[part]], references)
        classes[part], gaps[part] = problem.labels[distances.argmin(axis=1)], distances.min(axis=1)
    order = np.lexsort((-gaps, classes))
    rank = np.arange(len(order)) - np.searchsorted(classes[order], classes[order])
    return candidates[order[np.lexsort((-gaps[order], rank))[:count]]]


def most_entropy(problem: Problem, candidates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Choose the cells whose probabilities are most even."""
    chances = classifier.predict(classifier.fit(problem), problem.features, problem.images)[0][candidates]
    return candidates[np.argsort((chances * np.log(chances + 1e-30)).sum(axis=1), kind="stable")[:count]]


def at_random(problem: Problem, candidates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Choose blindly."""
    return rng.choice(candidates, count, replace=False)


STRATEGIES = {"default": informative, "paper": farthest, "entropy": most_entropy, "random": at_random}


def _pool(features: np.ndarray, candidates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Draw the cells to choose among: mostly at random, and some so that rare kinds are there."""
    searched = rng.permutation(candidates)[:20_000]
    size = max(_POOL, count)
    return np.union1d(searched[:size], searched[diverse_subset(features[searched], _POOL // 4, rng)])
