"""A small simulated study on which every step has run, with awkward names."""

from functools import cache

from spatialdata import SpatialData

import sandi_sc as ss

NAMES = {
    "Tumour": "$x^$ <script>alert(1)</script>",
    "Fibroblast": "_private/NK",
    "Macrophage": "=1+1",
    "B cell": "A very long name " * 6 + "ends",
}


def study():
    """Give the study, with a table and notes of its own."""
    made = _study()
    return SpatialData(
        images=dict(made.images),
        labels=dict(made.labels),
        points=dict(made.points),
        tables={"sandi": made.tables["sandi"].copy()},
        attrs=dict(made.attrs),
    )


@cache
def _study():
    sdata = ss.datasets.tissue(4, size=160)
    ss.im.quantify(sdata)
    table = sdata.tables["sandi"]
    truth = table.obs["true_type"].astype(object).map(lambda name: NAMES.get(name, "T cell"))
    ss.tl.gate(sdata, {"Tumour": "PanCK+", "T cell": "CD3+"})
    ss.tl.embed(sdata, epochs=1)
    ss.tl.set_references(sdata, truth.sample(frac=1, random_state=0).groupby(truth).head(6))
    ss.tl.classify(sdata)
    ss.tl.cluster(sdata)
    return sdata
