"""The rows of each group, in one pass however many groups there are."""

import numpy as np


def rows_by_group(groups: np.ndarray) -> list[np.ndarray]:
    """Give the rows that hold 0, those that hold 1, and so on up to the highest number."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
