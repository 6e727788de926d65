"""How unlike all references a cell is: far from every class, and claimed strongly by none."""

import numpy as np

from sandi_sc._phenotyping.classifier import Arrays, Problem
from sandi_sc._phenotyping.projection import in_parts, project

_SHRINKAGE = 0.05
_WEIGHT_OF_CLAIM = 0.2


def squared_distances(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Give the squared distance between each pair of two sets of vectors."""
    lengths = [np.einsum("ij,ij->i", vectors, vectors) for vectors in (rows, columns)]
    return np.maximum(rows @ (-2 * columns.T) + lengths[1] + lengths[0][:, None], 0)


def fit(problem: Problem, model: Arrays, seen: np.ndarray) -> Arrays:
    """Learn how the references vary within their classes, in the features `seen` by the classifier `model`."""
    references = seen[problem.rows].astype(np.float64)
    members = np.eye(problem.n_classes)[problem.labels]
    centres = members.T @ references / members.sum(axis=0)[:, None]
    residuals = references - centres[problem.labels]
    within = residuals.T @ residuals / len(residuals)
    floor = _SHRINKAGE * np.trace(within) + 1e-3 * references.var(axis=0).sum() + 1e-12
    whitening = np.linalg.cholesky(np.linalg.inv(within + floor * np.eye(len(within)))).astype(np.float32)
    fitted = {"whitening": whitening, "centres": (centres @ whitening).astype(np.float32)}
    usual = np.median(_strangeness(model | fitted, seen[:: len(seen) // 5000 + 1]))
    return fitted | {"usual_strangeness": np.array([usual], np.float32)}


def score(model: Arrays, seen: np.ndarray) -> np.ndarray:
    """Give a value from 0 to 1: a fifth for the median cell of training, and a half at twice its distance."""
    strangeness = np.concatenate([_strangeness(model, seen[rows]) for rows in in_parts(len(seen))])
    return 1 / (1 + 4 * np.exp(model["usual_strangeness"] - strangeness))


def _strangeness(model: Arrays, seen: np.ndarray) -> np.ndarray:
    distance = np.log(squared_distances(seen @ model["whitening"], model["centres"]).min(axis=1) + 1e-3)
    if "log_prior" not in model:
        return distance
    claims = project(seen, model["weights"])
    return distance - _WEIGHT_OF_CLAIM * (claims.max(axis=1) - claims.mean(axis=1))
