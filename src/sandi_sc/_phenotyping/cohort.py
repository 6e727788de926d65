"""The cells to embed, and running a function on those of each tile."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import dask.array as da
import numpy as np

from sandi_sc._nn.device import side_by_side
from sandi_sc._tiles import TILE_SIZE, Job, around, as_computed


@dataclass(frozen=True, eq=False)
class Slide:
    """One image's lazy `(c, y, x)` pixels, and which cells of the cohort lie on it."""

    pixels: da.Array
    rows: np.ndarray
    # Pixels to a typical cell's diameter.
    diameter: float


@dataclass(frozen=True, eq=False)
class Cohort:
    """Slides of one panel, and each cell's (y, x) and area in pixels, marker means and batch number."""

    slides: Sequence[Slide]
    centres: np.ndarray
    areas: np.ndarray
    means: np.ndarray
    batches: np.ndarray | None = None

    def only(self, rows: np.ndarray) -> "Cohort":
        """Keep these cells, under the same row numbers."""
        chosen = np.zeros(len(self.centres), bool)
        chosen[rows] = True
        return replace(self, slides=[replace(slide, rows=slide.rows[chosen[slide.rows]]) for slide in self.slides])

    @property
    def rows(self) -> np.ndarray:
        """The cells on any slide, in order."""
        return np.sort(np.concatenate([slide.rows for slide in self.slides]))

    def beside(self, wanted: np.ndarray, most_pixels: int, reach: float, rng: np.random.Generator) -> np.ndarray:
        """Give the cells of tiles that add up to `most_pixels`, drawn by how many `wanted` cells they hold, or all."""
        is_wanted, members, areas = np.isin(np.arange(len(self.centres)), wanted), [], []
        for slide in self.slides:
            for rows, box in around(self.centres[slide.rows], reach * slide.diameter, slide.pixels.shape):
                members.append(slide.rows[rows])
                areas.append(math.prod(box.shape))
        weights = np.array([is_wanted[rows].sum() for rows in members])
        if np.dot(areas, weights > 0) <= most_pixels:
            return self.rows
        order = rng.choice(len(members), np.count_nonzero(weights), replace=False, p=weights / weights.sum())
        taken = order[: np.searchsorted(np.cumsum(np.take(areas, order)), most_pixels) + 1]
        return np.sort(np.concatenate([members[index] for index in taken]))

    def map(
        self, function: Callable[[int, np.ndarray], Callable[..., Sequence[np.ndarray]]], reach: float, description: str
    ) -> list[np.ndarray]:
        """Give each array that the jobs return, with one row a cell, in the order of `rows`.

        `function(slide's number, rows)` makes the job for some neighbouring cells. It is called with their centres and
        the pixels within `reach` diameters of them.
        """
        jobs, places, order = [], [], self.rows
        for number, slide in enumerate(self.slides):
            centres = self.centres[slide.rows]
            for rows, box in around(centres, reach * slide.diameter + 2, slide.pixels.shape, TILE_SIZE // 2):
                work = partial(function(number, slide.rows[rows]), centres[rows] - (box.top, box.left))
                jobs.append(Job(work, [(slide.pixels, box)]))
                places.append(np.searchsorted(order, slide.rows[rows]))
        results: list[np.ndarray] = []
        with side_by_side([jobs]) as (shared,):
            # Parts that were kept until the end would double the memory.
            for index, parts in as_computed(shared, description):
                results = results or [np.empty((len(order), *part.shape[1:]), part.dtype) for part in parts]
                for result, part in zip(results, parts, strict=True):
                    result[places[index]] = part
        return results
