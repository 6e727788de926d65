"""Bilinear resampling on a turned grid, for matching and for warping."""

import numba
import numpy as np


def resample(planes: np.ndarray, origins: np.ndarray, rotation: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Read each of `planes` (n, y, x) at `origin + (row, column) @ rotation`; beyond its edge, the edge goes on.

    `origins` is one point, or one for each plane. The result is `(n, *shape)` in single precision.
    """
    result = np.empty((len(planes), *shape), np.float32)
    _resample(
        np.require(planes, np.float32, ["C", "W"]),
        np.array(np.broadcast_to(origins, (len(planes), 2)), np.float64, order="C"),
        np.array(rotation, np.float64, order="C"),
        result,
    )
    return result


def covered_pixels(
    origin: np.ndarray, rotation: np.ndarray, source_shape: tuple[int, ...], shape: tuple[int, int]
) -> np.ndarray:
    """Mark the pixels that `resample` would take from inside a plane of `source_shape`."""
    rows, columns = np.arange(shape[0])[:, None], np.arange(shape[1])
    covered = np.ones(shape, bool)
    for axis, size in enumerate(source_shape):
        down, across = origin[axis] + rows * rotation[0, axis], columns * rotation[1, axis]
        covered &= (across >= -0.5 - down) & (across <= size - 0.5 - down)
    return covered


# Compiled, since SciPy's `affine_transform` alone takes longer than a whole match may.
@numba.njit(cache=True, nogil=True, fastmath=True)
def _resample(planes: np.ndarray, origins: np.ndarray, rotation: np.ndarray, result: np.ndarray) -> None:
    last_row, last_column, width = planes.shape[1] - 1, planes.shape[2] - 1, result.shape[2]
    down, across = np.uint32(planes.shape[2] if last_row else 0), np.uint32(1 if last_column else 0)
    step_y, step_x = rotation[1]
    starts, y_shares, x_shares = np.empty(width, np.uint32), np.empty(width, np.float32), np.empty(width, np.float32)
    for index in range(len(planes)):
        plane = planes[index].ravel()
        for row in range(result.shape[1]):
            row_y, row_x = origins[index, 0] + row * rotation[0, 0], origins[index, 1] + row * rotation[0, 1]
            # Positions get a loop of their own, which the compiler can vectorise.
            for column in range(width):
                y = min(max(row_y + column * step_y, 0.0), last_row)
                x = min(max(row_x + column * step_x, 0.0), last_column)
                top, left = min(np.floor(y), max(last_row - 1.0, 0.0)), min(np.floor(x), max(last_column - 1.0, 0.0))
                starts[column], y_shares[column], x_shares[column] = np.int32(top * down + left), y - top, x - left
            for column in range(width):
                start, share = starts[column], x_shares[column]
                upper = plane[start] + share * (plane[start + across] - plane[start])
                lower = plane[start + down] + share * (plane[start + down + across] - plane[start + down])
                result[index, row, column] = upper + y_shares[column] * (lower - upper)
