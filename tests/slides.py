"""Small objects and checks that the tests of reading, measuring and phenotyping share."""

import copy

import numpy as np
from spatialdata import SpatialData
from spatialdata.models import Image2DModel, Labels2DModel


def copy_of(sdata):
    kinds = ("images", "labels", "points", "shapes")
    tables = {key: table.copy() for key, table in sdata.tables.items()}
    return SpatialData(
        **{kind: dict(getattr(sdata, kind)) for kind in kinds}, tables=tables, attrs=copy.deepcopy(sdata.attrs)
    )


def by_hand(pixels, labels=None, channels=None, pyramid=False, chunks=None):
    """Make an object as another tool would, with no notes of ours."""
    options = {"scale_factors": [2] if pyramid else None}
    image = Image2DModel.parse(pixels, dims=("c", "y", "x"), c_coords=channels, chunks=chunks, **options)
    cells = {} if labels is None else {"outlines": Labels2DModel.parse(labels, dims=("y", "x"), **options)}
    return SpatialData(images={"scan": image}, labels=cells)


def squares(shape=(40, 60), side=6, pitch=10):
    """Give labels of square cells on a grid, numbered row by row."""
    y, x = np.indices(shape)
    inside = (y % pitch < side) & (x % pitch < side)
    return ((y // pitch * -(-shape[1] // pitch) + x // pitch + 1) * inside).astype(np.uint32)


def some_references(table, each, among=None):
    truth = table.obs["true_type"].astype(str) if among is None else table.obs["true_type"][among].astype(str)
    return truth.sample(frac=1, random_state=0).groupby(truth).head(each)


def agreement(table, key="phenotype"):
    return (table.obs[key].astype(str) == table.obs["true_type"].astype(str)).mean()


def state(sdata):
    """Describe an object closely enough to tell whether a failed step touched it."""
    tables = {
        key: (
            table.obs.to_json(),
            {name: np.asarray(own).tobytes() for name, own in table.obsm.items()},
            repr(table.uns),
        )
        for key, table in sdata.tables.items()
    }
    return [(key, id(element)) for _, key, element in sdata.gen_spatial_elements()], repr(sdata.attrs), tables
