"""Knowing that a table's means are still those of its pixels, which spares reading a slide again."""

from collections.abc import Iterator, Sequence

import numpy as np
from anndata import AnnData
from dask.tokenize import tokenize

from sandi_sc._elements.measuring import Field
from sandi_sc._elements.rows import marker_means
from sandi_sc._elements.table import pixel_positions

# The name of a dask array vouches for its pixels only within one process, so these are never stored.
_MEASURED: set[str] = set()


def note_measured(table: AnnData, fields: Sequence[Field], rows: Sequence[np.ndarray]) -> None:
    """Remember that some rows of our table were just measured on each field."""
    _MEASURED.update(_digests(table, fields, rows))


def is_as_measured(table: AnnData, fields: Sequence[Field], rows: Sequence[np.ndarray]) -> bool:
    """Tell that these rows, their images and their masks are all as `note_measured` saw them."""
    has_masks = all(field.labels is not None for field in fields)
    return has_masks and table.X is not None and _MEASURED.issuperset(_digests(table, fields, rows))


def _digests(table: AnnData, fields: Sequence[Field], rows: Sequence[np.ndarray]) -> Iterator[str]:
    columns = marker_means(table), pixel_positions(table), table.obs["area"].to_numpy()
    for field, own in zip(fields, rows, strict=True):
        image = field.image
        source = image.pixels, field.labels, image.channels, image.pixel_size, list(table.var_names)
        yield tokenize(source, [column[own] for column in columns])
