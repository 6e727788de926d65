"""Unsupervised clusters, and what is in them."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import issparse
from spatialdata import SpatialData

from sandi_sc._elements.rows import marker_means
from sandi_sc._elements.steps import check_writable, get_step, record_step, written_fields
from sandi_sc._elements.table import UNASSIGNED, get_table, is_ours, obs_column
from sandi_sc._messages import check_count, inform, listing, warn
from sandi_sc._profiling.clusters import NOISE, find_clusters, follow_neighbours
from sandi_sc._profiling.layout import lay_out, neighbour_graph
from sandi_sc._profiling.rules import find_marker
from sandi_sc._profiling.scaling import for_clustering, zscores
from sandi_sc._segmentation.channels import nuclear_channels

NOISE_NAME = "Noise"
FEWEST_CELLS = 20


def cluster(
    data: SpatialData | AnnData,
    use_rep: str | None = None,
    *,
    markers: Sequence[str] | None = None,
    batch_key: str | None = None,
    min_cluster_size: int | None = None,
    n_neighbors: int = 15,
    max_cells: int = 20_000,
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
        The map is made from at most so many cells. The others, and those that lack the markers of a failed cycle,
        follow the mapped cells that are most like them.
    key_added
        The column for the clusters. With another than the default, the map is `obsm["X_umap_<key_added>"]`.
    rng
        The seed.

    Returns
    -------
    Writes `obs["cluster"]` (`"1"` for the largest, and so on, and `"Noise"`), `obsm["X_umap"]` and
    `layers["zscore"]`, each marker's z-score over all cells.
    """
    table = get_table(data, table_key)
    if min_cluster_size is not None:
        check_count("min_cluster_size", min_cluster_size, least=2)
    check_count("n_neighbors", n_neighbors, least=2)
    if max_cells is not None:
        check_count("max_cells", max_cells, least=FEWEST_CELLS)
    features, used = _features(table, use_rep, markers, batch_key)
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
    if len(rest := np.setdiff1d(np.flatnonzero(is_measured.any(axis=1)), mapped)):
        positions[rest], labels[rest] = follow_neighbours(
            features[rest], features[mapped], positions[mapped], labels[mapped]
        )
    if incomplete := int((~is_measured.all(axis=1)).sum()):
        warn(f"{incomplete:,} cells lack some values, and were placed by those they have; with none, they are noise.")
    if labels.max() == NOISE:
        warn(f"The cells form no separate groups of {smallest} or more, so all are {NOISE_NAME!r}.")
    elif (share := np.mean(labels == 0)) > 0.8:
        inform(f"One cluster holds {share:.0%} of the cells. To divide it, cluster its cells by themselves.")

    names = [*(str(number + 1) for number in range(labels.max() + 1)), NOISE_NAME]
    column = pd.Categorical.from_codes(labels % len(names), pd.Index(names, dtype=object)).remove_unused_categories()
    if table.X is not None and _is_free(table, "layers", "zscore"):
        record_step(table, "zscore", {}, {"layers/zscore": zscores(marker_means(table))}, reads=["X"])
    parameters = {"use_rep": use_rep or "X", "markers": used, "batch_key": batch_key, "min_cluster_size": smallest}
    record_step(
        table,
        "cluster" if key_added == "cluster" else f"cluster_{key_added}",
        {**parameters, "n_neighbors": n_neighbors, "max_cells": max_cells, "rng": rng},
        {f"obs/{key_added}": column, map_field: positions},
        reads=["X" if use_rep in (None, "X") else f"obsm/{use_rep}", *([f"obs/{batch_key}"] if batch_key else [])],
    )


def cluster_profiles(
    data: SpatialData | AnnData, cluster_key: str = "cluster", *, scaled: bool = True, table_key: str | None = None
) -> pd.DataFrame:
    """Give each cluster's mean of each marker: of its z-score, or with `scaled=False` of its raw value."""
    table = get_table(data, table_key)
    means = marker_means(table)
    values = pd.DataFrame(zscores(means) if scaled else means, table.obs_names, table.var_names)
    return values.groupby(_clusters(table, cluster_key), observed=True).mean()


def cluster_phenotypes(
    data: SpatialData | AnnData,
    phenotype_key: str | None = None,
    *,
    cluster_key: str = "cluster",
    normalize: bool = True,
    table_key: str | None = None,
) -> pd.DataFrame:
    """Show how each phenotype spreads over the clusters.

    Parameters
    ----------
    phenotype_key
        The column of names; by default `phenotype`, or `gate` if there is only that.
    normalize
        Whether to give shares of each phenotype, so that a column adds up to 1, or numbers of cells.

    Returns
    -------
    A row for each cluster and a column for each phenotype.
    """
    table = get_table(data, table_key)
    clusters = _clusters(table, cluster_key)
    key = phenotype_key or next((key for key in ("phenotype", "gate") if key in table.obs), None)
    if key is None:
        raise KeyError("The cells have no names yet. Run `ss.tl.gate` or `ss.tl.classify`, or give `phenotype_key`.")
    names = obs_column(table, key, "phenotype_key").astype(object)
    return pd.crosstab(clusters, names.where(names.notna(), UNASSIGNED), normalize="columns" if normalize else False)


def _clusters(table: AnnData, key: str) -> pd.Series:
    if key == "cluster" and key not in table.obs:
        raise KeyError("There are no clusters yet. Run `ss.tl.cluster` first.")
    return obs_column(table, key, "cluster_key")


def _is_free(table: AnnData, place: str, key: str) -> bool:
    return is_ours(table) or key not in getattr(table, place) or f"{place}/{key}" in written_fields(table)


def _features(
    table: AnnData, use_rep: str | None, markers: Sequence[str] | None, batch_key: str | None
) -> tuple[np.ndarray, list[str]]:
    """Give the values to cluster, and the markers that they are of."""
    if use_rep not in (None, "X"):
        if markers is not None or batch_key is not None:
            raise ValueError("`markers` and `batch_key` are for clustering on markers; leave them out with `use_rep`.")
        if use_rep not in table.obsm:
            advice = " Run `ss.tl.embed` first." if use_rep == "X_sandi" and not get_step(table, "embed") else ""
            raise KeyError(f"`use_rep` is {use_rep!r}, but obsm has {listing(table.obsm)}.{advice}")
        values = table.obsm[use_rep]
        return np.asarray(values.toarray() if issparse(values) else values, np.float32).reshape(table.n_obs, -1), []
    means, names = marker_means(table), list(map(str, table.var_names))
    columns = _default_columns(table, means) if markers is None else _named_columns(markers, names)
    groups = np.zeros(table.n_obs) if batch_key is None else pd.factorize(obs_column(table, batch_key, "batch_key"))[0]
    return for_clustering(means[:, columns], groups), [names[column] for column in columns]


def _named_columns(markers: Sequence[str], names: list[str]) -> list[int]:
    found = {marker: find_marker(marker, names) for marker in ([markers] if isinstance(markers, str) else markers)}
    if not found or None in found.values():
        unknown = [marker for marker, column in found.items() if column is None]
        raise KeyError(f"`markers` must be some of {listing(names, 60)}; unknown are {listing(unknown)}.")
    return [column for column in dict.fromkeys(found.values()) if column is not None]


def _default_columns(table: AnnData, means: np.ndarray) -> list[int]:
    """Take each marker once, and leave out nuclear stains and the markers that most cells lack."""
    markers = list(map(str, table.var["marker"] if is_ours(table) else table.var_names))
    is_common = np.isfinite(means).mean(axis=0) >= 0.5
    if not is_common.all():
        warn(f"Most cells have no value for {listing(table.var_names[~is_common])}; clusters are found without them.")
    if not is_common.any():
        raise ValueError("No marker was measured in most cells. Choose some with `markers`.")
    firsts = list({markers[column]: column for column in np.flatnonzero(is_common).tolist()[::-1]}.values())
    nuclear = nuclear_channels(markers)
    return sorted([column for column in firsts if markers[column] not in nuclear] or firsts)
