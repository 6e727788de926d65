"""Square patches around cells, mirrored at the image's edge and resampled to a fixed size."""

from dataclasses import dataclass

import numba
import numpy as np


@dataclass(frozen=True, eq=False)
class Cutter:
    """Cuts patches of `size` pixels, which cover `span` pixels of the image, from one tile.

    `planes` is `(c, y, x)`. It must reach `span / 2 + 2` beyond each centre, except where the image ends.
    """

    planes: np.ndarray
    span: float
    size: int

    def __call__(self, centres: np.ndarray) -> np.ndarray:
        """Give float32 `(n, size, size, c)` patches around (y, x) centres, where pixel `i` spans `i` to `i + 1`."""
        planes = self.planes if self.planes.dtype.name not in ("bool", "float16") else self.planes.astype(np.float32)
        patches = np.empty((len(centres), self.size, self.size, len(planes)), np.float32)
        (rows, row_weights), (columns, column_weights) = (
            self._taps(centres[:, axis], planes.shape[axis + 1]) for axis in (0, 1)
        )
        if rows.shape[2] == 1:
            _copy(planes, rows, columns, patches)
        else:
            _resample(planes, rows, row_weights, columns, column_weights, patches)
        return patches

    def _taps(self, centres: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Give, for each output pixel along one axis, the input pixels that it overlaps and its share of each."""
        step = self.span / self.size
        if step == 1:
            index = (np.floor(centres)[:, None] + np.arange(self.size) - self.size // 2)[..., None]
            weights = np.ones_like(index)
        else:
            # An output pixel is the mean over its own extent, or over one input pixel if that is larger.
            width = max(step, 1.0)
            start = (centres[:, None] + (np.arange(self.size) + 0.5 - self.size / 2) * step - width / 2)[..., None]
            index = np.floor(start) + np.arange(int(np.ceil(width)) + 1)
            weights = np.clip(np.minimum(index + 1, start + width) - np.maximum(index, start), 0, None) / width
        folded = index.astype(np.int64) % max(2 * length - 2, 1)
        return np.where(folded < length, folded, 2 * length - 2 - folded).astype(np.uint32), weights.astype(np.float32)


@numba.njit(cache=True, nogil=True)
def _copy(planes: np.ndarray, rows: np.ndarray, columns: np.ndarray, patches: np.ndarray) -> None:
    for cell in range(len(patches)):
        for i in range(patches.shape[1]):
            for channel in range(len(planes)):
                line = planes[channel, rows[cell, i, 0]]
                for j in range(patches.shape[2]):
                    value = np.float32(line[columns[cell, j, 0]])
                    patches[cell, i, j, channel] = value if np.isfinite(value) else 0


@numba.njit(cache=True, nogil=True, fastmath={"reassoc", "contract"})
def _resample(
    planes: np.ndarray,
    rows: np.ndarray,
    row_weights: np.ndarray,
    columns: np.ndarray,
    column_weights: np.ndarray,
    patches: np.ndarray,
) -> None:
    size, n_taps = rows.shape[1:]
    for cell in range(len(patches)):
        left, right = columns[cell].min(), columns[cell].max() + 1
        line = np.empty(right - left, np.float32)
        own_columns = columns[cell] - left
        for i in range(size):
            for channel in range(len(planes)):
                line[:] = 0
                for tap in range(n_taps):
                    source, weight = planes[channel, rows[cell, i, tap], left:right], row_weights[cell, i, tap]
                    for j in range(len(line)):
                        value = np.float32(source[j])
                        line[j] += weight * value if np.isfinite(value) else np.float32(0)
                for j in range(size):
                    total = np.float32(0)
                    for tap in range(n_taps):
                        total += column_weights[cell, j, tap] * line[own_columns[j, tap]]
                    patches[cell, i, j, channel] = total
