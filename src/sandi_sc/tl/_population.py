"""What every spatial statistic starts from: the cells that count, their types, images, specimens and positions."""

import math
import numbers
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import takewhile

import numpy as np
import pandas as pd
from anndata import AnnData
from spatialdata import SpatialData
from spatialdata.models import TableModel

from sandi_sc._elements.names import alike_names, unique_name
from sandi_sc._elements.notes import KEY
from sandi_sc._elements.places import places_of, spaces_of
from sandi_sc._elements.table import (
    OWN_COLUMNS,
    PIXEL_POSITIONS,
    UNASSIGNED,
    counted_cells,
    get_table,
    included_cells,
    obs_column,
)
from sandi_sc._messages import check_choice, listing, warn

Types = str | Iterable[str]
# The gate and the cluster of a cell in an excluded area.
EXCLUDED = "Excluded"


@dataclass(frozen=True, eq=False)
class Population:
    """A table, with each row's type and image, and whether it is `counted`."""

    data: SpatialData | AnnData
    table: AnnData
    cluster_key: str
    library_key: str
    types: pd.Categorical
    images: dict[str, np.ndarray]
    counted: np.ndarray

    @property
    def type_names(self) -> list[str]:
        """The types of the cells that count."""
        return list(self.types[self.counted].remove_unused_categories().categories)

    @property
    def excluded(self) -> np.ndarray:
        """The cells in excluded areas."""
        return ~included_cells(self.table)

    def of_types(self, names: Types, option: str) -> np.ndarray:
        """Mask the counted cells of these types."""
        wanted = as_names(names)
        if unknown := [name for name in wanted if name not in self.types.categories]:
            raise KeyError(
                f"`{option}` names {listing(unknown)}, but the types in obs[{self.cluster_key!r}] are "
                f"{listing(self.type_names, 30)}."
            )
        if not wanted:
            raise ValueError(f"`{option}` names no type.")
        return self.types.isin(wanted) & self.counted

    def known_unit(self, unit: str | None) -> str | None:
        """Give the unit asked for, or else µm if the table is known to be in µm."""
        stored = self.table.uns.get(KEY, {}).get("unit")
        if unit is None:
            return "µm" if stored == "µm" else None
        unit = {"um": "µm", "\N{GREEK SMALL LETTER MU}m": "µm"}.get(unit, unit)
        check_choice("unit", unit, ("µm", "px"))
        return None if (stored, unit) == ("px", "µm") else unit

    def unit(self, unit: str | None) -> str:
        """Give the unit of distances, which is never assumed."""
        if known := self.known_unit(unit):
            return known
        if "unit" in self.table.uns.get(KEY, {}):
            raise ValueError(
                "The pixel size is unknown. Give it with `ss.io.set_pixel_size`, or ask for pixels with `unit='px'`."
            )
        raise ValueError("The unit of this table's positions is unknown. Name it with `unit='µm'` or `unit='px'`.")

    def positions(self, unit: str | None = None) -> np.ndarray:
        """Give each row's (x, y)."""
        key = PIXEL_POSITIONS if unit == "px" and PIXEL_POSITIONS in self.table.obsm else "spatial"
        if key in self.table.obsm:
            positions = np.asarray(self.table.obsm[key], float)[:, :2]
        elif isinstance(self.data, SpatialData):
            positions = np.full((self.table.n_obs, 2), np.nan)
            for own in places_of(self.data, self.table):
                positions[own.rows] = own.moved(next(iter(spaces_of(self.data, own.key).values())))
        else:
            raise ValueError(
                "The table has no positions in obsm['spatial']. Pass the SpatialData object that it is in."
            )
        if (lost := ~np.isfinite(positions).all(axis=1)).any():
            raise ValueError(f"The cells {listing(self.table.obs_names[lost])} have no position. Filter them out.")
        return positions

    def specimens(self, specimen_key: str | None) -> tuple[str, pd.Categorical]:
        """Give the column that tells independent samples apart, and its values."""
        if specimen_key is None:
            specimen_key, with_gaps = self.usual_specimen_key()
            if with_gaps:
                warn(
                    f"Some cells have no {listing(with_gaps)}, so each {specimen_key!r} counts as an independent "
                    "sample. Fill the gaps, or choose with `specimen_key`."
                )
        return specimen_key, complete_column(self.table, specimen_key, "specimen_key")

    def usual_specimen_key(self) -> tuple[str, list[str]]:
        """Give the default column of specimens, and those that would outrank it if they had no gaps."""
        obs = self.table.obs
        usual = [key for name in ("patient", "specimen") for key in obs if str(key).lower() == name]
        with_gaps = list(takewhile(lambda key: obs[key].hasnans, usual))
        return [*usual, self.library_key][len(with_gaps)], with_gaps


def open_population(
    data: SpatialData | AnnData, cluster_key: str, library_key: str | None, table_key: str | None
) -> Population:
    """Read a table's types and images. A cell without a type is `Unassigned`."""
    table = get_table(data, table_key)
    types = type_column(table, cluster_key)
    library_key = library_key or _image_column(table)
    images = complete_column(table, library_key, "library_key")
    if not (counted := counted_cells(table, cluster_key)).any():
        raise ValueError("Every cell is excluded or background, so there is nothing to count.")
    rows = pd.Series(images).groupby(images, observed=True).indices
    return Population(
        data, table, cluster_key, library_key, types, {key: rows[key] for key in images.categories}, counted
    )


def cells_to_fit(table: AnnData) -> np.ndarray:
    """Mask the cells outside the excluded areas, of which there must be some."""
    if not (included := included_cells(table)).any():
        raise ValueError("Every cell is in an excluded area. Change that with `exclude` in `ss.tl.assign_regions`.")
    return included


def named_cells(codes: np.ndarray, names: Sequence[str], included: np.ndarray) -> pd.Categorical:
    """Give each cell the name at its code, where -1 is the last, or else call it `Excluded`."""
    categories = pd.Index(list(dict.fromkeys([*names, EXCLUDED])), dtype=object)
    codes = np.where(included, codes % len(names), categories.get_loc(EXCLUDED))
    return pd.Categorical.from_codes(codes, categories).remove_unused_categories()


def type_column(table: AnnData, key: str, option: str = "cluster_key") -> pd.Categorical:
    """Give a column of types as text, with no gaps."""
    if key == "phenotype" and key not in table.obs:
        raise KeyError(
            f"There are no phenotypes yet. Run `ss.tl.classify`, or give `{option}` one of {listing(table.obs, 30)}."
        )
    column = obs_column(table, key, option)
    if pd.api.types.is_float_dtype(column) and (column.dropna() % 1 != 0).any():
        raise ValueError(f"`{option}` is {key!r}, which holds measurements, not types.")
    types = as_text(column)
    if alike := alike_names(types.remove_unused_categories().categories):
        warn(
            f"The types {listing(alike)} in obs[{key!r}] differ only in letter case or spacing, and are counted apart. "
            "If they mean the same, spell them alike."
        )
    return unassigned_for_gaps(types)


def unassigned_for_gaps(types: pd.Categorical) -> pd.Categorical:
    """Name the missing values."""
    if not types.isna().any():
        return types
    return (types if UNASSIGNED in types.categories else types.add_categories(UNASSIGNED)).fillna(UNASSIGNED)


def as_text(column: pd.Series) -> pd.Categorical:
    """Make a column categorical, with categories that are text."""
    values = pd.Categorical(column)
    codes, names = pd.factorize(np.array([str(name) for name in values.categories], object))
    return pd.Categorical.from_codes(np.append(codes, -1)[values.codes], pd.Index(names, dtype=object))


def complete_column(table: AnnData, key: str, option: str) -> pd.Categorical:
    """Give a column in which every cell must have a value."""
    values = as_text(obs_column(table, key, option))
    if values.isna().any():
        raise ValueError(f"`{option}` is {key!r}, which is missing for {listing(table.obs_names[values.isna()])}.")
    return values.remove_unused_categories()


def as_names(names: Types) -> list[str]:
    """List one name or several."""
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return list(dict.fromkeys(map(str, names))) if several else [str(names)]


def pooled_name(taken: Iterable[str]) -> str:
    """Name the rows of a result that stand for all images."""
    return unique_name("pooled", taken)


def check_length(option: str, value: object) -> None:
    """Refuse an option that is neither `None` nor a positive length."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if value is not None and not (is_number and 0 < value < math.inf):  # type: ignore[operator]
        raise ValueError(f"`{option}` is {value!r}; it must be a positive number.")


def check_key_added(key: str, *needed: str) -> None:
    """Refuse to write to one of our own columns, or to another that is `needed`."""
    if key in (*OWN_COLUMNS, *needed):
        raise ValueError(f"`key_added` is {key!r}, which would replace a column that other steps need.")


def _image_column(table: AnnData) -> str:
    if "image" in table.obs:
        return "image"
    if key := table.uns.get(TableModel.ATTRS_KEY, {}).get("region_key"):
        return key
    raise ValueError(
        f"It is not known which image each cell is in. Give `library_key` one of {listing(table.obs, 30)}; if all "
        "are in one, set obs['image'] to its name."
    )
