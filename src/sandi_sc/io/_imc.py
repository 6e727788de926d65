"""Imaging mass cytometry: `.mcd` files, and the `.txt` export of one acquisition."""

import os
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np
import readimc

from sandi_sc._messages import listing, warn
from sandi_sc.io._raster import Raster, check_size, square_side
from sandi_sc.io._whole import lazy_whole

_TEXT_START = b"Start_push\tEnd_push"
_X, _Y = 3, 4
_LONGEST_LINE = 2**16


def is_imc_text(path: Path) -> bool:
    """Tell an acquisition from other `.txt` files."""
    if path.suffix.lower() != ".txt" or not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_TEXT_START)) == _TEXT_START


def open_mcd(path: Path) -> dict[str, Raster]:
    """Open each acquisition, under the `<description>_<id>` that ends the name of its text export."""
    try:
        with readimc.MCDFile(path) as mcd:
            acquisitions = _acquisitions(mcd)
    except OSError as error:
        raise ValueError(f"{error}. If it is truncated, read the acquisitions' .txt files") from error
    rasters, empty, partial = {}, [], []
    for index, own in enumerate(acquisitions):
        name = f"{own.description}_{own.id}" if own.description else str(own.id)
        size = int(own.metadata["DataEndOffset"]) - int(own.metadata["DataStartOffset"])
        if size <= 0 or not own.width_px or not own.height_px:
            empty.append(name)
            continue
        check_size(own.height_px, own.width_px, own.num_channels)
        shape = (own.num_channels, own.height_px, own.width_px)
        pixels = lazy_whole(_decode_mcd, path, index, shape=shape, dtype=np.float32)
        # Each pixel is stored with its x, y and z.
        if size + 1 < (own.num_channels + 3) * own.height_px * own.width_px * pixels.itemsize:
            partial.append(name)
        rasters[name] = Raster(pixels, _markers(own), square_side([own.pixel_size_x_um, own.pixel_size_y_um], name))
    if not rasters:
        raise ValueError("it holds no acquisition with pixels")
    if empty:
        warn(f"The acquisitions {listing(empty)} of {path.name} have no pixels, and were left out.")
    if partial:
        warn(f"The acquisitions {listing(partial)} of {path.name} were stopped early; their remaining pixels are 0.")
    return rasters


def open_imc_text(path: Path) -> Raster:
    """Open a text export, which does not state a pixel size."""
    with readimc.TXTFile(path) as export:
        markers = _markers(export)
    with path.open("rb") as file:
        n_columns = len(file.readline().split(b"\t"))
        width = sum(1 for _ in takewhile(lambda line: line.split(b"\t")[_Y : _Y + 1] == [b"0"], file))
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_LINE))
        last = file.read().strip().splitlines()[-1].split(b"\t")
    if not width or len(last) != n_columns or int(last[_X]) != width - 1:
        raise ValueError("it ends within a row of pixels; is it truncated, or was the acquisition stopped?")
    check_size(height := int(last[_Y]) + 1, width, len(markers))
    return Raster(lazy_whole(_decode_text, path, shape=(len(markers), height, width), dtype=np.float32), markers, None)


def _acquisitions(mcd: Any) -> list[Any]:
    return [own for slide in mcd.slides for own in slide.acquisitions]


def _markers(acquisition: Any) -> list[str]:
    """Give each channel's label, or else its metal."""
    pairs = zip(acquisition.channel_labels, acquisition.channel_names, strict=True)
    return [(label or "").strip() or metal for label, metal in pairs]


def _decode_mcd(path: str, index: int) -> np.ndarray:
    with readimc.MCDFile(path) as mcd:
        return mcd.read_acquisition(_acquisitions(mcd)[index])


def _decode_text(path: str) -> np.ndarray:
    with readimc.TXTFile(path) as export:
        return np.ascontiguousarray(export.read_acquisition())
