"""Agreement between found and true cells: object F1 at IoU > 0.5, and the CycloNET paper's measures."""

from collections.abc import Iterable

import numpy as np
from skimage.segmentation import relabel_sequential


def match(truth: np.ndarray, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give the ids of the pairs whose IoU exceeds 0.5, which pairs each cell at most once."""
    truth, found = truth.ravel().astype(np.int64), found.ravel().astype(np.int64)
    both, base = (truth > 0) & (found > 0), found.max() + 1
    pairs, common = np.unique(truth[both] * base + found[both], return_counts=True)
    true_ids, found_ids = np.divmod(pairs, base)
    matched = 3 * common > np.bincount(truth)[true_ids] + np.bincount(found)[found_ids]
    return true_ids[matched], found_ids[matched]


def score(cases: Iterable[tuple[np.ndarray, np.ndarray, np.ndarray]]) -> dict[str, float]:
    """Pool `(truth, found, intensity)` images. False positives are a share of found cells, negatives of true ones."""
    counts, areas, means, pixels = [], [], [], np.zeros(2)
    for *images, intensity in cases:
        images = [relabel_sequential(labels)[0].ravel().astype(np.int64) for labels in images]
        pairs = list(zip(images, match(*images), strict=True))
        counts.append([labels.max() for labels in images])
        areas.append([np.bincount(labels)[ids] for labels, ids in pairs])
        means.append([np.bincount(labels, intensity.ravel())[ids] for labels, ids in pairs] / np.array(areas[-1]))
        pixels += 2 * np.count_nonzero(images[0] * images[1]), sum(map(np.count_nonzero, images))
    true_count, found_count = np.sum(counts, axis=0)
    matched = sum(len(pair[0]) for pair in areas)
    return {
        "images": len(counts),
        "cells": true_count,
        "F1": 2 * matched / (true_count + found_count),
        "false positives": 1 - matched / max(found_count, 1),
        "false negatives": 1 - matched / true_count,
        "count r": _correlation(np.transpose(counts)),
        "area r": _correlation(np.hstack(areas)),
        "intensity r": _correlation(np.hstack(means)),
        "pixel F1": pixels[0] / pixels[1],
    }


def _correlation(pairs: np.ndarray) -> float:
    return np.corrcoef(pairs)[0, 1] if pairs.shape[1] > 2 else np.nan
