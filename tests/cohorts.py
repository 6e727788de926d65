"""Tables of typed points, and a check that results can be saved."""

import anndata
import numpy as np
import pandas as pd
import spatialdata


def table_of(images, unit="µm", **columns):
    """Make a table from `{image: (positions, types)}`. Each column maps an image to its value."""
    obs = pd.concat([pd.DataFrame({"image": key, "phenotype": list(types)}) for key, (_, types) in images.items()])
    obs = obs.assign(**{name: obs["image"].map(values) for name, values in columns.items()}).astype("category")
    obs.index = pd.Index([f"cell{row}" for row in range(len(obs))], dtype=object)
    positions = np.concatenate([np.reshape(own, (-1, 2)) for own, _ in images.values()]).astype(float)
    return anndata.AnnData(obs=obs, obsm={"spatial": positions}, uns={"sandi": {"unit": unit}} if unit else {})


def scattered(rng, counts, side=500.0):
    """Give positions and types for cells that lie at random in a square."""
    types = rng.permutation(np.repeat(list(counts), list(counts.values())))
    return rng.random((len(types), 2)) * side, types


def saved_and_read(table, folder):
    """Give a table as it comes back from h5ad and from a SpatialData store."""
    table.copy().write_h5ad(folder / "table.h5ad")
    spatialdata.SpatialData(tables={"sandi": table}).write(folder / "table.zarr")
    return anndata.read_h5ad(folder / "table.h5ad"), spatialdata.read_zarr(folder / "table.zarr").tables["sandi"]
