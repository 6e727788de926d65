"""Accuracy, honesty and speed of `ss.im.register`, on real cycles with imposed motions.

python benchmarks/registration.py accuracy [--cases 512] [--seed 0] [--recipe paper]
python benchmarks/registration.py unrelated [--cases 120]
python benchmarks/registration.py speed
"""

import argparse
import os
import time
import warnings
from functools import cache
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import pandas as pd
from registration_cases import DEGRADATIONS, draw, load, stack, unrelated
from scipy import ndimage
from skimage.registration import phase_cross_correlation
from spatialdata import SpatialData
from spatialdata.models import Image2DModel

import sandi_sc as ss
from sandi_sc._registration.motion import Motion
from sandi_sc._registration.specimen import Frame, Round, align_specimen

DATA = Path(os.environ.get("SANDI_SC_DATA", Path(__file__).parents[2] / "shared" / "data")) / "registration"


def as_field(images, channels) -> SpatialData:
    elements = {
        f"case_fov1_cycle{cycle}": Image2DModel.parse(
            da.from_array(pixels, chunks=-1, name=False), dims=("c", "y", "x"), c_coords=names
        )
        for cycle, (pixels, names) in enumerate(zip(images, channels, strict=True), 1)
    }
    return SpatialData(images=elements)


def register(fixed, moving, channels, recipe="default") -> tuple[Motion, str]:
    """Align a pair as a specimen of one field, where no consensus can help."""
    row = ss.im.register(as_field((fixed, moving), channels), recipe=recipe).iloc[1]
    return Motion(moving.shape[1:], row.dy, row.dx, row.angle), row.status


def accuracy(cases: int, seed: int, recipe: str) -> None:
    sets = load(DATA)

    @cache
    def own_motion(name, i, j, channels=None):
        names = channels or (sets[name][i], sets[name][j])
        images = [np.stack([sets[name][k][own] for own in some]) for k, some in zip((i, j), names, strict=True)]
        return register(*images, [list(some) for some in names])[0]

    rows = []
    for index in range(cases):
        degrade = DEGRADATIONS[index % len(DEGRADATIONS)]
        case = draw(sets, degrade, own_motion, np.random.default_rng([seed, index]))
        motion, status = register(case.fixed, case.moving, case.channels, recipe)
        error = np.inf if status == "failed" else motion.distance(case.truth)
        # How far the channels that are left disagree with all channels, before any motion or degradation.
        left = own_motion(case.source, *case.cycles, tuple(map(tuple, case.channels))) if error > 1 else None
        offset = left and left.distance(own_motion(case.source, *case.cycles))
        rows.append((degrade.__name__, case.source, case.cycles, status, error, offset))
    frame = pd.DataFrame(rows, columns=["degradation", "source", "cycles", "status", "error", "channel_offset"])
    frame = frame.assign(failure=frame["error"] > 1, silent=(frame["error"] > 1) & (frame["status"] == "ok"))
    both = pd.concat([frame, frame.assign(degradation="all")]).groupby("degradation", sort=False)
    measures = {"cases": ("error", "size"), "median_px": ("error", "median"), "failures": ("failure", "sum")}
    print(both.agg(**measures, silent=("silent", "sum")).round(3).to_string())
    print(f"Failures: {frame['failure'].mean():.2%}")
    if 0 < frame["failure"].sum() <= 20:
        print(frame[frame["failure"]].iloc[:, :6].round(2).to_string())


def refusals(cases: int, seed: int, recipe: str) -> None:
    sets = load(DATA)
    drawn = (unrelated(sets, np.random.default_rng([seed, index])) for index in range(cases))
    failed = sum(register(case.fixed, case.moving, case.channels, recipe)[1] == "failed" for case in drawn)
    print(f"{failed} of {cases} unrelated pairs have status 'failed'")


def cpu_seconds(function, repeats: int = 7) -> float:
    """The median CPU time, after a first call that compiles."""
    function()
    times = []
    for _ in range(repeats):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return float(np.median(times))


def large_cycles(seed: int) -> tuple[list[np.ndarray], list[list[str]], list[Motion]]:
    """Lay the real field, turned and mirrored at random, into 2048² mosaics of all seven cycles, and move those."""
    rng, cycles = np.random.default_rng(seed), load(DATA)["codex_ramces"]
    layout = rng.integers(0, 8, (5, 5))
    images, motions = [], []
    for cycle in cycles:
        own = register(stack(cycles[0]), stack(cycle), (list(cycles[0]), list(cycle)))[0]
        motion = (
            Motion((2048, 2048), *rng.uniform(-200, 200, 2), rng.uniform(-2, 2)) if images else Motion((2048, 2048))
        )
        planes = []
        for plane in cycle.values():
            # Without the cycle's own small offset, the turned copies all agree on one motion.
            plane = ndimage.shift(plane, (own.dy, own.dx), order=1, mode="nearest")
            mosaic = np.block([[np.rot90(plane if kind < 4 else plane.T, kind) for kind in row] for row in layout])
            planes.append(
                ndimage.affine_transform(
                    mosaic, motion.rotation, motion.apply(np.zeros(2)) + 256, motion.shape, order=1
                )
            )
        images.append(np.stack(planes).astype(np.uint16))
        motions.append(motion)
    return images, [list(cycle) for cycle in cycles], motions


def speed(seed: int) -> None:
    images, channels, motions = large_cycles(seed)
    fixed, moving = (image[0, ::2, ::2].astype(np.float32) for image in images[:2])
    masks = {"reference_mask": fixed > fixed.mean(), "moving_mask": moving > moving.mean()}
    baseline = cpu_seconds(lambda: phase_cross_correlation(fixed, moving, **masks))
    print(f"Masked scikit-image baseline at half size: {baseline:.3f} s a cycle")
    print(f"{'':<34}{'finding shifts':>20}{'all of register':>20}{'worst error':>14}")
    for label, count, depth in (
        ("pair, nuclear stain", 2, 1),
        ("pair, 3 and 4 channels", 2, 4),
        ("7 cycles, 16 channels in all", 7, 4),
    ):
        some, names = [image[:depth] for image in images[:count]], [own[:depth] for own in channels[:count]]
        frames = {1: {Round(cycle): Frame(*frame) for cycle, frame in enumerate(zip(some, names, strict=True))}}
        fields = [as_field(some, names) for _ in range(8)]
        finding = cpu_seconds(lambda frames=frames: align_specimen(frames, None, 3.0)) / (count - 1)
        whole = cpu_seconds(lambda fields=fields: ss.im.register(fields.pop())) / (count - 1)
        found = align_specimen(frames, None, 3.0)[1].placements
        error = max(found[Round(cycle)].motion.distance(motions[cycle]) for cycle in range(count))
        print(
            f"{label:<34}"
            + "".join(f"{own:>11.3f} s {baseline / own:>5.1f}x" for own in (finding, whole))
            + f"{error:>11.2f} px"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("measure", choices=["accuracy", "unrelated", "speed"])
    parser.add_argument("--cases", type=int)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--recipe", default="default")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ss.SandiWarning)
    dask.config.set(scheduler="synchronous")
    if arguments.measure == "accuracy":
        accuracy(arguments.cases or 512, arguments.seed, arguments.recipe)
    elif arguments.measure == "unrelated":
        refusals(arguments.cases or 120, arguments.seed, arguments.recipe)
    else:
        speed(arguments.seed)
