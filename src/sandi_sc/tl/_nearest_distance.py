"""Each cell's distance to a type."""

import json

import numpy as np
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.copies import drop_stale_copies
from sandi_sc._elements.names import legal_key
from sandi_sc._elements.steps import check_writable, record_step, steps
from sandi_sc._messages import listing, warn
from sandi_sc._spatial.distances import nearest_distances
from sandi_sc.tl._population import Population, Types, as_names, check_key_added, check_length, open_population

_STEP = "nearest_distance."


def nearest_distance(
    data: SpatialData | AnnData,
    to: Types,
    max_distance: float | None = None,
    key_added: str | None = None,
    *,
    cluster_key: str = "phenotype",
    unit: str | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
) -> None:
    """Measure from each cell's centre to that of the nearest other cell of a type, in the same image.

    These are the distances seen in the image, so they run long near its edge. `compare_distances` corrects for that.

    Parameters
    ----------
    to
        A type, or several, of which the nearest counts.
    max_distance
        Farther cells get NaN.
    key_added
        The column to write; by default `distance_to_<type>`, spelt as a legal key.
    unit
        `"px"` asks for pixels. For a table made elsewhere, `"µm"` or `"px"` says what its positions are in.
    library_key
        The column that names each cell's image; by default `image`, or else the table's region key.

    Returns
    -------
    Writes `obs[key_added]`, in µm unless pixels were asked for. It is NaN where the image has no such cell in range,
    and for excluded and background cells, which are no targets either.
    """
    check_length("max_distance", max_distance)
    population = open_population(data, cluster_key, library_key, table_key)
    names = as_names(to)
    is_target, unit = population.of_types(names, "to"), population.unit(unit)
    key = key_added or _default_key(population.table, names)
    check_key_added(key, cluster_key, population.library_key)
    check_writable(population.table, [f"obs/{key}"])
    distances = distances_to(population, population.positions(unit), is_target)
    distances[np.isinf(distances) | (distances > (max_distance or np.inf))] = np.nan
    if not is_target.any():
        warn(f"No cell that counts is of the type {listing(names)}, so every distance is NaN.")
    parameters = {"to": names, "max_distance": max_distance, "unit": unit, "cluster_key": cluster_key}
    parameters["library_key"] = population.library_key
    reads = [f"obs/{cluster_key}", f"obs/{population.library_key}", "obs/excluded", "obsm/spatial"]
    record_step(population.table, _STEP + key, parameters, {f"obs/{key}": distances}, reads=reads)
    drop_stale_copies(data)


def distances_to(population: Population, positions: np.ndarray, is_target: np.ndarray) -> np.ndarray:
    """Give each counted cell's distance to the nearest target in its image; infinity for the rest."""
    distances = np.full(len(positions), np.inf)
    for rows in population.images.values():
        own = rows[population.counted[rows]]
        distances[own] = nearest_distances(positions[own], is_target[own])
    return distances


def measured_distances(table: AnnData) -> dict[str, dict]:
    """Give the parameters of each column that `nearest_distance` wrote."""
    return {
        name.removeprefix(_STEP): {**record["parameters"], "to": json.loads(record["parameters"]["to"])}
        for name, record in steps(table).items()
        if name.startswith(_STEP) and name.removeprefix(_STEP) in table.obs
    }


def _default_key(table: AnnData, names: list[str]) -> str:
    """Keep apart types such as `NK/T` and `NK T`, which are spelt alike as keys."""
    taken = [key for key, own in measured_distances(table).items() if own["to"] != names]
    return legal_key("distance_to_" + "_or_".join(names), taken)
