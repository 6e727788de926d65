"""Which types lie near which."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from spatialdata import SpatialData

from sandi_sc._elements.colors import PALETTE, colors_of
from sandi_sc._messages import listing
from sandi_sc._spatial.proximity import share_within
from sandi_sc.pl._canvas import SMALL, get_axes, plain, set_names, set_title, text_width
from sandi_sc.pl._heatmap import DIVERGING, draw_heatmap, written
from sandi_sc.tl._compare_distances import Comparison, open_comparison
from sandi_sc.tl._nearest_distance import distances_to
from sandi_sc.tl._neighborhood_enrichment import enrichment_frame
from sandi_sc.tl._population import Population, Types, as_names, check_length, open_population

_STEPS = 500


def distances(
    data: SpatialData | AnnData,
    groups: Sequence[Types] | None = None,
    *,
    to: Types,
    max_distance: float | None = None,
    cluster_key: str = "phenotype",
    specimen_key: str | None = None,
    unit: str | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw how far cells lie from the nearest cell of the type `to`. Options are those of `ss.tl.compare_distances`.

    With two `groups`, these are the densities behind that test, corrected for the field's edge and averaged over the
    specimens, with dashed lines at the means. Without, each type gets a box of its uncorrected distances, with all
    cells pooled: quartiles, and whiskers at 5% and 95%.

    Returns
    -------
    The axes.
    """
    population = open_population(data, cluster_key, library_key, table_key)
    unit = population.unit(unit)
    if groups is None:
        ax = _draw_boxes(ax, population, to, max_distance, unit)
    else:
        comparison = open_comparison(population, groups, to, max_distance, specimen_key, unit)
        colors = list(colors_of(population.table, cluster_key, [as_names(own)[0] for own in groups]).values())
        ax = _draw_densities(ax, comparison, colors)
    ax.set_xlabel(f"Distance to the nearest {plain(' or '.join(as_names(to)))} ({unit})")
    return ax


def enrichment(
    data: SpatialData | AnnData | pd.DataFrame, image_key: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """Draw the z-scores of `ss.tl.neighborhood_enrichment`, which is run with its defaults if given the data.

    Parameters
    ----------
    image_key
        The image whose scores to show; by default those of all images pooled.

    Returns
    -------
    The axes. Grey squares are undefined.
    """
    # Not the public function, whose record would replace the graph that the user chose for the report.
    frame = data if isinstance(data, pd.DataFrame) else enrichment_frame(open_population(data, "phenotype", None, None))
    if frame.empty or not {"image", "type", "neighbor", "zscore"} <= set(frame):
        raise ValueError("This figure takes the result of `ss.tl.neighborhood_enrichment`.")
    key = frame["image"].iloc[0] if image_key is None else image_key
    if (own := frame[frame["image"] == key]).empty:
        raise KeyError(f"There are no scores for {key!r}, but for {listing(frame['image'].unique())}.")
    scores = own.pivot(index="type", columns="neighbor", values="zscore").loc[
        own["type"].unique(), own["neighbor"].unique()
    ]
    # Most types cluster with themselves so strongly that their scores would wash out all others.
    between = own.loc[own["type"] != own["neighbor"], "zscore"].abs()
    limit = max(3.0, between.quantile(0.95))
    scores = scores.rename_axis(index="Type", columns="Neighbour")
    texts = written(scores.round() + 0.0, ".0f")
    ax = draw_heatmap(scores, ax, cmap=DIVERGING, limits=(-limit, limit), label="z-score", texts=texts)
    set_title(ax, f"Neighbourhood enrichment, {plain(key)}")
    return ax


def _draw_densities(ax: Axes | None, comparison: Comparison, colors: Sequence[str]) -> Axes:
    specimens = comparison.specimens.values()
    grid, step = np.linspace(0, comparison.horizon, _STEPS + 1, retstep=True)
    shares = np.mean([share_within(images, grid) for images in specimens], axis=0)
    means, _, censored = comparison.summary().mean().to_numpy().reshape(3, 2)
    sizes = np.sum([image.sizes for images in specimens for image in images], axis=0)
    ax = get_axes(ax, max(5.5, text_width(comparison.groups) + 4.8), 3.8)
    # A group named by a list takes its first type's colour, which two greys would share.
    colors = colors if len(set(colors)) == 2 else PALETTE
    for name, share, mean, size, hidden, color in zip(
        comparison.groups, shares, means, sizes, censored, colors, strict=False
    ):
        quartiles = np.searchsorted(share, np.multiply((0.25, 0.75), share[-1]))
        # Silverman's rule.
        width = max(1, 0.9 * np.ptp(quartiles) / 1.34 * size**-0.2)
        density = _smoothed(np.diff(share), width) / (step or 1)
        label = f" {plain(name)}: mean {mean:.1f} {comparison.unit}; {size:,} cells, {hidden:.0%} censored"
        label += f", {1 - share[-1]:.0%} out of range" * bool(share[-1] < 0.995)
        ax.plot(grid[1:] - step / 2, density, color=color, label=label)
        ax.fill_between(grid[1:] - step / 2, density, color=color, alpha=0.18, linewidth=0)
        ax.axvline(mean, color=color, linestyle="--", linewidth=1)
    nearly_all = grid[np.argmax((shares >= 0.995 * shares[:, -1:]).all(axis=0))]
    ax.set(xlim=(0, min(comparison.horizon, 1.15 * max(nearly_all, *means)) or 1), ylim=(0, None), ylabel="Density")
    title = "Estimated, allowing for targets beyond the edge"
    title += f"; each {plain(comparison.specimen_key)} counts equally (n = {len(specimens)})" * (len(specimens) > 1)
    ax.legend(
        title=title.replace("; ", ";\n"),
        alignment="left",
        loc="lower left",
        bbox_to_anchor=(0, 1),
        frameon=False,
        fontsize=SMALL,
        borderaxespad=0.2,
    )
    return ax


def _smoothed(shares: np.ndarray, width: float) -> np.ndarray:
    """Blur shares by distance. The kernel narrows towards 0, where it would otherwise pile up cells that cannot be."""
    steps = np.arange(len(shares)) + 0.5
    kernels = np.exp(-0.5 * ((steps[:, None] - steps) / np.minimum(width, steps / 3)) ** 2)
    return kernels / kernels.sum(axis=0) @ shares


def _draw_boxes(ax: Axes | None, population: Population, to: Types, max_distance: float | None, unit: str) -> Axes:
    check_length("max_distance", max_distance)
    found = distances_to(population, population.positions(unit), population.of_types(to, "to"))
    by_type = pd.Series(found, population.types)[np.isfinite(found)].groupby(level=0, observed=True)
    if not len(names := list(by_type.median().sort_values().index)):
        raise ValueError(f"No cell shares an image with a cell of the type {listing(as_names(to))}.")
    ax = get_axes(ax, max(4.5, text_width(as_names(to)) * 1.2 + 2.5) + text_width(names), 0.28 * len(names) + 1.25)
    for line, (name, color) in enumerate(colors_of(population.table, population.cluster_key, names).items()):
        low, first, median, third, high = by_type.get_group(name).quantile([0.05, 0.25, 0.5, 0.75, 0.95])
        ax.plot([low, high], [line, line], color="0.35", linewidth=0.9, zorder=0)
        ax.barh(line, third - first, 0.65, first, color=color)
        ax.plot([median, median], [line - 0.32, line + 0.32], color="black", linewidth=1.3)
    set_names(ax, "y", names)
    ax.set(xlim=(0, max_distance), ylim=(len(names) - 0.4, -0.6))
    set_title(ax, "As seen in the images, all cells pooled")
    return ax
