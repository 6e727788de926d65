"""A labelled table as colours."""

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage

from sandi_sc.pl._canvas import SMALL, get_axes, plain, set_names, text_width

DIVERGING, SEQUENTIAL = "RdBu_r", "Blues"
_MISSING = "#d9d9d9"
_MOST_WRITTEN = 26


def draw_heatmap(
    values: pd.DataFrame,
    ax: Axes | None,
    *,
    cmap: str,
    limits: tuple[float, float],
    label: str,
    texts: pd.DataFrame | None = None,
) -> Axes:
    """Draw `values`, grey where NaN, with `texts` in the squares if there is room. Axes are named as the frame's."""
    n_rows, n_columns = values.shape
    texts = texts if max(values.shape) <= _MOST_WRITTEN else None
    side = 0.24 if texts is None else max(0.36, text_width(texts.to_numpy().ravel()) * 0.85 + 0.08)
    width, height = np.clip(side * n_columns, 2.4, 13), np.clip((0.22 if texts is None else 0.32) * n_rows, 1.6, 14)
    slanted = 0.72 * text_width(values.columns)
    ax = get_axes(ax, width + max(text_width(values.index), slanted) + 1.6, height + slanted + 1)
    picture = show_values(ax, values.to_numpy(float), cmap, limits, label)
    set_names(ax, "x", list(values.columns), room=0.9 * width / n_columns)
    set_names(ax, "y", list(values.index))
    ax.set(xlabel=plain(values.columns.name or ""), ylabel=plain(values.index.name or ""))
    if texts is not None:
        is_dark = picture.to_rgba(picture.get_array())[..., :3] @ (0.3, 0.59, 0.11) < 0.5
        for (row, column), text in np.ndenumerate(texts.to_numpy()):
            color = "white" if is_dark[row, column] else "black"
            ax.text(column, row, text, ha="center", va="center", fontsize=7, color=color, in_layout=False)
    return ax


def show_values(ax: Axes, values: np.ndarray, cmap: str, limits: tuple[float, float], label: str) -> AxesImage:
    """Fill the axes with a matrix, and put its colour bar beside them."""
    colors = colormaps[cmap].with_extremes(bad=_MISSING)
    picture = ax.imshow(values, colors, vmin=limits[0], vmax=limits[1], aspect="auto", interpolation="nearest")
    ax.spines[:].set_visible(False)
    is_beyond = bool((values < limits[0]).any()), bool((values > limits[1]).any())
    extend = ("neither", "min", "max", "both")[is_beyond[0] + 2 * is_beyond[1]]
    bar = ax.figure.colorbar(picture, ax=ax, extend=extend, shrink=0.75, pad=0.02, aspect=22)
    bar.set_label(label, fontsize=SMALL)
    bar.ax.tick_params(labelsize=SMALL)
    bar.outline.set_visible(False)
    return picture


def written(values: pd.DataFrame, spec: str) -> pd.DataFrame:
    """Format numbers for the squares; NaN is blank."""
    return values.map(lambda value: "" if np.isnan(value) else format(value, spec))
