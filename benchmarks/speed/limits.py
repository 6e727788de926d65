"""Inputs just inside and just past the stated limits, each in a new process with capped memory and time.

python benchmarks/speed/limits.py
"""

import resource
import signal
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile
from slides import pieces
from timing import in_new_process, show

import sandi_sc as ss

MOST_BYTES, MOST_SECONDS = 4 * 10**9, 180


def channels(path, count):
    pixels = pieces()[0][0][np.arange(count) % 12]
    tifffile.imwrite(path, pixels, tile=(256, 256), compression="zstd", photometric="minisblack")


def width(path, side):
    tifffile.imwrite(path, np.tile(pieces()[0][0][0, :64], side // 512 + 1)[:, :side], compression="zstd")


def tiles(path, count):
    """Write a slide of `count` channels and 100,000² pixels, whose tiles are all empty."""
    shape = (count, 100_000, 100_000)
    empty = (b"" for _ in range(count * 98 * 98))
    tifffile.imwrite(
        path, empty, shape=shape, dtype=np.uint16, tile=(1024, 1024), compression="zstd", photometric="minisblack"
    )


def to_embedding(path):
    sdata = ss.io.read_images(path)
    ss.im.segment(sdata, nucleus=sdata["image"].c.values[0])
    ss.im.quantify(sdata)
    ss.tl.embed(sdata, epochs=1)
    return f"{sdata['sandi'].n_obs:,} cells embedded"


def opened(path):
    return f"opened, {' × '.join(f'{size:,}' for size in ss.io.read_images(path)['image'].shape)}"


CASES = {
    "1,000 channels": (channels, 1000, to_embedding),
    "1,001 channels": (channels, 1001, to_embedding),
    "500,000 × 64 pixels": (width, 500_000, to_embedding),
    "500,001 × 64 pixels": (width, 500_001, to_embedding),
    "1,997,632 tiles": (tiles, 208, opened),
    "2,007,236 tiles": (tiles, 209, opened),
}


def capped(work, path):
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, MOST_BYTES))
    signal.alarm(MOST_SECONDS)
    start = time.perf_counter()
    try:
        outcome = work(path)
    except ValueError as error:
        outcome = f"refused: {str(error).partition('cannot be read: ')[2] or error}"
    return outcome, time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


if __name__ == "__main__":
    rows = {}
    for name, (write, size, work) in CASES.items():
        with tempfile.TemporaryDirectory() as folder:
            in_new_process(write, path := Path(folder) / "image.tif", size)
            rows[name] = in_new_process(capped, work, path)
    show("Input", pd.DataFrame(rows, ["Outcome", "Seconds, with imports", "Peak memory, GB"]).T)
