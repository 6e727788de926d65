"""Labelling in a notebook."""

from importlib.util import find_spec
from typing import Any

from spatialdata import SpatialData

from sandi_sc._app import MISSING_APP
from sandi_sc._app.labelling import Labelling


def annotate(sdata: SpatialData, *, use_rep: str | None = None, table_key: str | None = None) -> Any:
    """Label cells by key in a notebook, while the classifier learns. Run `ss.tl.embed` first.

    Each label is written at once to `<store>.labels.jsonl` or, for an object with no store, to a file in the working
    directory. If the kernel dies, open the same data and call this again to have them back.

    Parameters
    ----------
    use_rep
        The features in `obsm`; by default those of the last `classify`, or `X_sandi`.

    Returns
    -------
    A widget, to be the last line of a notebook cell. Before any later cell runs, the table holds every label, as from
    `ss.tl.set_references`, and the phenotypes, as from `ss.tl.classify`. Save them with `ss.io.write`.
    """
    if find_spec("anywidget") is None:
        raise ImportError(MISSING_APP)
    from sandi_sc._app.widget import LabellingWidget

    return LabellingWidget(Labelling(sdata, table_key, use_rep))
