"""Unsupervised clusters, and what is in them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import issparse
from spatialdata import SpatialData

from sandi_sc._elements.copies import drop_stale_copies
from sandi_sc._elements.rows import marker_means
from sandi_sc._elements.steps import check_writable, get_step, record_step, written_fields
from sandi_sc._elements.table import UNASSIGNED, get_table, included_cells, is_ours, obs_column
from sandi_sc._messages import check_count, counted, inform, listing, warn
from sandi_sc._profiling.clusters import NOISE, find_clusters, follow_neighbours
from sandi_sc._profiling.layout import lay_out, neighbour_graph
from sandi_sc._profiling.rules import find_marker
from sandi_sc._profiling.scaling import for_clustering, zscores
from sandi_sc._segmentation.channels import nuclear_channels
from sandi_sc.tl._population import cells_to_fit, named_cells

_NOISE_NAME = "Noise"
FEWEST_CELLS = 20


def cluster(
    data: SpatialData | AnnData,
    use_rep: str | None = None,
    *,
    markers: Sequence[str] | None = None,
    batch_key: str | None = None,
    min_cluster_size: int | None = None,
    n_neighbors: int = 15,
    max_cells: int | None = 20_000,
    key_added: str = "cluster",
    table_key: str | None = None,
    rng: int | np.random.Generator | None = 0,
) -> None:
    """Lay the cells out by UMAP, and find dense groups on that map with HDBSCAN.

    Parameters
    ----------
    use_rep
        A key of `obsm`, such as `"X_sandi"`. By default the markers are used, as z-scores after an arcsinh.
    markers
        The markers to use. By default all, each once, without nuclear stains.
    batch_key
        A column of `obs` within whose groups the markers are z-scored for clustering. That evens out staining, but
        also real differences between the groups.
    min_cluster_size
        The fewest cells in a cluster; by default 0.5% of those on the map, and at least 15.
    n_neighbors
        UMAP's number of neighbours.
    max_cells
        The map is made from at most so many cells, or with `None` from all. The others, and those that lack the
        markers of a failed cycle, follow the mapped cells that are most like them.
    key_added
        The column for the clusters. With another than the default, the map is `obsm["X_umap_<key_added>"]`.
    rng
        The seed.

    Returns
    -------
    Writes, with the cells in excluded areas left out of the fit:

    - `obs["cluster"]`: `"1"` for the largest, and so on, `"Noise"` for cells in none, and `"Excluded"`.
    - `obsm["X_umap"]`: the map, which is NaN for excluded cells.
    - `layers["zscore"]`: each marker's z-score.
    """
    table = get_table(data, table_key)
    if min_cluster_size is not None:
        check_count("min_cluster_size", min_cluster_size, least=2)
    check_count("n_neighbors", n_neighbors, least=2)
    if max_cells is not None:
        check_count("max_cells", max_cells, least=FEWEST_CELLS)
    included = cells_to_fit(table)
    features, used = _features(table, included, use_rep, markers, batch_key)
    map_field = (
        "obsm/X_umap" if key_added == "cluster" and _is_free(table, "obsm", "X_umap") else f"obsm/X_umap_{key_added}"
    )
    check_writable(table, [f"obs/{key_added}", map_field])

    generator = np.random.default_rng(rng)
    is_measured = np.isfinite(features)
    mapped = np.flatnonzero(is_measured.all(axis=1))
    if len(mapped) < FEWEST_CELLS:
        raise ValueError(
            f"Clustering needs at least {FEWEST_CELLS} cells with all values, but there are {len(mapped)}."
        )
    mapped = np.sort(generator.permutation(mapped)[:max_cells])
    smallest = int(min_cluster_size or max(15, len(mapped) // 200))
    positions, labels = np.full((table.n_obs, 2), np.nan, np.float32), np.full(table.n_obs, NOISE)
    graph = neighbour_graph(features[mapped], n_neighbors)
    positions[mapped] = lay_out(features[mapped], graph, generator)
    labels[mapped] = find_clusters(positions[mapped], smallest)
    is_rest = is_measured.any(axis=1)
    is_rest[mapped] = False
    if is_rest.any():
        positions[is_rest], labels[is_rest] = follow_neighbours(
            features[is_rest], features[mapped], graph, positions[mapped], labels[mapped]
        )
    if incomplete := int((included & ~is_measured.all(axis=1)).sum()):
        warn(f"Values are missing in {counted(incomplete, 'cell')}, placed by those left; with none, a cell is noise.")
    if labels.max() == NOISE:
        warn(f"The cells form no separate groups of {smallest} or more, so all are {_NOISE_NAME!r}.")
    elif (share := np.mean(labels[included] == 0)) > 0.8:
        inform(f"One cluster holds {share:.0%} of the cells. To divide it, cluster its cells by themselves.")

    column = named_cells(labels, [*(str(number + 1) for number in range(labels.max() + 1)), _NOISE_NAME], included)
    if table.X is not None and _is_free(table, "layers", "zscore"):
        scores = zscores(marker_means(table), included)
        record_step(table, "zscore", {}, {"layers/zscore": scores}, reads=["X", "obs/excluded"])
    source = "X" if use_rep in (None, "X") else f"obsm/{use_rep}"
    parameters = {"use_rep": use_rep or "X", "markers": used, "batch_key": batch_key, "min_cluster_size": smallest}
    record_step(
        table,
        "cluster" if key_added == "cluster" else f"cluster_{key_added}",
        {**parameters, "n_neighbors": n_neighbors, "max_cells": max_cells, "rng": rng},
        {f"obs/{key_added}": column, map_field: positions},
        reads=[source, "obs/excluded", *([f"obs/{batch_key}"] if batch_key else [])],
    )
    drop_stale_copies(data)


def cluster_profiles(
    data: SpatialData | AnnData, cluster_key: str = "cluster", *, scaled: bool = True, table_key: str | None = None
) -> pd.DataFrame:
    """Give each cluster's mean of each marker, without the cells in excluded areas.

    Parameters
    ----------
    scaled
        Whether to average z-scores or raw values.

    Returns
    -------
    A row for each cluster and a column for each marker. Nothing is written.
    """
    table = get_table(data, table_key)
    means, included = marker_means(table), included_cells(table)
    values = pd.DataFrame(zscores(means, included) if scaled else means, table.obs_names, table.var_names)
    return values[included].groupby(_clusters(table, cluster_key)[included], observed=True).mean()


def cluster_phenotypes(
    data: SpatialData | AnnData,
    phenotype_key: str | None = None,
    *,
    cluster_key: str = "cluster",
    normalize: bool = True,
    table_key: str | None = None,
) -> pd.DataFrame:
    """Show how each phenotype spreads over the clusters, without the cells in excluded areas.

    Parameters
    ----------
    phenotype_key
        The column of names; by default `phenotype`, or `gate` if there is only that.
    normalize
        Whether to give shares of each phenotype, so that a column adds up to 1, or numbers of cells.

    Returns
    -------
    A row for each cluster and a column for each phenotype. Nothing is written.
    """
    table = get_table(data, table_key)
    included = included_cells(table)
    clusters = _clusters(table, cluster_key)[included]
    key = phenotype_key or next((key for key in ("phenotype", "gate") if key in table.obs), None)
    if key is None:
        raise KeyError("The cells have no names yet. Run `ss.tl.gate` or `ss.tl.classify`, or give `phenotype_key`.")
    names = obs_column(table, key, "phenotype_key")[included].astype(object)
    return pd.crosstab(clusters, names.where(names.notna(), UNASSIGNED), normalize="columns" if normalize else False)


def _clusters(table: AnnData, key: str) -> pd.Series:
    if key == "cluster" and key not in table.obs:
        raise KeyError("There are no clusters yet. Run `ss.tl.cluster` first.")
    return obs_column(table, key, "cluster_key")


def _is_free(table: AnnData, place: str, key: str) -> bool:
    return is_ours(table) or key not in getattr(table, place) or f"{place}/{key}" in written_fields(table)


def _features(
    table: AnnData, included: np.ndarray, use_rep: str | None, markers: Sequence[str] | None, batch_key: str | None
) -> tuple[np.ndarray, list[str]]:
    """Give the values to cluster, which are NaN for cells that are not `included`, and the markers that they are of."""
    if use_rep not in (None, "X"):
        if markers is not None or batch_key is not None:
            raise ValueError("`markers` and `batch_key` are for clustering on markers; leave them out with `use_rep`.")
        if use_rep not in table.obsm:
            advice = " Run `ss.tl.embed` first." if use_rep == "X_sandi" and not get_step(table, "embed") else ""
            raise KeyError(f"`use_rep` is {use_rep!r}, but obsm has {listing(table.obsm)}.{advice}")
        values = table.obsm[use_rep]
        values = np.asarray(values.toarray() if issparse(values) else values, np.float32).reshape(table.n_obs, -1)
        return np.where(included[:, None], values, np.nan), []
    means, names = marker_means(table), list(map(str, table.var_names))
    columns = (
        _default_columns(table, np.isfinite(means)[included]) if markers is None else _named_columns(markers, names)
    )
    groups = np.zeros(table.n_obs, int)
    if batch_key is not None:
        groups = pd.factorize(obs_column(table, batch_key, "batch_key"), use_na_sentinel=False)[0]
    values = np.where(included[:, None], means[:, columns], np.nan)
    return for_clustering(values, groups), [names[column] for column in columns]


def _named_columns(markers: Sequence[str], names: list[str]) -> list[int]:
    found = {marker: find_marker(marker, names) for marker in ([markers] if isinstance(markers, str) else markers)}
    if not found or None in found.values():
        unknown = [marker for marker, column in found.items() if column is None]
        raise KeyError(f"`markers` must be some of {listing(names, 60)}; unknown are {listing(unknown)}.")
    return [column for column in dict.fromkeys(found.values()) if column is not None]


def _default_columns(table: AnnData, is_measured: np.ndarray) -> list[int]:
    """Take each marker once, and leave out nuclear stains and the markers that most cells lack."""
    markers = list(map(str, table.var["marker"] if is_ours(table) else table.var_names))
    is_common = is_measured.mean(axis=0) >= 0.5
    if not is_common.all():
        warn(f"Most cells have no value for {listing(table.var_names[~is_common])}; clusters are found without them.")
    if not is_common.any():
        raise ValueError("No marker was measured in most cells. Choose some with `markers`.")
    firsts = list({markers[column]: column for column in np.flatnonzero(is_common).tolist()[::-1]}.values())
    nuclear = nuclear_channels(markers)
    return sorted([column for column in firsts if markers[column] not in nuclear] or firsts)
