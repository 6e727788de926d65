"""From the network's output to cells: touching pixels that point to the same centre belong together.

`output` is always `(y / 2, x / 2, planes, 2, 2)`, the layout in which the network writes it.
"""

import math

import numba
import numpy as np

from sandi_sc._segmentation.network import (
    BACKGROUND,
    BOUNDARY,
    COLUMN_OFFSET,
    INTERIOR,
    OFFSET_UNIT,
    POSITIVE,
    ROW_OFFSET,
)

_HOPS = 2
_SAME_CENTRE = 2.0
_LEAST_AREA = 28
# A real cell's pixels agree on its centre; this is the mean miss allowed, as a share of their distance to it.
_LARGEST_MISS = 0.57
# The mean probability, over a cell's pixels, that they are not background.
_LEAST_CONFIDENCE = 0.8


def decode(output: np.ndarray, inside: np.ndarray, positive_only: bool) -> np.ndarray:
    """Give the int32 labels `(y, x)` of the cells, which lie where `inside` is true."""
    return _gather(output, _follow_offsets(output, inside), inside, positive_only)


@numba.njit(cache=True, nogil=True, inline="always")
def _at(output: np.ndarray, plane: int, i: int, j: int) -> float:
    return output[i >> 1, j >> 1, plane, i & 1, j & 1]


@numba.njit(cache=True, nogil=True, inline="always")
def _odds_of_cell(output: np.ndarray, i: int, j: int) -> float:
    background = _at(output, BACKGROUND, i, j)
    return math.exp(_at(output, INTERIOR, i, j) - background) + math.exp(_at(output, BOUNDARY, i, j) - background)


@numba.njit(cache=True, nogil=True, inline="always")
def _in_cell(output: np.ndarray, i: int, j: int) -> bool:
    """Say whether interior and boundary together are likelier than background, mostly without exponentials."""
    lead = max(_at(output, INTERIOR, i, j), _at(output, BOUNDARY, i, j)) - _at(output, BACKGROUND, i, j)
    return lead > 0 or (lead > -0.7 and _odds_of_cell(output, i, j) > 1)


@numba.njit(cache=True, nogil=True)
def _follow_offsets(output: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Give the row and column at which each cell pixel arrives by following the offsets, and -1 for background."""
    height, width = inside.shape
    step = np.full((height, width, 2), -1, np.int32)
    for i in range(height):
        for j in range(width):
            if inside[i, j] and _in_cell(output, i, j):
                step[i, j, 0] = min(max(int(i + OFFSET_UNIT * _at(output, ROW_OFFSET, i, j) + 0.5), 0), height - 1)
                step[i, j, 1] = min(max(int(j + OFFSET_UNIT * _at(output, COLUMN_OFFSET, i, j) + 0.5), 0), width - 1)
    centres = np.empty_like(step)
    for i in range(height):
        for j in range(width):
            y, x = step[i, j, 0], step[i, j, 1]
            if y >= 0:
                for _ in range(_HOPS - 1):
                    if step[y, x, 0] >= 0:
                        y, x = step[y, x, 0], step[y, x, 1]
            centres[i, j, 0], centres[i, j, 1] = y, x
    return centres


@numba.njit(cache=True, nogil=True)
def _gather(output: np.ndarray, centres: np.ndarray, inside: np.ndarray, positive_only: bool) -> np.ndarray:
    """Flood-fill pixels whose centres lie near a neighbour's, and keep the pieces that look like cells."""
    height, width = centres.shape[:2]
    labels = np.zeros((height, width), np.int32)
    seen = np.zeros((height, width), np.bool_)
    members = np.empty((height * width, 2), np.int32)
    found = 0
    for row in range(height):
        for column in range(width):
            if seen[row, column] or centres[row, column, 0] < 0:
                continue
            seen[row, column] = True
            members[0, 0], members[0, 1] = row, column
            done, area = 0, 1
            while done < area:
                i, j = members[done, 0], members[done, 1]
                done += 1
                for y, x in ((i - 1, j + 0), (i + 1, j + 0), (i + 0, j - 1), (i + 0, j + 1)):
                    if not (0 <= y < height and 0 <= x < width) or seen[y, x] or centres[y, x, 0] < 0:
                        continue
                    apart = (centres[y, x, 0] - centres[i, j, 0]) ** 2 + (centres[y, x, 1] - centres[i, j, 1]) ** 2
                    if apart <= _SAME_CENTRE**2:
                        seen[y, x] = True
                        members[area, 0], members[area, 1] = y, x
                        area += 1
            if area >= _LEAST_AREA and _is_wanted(output, members[:area], positive_only):
                found += 1
                for n in range(area):
                    labels[members[n, 0], members[n, 1]] = found
                _fill_holes(labels, members[:area], inside)
    return labels


@numba.njit(cache=True, nogil=True)
def _is_wanted(output: np.ndarray, pixels: np.ndarray, positive_only: bool) -> bool:
    area = len(pixels)
    row, column = pixels[:, 0].sum() / area, pixels[:, 1].sum() / area
    miss = distance = positive = 0.0
    for n in range(area):
        i, j = pixels[n, 0], pixels[n, 1]
        down = i + OFFSET_UNIT * _at(output, ROW_OFFSET, i, j) - row
        across = j + OFFSET_UNIT * _at(output, COLUMN_OFFSET, i, j) - column
        miss += math.sqrt(down**2 + across**2)
        distance += math.sqrt((i - row) ** 2 + (j - column) ** 2)
        positive += _at(output, POSITIVE, i, j)
    if miss > _LARGEST_MISS * distance or (positive_only and positive <= 0):
        return False
    # Every third pixel tells enough, and saves exponentials.
    sampled = pixels[::3]
    background = 0.0
    for i, j in sampled:
        background += 1 / (1 + _odds_of_cell(output, i, j))
    return 1 - background / len(sampled) >= _LEAST_CONFIDENCE


@numba.njit(cache=True, nogil=True)
def _fill_holes(labels: np.ndarray, pixels: np.ndarray, inside: np.ndarray) -> None:
    """Give a cell the pixels that it encloses, if they are `inside`."""
    cell = labels[pixels[0, 0], pixels[0, 1]]
    # By Euler's formula, a connected shape without holes has one more pixel and 2 x 2 block than adjoining pairs.
    euler = len(pixels)
    for n in range(len(pixels)):
        i, j = pixels[n, 0], pixels[n, 1]
        above, before = i > 0 and labels[i - 1, j] == cell, j > 0 and labels[i, j - 1] == cell
        euler += int(above and before and labels[i - 1, j - 1] == cell) - int(above) - int(before)
    if euler == 1:
        return
    top, left = pixels[:, 0].min(), pixels[:, 1].min()
    height, width = pixels[:, 0].max() + 1 - top, pixels[:, 1].max() + 1 - left
    outside = np.ones((height + 2, width + 2), np.bool_)
    outside[1:-1, 1:-1] = False
    spreading = True
    while spreading:
        spreading = False
        for i in range(height):
            for j in range(width):
                if outside[i + 1, j + 1] or labels[top + i, left + j] == cell:
                    continue
                if outside[i, j + 1] or outside[i + 2, j + 1] or outside[i + 1, j] or outside[i + 1, j + 2]:
                    outside[i + 1, j + 1] = spreading = True
    for i in range(height):
        for j in range(width):
            if not outside[i + 1, j + 1] and inside[top + i, left + j]:
                labels[top + i, left + j] = cell


@numba.njit(cache=True, nogil=True)
def resize_labels(labels: np.ndarray, numerator: int, denominator: int, height: int, width: int) -> np.ndarray:
    """Enlarge labels by a fraction, with smooth outlines: a pixel takes the label of most bilinear weight."""
    resized = np.zeros((height, width), np.int32)
    rows, columns = (
        _taps(height, len(labels), numerator, denominator),
        _taps(width, len(labels[0]), numerator, denominator),
    )
    for i in range(height):
        top, bottom, below = rows[i, 0], rows[i, 1], rows[i, 2]
        for j in range(width):
            left, right, beside = columns[j, 0], columns[j, 1], columns[j, 2]
            near = (labels[top, left], labels[top, right], labels[bottom, left], labels[bottom, right])
            if near[0] == near[1] == near[2] == near[3]:
                resized[i, j] = near[0]
                continue
            above, before = 2 * numerator - below, 2 * numerator - beside
            weights = (above * before, above * beside, below * before, below * beside)
            most = -1
            for label in near:
                # A cell wins a tie with the background.
                weight = int(label > 0)
                for n in range(4):
                    weight += 2 * weights[n] * (near[n] == label)
                if weight > most:
                    most, resized[i, j] = weight, label
    return resized


@numba.njit(cache=True, nogil=True)
def _taps(size: int, source_size: int, numerator: int, denominator: int) -> np.ndarray:
    """Give each pixel's two sources and the second's weight out of `2 * numerator`, exact wherever a tile starts."""
    taps = np.empty((size, 3), np.int64)
    for n in range(size):
        first, weight = divmod((2 * n + 1) * denominator - numerator, 2 * numerator)
        taps[n, 0], taps[n, 1], taps[n, 2] = (
            min(max(first, 0), source_size - 1),
            min(first + 1, source_size - 1),
            weight,
        )
    return taps
