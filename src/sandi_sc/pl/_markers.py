"""Marker values by cell, cluster and gate."""

import math
import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator
from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._elements.colors import PALETTE, colors_of
from sandi_sc._elements.rows import marker_means
from sandi_sc._elements.table import counted_cells, get_table
from sandi_sc._messages import check_count, listing
from sandi_sc._profiling.scaling import zscores
from sandi_sc._segmentation.channels import nuclear_channels
from sandi_sc.pl._canvas import get_axes, new_figure, plain, set_names, set_title, spaced_out, text_width
from sandi_sc.pl._heatmap import DIVERGING, SEQUENTIAL, draw_heatmap, show_values, written
from sandi_sc.tl._population import as_names, type_column

_Z_LIMITS = (-3, 3)
_GATES_A_ROW = 4
_BINS = 70


def cell_markers(
    data: SpatialData | AnnData,
    cluster_key: str = "phenotype",
    *,
    n: int = 50,
    rng: int | np.random.Generator | None = 0,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the marker z-scores of `n` random cells of each type, in bands of equal height.

    Returns
    -------
    The axes.
    """
    check_count("n", n)
    table = get_table(data, table_key)
    counted = counted_cells(table, cluster_key)
    types = type_column(table, cluster_key)[counted].remove_unused_categories()
    if not (names := list(types.categories)):
        raise ValueError("Every cell is excluded or background, so there is nothing to draw.")
    shown = ~_is_repeated_stain(table.var_names)
    scores, generator = zscores(marker_means(table)[np.ix_(counted, shown)]), np.random.default_rng(rng)
    drawn = [generator.permutation(np.flatnonzero(types.codes == code))[:n] for code in range(len(names))]
    bands = np.concatenate([scores[rows[np.arange(n) * len(rows) // n]] for rows in drawn])
    markers = list(table.var_names[shown])
    width, slanted = np.clip(0.24 * len(markers), 2.4, 13), 0.72 * text_width(markers)
    ax = get_axes(ax, width + text_width(names) + 1.6, np.clip(0.42 * len(names), 2, 12) + slanted + 0.7)
    picture = show_values(ax, bands, DIVERGING, _Z_LIMITS, "z-score")
    picture.set_extent((-0.5, len(markers) - 0.5, len(names) - 0.5, -0.5))
    strip = 0.12 * len(markers) / width
    for band, color in enumerate(colors_of(table, cluster_key, names).values()):
        ax.add_patch(Rectangle((-0.5 - strip, band - 0.5), 0.75 * strip, 1, color=color, linewidth=0))
        ax.axhline(band - 0.5, color="white", linewidth=1.5)
    ax.set_xlim(left=-0.5 - strip)
    set_names(ax, "x", markers, room=0.9 * width / len(markers))
    set_names(ax, "y", names)
    set_title(ax, f"Up to {n} cells of each type")
    return ax


def cluster_markers(
    data: SpatialData | AnnData, cluster_key: str = "cluster", *, table_key: str | None = None, ax: Axes | None = None
) -> Axes:
    """Draw each cluster's, or each phenotype's, mean z-score of each marker.

    A nuclear stain that every cycle repeats is shown once.

    Parameters
    ----------
    cluster_key
        Any column of types, such as `"phenotype"`.

    Returns
    -------
    The axes.
    """
    profiles = ss.tl.cluster_profiles(data, cluster_key, table_key=table_key).rename_axis(columns=None)
    profiles = profiles.loc[:, ~_is_repeated_stain(profiles.columns)]
    return draw_heatmap(profiles, ax, cmap=DIVERGING, limits=_Z_LIMITS, label="Mean z-score")


def cluster_phenotypes(
    data: SpatialData | AnnData,
    phenotype_key: str | None = None,
    *,
    cluster_key: str = "cluster",
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how each phenotype spreads over the clusters, as `ss.tl.cluster_phenotypes` gives it.

    Returns
    -------
    The axes.
    """
    shares = 100 * ss.tl.cluster_phenotypes(data, phenotype_key, cluster_key=cluster_key, table_key=table_key).T
    texts = written(shares.where(shares >= 0.5), ".0f")
    return draw_heatmap(shares, ax, cmap=SEQUENTIAL, limits=(0, 100), label="% of the row's cells", texts=texts)


def gates(
    data: SpatialData | AnnData,
    markers: str | Sequence[str] | None = None,
    *,
    key: str = "gate",
    table_key: str | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> list[Axes]:
    """Draw each gated marker's histogram, on a square-root axis, with a line at each specimen's threshold.

    Parameters
    ----------
    markers
        The markers to show; by default all that the rules use.
    key
        The column that `ss.tl.gate` wrote.
    ax
        One axes for each marker.

    Returns
    -------
    A list with the axes of each marker.
    """
    table = get_table(data, table_key)
    thresholds = ss.tl.gate_thresholds(table, key)
    names = list(thresholds.index) if markers is None else as_names(markers)
    if not names or not set(names) <= set(thresholds.index) & set(table.var_names):
        raise KeyError(f"`markers` names {listing(names)}, but the gated markers are {listing(thresholds.index, 60)}.")
    if ax is None:
        columns, rows = min(len(names), _GATES_A_ROW), math.ceil(len(names) / _GATES_A_ROW)
        figure = new_figure(2.5 * columns + 0.3, 1.8 * rows + 0.2)
        ax = [figure.add_subplot(rows, columns, index + 1) for index in range(len(names))]
    if len(axes := list(np.ravel(np.array(ax, object)))) != len(names):
        raise ValueError(f"`ax` has {len(axes)} axes for {len(names)} markers.")
    means = marker_means(table)[counted_cells(table, key)]
    for own, name in zip(axes, names, strict=True):
        _draw_gate(get_axes(own, 0, 0), means[:, table.var_names.get_loc(name)], thresholds.loc[name].to_numpy(float))
        set_title(own, plain(name))
    axes[0].set_ylabel("Cells")
    return axes


def _is_repeated_stain(markers: pd.Index) -> np.ndarray:
    """Mask the nuclear stains that differ from an earlier one only by a number, as `DAPI_cycle2` and `DNA2` do."""
    names = markers.map(str)
    stains = names.map(lambda name: re.sub(r"[\W_]*(cycle)?\d+$", "", name.lower()))
    return stains.duplicated() & names.isin(nuclear_channels(list(names)))


def _draw_gate(ax: Axes, values: np.ndarray, thresholds: np.ndarray) -> None:
    values, thresholds = values[np.isfinite(values)], np.unique(thresholds[np.isfinite(thresholds)])
    if len(values):
        low, high = np.percentile(values, [0, 99.9])
        start, stop = _root(np.array([thresholds.min(initial=low), max(thresholds.max(initial=high), low + 1e-3)]))
        edges = _square(np.linspace(start, stop, _BINS + 1))
        # On linear axes, the negative cells would be one spike and the few positive ones would not show.
        ax.hist(values.clip(edges[0], edges[-1]), edges, color="0.6", log=True)
        ax.set_xscale("function", functions=(_root, _square))
        ax.set_ylim(bottom=0.7)
        ticks = np.asarray(MaxNLocator(12, steps=[1, 2, 5, 10]).tick_values(edges[0], edges[-1]))
        ticks = ticks[(ticks >= edges[0]) & (ticks <= edges[-1])]
        ax.set_xticks(ticks[spaced_out(_root(ticks), 0.24 * (stop - start))])
        ax.xaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_major_formatter("{x:,.0f}")
    for threshold in thresholds:
        ax.axvline(threshold, color=PALETTE[3], linewidth=1.2, alpha=max(0.25, 1 / math.sqrt(len(thresholds))))
    ax.minorticks_off()


def _root(values: np.ndarray) -> np.ndarray:
    return np.sign(values) * np.sqrt(np.abs(values))


def _square(values: np.ndarray) -> np.ndarray:
    return values * np.abs(values)
