"""Truncated files, absurd headers, a full disk and Ctrl-C."""

import json
import struct
import zlib
from contextlib import contextmanager

import numpy as np
import pandas as pd
import PIL.Image
import pytest
import shapely
import tifffile
import zarr
from formats import feature, write_cell_counter, write_features, write_imc_text, write_mcd, write_ndpi
from slides import by_hand, squares, state

import sandi_sc as ss
from sandi_sc._elements.images import get_images
from sandi_sc._messages import watcher

PIXELS = np.random.default_rng(0).integers(0, 255, (3, 64, 96)).astype(np.uint8)
MARKERS = ["DNA1", "CD3", "CD8"]


def write_zarr(path, shape=PIXELS.shape):
    pyramid = {"axes": list("cyx"), "datasets": [{"path": "0"}]}
    group = zarr.open_group(path, mode="w", attributes={"ome": {"multiscales": [pyramid]}})
    group.create_array("0", shape=shape, dtype="u1", chunks=PIXELS.shape)[:3, :64, :96] = PIXELS


def write_picture(path):
    PIL.Image.fromarray(np.moveaxis(PIXELS, 0, -1)).save(path)


IMAGE_WRITERS = {
    "a.png": write_picture,
    "a.jpg": write_picture,
    "a.ndpi": lambda path: write_ndpi(path, np.moveaxis(PIXELS, 0, -1), 40_000),
    "a.mcd": lambda path: write_mcd(path, [PIXELS], MARKERS),
    "a.txt": lambda path: write_imc_text(path, PIXELS, MARKERS),
    "a.zarr": write_zarr,
}


def truncate(path, share):
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])


@pytest.mark.parametrize("name", IMAGE_WRITERS)
@pytest.mark.parametrize("share", [0, 0.01, 0.6])
def test_a_truncated_image_is_named(tmp_path, name, share):
    IMAGE_WRITERS[name](path := tmp_path / name)
    truncate(path / ("0/c/0/0/0" if share > 0.5 else "0/zarr.json") if path.is_dir() else path, share)
    with pytest.raises(ValueError, match=f"{name}.* (cannot be read|is damaged)"):
        get_images(ss.io.read_images(path))[0].pixels.compute()


def with_tiff_size(path, side, **options):
    tifffile.imwrite(path, PIXELS[0], metadata=None, **options)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages[0].tags[tag].overwrite(side, dtype=4)


def with_png_size(path, side):
    write_picture(path)
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])


@pytest.mark.parametrize("side", [400_000, 2_000_000_000])
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.tif", with_tiff_size),
        ("a.tif", lambda path, side: with_tiff_size(path, side, tile=(16, 16), compression="zlib")),
        ("a.png", with_png_size),
        ("a.mcd", lambda path, side: write_mcd(path, [PIXELS], MARKERS, MaxX=side, MaxY=side)),
        ("a.zarr", lambda path, side: write_zarr(path, (900, side, side))),
    ],
)
def test_an_absurd_size_is_refused_at_once(tmp_path, name, write, side):
    write(tmp_path / name, side)
    with pytest.raises(ValueError, match=f"{name} cannot be read: it (claims|is truncated)"):
        ss.io.read_images(tmp_path)


@pytest.fixture
def sdata():
    sdata = by_hand(PIXELS, squares(PIXELS.shape[1:]), MARKERS)
    ss.im.quantify(sdata)
    ss.tl.set_references(sdata, {"scan_1": "B"})
    sdata["sandi"].obs["phenotype"] = "B"
    return sdata


CELLS = [feature(shapely.box(0, 0, 5, 5), kind, "T") for kind in ("cell", "annotation")]
DOTS = pd.DataFrame({"x": [1, 11], "y": 1, "type": "T", "image": "scan"})
ADDITIONS = [
    *((add, "a.geojson", lambda path: write_features(path, CELLS)) for add in ("masks", "references", "regions")),
    ("masks", "a.tif", lambda path: tifffile.imwrite(path, squares(PIXELS.shape[1:]))),
    ("references", "a.xml", lambda path: write_cell_counter(path, "", {"T": [(1, 1)]})),
    ("points", "a.xlsx", DOTS.to_excel),
    ("metadata", "a.xlsx", DOTS.to_excel),
]


@pytest.mark.parametrize(("add", "name", "write"), ADDITIONS)
def test_a_truncated_addition_changes_nothing(sdata, tmp_path, add, name, write):
    write(tmp_path / name)
    truncate(tmp_path / name, 0.7)
    before = state(sdata)
    with pytest.raises(ValueError, match=f"{name}.*(truncated|damaged)"):
        getattr(ss.io, f"add_{add}")(sdata, tmp_path / name)
    assert state(sdata) == before


@contextmanager
def pressing_ctrl_c():
    def interrupted(items, *_):
        yield from list(items)[:-1]
        raise KeyboardInterrupt

    token = watcher.set(interrupted)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        watcher.reset(token)


def test_ctrl_c_while_adding_changes_nothing(sdata):
    before = state(sdata)
    with pressing_ctrl_c():
        ss.io.add_masks(sdata, {"scan": squares(PIXELS.shape[1:])})
    with pressing_ctrl_c():
        ss.io.add_references(sdata, DOTS, replace=True)
    assert state(sdata) == before


def content(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@contextmanager
def with_full_disk():
    """Let the system refuse every write beyond a file's first 2,000 bytes."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.raises(OSError, match="File too large"):
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


FOLDERS = [("write_images", ""), ("write_masks", ""), ("write_geojson", "")]


@pytest.mark.parametrize(
    ("write", "name", "fault"),
    [(*own, with_full_disk) for own in [*FOLDERS, ("write_csv", "a.csv"), ("write_h5ad", "a.h5ad")]]
    + [(*own, pressing_ctrl_c) for own in FOLDERS],
)
def test_a_failed_export_leaves_the_earlier_one(sdata, tmp_path, write, name, fault):
    getattr(ss.io, write)(sdata, tmp_path / name)
    before = content(tmp_path)
    with fault():
        getattr(ss.io, write)(sdata, tmp_path / name)
    assert content(tmp_path) == before


def test_json_of_another_kind(sdata, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps({"cells": [1, 2]}))
    with pytest.raises(ValueError, match="does not hold GeoJSON features"):
        ss.io.add_masks(sdata, tmp_path / "a.json")
