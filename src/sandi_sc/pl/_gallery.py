"""Rows of single cells."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._elements.colors import colors_of
from sandi_sc._elements.images import Image
from sandi_sc._elements.references import PERSON, get_references
from sandi_sc._elements.rows import marker_means
from sandi_sc._elements.table import counted_cells, get_table, is_ours, rows_of
from sandi_sc._messages import check_count
from sandi_sc._segmentation.channels import nuclear_channels
from sandi_sc.pl._canvas import SMALL, get_axes, plain, set_names, set_title, text_width
from sandi_sc.pl._composite import MOST_MARKERS, SAMPLED_CELLS, Composite, contrast_limits, limits_of, standing_out
from sandi_sc.pl._cutouts import cells_on_images, cut_out
from sandi_sc.tl._population import as_names, type_column

_TITLES = {
    "references": "Reference cells",
    "random": "Cells drawn at random",
    "uncertain": "The least certain cells",
    "suggestions": "Cells to label next",
}
_MARKERS_A_ROW = 3
_MOST_CELLS = 600
# In inches, and in parts of a picture's side.
_SIDE, _GAP = 0.85, 0.04


def gallery(
    sdata: SpatialData,
    cells: str | Iterable[str] = "references",
    *,
    n: int = 8,
    channels: Sequence[str] | None = None,
    cluster_key: str = "phenotype",
    rng: int | np.random.Generator | None = 0,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Show outlined cells as channel composites, a row for each type.

    Parameters
    ----------
    cells
        `"references"`, `"random"` or `"uncertain"` for up to `n` cells of each type; `"suggestions"` for the `n` cells
        of `ss.tl.suggest_references`; or obs names. The last two are captioned with their names.
    n
        The number of cells in a row.
    channels
        The channels to show. By default all of a small panel, and of a large one the nuclear stain and up to
        three markers that stand out most in each row's type.

    Returns
    -------
    The axes, which hold all the pictures.
    """
    check_count("n", n)
    table = get_table(sdata, table_key)
    images = cells_on_images(sdata, table)
    kind = cells if isinstance(cells, str) and cells in _TITLES else None
    if is_captioned := kind in (None, "suggestions"):
        names = ss.tl.suggest_references(sdata, n, rng=rng, table_key=table_key) if kind else as_names(cells)
        lines = whole = _named_lines(table, names, n, cluster_key)
    else:
        whole = _ranked_by_type(table, str(kind), cluster_key, np.random.default_rng(rng))
        lines = [(label, own[:n]) for label, own in whole]
    rows = [int(row) for _, own in lines for row in own]
    if not 0 < len(rows) <= _MOST_CELLS:
        raise ValueError(f"A gallery shows 1 to {_MOST_CELLS} cells, but `cells` and `n` choose {len(rows):,}.")
    first = images[0].image
    given = None if channels is None else [first.channels[row] for row in first.channel_rows(as_names(channels))]
    shown = [given] * len(lines) if given else _telling_channels(table, first, [own for _, own in whole])
    needed = list(dict.fromkeys(name for own in shown for name in own))
    cutouts = dict(zip(rows, cut_out(sdata, images, rows, needed), strict=True))
    limits = contrast_limits([own.image for own in images], needed)
    for index, name in enumerate(needed):
        # The sampled tiles may hold no cell of a rare type, and their noise must not pass for its marker.
        brightest = limits_of(np.array([own.values[::3, ::3, index] for own in cutouts.values()]))[1]
        limits[name][1] = max(limits[name][1], brightest)
    composites = [Composite.of(own, limits) for own in shown]

    n_columns, pitch = max(len(own) for _, own in lines), 1.16 if is_captioned else 1
    legend = max(_legend_width(own.legend) for own in composites)
    labels = [label for label, _ in lines]
    width = (n_columns + legend) * _SIDE + text_width(labels) + 0.5
    ax = get_axes(ax, max(width, 3), len(lines) * pitch * _SIDE + 0.45)
    colors = colors_of(table, "reference_label" if kind == "references" else cluster_key, filter(None, labels))
    for line, ((label, own), composite) in enumerate(zip(lines, composites, strict=True)):
        top, bottom = line - 0.5, line - 0.5 + (1 - _GAP) / pitch
        for column, row in enumerate(own):
            picture = cutouts[row].picture(composite, needed)
            ax.imshow(picture, extent=(column, column + 1 - _GAP, bottom, top), interpolation="antialiased")
            if is_captioned:
                name = table.obs_names[row]
                caption = plain(name if len(name) <= 18 else f"…{name[-17:]}")
                ax.text(column + 0.48, bottom + 0.015, caption, ha="center", va="top", fontsize=5.5, in_layout=False)
        if label:
            ax.add_patch(Rectangle((-0.13, top), 0.09, bottom - top, color=colors[label], linewidth=0))
        if not line or shown[line] != shown[line - 1]:
            _draw_legend(ax, composite.legend, n_columns, top, bottom - top)
    set_names(ax, "y", labels)
    ax.set(xlim=(-0.14, n_columns + legend), ylim=(len(lines) - 0.5, -0.5), xticks=[], aspect=pitch, anchor="NE")
    ax.spines[:].set_visible(False)
    set_title(ax, _TITLES.get(str(kind), ""))
    return ax


def _telling_channels(table: AnnData, image: Image, groups: Sequence[np.ndarray]) -> list[list[str]]:
    """Choose for each group of rows the channels to show: all of a few, or the markers that stand out in it."""
    nuclear = nuclear_channels(image.channels)
    markers = [name for name in image.channels if name not in nuclear]
    measured = [name for name in markers if name in table.var_names] if is_ours(table) else []
    if len(markers) <= MOST_MARKERS or not measured:
        return [nuclear[:1] + markers[:MOST_MARKERS]] * len(groups)
    means = pd.DataFrame(marker_means(table), columns=table.var_names)[measured]
    sample = means.iloc[:: 1 + len(means) // SAMPLED_CELLS]
    middle, spread = sample.median(), sample.std()
    scores = [((means.iloc[rows].median() - middle) / spread).fillna(-np.inf) for rows in groups]
    return [nuclear[:1] + standing_out(own.nlargest(_MARKERS_A_ROW)) for own in scores]


def _ranked_by_type(
    table: AnnData, kind: str, cluster_key: str, rng: np.random.Generator
) -> list[tuple[str, np.ndarray]]:
    order = rng.permutation(table.n_obs)
    if kind == "references":
        references = get_references(table)
        if references["label"].isna().all():
            raise ValueError("There are no references yet. Give some with `ss.tl.set_references`.")
        types = pd.Categorical(references["label"])
        order = order[np.argsort((references["source"] != PERSON).to_numpy()[order], kind="stable")]
    else:
        types = type_column(table, cluster_key)
        if kind == "uncertain":
            key = "uncertainty" if cluster_key == "phenotype" else f"{cluster_key}_uncertainty"
            if key not in table.obs:
                raise KeyError(f"There is no obs[{key!r}]. Run `ss.tl.classify` first.")
            order = np.argsort(-table.obs[key].to_numpy(float), kind="stable")
        order = order[counted_cells(table, cluster_key)[order]]
    lines = [(name, order[types.codes[order] == code]) for code, name in enumerate(types.categories)]
    return [line for line in lines if len(line[1])]


def _named_lines(table: AnnData, names: Iterable[str], n: int, cluster_key: str) -> list[tuple[str, np.ndarray]]:
    rows = rows_of(table, names, "cells")
    is_typed = cluster_key != "phenotype" or cluster_key in table.obs
    labels = np.asarray(type_column(table, cluster_key)[rows]) if is_typed else np.full(len(rows), "")
    groups = {str(label): rows[labels == label] for label in dict.fromkeys(labels)}
    return [(label, own[start : start + n]) for label, own in groups.items() for start in range(0, len(own), n)]


def _legend_width(legend: dict[str, str]) -> float:
    """Give the room, in pictures, for columns of four channels."""
    return -(-len(legend) // 4) * (text_width(legend) / _SIDE + 0.3)


def _draw_legend(ax: Axes, legend: dict[str, str], left: float, top: float, height: float) -> None:
    for index, (name, color) in enumerate(legend.items()):
        column, line = divmod(index, 4)
        x, y = left + 0.08 + column * (text_width(legend) / _SIDE + 0.3), top + (line + 0.6) * height / 4.2
        ax.plot(x, y, "s", color=color, markersize=6, markeredgecolor="0.4", markeredgewidth=0.3)
        ax.text(x + 0.11, y, plain(name), va="center", fontsize=SMALL - 1)
