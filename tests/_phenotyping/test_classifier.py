import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from sandi_sc._phenotyping.classifier import Problem
from sandi_sc._phenotyping.logistic import fit_logistic, softmax
from sandi_sc._phenotyping.model import Classifier
from sandi_sc._phenotyping.projection import project
from sandi_sc._phenotyping.sampling import diverse_subset


def blobs(counts, spread, width=6, seed=0):
    truth = np.repeat(np.arange(len(counts)), counts)
    return (np.eye(width)[truth] + np.random.default_rng(seed).normal(0, spread, (len(truth), width))).astype(
        "f4"
    ), truth


def called(features, truth, each, recipe="default", blocks=(), images=None):
    rows = np.concatenate([np.flatnonzero(truth == label)[:each] for label in np.unique(truth)])
    problem = Problem(features, np.zeros(len(truth), int) if images is None else images, rows, truth[rows], blocks)
    return Classifier.fit(problem, recipe, [])[1].chances.argmax(axis=1), rows


@pytest.mark.parametrize("n_classes", [2, 5])
def test_the_papers_classifier_is_libsvm(n_classes):
    features, truth = blobs([100] * n_classes, 0.7)
    calls, rows = called(features, truth, 8, "paper")
    np.testing.assert_array_equal(calls, SVC(kernel="linear").fit(features[rows], truth[rows]).predict(features))


def test_without_markers_it_is_balanced_logistic_regression():
    features, truth = blobs([30, 10, 4], 0.7)
    design = np.column_stack([features, np.full(len(truth), 3)])
    expected = LogisticRegression(C=10, class_weight="balanced", fit_intercept=False, tol=1e-8, max_iter=999).fit(
        design, truth
    )
    found = softmax(project(features, fit_logistic(features, truth, 3, 0)))
    np.testing.assert_allclose(found, expected.predict_proba(design), atol=0.01)


def test_equal_references_do_not_inflate_a_rare_type():
    features, truth = blobs([2850, 150], 0.5)
    calls, rows = called(features, truth, 10, blocks=[6])
    plain = LogisticRegression().fit(features[rows], truth[rows]).predict(features)
    assert abs(calls.mean() - 0.05) < 0.5 * (plain.mean() - 0.05)


def test_a_loud_block_that_says_nothing_is_ignored():
    features, truth = blobs([300] * 3, 0.3)
    noisy = np.hstack([features, np.random.default_rng(1).normal(0, 0.6, (900, 30)).astype("f4")])
    assert (called(noisy, truth, 6, blocks=[6, 30])[0] == truth).mean() > 0.95
    assert (called(noisy, truth, 6)[0] == truth).mean() < 0.9


def test_an_images_shift_is_allowed_for():
    features, truth = (
        np.concatenate(both) for both in zip(blobs([300, 300], 0.25), blobs([300, 300], 0.25, seed=1), strict=True)
    )
    images = np.repeat([0, 1], 600)
    features[images == 1, 0] += 0.6
    apart, pooled = ((called(features, truth, 20, blocks=[6], images=own)[0] != truth).sum() for own in (images, None))
    assert apart < 0.6 * pooled


def test_the_training_subset_keeps_a_rare_kind():
    features, truth = blobs([40_000, 10_000, 25], 0.05)
    subset = diverse_subset(features, 2000, np.random.default_rng(0))
    assert len(set(subset)) == 2000
    assert (truth[subset] == 2).sum() == 25
