"""Our table's rows: building the table, and replacing or dropping the rows of some images."""

import warnings
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy.sparse import issparse
from spatialdata import SpatialData, read_zarr
from spatialdata.models import TableModel

from sandi_sc._elements.names import legal_key
from sandi_sc._elements.notes import KEY, get_notes, get_shared
from sandi_sc._elements.references import all_references, get_references, put_references, set_waiting
from sandi_sc._elements.steps import drop_dependents, set_entry, steps, written_fields
from sandi_sc._elements.table import MEASURED_COLUMNS, OWN_COLUMNS, PIXEL_POSITIONS, is_ours, storable
from sandi_sc._messages import listing, warn


def own_table(sdata: SpatialData) -> AnnData | None:
    """Give our table, if there is one."""
    table = sdata.tables.get(KEY)
    return table if table is not None and is_ours(table) else None


def recalled_table(sdata: SpatialData) -> AnnData | None:
    """Give our table, fetching it from the store of an object that was read without it, lest its references be lost."""
    is_unread = KEY not in sdata.tables and get_shared(sdata, "references") is None
    if is_unread and sdata.path is not None and (sdata.path / "tables" / KEY).is_dir():
        with warnings.catch_warnings(action="ignore"):
            stored = read_zarr(sdata.path, selection=("tables",)).tables
            # Once the object has any table, saving takes the store's others for deleted.
            for key in [KEY] if sdata.tables else list(stored):
                sdata.tables[key] = stored[key]
    return own_table(sdata)


def drop_images(sdata: SpatialData, images: Sequence[str]) -> None:
    """Drop the rows of images whose cells or pixels are being replaced, keeping people's references."""
    table = recalled_table(sdata)
    if table is None or not (stale := table.obs["image"].isin(images).to_numpy()).any():
        return
    listed = all_references(sdata)
    listed.loc[listed["image"].isin(images), "cell"] = ""
    warn(
        f"The table's rows for {listing(table.obs['image'][stale].unique())}, and the results on them, were dropped, "
        "as their cells have changed. References are kept. Run `ss.im.quantify` again."
    )
    if stale.all():
        del sdata.tables[KEY]
        set_waiting(sdata, listed)
        return
    rest = table[~stale].copy()
    drop_dependents(rest, written_fields(rest), "the cells changed")
    put_references(rest, get_references(rest), listed)
    sdata.tables[KEY] = relink(rest)


def relink(table: AnnData) -> AnnData:
    """Make a table's list of regions agree with its rows, as SpatialData demands after filtering."""
    if link := table.uns.get(TableModel.ATTRS_KEY):
        regions = table.obs[link["region_key"]].astype("category").cat.remove_unused_categories()
        if set(regions.cat.categories) != set(np.atleast_1d(link["region"])):
            table.obs[link["region_key"]] = regions
            table.uns[TableModel.ATTRS_KEY] = {**link, "region": list(regions.cat.categories)}
    return table


def imported_key(name: str, markers: Sequence[str], taken: Sequence[str] = ()) -> str:
    """Give the obs key of a user's column: legal, and clear of our columns and of the markers."""
    key = legal_key(name)
    reserved = {other.lower() for other in (*OWN_COLUMNS, *markers)}
    return legal_key(f"{key}_imported" if key.lower() in reserved else key, taken)


def clear_imported(sdata: SpatialData, image: str, columns: Sequence[str]) -> None:
    """Empty, for one image's rows, the columns that its new points will fill."""
    if (table := own_table(sdata)) is None or not (rows := table.obs["image"] == image).any() or not len(columns):
        return
    keys = [key for name in columns if (key := imported_key(name, list(table.var_names))) in table.obs]
    for key in keys:
        table.obs[key] = storable(table.obs[key].astype(object).where(~rows))
    warn(f"The columns of the new points of {image!r} reach the table when `ss.im.quantify` is run again.")


def refresh_metadata(sdata: SpatialData, table: AnnData) -> None:
    """Copy each image's specimen and metadata to its rows, and drop what was computed from other values."""
    images = table.obs["image"].astype("category").cat.remove_unused_categories()
    notes = [get_notes(sdata, key) for key in images.cat.categories]
    specimens = [own.get("specimen", key) for own, key in zip(notes, images.cat.categories, strict=True)]
    sheet = pd.DataFrame([own.get("metadata", {}) for own in notes], dtype=object)
    columns = {"specimen": pd.Series(specimens, dtype=object)}
    for name in sheet:
        columns[imported_key(name, list(table.var_names), list(columns))] = sheet[name]
    changed = []
    for key, column in columns.items():
        values = pd.Series(storable(column).array[images.cat.codes.to_numpy()], table.obs_names)
        if key in table.obs and not table.obs[key].astype(object).equals(values.astype(object)):
            changed.append(f"obs/{key}")
        table.obs[key] = values
    drop_dependents(table, changed, "the metadata changed")


def rescale_rows(table: AnnData, factors: Mapping[str, float], unit: str) -> None:
    """Multiply the lengths of some images' rows by a factor, and drop what was computed from the old ones."""
    factor = table.obs["image"].astype(object).map(lambda key: factors.get(key, 1.0)).to_numpy(float)
    if (factor != 1).any() or table.uns[KEY]["unit"] != unit:
        drop_dependents(table, ["obsm/spatial", "obs/area"], "the pixel size changed")
        # squidpy's graph holds distances, and was perhaps cut at one.
        table.uns.pop("spatial_neighbors", None)
        for key in {"spatial_connectivities", "spatial_distances"} & set(table.obsp):
            del table.obsp[key]
    table.obsm["spatial"] = np.asarray(table.obsm["spatial"]) * factor[:, None]
    table.obs["area"] = table.obs["area"] * factor**2
    set_entry(table, "unit", unit)


def build_table(
    sdata: SpatialData, obs: pd.DataFrame, means: np.ndarray, positions: np.ndarray, var: pd.DataFrame, unit: str
) -> AnnData:
    """Make our table from rows with `image`, `region`, `instance_id` and `area`, and their (y, x) in pixels."""
    obs = pd.DataFrame({key: storable(obs[key]) if key != "instance_id" else obs[key] for key in obs})
    obs["complete"] = np.isfinite(means).all(axis=1)
    obs.insert(0, "specimen", obs["image"])
    table = AnnData(means, obs=obs, var=var, obsm={PIXEL_POSITIONS: np.ascontiguousarray(positions[:, ::-1])})
    table.obsm["spatial"] = table.obsm[PIXEL_POSITIONS] * pixel_size_of_rows(sdata, table)[:, None]
    refresh_metadata(sdata, table)
    set_entry(table, "unit", unit)
    regions = list(obs["region"].cat.categories)
    return TableModel.parse(table, region=regions, region_key="region", instance_key="instance_id")


def pixel_size_of_rows(sdata: SpatialData, table: AnnData) -> np.ndarray:
    """Give the length, in the table's unit, of a pixel of each row's image."""
    images = table.obs["image"].astype("category")
    sizes = np.array([get_notes(sdata, key).get("pixel_size") or 1.0 for key in images.cat.categories])
    return sizes[images.cat.codes.to_numpy()]


def pixel_areas(sdata: SpatialData, table: AnnData) -> np.ndarray:
    """Give the area of each row of our table in its image's pixels."""
    return table.obs["area"].to_numpy() / pixel_size_of_rows(sdata, table) ** 2


def users_columns(table: AnnData) -> pd.DataFrame:
    """Give the columns of obs that none of our steps wrote."""
    ours = written_fields(table)
    return table.obs[[key for key in table.obs if key not in MEASURED_COLUMNS and f"obs/{key}" not in ours]]


def warn_of_dropped_results(table: AnnData) -> None:
    """Tell what goes with a table that is being replaced."""
    ours = written_fields(table)
    results = [name for name in steps(table) if name != "quantify"] + [
        f"{place}[{key}]"
        for place in ("obsm", "obsp", "layers")
        for key in getattr(table, place)
        if key not in (None, "spatial", PIXEL_POSITIONS) and f"{place}/{key}" not in ours
    ]
    results += [
        f"var[{key}]" for key in table.var if key not in ("marker", "cycle", "channel") and f"var/{key}" not in ours
    ]
    results += [
        f"uns[{key}]"
        for key in table.uns
        if key not in (KEY, TableModel.ATTRS_KEY) and f"uns/{key}" not in ours and not key.endswith("_colors")
    ]
    if results:
        warn(
            f"The results of {listing(results)} were dropped, as they date from before `quantify` ran. Run them again."
        )


def marker_means(table: AnnData) -> np.ndarray:
    """Give `X` as a dense array."""
    if table.X is None:
        raise ValueError("The table has no marker values in `X`. Run `ss.im.quantify` first.")
    return np.asarray(table.X.toarray() if issparse(table.X) else table.X, dtype=np.float32)
