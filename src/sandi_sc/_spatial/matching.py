"""Pairing the cells of two assays of one section, and finding the cells in shapes."""

import numpy as np
import shapely

from sandi_sc._spatial.distances import search_tree, spacing

# In spacings between neighbours, so that a cell whose partner is missing does not take the one next to it.
_TOLERANCE = 0.6
_ALIGNMENT_SAMPLE = 5000
_FEWEST_TO_JUDGE = 30


def pair_cells(ours: np.ndarray, theirs: np.ndarray, max_distance: float | None = None) -> np.ndarray:
    """Give the row of `ours` for each of `theirs`, or -1. The closest pairs go first, and no cell is used twice."""
    trees = search_tree(ours), search_tree(theirs)
    if max_distance is None:
        max_distance = _TOLERANCE * np.nan_to_num(np.fmin(spacing(trees[0]), spacing(trees[1])))
    candidates = trees[0].sparse_distance_matrix(trees[1], max_distance, output_type="ndarray")
    order = np.argsort(candidates["v"], kind="stable")
    our, their = candidates["i"][order], candidates["j"][order]
    partners, is_taken = np.full(len(theirs), -1), np.zeros(len(ours), bool)
    while len(our):
        our_best, their_best = (np.unique(rows, return_index=True)[1] for rows in (our, their))
        best = np.intersect1d(our_best, their_best, assume_unique=True)
        partners[their[best]], is_taken[our[best]] = our[best], True
        is_open = ~is_taken[our] & (partners[their] < 0)
        our, their = our[is_open], their[is_open]
    return partners


def is_aligned(ours: np.ndarray, theirs: np.ndarray) -> bool:
    """Tell whether the cells coincide better than if moved aside. In dense tissue, most pair up either way."""
    fewer, more = sorted((ours, theirs), key=len)
    tree, sample = search_tree(more), fewer[:: len(fewer) // _ALIGNMENT_SAMPLE + 1]
    if np.isnan(gap := spacing(tree)):
        return True
    moves = 2 * gap * np.array([[0, 0], [1, 1], [1, -1], [-1, 1], [-1, -1]])
    distances = tree.query(sample + moves[:, None])[0]
    distances = distances[:, (distances < 2 * gap).all(axis=0)]
    return distances.shape[1] < _FEWEST_TO_JUDGE or bool(np.median(distances[0]) < 0.8 * np.median(distances[1:]))


def cells_in_shapes(positions: np.ndarray, geometries: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """List `(shape, cell)` rows, as `(2, n)`, for each (x, y) position in a polygon or within a point's radius."""
    tree = shapely.STRtree(shapely.points(positions))
    is_circle = shapely.get_type_id(geometries) == shapely.GeometryType.POINT
    circles, polygons = np.flatnonzero(is_circle), np.flatnonzero(~is_circle)
    in_circles = tree.query(geometries[circles], "dwithin", radii[circles])
    in_polygons = tree.query(geometries[polygons], "intersects")
    in_circles[0], in_polygons[0] = circles[in_circles[0]], polygons[in_polygons[0]]
    return np.hstack([in_circles, in_polygons])


def shape_areas(geometries: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """Give the areas of polygons, and of points with a radius."""
    is_circle = shapely.get_type_id(geometries) == shapely.GeometryType.POINT
    return np.where(is_circle, np.pi * radii**2, shapely.area(geometries))
