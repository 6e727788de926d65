"""How unlike all references a cell is."""

import numpy as np

from sandi_sc._phenotyping.classifier import Arrays, Problem, per_class

_MOST_ANCHORS = 400


def nearest(features: np.ndarray, anchors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each row's nearest anchor, and the squared distance to it."""
    index, squared = np.empty(len(features), np.int64), np.empty(len(features), np.float32)
    doubled, lengths = -2 * anchors.T, (anchors**2).sum(axis=1)
    for start in range(0, len(features), 4096):
        rows = slice(start, start + 4096)
        gaps = features[rows] @ doubled + lengths
        index[rows] = gaps.argmin(axis=1)
        squared[rows] = gaps[np.arange(len(gaps)), index[rows]] + np.einsum("ij,ij->i", features[rows], features[rows])
    return index, np.maximum(squared, 0)


def fit(problem: Problem, seen: np.ndarray) -> Arrays:
    """Keep some references, in the features `seen` by the classifier, and how far from them cells usually lie."""
    anchors = seen[problem.rows[per_class(problem.labels, max(1, _MOST_ANCHORS // problem.n_classes))]]
    squared = nearest(seen[:: len(seen) // 5000 + 1], anchors)[1]
    usual = np.median(squared[squared > 1e-4 * squared.max()]) if squared.any() else 1
    return {"anchors": anchors, "usual_distance": np.array([usual], np.float32)}


def score(model: Arrays, seen: np.ndarray) -> np.ndarray:
    """Give a value from 0 to 1, which is a half at twice the usual distance from the references."""
    squared = nearest(seen, model["anchors"])[1]
    return squared / (squared + 4 * model["usual_distance"])
