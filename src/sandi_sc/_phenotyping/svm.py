"""The paper's classifier: libsvm's linear machine, one for each pair of classes."""

import numpy as np
from sklearn.svm import SVC

from sandi_sc._phenotyping.classifier import Arrays, Problem
from sandi_sc._phenotyping.logistic import softmax
from sandi_sc._phenotyping.projection import project


def fit(problem: Problem) -> Arrays:
    """Learn from the references. A positive score speaks for the first class of its pair."""
    machine = SVC(kernel="linear").fit(problem.features[problem.rows], problem.labels)
    # scikit-learn flips the sign for two classes.
    sign = -1 if problem.n_classes == 2 else 1
    pairs = np.array(np.triu_indices(problem.n_classes, 1))
    return {"weights": sign * np.vstack([machine.coef_.T, machine.intercept_]).astype(np.float32), "pairs": pairs}


def predict(model: Arrays, features: np.ndarray, image_numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give probabilities that are highest for the class with most votes, and the features. They are not calibrated."""
    scores = project(features, model["weights"])
    first, second = np.eye(model["pairs"].max() + 1, dtype=np.float32)[model["pairs"]]
    winner = ((scores > 0) @ first + (scores <= 0) @ second).argmax(axis=1)
    chances = softmax(-np.logaddexp(0, -2 * scores) @ first - np.logaddexp(0, 2 * scores) @ second)
    cells, likeliest = np.arange(len(chances)), chances.argmax(axis=1)
    chances[cells, winner], chances[cells, likeliest] = chances[cells, likeliest], chances[cells, winner]
    return chances, features
