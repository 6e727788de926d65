"""Tests and intervals over specimens."""

from collections.abc import Sequence

import numpy as np
from scipy import stats

_QUANTILE = 0.975


def benjamini_hochberg(p_values: np.ndarray) -> np.ndarray:
    """Adjust p-values for the false discovery rate; NaN is no test."""
    adjusted, tested = np.full(len(p_values), np.nan), np.isfinite(p_values)
    adjusted[tested] = stats.false_discovery_control(p_values[tested])
    return adjusted


def mean_against_zero(values: np.ndarray) -> tuple[float, float, float]:
    """Give the 95% interval of the mean of two or more values, and the two-sided p-value of Student's t test."""
    mean, error = values.mean(), values.std(ddof=1) / np.sqrt(len(values))
    if error <= 1e-12 * abs(mean):
        return np.nan, np.nan, np.nan
    student = stats.t(len(values) - 1)
    margin = student.ppf(_QUANTILE) * error
    return mean - margin, mean + margin, 2 * student.sf(abs(mean) / error)


def correlation(first: np.ndarray, second: np.ndarray, method: str) -> tuple[float, float, float, float]:
    """Give a correlation over three or more specimens, its 95% interval by Fisher's z, and its p-value."""
    if any(np.ptp(values) <= 1e-12 * np.abs(values).max() for values in (first, second)):
        return np.nan, np.nan, np.nan, np.nan
    n = len(first)
    if method == "pearson":
        (r, p_value), variance = stats.pearsonr(first, second), 1.0
    else:
        r, p_value = stats.spearmanr(first, second)
        # No order of n ranks is rarer than 1 in n!, though the t approximation says 0.
        p_value = max(p_value, 2 / np.prod(np.arange(1.0, min(n, 100) + 1)))
        # Bonett and Wright's variance.
        variance = 1 + r**2 / 2
    if n == 3:
        return r, -1.0, 1.0, p_value
    centre = np.arctanh(np.clip(r, -1 + 1e-15, 1 - 1e-15))
    margin = stats.norm.ppf(_QUANTILE) * np.sqrt(variance / (n - 3))
    return r, np.tanh(centre - margin), np.tanh(centre + margin), p_value


def rank_test(groups: Sequence[np.ndarray], is_paired: bool) -> tuple[str, float]:
    """Name the rank test that suits these groups of values, and give its two-sided p-value."""
    name, test = {
        (False, False): ("Mann-Whitney U", stats.mannwhitneyu),
        (False, True): ("Kruskal-Wallis", stats.kruskal),
        (True, False): ("Wilcoxon signed-rank", stats.wilcoxon),
        (True, True): ("Friedman", stats.friedmanchisquare),
    }[is_paired, len(groups) > 2]
    varies = np.ptp(groups, axis=0).any() if is_paired else np.ptp(np.concatenate(groups)) > 0
    return name, float(test(*groups).pvalue) if varies else np.nan
