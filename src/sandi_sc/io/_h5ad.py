"""Tables as h5ad files, for scanpy and Seurat."""

import io

import h5py
from anndata import AnnData
from anndata.io import write_elem
from spatialdata import SpatialData

from sandi_sc._elements.table import get_table
from sandi_sc._files import PathLike, replacing
from sandi_sc.io._store import storable_table


def write_h5ad(data: SpatialData | AnnData, path: PathLike, *, table_key: str | None = None) -> None:
    """Write the table with all its results. A file at `path` is replaced only once the new one is whole."""
    table = storable_table(get_table(data, table_key).copy())
    # Built in memory, since HDF5 can crash the process after it has met a full disk.
    with h5py.File(content := io.BytesIO(), "w") as file:
        write_elem(file, "/", table)
    with replacing(path) as scratch:
        scratch.write_bytes(content.getvalue())
