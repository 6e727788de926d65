"""Simulated slides of any size, as tiled and compressed raw cycles: mosaics of a few simulated fields."""

import math
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from sandi_sc._registration.motion import Motion, corners
from sandi_sc._registration.resample import resample
from sandi_sc._simulation.cycles import PANEL
from sandi_sc._simulation.staining import MARKERS, fluorescence
from sandi_sc._simulation.tissue import simulate_tissue
from sandi_sc._swap import replacing_folder
from sandi_sc._tiles import grid

CYCLES = PANEL[:3]
PIXEL_SIZE = 0.55
PIECE = 512
# The (dy, dx, angle) that put each cycle on the first.
MOTIONS = ((0.0, 0.0, 0.0), (17.3, -24.6, 0.12), (-21.8, 11.4, -0.2))


@cache
def pieces():
    """Give the pixels and the cells of 6 fields, each in its 8 orientations."""
    found = []
    for rng in np.random.default_rng(0).spawn(6):
        tissue = simulate_tissue((PIECE, PIECE), rng, pixel_size=PIXEL_SIZE)
        pixels, (y, x) = fluorescence(tissue, rng, drift=0), tissue.centres.T
        for turn in range(8):
            # Transposing and flipping in turn passes through all eight.
            pixels, y, x = (pixels[:, ::-1], PIECE - 1 - y, x) if turn % 2 else (pixels.transpose(0, 2, 1), x, y)
            found.append((np.ascontiguousarray(pixels), pd.DataFrame({"y": y, "x": x, "true_type": tissue.types})))
    return found


def simulated(folder: Path, side: int, n_fields: int) -> Path:
    """Write the cycles of some fields and their `cells.parquet` into a folder under `folder`, unless they are there."""
    target = folder / f"{n_fields}x{side}"
    if not target.exists():
        with replacing_folder(target) as scratch:
            scratch.mkdir(parents=True, exist_ok=True)
            count, cells = math.ceil(side / PIECE), []
            for fov, rng in enumerate(np.random.default_rng(side).spawn(n_fields), 1):
                layout = rng.integers(len(pieces()), size=(count, count))
                for cycle, (markers, motion) in enumerate(zip(CYCLES, MOTIONS, strict=True), 1):
                    path = scratch / f"Bx001_cycle{cycle}_fov{fov}.ome.tif"
                    _write_cycle(path, layout, markers, Motion((side, side), *motion))
                for (row, column), piece in np.ndenumerate(layout):
                    own = pieces()[piece][1]
                    cells.append(own.assign(y=own.y + row * PIECE, x=own.x + column * PIECE, image=f"Bx001_fov{fov}"))
            pd.concat(cells).query("y < @side and x < @side").to_parquet(scratch / "cells.parquet", index=False)
    return target


def _write_cycle(path, layout, markers, motion):
    rows = [list(MARKERS).index(marker) for marker in markers]
    tifffile.imwrite(
        path,
        (_view(layout, row, motion, box) for row in rows for box in grid(motion.shape, PIECE)),
        shape=(len(rows), *motion.shape),
        dtype=np.uint16,
        tile=(PIECE, PIECE),
        compression="zlib",
        compressionargs={"level": 1},
        bigtiff=True,
        photometric="minisblack",
        metadata={"axes": "CYX", "Channel": {"Name": markers}, **{f"PhysicalSize{axis}": PIXEL_SIZE for axis in "XY"}},
    )


def _view(layout, channel, motion, box):
    """Give a tile of one channel as the moved slide shows it; beyond its edge, the mosaic starts again."""
    seen = motion.apply(corners(box.shape) + (box.top, box.left))
    first, last = (seen.min(axis=0) // PIECE).astype(int), (np.ceil(seen.max(axis=0)) // PIECE).astype(int)
    rows, columns = (np.arange(start, stop + 1) % len(layout) for start, stop in zip(first, last, strict=True))
    window = np.block([[pieces()[layout[row, column]][0][channel] for column in columns] for row in rows])
    return resample(window[None], seen[0] - first * PIECE, motion.rotation.T, box.shape)[0].round().astype(np.uint16)
