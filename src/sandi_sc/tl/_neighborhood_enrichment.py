"""Which types are neighbours more often than by chance."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from spatialdata import SpatialData

from sandi_sc._elements.steps import record_step
from sandi_sc._messages import check_count, listing, progress
from sandi_sc._spatial.distances import neighbour_links
from sandi_sc._spatial.enrichment import join_counts, z_scores
from sandi_sc.tl._population import Population, check_length, open_population, pooled_name

STEP = "neighborhood_enrichment"
USUAL_NEIGHBORS = 6


def neighborhood_enrichment(
    data: SpatialData | AnnData,
    *,
    cluster_key: str = "phenotype",
    n_neighs: int | None = None,
    radius: float | None = None,
    connectivity_key: str | None = None,
    unit: str | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
) -> pd.DataFrame:
    """Score how often each type neighbours each other, against types shuffled within each image.

    Each image has a graph of its own. The z-score is that of `squidpy.gr.nhood_enrichment`, with the exact
    mean and variance over all permutations in place of a sample of them.

    Parameters
    ----------
    n_neighs
        Link each cell to so many nearest cells; 6 by default.
    radius
        Link each cell to all cells within this distance instead.
    connectivity_key
        Use the graph `obsp["<connectivity_key>_connectivities"]` instead, less its edges between images.
    unit, library_key
        As for `nearest_distance`; only `radius` needs a unit.

    Returns
    -------
    A row for each `image`, `type` and `neighbor`, starting with the image `pooled`: the `count` of edges, the count
    `expected` by chance, and the `zscore`, which is NaN where a type is absent or alone. Pooled scores grow with the
    number of cells; to speak of a cohort, compare the images' own. The choice of graph is noted in `uns["sandi"]`,
    so that `ss.report` shows the same.
    """
    options = {"n_neighs": n_neighs, "radius": radius, "connectivity_key": connectivity_key}
    if len(given := [name for name, value in options.items() if value is not None]) > 1:
        raise ValueError(f"{listing(given)} each choose a graph; give only one.")
    check_count("n_neighs", USUAL_NEIGHBORS if n_neighs is None else n_neighs)
    check_length("radius", radius)
    population = open_population(data, cluster_key, library_key, table_key)
    frame = enrichment_frame(population, n_neighs, radius, connectivity_key, unit)
    graph = {
        "n_neighs": n_neighs and int(n_neighs),
        "radius": radius and float(radius),
        "connectivity_key": connectivity_key,
        "unit": radius and population.unit(unit),
    }
    record_step(population.table, STEP, {"graph": graph}, {})
    return frame


def enrichment_frame(
    population: Population,
    n_neighs: int | None = None,
    radius: float | None = None,
    connectivity_key: str | None = None,
    unit: str | None = None,
) -> pd.DataFrame:
    """Give the table of `neighborhood_enrichment`."""
    names = population.type_names
    types = population.types.set_categories(names).codes
    given = None if connectivity_key is None else _given_graph(population.table, connectivity_key)
    positions = (
        population.positions(None if radius is None else population.unit(unit)) if given is None else np.empty((0, 2))
    )
    counts = {}
    for image, rows in progress(population.images.items(), "Counting neighbours"):
        own = rows[population.counted[rows]]
        if given is None:
            order, graph = neighbour_links(positions[own], n_neighs or USUAL_NEIGHBORS, radius)
            own = own[order]
        else:
            graph = given[own][:, own]
        counts[image] = join_counts(graph, types[own], len(names))
    counts = {pooled_name(counts): np.sum(list(counts.values()), axis=0), **counts}
    stacked = np.stack(list(counts.values()), axis=1).reshape(3, -1)
    pairs = pd.MultiIndex.from_product([list(counts), names, names], names=["image", "type", "neighbor"])
    frame = pairs.to_frame(index=False)
    return frame.assign(count=stacked[0].astype(np.int64), expected=stacked[1], zscore=z_scores(stacked))


def _given_graph(table: AnnData, key: str) -> sparse.csr_matrix:
    for candidate in (f"{key}_connectivities", key):
        if candidate in table.obsp:
            return sparse.csr_matrix(table.obsp[candidate])
    raise KeyError(f"`connectivity_key` is {key!r}, but the graphs in obsp are {listing(table.obsp)}.")
