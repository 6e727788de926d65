"""The cells on a plane."""

import numpy as np
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from spatialdata import SpatialData

from sandi_sc._elements.colors import colors_of
from sandi_sc._elements.table import counted_cells, get_table
from sandi_sc._messages import check_count, listing
from sandi_sc.pl._canvas import add_legend, get_axes, legend_height, legend_width, plain, set_title
from sandi_sc.tl._population import type_column

_FEWEST_CELLS = 5


def embedding(
    data: SpatialData | AnnData,
    use_rep: str | None = None,
    *,
    cluster_key: str = "phenotype",
    max_cells: int | None = None,
    rng: int | np.random.Generator | None = 0,
    table_key: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the cells in two dimensions, coloured by type.

    Parameters
    ----------
    use_rep
        A key of `obsm`. One of two columns, such as `"X_umap"`, is drawn as it is; a wider one is laid out by t-SNE,
        which is not stored. By default `"X_sandi"`, or `"X_umap"` if there is only that.
    max_cells
        Draw a random sample of so many cells; by default 2,000 for t-SNE, and otherwise 50,000.

    Returns
    -------
    The axes.
    """
    table = get_table(data, table_key)
    types = type_column(table, cluster_key)
    key = use_rep or ("X_umap" if "X_sandi" not in table.obsm and "X_umap" in table.obsm else "X_sandi")
    if key not in table.obsm:
        raise KeyError(f"There is no obsm[{key!r}], but {listing(table.obsm)}. Run `ss.tl.embed` or `ss.tl.cluster`.")
    values = np.asarray(table.obsm[key], np.float32)
    is_flat = values.shape[1] == 2
    max_cells = (50_000 if is_flat else 2000) if max_cells is None else max_cells
    check_count("max_cells", max_cells)
    generator = np.random.default_rng(rng)
    usable = np.flatnonzero(counted_cells(table, cluster_key) & np.isfinite(values).all(axis=1))
    rows = generator.permutation(usable)[:max_cells]
    if len(rows) < (1 if is_flat else _FEWEST_CELLS):
        raise ValueError(f"Only {len(rows)} cells have values in obsm[{key!r}], too few to lay out.")
    points = values[rows] if is_flat else _tsne(values[rows], int(generator.integers(2**31)))

    colors = colors_of(table, cluster_key, types.categories)
    legend = {name: colors[name] for name in types[rows].remove_unused_categories().categories}
    ax = get_axes(ax, 5.2 + legend_width(list(legend)), max(5, legend_height(list(legend))))
    paints = to_rgba_array(list(colors.values()))[types.codes[rows]]
    ax.scatter(*points.T, np.clip(20_000 / len(rows), 1, 25), paints, linewidths=0, rasterized=True)
    name = plain(key.removeprefix("X_").replace("umap", "UMAP").replace("tsne", "t-SNE")) if is_flat else "t-SNE"
    ax.set(xticks=[], yticks=[], xlabel=f"{name} 1", ylabel=f"{name} 2")
    add_legend(ax, legend)
    sample = f"{len(rows):,} of " * (len(rows) < len(usable))
    set_title(ax, f"{plain(key)}, {sample}{len(usable):,} cells")
    return ax


def _tsne(values: np.ndarray, seed: int) -> np.ndarray:
    from sklearn.manifold import TSNE

    start = "pca" if values.shape[1] > 1 and np.ptp(values, axis=0).any() else "random"
    layout = TSNE(perplexity=min(30, (len(values) - 1) / 3), max_iter=500, init=start, random_state=seed)
    return layout.fit_transform(values)
