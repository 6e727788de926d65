"""Finding the cell that a position means, for imported points and for references after a new segmentation."""

from dataclasses import dataclass

import dask.array as da
import numpy as np
import pandas as pd
from scipy.spatial import cKDTree

from sandi_sc._elements.cells import labels_at

# Exported centroids are often rounded, and tools differ by half a pixel.
_SAME_PLACE = 1.5


@dataclass(frozen=True, eq=False)
class PlacedCells:
    """An image's cells: their ids, (y, x) centres and areas in pixels, and their labels if they have any."""

    ids: pd.Index
    centres: np.ndarray
    areas: np.ndarray
    labels: da.Array | None

    def locate(self, positions: np.ndarray, hints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Give the row of the cell at each (y, x), or -1, and the distance to its centre.

        That is the row in `hints` if its centre is at the position, or else the cell under the position, or else the
        nearest cell if the position lies within its radius.
        """
        rows = np.full(len(positions), -1)
        if not len(self.ids):
            return rows, np.full(len(positions), np.inf)
        offset = np.where(hints < 0, np.inf, np.hypot(*(self.centres[hints] - positions).T))
        radius = np.sqrt(np.median(self.areas) / np.pi)
        # Where nearly all ids agree, they are the same cells, even those whose nucleus lies off their centre.
        is_hinted = offset <= (4 * radius if len(hints) >= 20 and (offset <= radius).mean() > 0.95 else _SAME_PLACE)
        rows[is_hinted] = hints[is_hinted]
        if self.labels is not None and (rest := (rows < 0) & is_on(positions, self.labels.shape)).any():
            rows[rest] = self.ids.get_indexer(labels_at(self.labels, positions[rest]))
        if (rest := rows < 0).any():
            distance, nearest = cKDTree(self.centres).query(positions[rest])
            rows[rest] = np.where(distance <= np.sqrt(self.areas[nearest] / np.pi), nearest, -1)
        return rows, np.where(rows < 0, np.inf, np.hypot(*(self.centres[rows] - positions).T))


def is_on(positions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Mask the (y, x) positions that lie on an image of this shape."""
    return np.asarray(((positions >= 0) & (positions <= np.add(shape, 0.5))).all(axis=1))


def closest_only(rows: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """Where several positions fell on one cell, keep the one nearest to its centre."""
    order = np.argsort(distances, kind="stable")
    kept = order[np.unique(rows[order], return_index=True)[1]]
    result = np.full(len(rows), -1)
    result[kept] = rows[kept]
    return result


def rematch_references(listed: pd.DataFrame, cells: PlacedCells, names: pd.Index) -> pd.Series:
    """Give the new `cell` of each of an image's references; it is empty if none is there or labels conflict on it."""
    rows, _ = cells.locate(listed[["y", "x"]].to_numpy(), names.get_indexer(listed["cell"]))
    found = pd.DataFrame({"row": rows, "label": listed["label"], "held": listed["cell"] != ""})[rows >= 0]
    # A reference that had a cell until now was given after, or in spite of, any that was left without one.
    in_force = found[found["held"] == found.groupby("row")["held"].transform("max")]
    agreed = in_force[in_force.groupby("row")["label"].transform("nunique") == 1].groupby("row")["label"].first()
    matched = found[found["row"].map(agreed) == found["label"]]
    return pd.Series(names[matched["row"]], matched.index, object).reindex(listed.index, fill_value="")
