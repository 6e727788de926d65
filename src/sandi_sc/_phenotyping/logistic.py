"""Class-balanced logistic regression that expects a type to be positive for a few markers."""

import numpy as np
from scipy.optimize import minimize

_PENALTY = 0.1
# A marker's weight is penalised as its square up to this size, and only linearly beyond.
_KNEE = 1.2
_COST_OF_NEGATIVE = 5.0
# The intercept is the weight of a constant feature this large, so it is penalised less.
_CONSTANT = 3.0


def softmax(scores: np.ndarray) -> np.ndarray:
    """Turn each row of scores into probabilities."""
    odds = np.exp(scores - scores.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


def fit_logistic(features: np.ndarray, labels: np.ndarray, n_classes: int, n_markers: int) -> np.ndarray:
    """Give `(features + 1, classes)` weights, the last row the intercept. The first `n_markers` are markers."""
    design = np.column_stack([features, np.full(len(features), _CONSTANT)]).astype(np.float64)
    targets = np.eye(n_classes)[labels]
    importance = (len(labels) / n_classes / np.bincount(labels)[labels])[:, None]
    # Scaling by the curvature at the start lets a few dozen steps do for thousands of references.
    step = 1 / np.sqrt((importance * design**2).sum(axis=0) / n_classes + 10 * _PENALTY)[:, None]

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(-1, n_classes) * step
        chances = softmax(design @ weights)
        penalty, slope = weights**2 / 2, weights.copy()
        markers = weights[:n_markers]
        cost, root = np.where(markers < 0, _COST_OF_NEGATIVE, 1), np.sqrt(1 + (markers / _KNEE) ** 2)
        penalty[:n_markers], slope[:n_markers] = cost * _KNEE**2 * (root - 1), cost * markers / root
        loss = -importance[:, 0] @ np.log(chances[np.arange(len(labels)), labels] + 1e-300)
        gradient = design.T @ (importance * (chances - targets)) + _PENALTY * slope
        return loss + _PENALTY * penalty.sum(), (gradient * step).ravel()

    start = np.zeros(design.shape[1] * n_classes)
    found = minimize(objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 150, "ftol": 1e-6})
    weights = found.x.reshape(-1, n_classes) * step
    weights[-1] *= _CONSTANT
    return weights.astype(np.float32)
