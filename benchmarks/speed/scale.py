"""The whole pipeline on a simulated slide and on a cohort, each beside one a tenth of its size.

python benchmarks/speed/scale.py FOLDER [--side 20000] [--images 200] [--workers 0]

FOLDER keeps the simulated files and the results, about 25 GB in all.
"""

import argparse
import os
import resource
import time
import warnings
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import KDTree
from slides import CYCLES, MOTIONS, PIECE, simulated
from timing import in_new_process, show

import sandi_sc as ss
from sandi_sc._registration.motion import Motion


def pipeline(source, workers=0):
    """Give each step's wall seconds, and facts about the run."""
    warnings.simplefilter("ignore", ss.SandiWarning)
    seconds = {}

    @contextmanager
    def timed(step):
        start = time.perf_counter()
        yield
        seconds[step] = time.perf_counter() - start

    with ExitStack() as stack:
        if workers:
            from distributed import Client

            # As docs/large_data.md advises.
            os.environ.update(MALLOC_MMAP_THRESHOLD_=str(2**25), MALLOC_TOP_PAD_=str(2**26))
            stack.enter_context(Client(n_workers=workers, threads_per_worker=1, dashboard_address=None))
        with timed("read"):
            sdata = ss.io.read_cycles(source)
        with timed("register"):
            shifts = ss.im.register(sdata)
        with timed("segment"):
            ss.im.segment(sdata)
        with timed("quantify"):
            ss.im.quantify(sdata)
        with timed("embed"):
            ss.tl.embed(sdata)
        table = sdata["sandi"]
        truth = true_types(table, pd.read_parquet(source / "cells.parquet"))
        with timed("classify"):
            ss.tl.set_references(sdata, truth.sample(frac=1, random_state=0).groupby(truth).head(10))
            ss.tl.classify(sdata)
        with timed("distances"):
            ss.tl.nearest_distance(sdata, to="Treg")
        with timed("cluster"):
            ss.tl.cluster(sdata)
        with timed("write"):
            ss.io.write(sdata, source.with_suffix(".zarr"), overwrite=True)
    shape = sdata["Bx001_fov1"].shape[1:]
    errors = [
        Motion(shape, row.dy, row.dx, row.angle).distance(Motion(shape, *MOTIONS[row.cycle - 1]))
        for row in shifts.itertuples()
    ]
    facts = {
        "Peak memory, GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
        "Cells, thousands": table.n_obs / 1000,
        "Right phenotypes": (table.obs["phenotype"].astype(str)[truth.index] == truth).sum() / table.n_obs,
        "Largest alignment error, px": np.max(errors),
    }
    return seconds | {"all": sum(seconds.values())}, facts


def true_types(table, cells):
    """Give the type of the simulated cell at each found one that has one."""
    types = []
    for image, rows in table.obs.groupby("image", observed=True).indices.items():
        own = cells[cells["image"] == image]
        distances, nearest = KDTree(own[["x", "y"]] + 0.5).query(table.obsm["spatial_px"][rows])
        types.append(pd.Series(own["true_type"].to_numpy()[nearest], table.obs_names[rows])[distances < 5])
    return pd.concat(types)


def warm_pipeline(folder, source, workers):
    # Imports and compilation would otherwise be charged to the small input, and flatter the ratio.
    pipeline(simulated(folder, PIECE, 1))
    return pipeline(source, workers)


def compare(title, folder, sizes, workers):
    sources = [simulated(folder, side, count) for side, count in sizes]
    runs = [in_new_process(warm_pipeline, folder, source, workers) for source in sources]
    names = [f"{count} × {side:,}²" for side, count in sizes]
    seconds, facts = (pd.DataFrame(list(part), names).T for part in zip(*runs, strict=True))
    small, large = (count * side**2 for side, count in sizes)
    seconds["Time per pixel, large to small"] = seconds[names[1]] / large / (seconds[names[0]] / small)
    show(f"{title}, {sum(map(len, CYCLES))} channels: seconds", seconds)
    show(f"{title}: checks", facts)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--side", type=int, default=20_000, help="the slide's side; 0 for no slide")
    parser.add_argument("--images", type=int, default=200, help="the size of the cohort; 0 for none")
    parser.add_argument("--workers", type=int, default=0, help="run on a local cluster of so many processes")
    options = parser.parse_args()
    if options.side:
        compare("Slide", options.folder, [(round(options.side / 10**0.5), 1), (options.side, 1)], options.workers)
    if options.images:
        compare("Cohort", options.folder, [(PIECE, options.images // 10), (PIECE, options.images)], options.workers)


if __name__ == "__main__":
    main()
