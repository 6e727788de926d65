"""The default classifier: it weighs blocks of features, allows for staining, and learns how common types are."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from sandi_sc._phenotyping.logistic import fit_logistic, softmax
from sandi_sc._phenotyping.projection import in_parts, project

Arrays = dict[str, np.ndarray]

_MOST_FOR_EVIDENCE = 300
_MOST_A_CLASS = 2000
_MOST_FOR_FREQUENCIES = 10_000
_ROUNDS = 2
# An image's shift is shrunk as if it had this many further cells that showed none.
_UNSHIFTED_CELLS = 30
# Part of an image's shift is real variation within types, and undoing all of it loses accuracy.
_SHARE_UNDONE = 0.5


@dataclass(frozen=True, eq=False)
class Problem:
    """Features and image number of every cell, and the row and class number of every reference.

    `blocks` gives the widths of the default embedding's blocks, and is empty for any other features.
    """

    features: np.ndarray
    images: np.ndarray
    rows: np.ndarray
    labels: np.ndarray
    blocks: Sequence[int] = ()

    @property
    def n_classes(self) -> int:
        """The number of classes; each has a reference."""
        return int(self.labels.max()) + 1


def per_class(labels: np.ndarray, most: int) -> np.ndarray:
    """Give the positions of at most `most` evenly spaced members of each class."""
    members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    return np.concatenate([own[np.linspace(0, len(own) - 1, min(most, len(own))).astype(int)] for own in members])


def fit(problem: Problem) -> Arrays:
    """Learn from the references, and from how the other cells lie around them."""
    used = per_class(problem.labels, _MOST_A_CLASS)
    rows, labels, n_classes = problem.rows[used], problem.labels[used], problem.n_classes
    if problem.blocks:
        model = {"scale": _block_scales(problem.features, rows, labels, problem.blocks)}
    else:
        model = {"centre": problem.features.mean(axis=0)}
    features = prepared(model, problem.features)
    images = _Images(features, problem.images)
    shifts = np.zeros_like(images.sums)
    for is_last in [False] * (_ROUNDS if len(shifts) > 1 else 0) + [True]:
        references = features[rows] - shifts[problem.images[rows]]
        model["weights"] = fit_logistic(references, labels, n_classes, problem.blocks[0] if problem.blocks else 0)
        scores = project(features, model["weights"]) - (shifts @ model["weights"][:-1])[problem.images]
        model["log_prior"] = _log_prior(scores, np.bincount(problem.labels))
        calls = (scores + model["log_prior"]).argmax(axis=1)
        calls[problem.rows] = problem.labels
        counts = images.counts(calls, n_classes)
        totals = _indicator(calls, n_classes) @ features - counts.T @ shifts
        model["means"] = (totals / counts.sum(axis=0)[:, None]).astype(np.float32)
        if not is_last:
            shifts = images.shifts(counts, model["means"])
    return model


def predict(model: Arrays, features: np.ndarray, image_numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each cell's probabilities, and its features as the classifier sees them. Images do not affect each other."""
    features = prepared(model, features)
    images = _Images(features, image_numbers)
    scores = unshifted = project(features, model["weights"]) + model["log_prior"]
    for _ in range(_ROUNDS + 1):
        shifts = images.shifts(images.counts(scores.argmax(axis=1), scores.shape[1]), model["means"])
        scores = unshifted - (shifts @ model["weights"][:-1])[image_numbers]
    for rows in in_parts(len(features)):
        features[rows] -= shifts[image_numbers[rows]]
    return softmax(scores), features


def prepared(model: Arrays, features: np.ndarray) -> np.ndarray:
    """Give a new array of weighted blocks, or of centred unit vectors for features of another kind."""
    if "scale" in model:
        return features * model["scale"]
    centred = features - model["centre"]
    centred /= np.sqrt(np.einsum("ij,ij->i", centred, centred))[:, None] + 1e-12
    return centred


class _Images:
    """Estimates how each image's staining moves its cells, from how they differ from the types that they are given.

    Centring an image on its mean instead would erase real differences in composition.
    """

    def __init__(self, features: np.ndarray, numbers: np.ndarray) -> None:
        self.numbers = numbers
        self.sums = _indicator(numbers, numbers.max() + 1) @ features

    def counts(self, calls: np.ndarray, n_classes: int) -> np.ndarray:
        flat = np.bincount(self.numbers * n_classes + calls, minlength=len(self.sums) * n_classes)
        return flat.reshape(-1, n_classes).astype(np.float32)

    def shifts(self, counts: np.ndarray, means: np.ndarray) -> np.ndarray:
        return _SHARE_UNDONE * (self.sums - counts @ means) / (counts.sum(axis=1, keepdims=True) + _UNSHIFTED_CELLS)


def _indicator(groups: np.ndarray, n_groups: int) -> sparse.csc_array:
    return sparse.csc_array(
        (np.ones(len(groups), np.float32), groups, np.arange(len(groups) + 1)), (n_groups, len(groups))
    )


def _block_scales(features: np.ndarray, rows: np.ndarray, labels: np.ndarray, blocks: Sequence[int]) -> np.ndarray:
    """Give each feature's factor, from the block variances under which a Gaussian process fits the labels best."""
    n_classes = labels.max() + 1
    few = per_class(labels, max(3, _MOST_FOR_EVIDENCE // n_classes))
    edges = np.cumsum(blocks)[:-1]
    spreads = (
        np.array([part.sum() for part in np.split(features[:: len(features) // 5000 + 1].var(axis=0), edges)]) + 1e-9
    )
    parts = np.split(features[rows[few]].astype(np.float64), edges, axis=1)
    kernels = np.array(
        [part @ part.T / spread for part, spread in zip(parts, spreads, strict=True)] + [np.eye(len(few))]
    )
    targets = np.eye(n_classes)[labels[few]]
    targets = (targets - targets.mean(axis=0)) / (targets - targets.mean(axis=0)).std()
    variances = expected = np.append(spreads / spreads.sum(), 0.4)
    for _ in range(15):
        # MacKay's fixed point, with one pseudo-observation of the expected variances.
        inverse = np.linalg.inv(np.tensordot(variances, kernels, 1) + 1)
        pull = inverse @ targets
        explained = variances * (kernels * (pull @ pull.T)).sum(axis=(1, 2)) * (n_classes - 1) / n_classes
        freedom = variances * (kernels * inverse).sum(axis=(1, 2)) * (n_classes - 1)
        variances = (variances * explained + expected) / (freedom + 1)
    return np.repeat(np.sqrt(variances[:-1] / variances[:-1].sum() / spreads), blocks).astype(np.float32)


def _log_prior(scores: np.ndarray, n_references: np.ndarray) -> np.ndarray:
    """Estimate how common each class is among all cells, since references are chosen and not sampled.

    Expectation-maximisation overshoots with a rough classifier and empties the rare classes, so it is damped. Where
    common classes have more references, they are already favoured by being better covered, and it is damped further.
    """
    chances = softmax(scores[:: len(scores) // _MOST_FOR_FREQUENCIES + 1])
    share = chances.mean(axis=0) + 1e-9
    spread = np.log(share) - share @ np.log(share)
    mirrored = (share * spread) @ np.log(n_references) / ((share * spread) @ spread + 0.05)
    strength = 0.7 * np.clip(1 - 2.5 * mirrored, 0, 1)
    strength += (0.55 - strength) * n_references.mean() / (n_references.mean() + 60)
    prior = np.ones(scores.shape[1])
    for _ in range(12):
        prior = (prior * (chances.T @ (1 / (chances @ prior))) + 5) ** strength
    return np.log(prior / prior.sum()).astype(np.float32)
