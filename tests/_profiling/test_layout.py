import numpy as np
import pytest
from scipy.optimize import brentq
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits
from sklearn.manifold import trustworthiness
from sklearn.metrics import adjusted_rand_score

from sandi_sc._profiling.clusters import find_clusters
from sandi_sc._profiling.layout import lay_out, neighbour_graph


def mapped(features, n_neighbors=15, seed=0):
    features = np.asarray(features, np.float32)
    return lay_out(features, neighbour_graph(features, n_neighbors), np.random.default_rng(seed))


def test_the_graph_is_the_papers_fuzzy_union():
    points = np.random.default_rng(0).normal(size=(40, 3))
    chances = np.zeros((40, 40))
    for cell, distances in enumerate(cdist(points, points)):
        near = np.argsort(distances)[1:8]
        beyond = distances[near] - distances[near[0]]
        sigma = brentq(lambda sigma, beyond=beyond: np.exp(-beyond / sigma).sum() - 3, 1e-6, 100)
        chances[cell, near] = np.exp(-beyond / sigma)
    np.testing.assert_allclose(neighbour_graph(points, 8).toarray(), 1 - (1 - chances) * (1 - chances.T), atol=1e-4)


def test_digits_keep_their_neighbours_and_fall_into_their_classes():
    # Two principal components reach a trustworthiness of 0.83.
    pixels, digits = load_digits(return_X_y=True)
    positions = mapped(pixels)
    assert trustworthiness(pixels, positions, n_neighbors=15) > 0.98
    assert adjusted_rand_score(digits, find_clusters(positions, 50)) > 0.8


def test_groups_without_links_stay_apart_and_the_seed_decides_the_rest():
    steps = np.repeat(np.arange(4), 50)
    features = np.random.default_rng(0).normal(30 * steps[:, None], 1, (200, 5))
    positions = mapped(features)
    assert adjusted_rand_score(steps, find_clusters(positions, 30)) == 1
    assert np.array_equal(positions, mapped(features)) and not np.array_equal(positions, mapped(features, seed=1))


@pytest.mark.parametrize(
    ("features", "n_neighbors"),
    [(np.zeros((30, 3)), 15), (np.arange(30)[:, None], 2), (np.eye(2).repeat(20, axis=0), 99), (1e15 * np.eye(30), 5)],
)
def test_copies_single_columns_and_extreme_sizes_are_laid_out(features, n_neighbors):
    assert np.isfinite(mapped(features, n_neighbors)).all()
