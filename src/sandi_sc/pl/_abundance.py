"""How much there is of each type, and which go together."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._elements.colors import colors_of
from sandi_sc._elements.table import get_table
from sandi_sc._messages import check_choice
from sandi_sc.pl._canvas import (
    SMALL,
    add_legend,
    get_axes,
    legend_height,
    legend_width,
    set_names,
    set_title,
    text_width,
)
from sandi_sc.pl._heatmap import DIVERGING, draw_heatmap, written
from sandi_sc.tl._composition import by_type

_LABELS = {"percent": "% of cells", "count": "Cells", "density": "Cells a mm² of tissue"}
_DISCOVERY_RATE = 0.05


def composition(
    data: SpatialData | AnnData,
    groupby: str | Sequence[str] | None = "image",
    *,
    value: str = "percent",
    cluster_key: str = "phenotype",
    unit: str | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a stacked bar for each group of `ss.tl.composition`, or with `groupby=None` a bar for each type.

    Parameters
    ----------
    groupby
        A column of `obs`, several, or `None`.
    value
        `"percent"`, `"count"` or `"density"`.

    Returns
    -------
    The axes.
    """
    check_choice("value", value, _LABELS)
    # Only lengths in µm have the tissue's area measured, which takes most of the time.
    unit = unit if value == "density" else "px"
    frame = ss.tl.composition(
        data, groupby, cluster_key=cluster_key, unit=unit, library_key=library_key, table_key=table_key
    )
    if frame[value].isna().all():
        raise ValueError("Densities need positions in µm. Run `ss.io.set_pixel_size`, or see `unit`.")
    names = list(frame[cluster_key].cat.categories)
    colors = colors_of(get_table(data, table_key), cluster_key, names)
    if keys := list(frame.columns[: frame.columns.get_loc(cluster_key)]):
        values = by_type(frame, keys, value).fillna(0)
        groups = values.index.to_frame().astype(object)
        labels = [", ".join(map(str, own)) for own in groups.where(groups.notna(), "(no value)").to_numpy()]
        height = max(min(0.24 * len(labels) + 0.9, 14), legend_height(names))
        ax = get_axes(ax, 5 + text_width(labels) + legend_width(names), height)
        for name, starts in (values.cumsum(axis=1) - values).items():
            ax.barh(np.arange(len(labels)), values[name], 0.8 if len(labels) < 80 else 1, starts, color=colors[name])
        ax.set_xlim(0, 100 if value == "percent" else None)
        add_legend(ax, colors)
    else:
        values = frame.set_index(cluster_key)[value].sort_values(ascending=False)
        labels = list(values.index)
        ax = get_axes(ax, 4.5 + text_width(labels), 0.26 * len(labels) + 0.9)
        bars = ax.barh(np.arange(len(labels)), values, color=[colors[name] for name in labels])
        ax.bar_label(bars, fmt="{:.1f}" if value == "percent" else "{:,.0f}", padding=3, fontsize=SMALL)
        ax.margins(x=0.15)
    set_names(ax, "y", labels)
    ax.set(xlabel=_LABELS[value], ylim=(len(labels) - 0.4, -0.6))
    return ax


def correlation(data: SpatialData | AnnData | pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """Draw the result of `ss.tl.correlate_composition`, which is run with its defaults if given the data.

    Returns
    -------
    The axes. A star marks an adjusted p below 0.05.
    """
    frame = data if isinstance(data, pd.DataFrame) else ss.tl.correlate_composition(data)
    if frame.empty or not {"first", "second", "r", "p_adjusted", "n"} <= set(frame):
        raise ValueError("This figure takes the result of `ss.tl.correlate_composition`.")
    names = list(dict.fromkeys([*frame["first"], *frame["second"]]))
    both = pd.concat([frame, frame.rename(columns={"first": "second", "second": "first"})])
    r, p = (
        both.pivot(index="first", columns="second", values=name).reindex(index=names, columns=names)
        for name in ("r", "p_adjusted")
    )
    texts = written(r, ".2f") + np.where(p < _DISCOVERY_RATE, "*", "")
    r = r.rename_axis(index=None, columns=None)
    ax = draw_heatmap(r, ax, cmap=DIVERGING, limits=(-1, 1), label="Correlation", texts=texts)
    set_title(ax, f"{frame['n'].iloc[0]} specimens" + f"; * adjusted p < {_DISCOVERY_RATE}" * bool(ax.texts))
    return ax
