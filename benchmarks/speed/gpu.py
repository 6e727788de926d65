"""Wall seconds of the steps that run a network, on a CUDA device and on all cores, on simulated tissue.

python benchmarks/speed/gpu.py [--side PIXELS]

Each step runs on a small slide first, so compiling and starting CUDA are left out.
"""

import argparse
import os
from functools import partial

import pandas as pd
import torch
from timing import seconds, show

import sandi_sc as ss

DEVICES = ("cuda", "cpu")
# Its default of 100 would keep the processor busy for minutes.
PAPER_EPOCHS = 5


def steps(side, epochs=None, paper_epochs=PAPER_EPOCHS):
    bare, outlined = (ss.datasets.tissue(1, size=side, masks=masks) for masks in (False, True))
    ss.im.quantify(outlined)
    cells = f"{outlined['sandi'].n_obs:,} cells"
    return {
        f"`segment`, {side:,} pixels a side": partial(ss.im.segment, bare),
        f"`embed`, {cells}": partial(ss.tl.embed, outlined, epochs=epochs),
        f"`embed`, the paper's recipe, {paper_epochs} epochs": partial(
            ss.tl.embed, outlined, "paper", epochs=paper_epochs
        ),
    }


def timed(calls):
    times = {
        device: {name: seconds(partial(call, device=device)) for name, call in calls.items()} for device in DEVICES
    }
    return pd.DataFrame(times)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--side", type=int, default=2048)
    side = parser.parse_args().side
    if not torch.cuda.is_available():
        raise SystemExit("There is no CUDA device.")
    timed(steps(512, epochs=1, paper_epochs=1))
    show(f"{torch.cuda.get_device_name()}, {os.cpu_count()} cores", timed(steps(side)))


if __name__ == "__main__":
    main()
