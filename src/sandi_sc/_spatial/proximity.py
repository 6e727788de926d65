"""Whether one group of cells lies nearer to a target than another, when the field hides some targets.

A cell whose nearest visible target is farther than the field's edge may have a nearer one outside. Its distance is
only known to exceed that to the edge, like a censored survival time, and the distribution of distances is estimated
by Kaplan-Meier. Means are restricted to a horizon: a cell with no target within it counts as lying at it.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numba
import numpy as np

_CELLS_A_STRATUM = 25
_MOST_STRATA = 10
_BLOCK = 2**21


@dataclass(frozen=True, eq=False)
class Sightings:
    """The cells of two groups in one image, by rising `reach`: the distance to a target, or as far as one can tell.

    `others` and `others_found` are the same for the image's remaining cells that reach farther than all of these.
    """

    reach: np.ndarray
    found: np.ndarray
    is_first: np.ndarray
    clearance: np.ndarray
    others: np.ndarray
    others_found: np.ndarray
    horizon: float

    @classmethod
    def of(cls, distance: np.ndarray, clearance: np.ndarray, group: np.ndarray, horizon: float) -> "Sightings":
        """Sort an image's cells, whose `group` is 0, 1, or -1 for neither."""
        limit = np.minimum(clearance, horizon)
        reach, found = np.minimum(distance, limit), distance <= limit
        own = np.flatnonzero(group >= 0)
        beyond = np.flatnonzero(reach > reach[own].max())
        own, beyond = (rows[np.lexsort((~found[rows], reach[rows]))] for rows in (own, beyond))
        return cls(reach[own], found[own], group[own] == 0, limit[own], reach[beyond], found[beyond], horizon)

    @property
    def sizes(self) -> np.ndarray:
        """The number of cells in each group."""
        return np.array([self.is_first.sum(), (~self.is_first).sum()])

    @property
    def weight(self) -> float:
        """The image's say in a difference between the groups, in inverse proportion to that difference's variance."""
        return float(self.sizes.prod() / self.sizes.sum())

    def censored(self) -> np.ndarray:
        """Give the share of each group that sees neither a target nor as far as the horizon."""
        is_censored = ~self.found & (self.reach < self.horizon)
        return np.array([is_censored[self.is_first].mean(), is_censored[~self.is_first].mean()])

    def curves(self) -> tuple[np.ndarray, np.ndarray]:
        """Give rising distances `(n,)`, and each group's share `(2, n)` that has no target within them.

        Where a group has no cell left that can see farther, it follows the other cells. Leaving its curve flat
        instead would make a rare group seem the farther one.
        """
        own = _survival(self.is_first, self.found)
        return np.append(self.reach, self.others), np.hstack([own, own[:, -1:] * self._tail()])

    def summary(self) -> np.ndarray:
        """Give each group's restricted mean distance, then each group's share within the horizon."""
        distances, beyond = self.curves()
        means = distances[0] + beyond @ np.diff(distances, append=self.horizon)
        return np.append(means, 1 - beyond[:, -1])

    def unseen(self) -> np.ndarray:
        """Give the part of each group's mean that lies beyond the farthest that any cell sees, and so is a guess."""
        distances, beyond = self.curves()
        return beyond[:, -1] * (self.horizon - distances[-1])

    def shuffled_differences(self, n_permutations: int, rng: np.random.Generator) -> np.ndarray:
        """Give the difference of means after dealing the groups out anew, among cells equally far from the edge."""
        n_strata = int(np.clip(len(self.reach) // _CELLS_A_STRATUM, 1, _MOST_STRATA))
        strata = np.searchsorted(np.quantile(self.clearance, np.arange(1, n_strata) / n_strata), self.clearance)
        widths = np.diff(np.append(self.reach, self.others), append=self.horizon)
        widths, tail = np.split(widths, [len(self.reach)])
        widths[-1] += tail @ self._tail()
        blocks = np.array_split(np.arange(n_permutations), n_permutations * len(widths) // _BLOCK + 1)
        draws = (rng.random((len(block), len(widths))) for block in blocks)
        return np.concatenate([_differences(self.is_first, self.found, widths, strata, own) for own in draws])

    def _tail(self) -> np.ndarray:
        return np.cumprod(1 - self.others_found / np.arange(len(self.others), 0, -1))


def summarize(images: Sequence[Sightings]) -> np.ndarray:
    """Average `summary` over a specimen's images. Both groups get the same weights, so only like meets like."""
    return np.average([image.summary() for image in images], axis=0, weights=[image.weight for image in images])


def censored_share(images: Sequence[Sightings]) -> np.ndarray:
    """Average `censored` over a specimen's images, as `summarize` does the means."""
    return np.average([image.censored() for image in images], axis=0, weights=[image.weight for image in images])


def unseen_part(images: Sequence[Sightings]) -> np.ndarray:
    """Average `unseen` over a specimen's images, as `summarize` does the means."""
    return np.average([image.unseen() for image in images], axis=0, weights=[image.weight for image in images])


def share_within(images: Sequence[Sightings], distances: np.ndarray) -> np.ndarray:
    """Give each group's share `(2, n)` with a target within each of these distances, in one specimen."""
    shares = []
    for image in images:
        steps, beyond = image.curves()
        shares.append(1 - np.hstack([np.ones((2, 1)), beyond])[:, np.searchsorted(steps, distances, "right")])
    return np.average(shares, axis=0, weights=[image.weight for image in images])


def permutation_p(images: Sequence[Sightings], n_permutations: int, rng: np.random.Generator) -> float:
    """Give the two-sided p-value of one specimen's difference, by shuffling the groups within each image."""
    first, second = summarize(images)[:2]
    shuffled = [image.shuffled_differences(n_permutations, rng) for image in images]
    null = np.average(shuffled, axis=0, weights=[image.weight for image in images]) - (first - second)
    rounding = 1e-9 * images[0].horizon
    rarer_side = min((null <= rounding).sum(), (null >= -rounding).sum())
    return min(1.0, 2 * (rarer_side + 1) / (n_permutations + 1))


@numba.njit(cache=True, nogil=True)
def _survival(is_first: np.ndarray, found: np.ndarray) -> np.ndarray:
    curves = np.empty((2, len(found)))
    left_first = is_first.sum()
    left_second = len(found) - left_first
    first = second = 1.0
    for cell in range(len(found)):
        if found[cell]:
            step = 1 - 1 / (left_first if is_first[cell] else left_second)
            if is_first[cell] or left_first == 0:
                first *= step
            if not is_first[cell] or left_second == 0:
                second *= step
        left_first -= is_first[cell]
        left_second -= not is_first[cell]
        curves[0, cell], curves[1, cell] = first, second
    return curves


@numba.njit(cache=True, nogil=True)
def _differences(
    is_first: np.ndarray, found: np.ndarray, widths: np.ndarray, strata: np.ndarray, draws: np.ndarray
) -> np.ndarray:
    counts = np.zeros((2, _MOST_STRATA), np.int64)
    for cell in range(len(found)):
        counts[0, strata[cell]] += is_first[cell]
        counts[1, strata[cell]] += 1
    differences, dealt = np.zeros(len(draws)), is_first.copy()
    for turn in range(len(draws)):
        left = counts.copy()
        for cell, stratum in enumerate(strata):
            dealt[cell] = draws[turn, cell] * left[1, stratum] < left[0, stratum]
            left[0, stratum] -= dealt[cell]
            left[1, stratum] -= 1
        curves = _survival(dealt, found)
        for cell in range(len(found)):
            differences[turn] += (curves[0, cell] - curves[1, cell]) * widths[cell]
    return differences
