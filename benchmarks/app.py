"""From key press to next cell, and the time of a refit, in Chromium with 100,000 cells in a zarr store.

Usage: python benchmarks/app.py [STORE]. A store that does not exist yet is made there, and kept.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
from spatialdata import SpatialData
from spatialdata.models import Image2DModel, Labels2DModel

import sandi_sc as ss
from sandi_sc._app.labelling import Labelling

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browsing import add_type, chromium, new_page, press, running_app, shown_cell

CELLS, LABELS = 100_000, 64

# In the page: from the key's own time stamp until the frame with the next cell has been painted.
STOPWATCH = """() => {
  window.times = [];
  const screen = document.querySelector(".labelling");
  let pressed = null;
  screen.addEventListener("keydown", (event) => (pressed = event.timeStamp), true);
  new MutationObserver(() => {
    if (!screen.dataset.cell || pressed === null) return;
    const start = pressed;
    pressed = null;
    requestAnimationFrame(() => setTimeout(() => times.push(performance.now() - start)));
  }).observe(screen, { attributeFilter: ["data-cell"] });
  performance.setResourceTimingBufferSize(1e5);
  performance.clearResourceTimings();
}"""
CALLS = (
    "name => performance.getEntriesByType('resource').filter(own => own.name.endsWith(name)).map(own => own.duration)"
)


def make_store(path):
    """Tile one simulated field, with fresh noise, into a single slide of 12 markers."""
    field = ss.datasets.tissue(1, size=1024)
    ss.im.quantify(field)
    ss.tl.embed(field, epochs=4)
    pixels, labels = np.asarray(field["slide1"]), np.asarray(field["slide1_cells"])
    side = int(np.ceil(np.sqrt(CELLS / field["sandi"].n_obs)))
    offsets = np.arange(side**2, dtype=np.uint32).reshape(side, side) * labels.max()
    cells = da.block([[da.from_array(np.where(labels, labels + own, 0)) for own in row] for row in offsets])
    image = da.tile(da.from_array(pixels, (1, 1024, 1024)), (1, side, side))
    image += da.random.default_rng(0).integers(0, 8, image.shape, np.uint16, chunks=image.chunks)
    sdata = SpatialData(
        images={"slide": Image2DModel.parse(image, dims=("c", "y", "x"), c_coords=list(field["sandi"].var_names))},
        labels={"cells": Labels2DModel.parse(cells, dims=("y", "x"))},
    )
    ss.io.set_pixel_size(sdata, 0.5)
    ss.io.write(sdata, path)
    ss.im.quantify(sdata)
    ss.tl.set_references(field, field["sandi"].obs["true_type"].astype(str))
    ss.tl.classify(field)
    ss.tl.embed(sdata, encoder=ss.Phenotyper.from_sdata(field))
    types = field["sandi"].obs.set_index("instance_id")["true_type"]
    ids = (sdata["sandi"].obs["instance_id"].to_numpy() - 1) % labels.max() + 1
    sdata["sandi"].obs["true_type"] = types.reindex(ids).array
    ss.io.write(sdata, path)


def measure(browser, store, truth, pause):
    """Label suggested cells with their true types, looking at each for `pause` seconds."""
    Path(f"{store}.labels.jsonl").unlink(missing_ok=True)
    types = list(truth.cat.categories)
    with running_app(store) as (_, address):
        page = new_page(browser)
        page.goto(address)
        shown_cell(page)
        for name in types:
            add_type(page, name)
        page.evaluate(STOPWATCH)
        for _ in range(LABELS):
            time.sleep(pause)
            press(page, str(types.index(truth[shown_cell(page)]) + 1))
        page.wait_for_function(f"() => times.length === {LABELS}")
        times = {"key to next cell": page.evaluate("times")}
        times |= {name: page.evaluate(CALLS, name) for name in ("refit", "accuracy", "picture")}
        page.close()
    for name, values in times.items():
        figures = " | ".join(f"{own / 1000:.3f}" for own in np.percentile(values, [50, 95, 100]))
        print(f"| {pause} s | {name} | {len(values)} | {figures} | {os.getloadavg()[0]:.1f} |", flush=True)


def cpu_seconds(store, truth):
    """Time the calls alone, in CPU time, which other work on the machine hardly changes."""
    sitting, spent = Labelling(ss.io.read(store)), {}
    for cell in sitting.refit()["suggested"][:5]:
        calls = {"picture": [cell], "label": [cell, truth[cell]], "refit": [], "accuracy": []}
        for name, arguments in calls.items():
            start = time.process_time()
            getattr(sitting, name)(*arguments)
            spent.setdefault(name, []).append(time.process_time() - start)
    return {name: round(float(np.median(own)), 3) for name, own in spent.items()}


def main(store):
    if not store.exists():
        make_store(store)
    truth = ss.io.read(store)["sandi"].obs["true_type"]
    print(f"{len(truth):,} cells, {os.cpu_count()} cores\n")
    print("| Pause | What | n | Median, s | 95%, s | Longest, s | Load |", "|---" * 7 + "|", sep="\n")
    with chromium() as browser:
        for pause in (1.0, 0.3):
            measure(browser, store, truth, pause)
    print("\nCPU seconds in Python, median of 5:", cpu_seconds(store, truth))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]) if sys.argv[1:] else Path(scratch) / "slide.zarr")
