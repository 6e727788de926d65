"""How much there is of each type, which types go together, and how that differs between groups."""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData

from sandi_sc._elements.table import obs_column
from sandi_sc._messages import check_choice, listing, warn
from sandi_sc._spatial.inference import benjamini_hochberg, correlation, rank_test
from sandi_sc._spatial.territory import territories
from sandi_sc.tl._population import Population, as_names, open_population

_UM2_IN_MM2 = 1e6
_MEASURES = ("count", "percent", "area_mm2", "density")


def composition(
    data: SpatialData | AnnData,
    groupby: str | Sequence[str] | None = "image",
    *,
    cluster_key: str = "phenotype",
    unit: str | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
) -> pd.DataFrame:
    """Count each type in each image, or in any other grouping of the cells.

    Parameters
    ----------
    groupby
        A column of `obs` or several, such as `["patient", "compartment"]`; `None` counts all cells together.
    unit, library_key
        As for `nearest_distance`.

    Returns
    -------
    A row for each group and type, absent types too: `count`, `percent` of the group's cells, the group's `area_mm2` of
    tissue, and `density` in cells a mm². The last two are NaN unless positions are known to be in µm. Tissue is where
    the table has cells, without lumens, glass and excluded areas, so take densities from a table of all cells.
    Nothing is written.
    """
    population = open_population(data, cluster_key, library_key, table_key)
    keys = [] if groupby is None else as_names(groupby)
    keys = [population.library_key if key == "image" and key not in population.table.obs else key for key in keys]
    return count_types(population, keys, population.known_unit(unit) == "µm")


def correlate_composition(
    data: SpatialData | AnnData,
    *,
    value: str = "percent",
    method: str = "pearson",
    cluster_key: str = "phenotype",
    specimen_key: str | None = None,
    unit: str | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
) -> pd.DataFrame:
    """Correlate the abundance of each pair of types over specimens.

    Parameters
    ----------
    value
        `"percent"` or `"density"`. Percentages add up to 100, which alone makes common types correlate negatively.
    method
        `"pearson"` or `"spearman"`.
    specimen_key
        As for `compare_distances`.

    Returns
    -------
    A row for each pair `first`, `second`: `r`, its 95% interval `ci_low`, `ci_high`, `p_value`, `p_adjusted`
    (Benjamini-Hochberg over the pairs) and `n` specimens. A type that does not vary gives NaN. Nothing is
    written.
    """
    check_choice("method", method, ("pearson", "spearman"))
    population = open_population(data, cluster_key, library_key, table_key)
    specimen_key, _ = population.specimens(specimen_key)
    values = _abundances(population, [specimen_key], value, unit)
    if len(values) < 3:
        raise ValueError(f"A correlation takes at least 3 specimens, but obs[{specimen_key!r}] has {len(values)}.")
    if values.shape[1] < 2:
        raise ValueError(f"A correlation takes two types, but there is only {listing(values)}.")
    rows = [
        (a, b, *correlation(values[a].to_numpy(), values[b].to_numpy(), method)) for a, b in combinations(values, 2)
    ]
    frame = pd.DataFrame(rows, columns=["first", "second", "r", "ci_low", "ci_high", "p_value"])
    return frame.assign(p_adjusted=benjamini_hochberg(frame["p_value"].to_numpy()), n=len(values))


def compare_composition(
    data: SpatialData | AnnData,
    groupby: str,
    *,
    value: str = "percent",
    cluster_key: str = "phenotype",
    specimen_key: str | None = None,
    unit: str | None = None,
    library_key: str | None = None,
    table_key: str | None = None,
) -> pd.DataFrame:
    """Test whether each type's abundance differs between groups, with one value a specimen in each group.

    Separate specimens get the Mann-Whitney U test, or Kruskal-Wallis for more than two groups. When specimens lie in
    several groups (compartments, before and after treatment), they get Wilcoxon's signed-rank test, or Friedman's.

    Parameters
    ----------
    groupby
        The column of `obs` that holds the groups. Cells without a value are left out.
    value
        `"percent"` or `"density"`.
    specimen_key
        As for `compare_distances`.

    Returns
    -------
    A row for each type: `median_<group>` and `n_<group>` for each group, `p_value`, `p_adjusted` (Benjamini-Hochberg
    over the types) and the `test`. Nothing is written.
    """
    population = open_population(data, cluster_key, library_key, table_key)
    specimen_key, _ = population.specimens(specimen_key)
    if not isinstance(groupby, str):
        raise TypeError(f"`groupby` is {groupby!r}; it must be the name of one column of obs.")
    if groupby == specimen_key:
        raise ValueError(f"`groupby` is {groupby!r}, which names the specimens themselves. Choose groups of them.")
    values = _abundances(population, [groupby, specimen_key], value, unit)
    groups = {name: own.droplevel(0) for name, own in values.groupby(level=0, observed=True, sort=False)}
    if len(groups) < 2:
        raise ValueError(f"A comparison takes two groups, but obs[{groupby!r}] has {listing(groups)}.")
    appearances = values.index.get_level_values(1).astype(object).value_counts()
    if is_paired := bool((appearances > 1).any()):
        in_all = appearances.index[appearances == len(groups)]
        groups = {name: own.loc[in_all] for name, own in groups.items()}
    if small := [name for name, own in groups.items() if len(own) < 2]:
        if is_paired:
            few = "only 1" if len(in_all) else "no"
            raise ValueError(
                f"The test is paired, as some {specimen_key} lies in several groups, but {few} {specimen_key} lies in "
                f"all of {listing(groups)}. It takes at least 2."
            )
        subject = f"The group {listing(small)} has" if len(small) == 1 else f"The groups {listing(small)} each have"
        raise ValueError(f"{subject} only 1 {specimen_key}. A comparison takes at least 2 in each group.")
    if is_paired and len(in_all) < len(appearances):
        warn(f"{listing(appearances.index.difference(in_all))} were left out of the paired test: they lack a group.")
    frame = pd.DataFrame({f"median_{name}": own.median() for name, own in groups.items()}).rename_axis(cluster_key)
    tests, p_values = zip(
        *(rank_test([own[kind].to_numpy() for own in groups.values()], is_paired) for kind in values), strict=True
    )
    sizes = {f"n_{name}": len(own) for name, own in groups.items()}
    return frame.assign(**sizes, p_value=p_values, p_adjusted=benjamini_hochberg(np.array(p_values)), test=tests)


def count_types(population: Population, keys: Sequence[str], with_areas: bool) -> pd.DataFrame:
    """Give the table of `composition`."""
    if clashes := [key for key in keys if key in (population.cluster_key, *_MEASURES)]:
        raise ValueError(f"`groupby` cannot hold {listing(clashes)}, which is a column of the result.")
    labels = pd.DataFrame(
        {key: obs_column(population.table, key, "groupby") for key in keys}, population.table.obs_names
    )
    labels = labels[population.counted].reset_index(drop=True)
    group = labels.groupby(list(keys), observed=True, dropna=False).ngroup().to_numpy() if keys else labels.index * 0
    _, examples, group = np.unique(group, return_index=True, return_inverse=True)
    types = population.types[population.counted].remove_unused_categories()
    n_groups, n_types = len(examples), len(types.categories)
    counts = np.bincount(group * n_types + types.codes, minlength=n_groups * n_types).reshape(n_groups, n_types)
    areas = np.bincount(group, _cell_areas(population)[population.counted]) if with_areas else np.full(n_groups, np.nan)
    areas = np.where(areas > 0, areas, np.nan) / _UM2_IN_MM2
    frame = labels.iloc[examples.repeat(n_types)].reset_index(drop=True)
    frame[population.cluster_key] = pd.Categorical.from_codes(np.tile(np.arange(n_types), n_groups), types.categories)
    return frame.assign(
        count=counts.ravel(),
        percent=(100 * counts / counts.sum(axis=1, keepdims=True)).ravel(),
        area_mm2=areas.repeat(n_types),
        density=(counts / areas[:, None]).ravel(),
    )


def by_type(frame: pd.DataFrame, keys: Sequence[str], value: str) -> pd.DataFrame:
    """Spread a measure of `count_types` into a row for each group and a column for each type."""
    names = list(frame.iloc[:, len(keys)].cat.categories)
    groups = frame.iloc[:: len(names)].set_index(list(keys)).index
    return pd.DataFrame(frame[value].to_numpy().reshape(-1, len(names)), groups, names)


def _abundances(population: Population, keys: Sequence[str], value: str, unit: str | None) -> pd.DataFrame:
    check_choice("value", value, ("percent", "density"))
    if value == "density" and population.known_unit(unit) != "µm":
        raise ValueError(
            "Densities need positions in µm. Run `ss.io.set_pixel_size`, or for another tool's table pass `unit='µm'`."
        )
    values = by_type(count_types(population, keys, value == "density"), keys, value)
    return values[values.index.to_frame().notna().all(axis=1).to_numpy()].dropna()


def _cell_areas(population: Population) -> np.ndarray:
    """Share the tissue out among the cells. Excluded cells take their share with them; false detections have none."""
    positions, is_cell = population.positions(), population.counted | population.excluded
    areas = np.zeros(len(positions))
    for rows in population.images.values():
        own = rows[is_cell[rows]]
        # An image with a cell or two adds no area, and must not void that of its specimen.
        areas[own] = np.nan_to_num(territories(positions[own]))
    return areas
