"""Wall seconds of the steps that read pixels, beside their floors and peers, on simulated cycles.

python benchmarks/speed/pixels.py FOLDER

FOLDER keeps the simulated files. Cold is the first call in a new process with an empty numba cache, imports included.
"""

import logging
import math
import os
import re
import subprocess
import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
from timing import in_new_process, seconds, show

import sandi_sc as ss

SIDES = (2048, 6325)
IMAGE, CELLS = "Bx001_fov1", "Bx001_fov1_cells"


def ours(source, folder):
    """Give each step's time on its first call and on a later one."""
    warnings.simplefilter("ignore")
    return [_steps(source, folder) for _ in range(2)]


def _steps(source, folder):
    opened = []
    times = {"`read_cycles`": seconds(lambda: opened.append(ss.io.read_cycles(source)))}
    (sdata,) = opened
    times["`register`"] = seconds(lambda: ss.im.register(sdata))
    times["`segment`"] = seconds(lambda: ss.im.segment(sdata))
    times["`quantify`"] = seconds(lambda: ss.im.quantify(sdata))
    times["`embed`"] = seconds(lambda: ss.tl.embed(sdata))
    table = sdata["sandi"]
    ss.tl.set_references(sdata, table.to_df().drop(columns=table.var_names[::4]).head(100).idxmax(axis=1))
    times["`classify`"] = seconds(lambda: ss.tl.classify(sdata))
    model = ss.Phenotyper.from_sdata(sdata)
    times["`embed` with a saved encoder"] = seconds(lambda: ss.tl.embed(sdata, encoder=model))
    times["`write`"] = seconds(lambda: ss.io.write(sdata, folder / "speed.zarr", overwrite=True))
    return times


def on_all_cores(function, items):
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for _ in pool.map(function, items):
            pass


def floors(source, folder):
    """Time the decoders and the bare networks on all cores, with nothing assembled or kept."""
    import imagecodecs
    import numpy as np
    import tifffile
    import torch

    from sandi_sc._phenotyping import contrastive
    from sandi_sc._segmentation.network import INPUT_PLANES
    from sandi_sc._segmentation.prediction import WORKING_BLOCK, block_for
    from sandi_sc._segmentation.segmenter import Segmenter

    def decode(page):
        with tifffile.TiffFile(page[0]) as tiff:
            for _ in tiff.pages[page[1]].segments(maxworkers=1):
                pass

    def forward(network, batch, count):
        return seconds(lambda: on_all_cores(torch.inference_mode()(lambda _: len(network(batch))), range(count)), 2)

    torch.set_num_threads(1)
    cpu, sdata = torch.device("cpu"), ss.io.read(folder / "speed.zarr")
    (n_channels, side, _), n_cells = sdata[IMAGE].shape, sdata["sandi"].n_obs
    pages = [(path, page) for path in sorted(source.glob("*.tif")) for page in range(4)]
    decoding = seconds(lambda: on_all_cores(decode, pages), 2)

    unet = Segmenter.load().network.frozen(cpu)
    scale = WORKING_BLOCK / block_for(sdata.attrs["sandi"]["elements"][CELLS]["segmentation"]["diameter"])
    tile = torch.rand(1, INPUT_PLANES, 512, 512).to(unet.head.weight.dtype, memory_format=torch.channels_last)
    segmenting = forward(unet, tile, round((scale * side / 512) ** 2))

    patches = np.random.default_rng(0).random((3000, contrastive.PATCH, contrastive.PATCH, n_channels), np.float32)
    views = contrastive.central_views(torch.from_numpy(patches[:128])).contiguous(memory_format=torch.channels_last)
    embedding = forward(contrastive.CellNetwork(n_channels).eval(), views, math.ceil(n_cells / 128))
    contrastive.train(patches, cpu, 1)
    training = seconds(lambda: contrastive.train(patches, cpu, contrastive.EPOCHS))

    rasters = (*sdata.images.values(), *sdata.labels.values())
    chunks = [np.ascontiguousarray(block) for raster in rasters for block in raster.data.blocks.ravel()]
    return {
        "`register`": decoding,
        "`segment`": decoding / n_channels + segmenting,
        "`quantify`": decoding,
        "`embed`": decoding + training + embedding,
        "`embed` with a saved encoder": decoding + embedding,
        "`write`": decoding + seconds(lambda: on_all_cores(imagecodecs.zstd_encode, chunks)),
    }


def peers(source, folder, is_small):
    """Time other libraries from the same files; those that work in memory get one warm-up on a corner."""
    import numpy as np
    import spatialdata
    import squidpy as sq
    import tifffile
    from skimage import measure, registration, transform

    warnings.simplefilter("ignore")
    logging.disable(logging.INFO)
    sdata, paths = ss.io.read(folder / "speed.zarr"), sorted(source.glob("*.tif"))
    labels = sdata[CELLS].to_numpy()

    def shifts(part):
        fixed, *others = (transform.downscale_local_mean(tifffile.imread(path, key=0)[part], 2) for path in paths)
        mask = np.ones(fixed.shape, bool)
        for moving in others:
            registration.phase_cross_correlation(fixed, moving, reference_mask=mask, moving_mask=mask)

    def watershed(part):
        sq.im.segment(sq.im.ImageContainer(tifffile.imread(paths[0], key=0)[part]), method="watershed")

    def means(part):
        pixels = np.concatenate([tifffile.imread(path)[:, *part] for path in paths]).transpose(1, 2, 0)
        measure.regionprops_table(labels[part], pixels, ("area", "centroid", "intensity_mean"))

    times = {}
    for step, peer in {"`register`": shifts, "`segment`": watershed, "`quantify`": means}.items():
        peer(np.s_[:256, :256])
        times[step] = seconds(lambda peer=peer: peer(np.s_[:, :]))
    if is_small:
        for key in (IMAGE, CELLS):
            spatialdata.transformations.set_transformation(sdata[key], spatialdata.transformations.Identity(), "global")
        aggregate = seconds(lambda: spatialdata.aggregate(values=sdata[IMAGE], by=sdata[CELLS], agg_func="mean"))
        print(f"\nspatialdata.aggregate takes {aggregate:.1f} s on the small image.")
    return times


def command_line(source, folder):
    """Give the times that `sandi-sc run` prints for its steps, each of which includes a save, and its whole time."""
    outputs = []
    command = [Path(sys.executable).with_name("sandi-sc"), "run", source, "-o", folder / "run", "--overwrite"]
    whole = seconds(lambda: outputs.append(subprocess.run(command, check=True, capture_output=True, text=True).stdout))
    return {step: float(time) for step, time in re.findall(r"(\w+) +done in ([\d.]+) s", outputs[0])} | {"all": whole}


def starts():
    commands = {
        "`import sandi_sc`": [sys.executable, "-c", "import sandi_sc"],
        "`sandi-sc --help`": [Path(sys.executable).with_name("sandi-sc"), "--help"],
        "`import spatialdata`, which the first step needs": [sys.executable, "-c", "import spatialdata"],
    }
    return {
        name: seconds(lambda command=command: subprocess.run(command, check=True, capture_output=True), 3)
        for name, command in commands.items()
    }


def main(folder):
    # Not at the top, as each new process would then have its imports done before the clock starts.
    from slides import simulated

    os.environ["SANDI_SC_QUIET"] = "1"
    show("Start", pd.Series(starts()).to_frame("Seconds"))
    runs = {}
    for side in SIDES:
        source = simulated(folder, side, 1)
        with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
            frame = pd.DataFrame(in_new_process(ours, source, folder), ["Cold", "Warm"]).T
            frame["Floor"] = pd.Series(in_new_process(floors, source, folder))
            frame["Warm to floor"] = frame["Warm"] / frame["Floor"]
            frame["Peer"] = pd.Series(in_new_process(peers, source, folder, side == SIDES[0]))
        show(f"{side:,}² × 12", frame)
        with tempfile.TemporaryDirectory() as os.environ["NUMBA_CACHE_DIR"]:
            runs |= {f"{side:,}², {state}": command_line(source, folder) for state in ("cold", "warm")}
    show("`sandi-sc run`", pd.DataFrame(runs))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
