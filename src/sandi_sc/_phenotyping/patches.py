"""Square patches around cells, mirrored at the image's edge and resampled to a fixed size."""

from dataclasses import dataclass

import numba
import numpy as np


@dataclass(frozen=True, eq=False)
class Cutter:
    """Cuts patches of `size` pixels, which cover `span` pixels of the image, from one tile.

    `planes` is `(c, y, x)`. It must reach `span / 2 + 2` beyond each centre, except where the image ends. A pixel that
    is not a finite number counts as 0.
    """

    planes: np.ndarray
    span: float
    size: int

    def __call__(self, centres: np.ndarray) -> np.ndarray:
        """Give float32 `(n, size, size, c)` patches around (y, x) centres, where pixel `i` spans `i` to `i + 1`."""
        planes = self.planes if self.planes.dtype.name not in ("bool", "float16") else self.planes.astype(np.float32)
        patches = np.empty((len(centres), self.size, self.size, len(planes)), np.float32)
        centres = np.ascontiguousarray(centres, np.float64)
        if self.span == self.size:
            _copy(planes, centres, patches)
        else:
            _resample(planes, centres, self.span / self.size, patches)
        return patches


@numba.njit(cache=True, nogil=True, inline="always")
def _mirrored(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    folded = index % max(2 * length - 2, 1)
    return folded if folded < length else 2 * length - 2 - folded


@numba.njit(cache=True, nogil=True, inline="always")
def _finite(value: float) -> np.float32:
    return np.float32(value) if np.isfinite(value) else np.float32(0)


@numba.njit(cache=True, nogil=True)
def _copy(planes: np.ndarray, centres: np.ndarray, patches: np.ndarray) -> None:
    size = patches.shape[1]
    # Unsigned indices spare the test for negative ones.
    columns = np.empty(size, np.uint64)
    for cell in range(len(patches)):
        top, left = int(np.floor(centres[cell, 0])) - size // 2, int(np.floor(centres[cell, 1])) - size // 2
        for j in range(size):
            columns[j] = _mirrored(left + j, planes.shape[2])
        for i in range(size):
            row = np.uint64(_mirrored(top + i, planes.shape[1]))
            for channel in range(len(planes)):
                for j in range(size):
                    patches[cell, i, j, channel] = _finite(planes[channel, row, columns[j]])


@numba.njit(cache=True, nogil=True)
def _taps(centre: float, step: float, first: np.ndarray, weights: np.ndarray) -> int:
    """Find, for each output pixel along an axis, the first input pixel under it and its share of each from there on.

    An output pixel is the mean over its own extent, or over one input pixel if that is larger. `first` counts from
    the result.
    """
    width, size = max(step, 1.0), len(first)
    origin = int(np.floor(centre + (0.5 - size / 2) * step - width / 2))
    for i in range(size):
        start = centre + (i + 0.5 - size / 2) * step - width / 2
        pixel = int(np.floor(start))
        first[i] = pixel - origin
        for tap in range(weights.shape[1]):
            weights[i, tap] = max(min(pixel + tap + 1, start + width) - max(pixel + tap, start), 0) / width
    return origin


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _resample(planes: np.ndarray, centres: np.ndarray, step: float, patches: np.ndarray) -> None:
    size, n_channels, n_taps = patches.shape[1], len(planes), int(np.ceil(max(step, 1.0))) + 1
    reach = int(size * step) + n_taps + 2
    first_row, first_column, columns = np.empty(size, np.uint32), np.empty(size, np.uint32), np.empty(reach, np.uint64)
    row_weights, column_weights = np.empty((size, n_taps), np.float32), np.empty((size, n_taps), np.float32)
    # Laid out so that each of the two passes adds whole lines, which the processor does many values at a time.
    source = np.empty((reach, n_channels * reach), np.float32)
    line, turned = np.empty(n_channels * reach, np.float32), np.empty((reach, size * n_channels), np.float32)
    column = np.empty(size * n_channels, np.float32)
    for cell in range(len(patches)):
        top = _taps(centres[cell, 0], step, first_row, row_weights)
        left = _taps(centres[cell, 1], step, first_column, column_weights)
        for j in range(reach):
            columns[j] = _mirrored(left + j, planes.shape[2])
        for i in range(reach):
            row = np.uint64(_mirrored(top + i, planes.shape[1]))
            for channel in range(n_channels):
                for j in range(reach):
                    source[i, np.uint64(channel * reach + j)] = _finite(planes[channel, row, columns[j]])
        for i in range(size):
            _mix(source, first_row[i], row_weights[i], line)
            for channel in range(n_channels):
                for j in range(reach):
                    turned[j, np.uint64(i * n_channels + channel)] = line[np.uint64(channel * reach + j)]
        for j in range(size):
            _mix(turned, first_column[j], column_weights[j], column)
            for i in range(size):
                for channel in range(n_channels):
                    patches[cell, i, j, channel] = column[np.uint64(i * n_channels + channel)]


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"}, inline="always")
def _mix(lines: np.ndarray, first: int, weights: np.ndarray, result: np.ndarray) -> None:
    result[:] = 0
    for tap in range(len(weights)):
        weight, row = weights[tap], np.uint64(first + tap)
        for index in range(len(result)):
            result[index] += weight * lines[row, index]
