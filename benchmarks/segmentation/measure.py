"""Print every segmentation figure: `python benchmarks/segmentation/measure.py [accuracy positive dots ...]`."""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from unittest import mock

import dask
import dask.array as da
import numpy as np
import pandas as pd
import tifffile
import torch
from annotated import DATA, SETS, fields, read_pixels
from scipy import ndimage
from scores import score
from skimage.color import rgb2hed
from skimage.data import immunohistochemistry
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.segmentation import watershed
from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._elements.images import add_image
from sandi_sc._segmentation.examples import median_diameter
from sandi_sc._simulation.staining import MARKERS, fluorescence
from sandi_sc._simulation.tissue import CELL_TYPES, simulate_tissue

PHENOTYPING = DATA / "phenotyping"
Rows = Iterator[tuple[str, dict[str, float]]]
# A dot counts as found if a cell covers it or comes this near, in pixels.
_DOT_REACH = 3


def as_sdata(pixels: np.ndarray, channels: list[str] | None = None) -> SpatialData:
    sdata = SpatialData()
    channels = channels or (list("rgb") if len(pixels) == 3 else ["DAPI", "membrane"][: len(pixels)])
    add_image(sdata, "image", da.from_array(pixels, chunks=(1, 1024, 1024)), channels, pixel_size=None)
    return sdata


def segment(pixels: np.ndarray, channels: list[str] | None = None, **options) -> np.ndarray:
    sdata = as_sdata(pixels, channels)
    ss.im.segment(sdata, membrane="membrane" if len(pixels) == 2 else options.pop("membrane", None), **options)
    return sdata.labels["image_cells"].to_numpy()


def otsu_and_watershed(plane: np.ndarray, diameter: float) -> np.ndarray:
    smooth = ndimage.gaussian_filter(plane.astype(np.float32), diameter / 16)
    mask = ndimage.binary_fill_holes(smooth > threshold_otsu(smooth))
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), diameter / 16)
    peaks = peak_local_max(depth, max(1, round(diameter / 3)), threshold_abs=diameter / 10, exclude_border=False)
    seeds = np.zeros(plane.shape, np.int32)
    seeds[tuple(peaks.T)] = np.arange(1, len(peaks) + 1)
    return watershed(-depth, seeds, mask=mask)


def accuracy(model: str | None, split: str) -> Rows:
    """Annotated images, with default options, beside Otsu and watershed told the true diameter."""
    for name in SETS:
        ours, control = [], []
        for _, pixels, truth in fields(name, split):
            plane = 255 - pixels.mean(0) if name.endswith("brightfield") else pixels[0]
            ours.append((truth, segment(pixels[:2] if name == "codex_expert" else pixels, model=model), plane))
            control.append((truth, otsu_and_watershed(plane, median_diameter(truth)), plane))
        yield name, score(ours) | {"control F1": score(control)["F1"]}
    first, found, plane = ours[0]
    second = next(fields("codex_expert", split, "masks_expert2")).labels
    yield "codex_expert, second expert", score([(second, found, plane)])
    yield "codex_expert, expert against expert", score([(first, second, plane)])


def positive(model: str | None, split: str) -> Rows:
    """Fields from the package's tissue simulator, which the weights were not trained on."""
    for pixel_size in (0.25, 0.5, 1.0):
        immune, whole = [], []
        for seed in range(4):
            rng = np.random.default_rng(seed + (1000 if split == "test" else 0))
            tissue = simulate_tissue((round(256 / pixel_size),) * 2, rng, pixel_size=pixel_size)
            pixels = fluorescence(tissue, rng)
            find = partial(segment, pixels, list(MARKERS), model=model)
            carries = np.array([False] + ["CD45" in CELL_TYPES[name].expression for name in tissue.types])
            immune.append(
                (tissue.labels * carries[tissue.labels], find(membrane="CD45", positive_only=True), pixels[1])
            )
            whole.append((tissue.labels, find(membrane=["CD45", "PanCK", "SMA"]), pixels[1]))
        yield f"simulated CD45+ cells, {pixel_size} µm", score(immune)
        yield f"simulated whole cells, {pixel_size} µm", score(whole)


def dots(model: str | None, split: str) -> Rows:
    """Pathologists' dots. They do not mark every cell, so there is no precision."""
    for name in ("he_brca_m2c", "ovarian_mihc"):
        cells = pd.read_csv(PHENOTYPING / name / "cells.csv")
        cells = cells[cells["split"] == ("test" if split == "test" else "train")]
        covered = recalled = found = 0
        for image, own in cells.groupby("image"):
            labels = segment(read_pixels(PHENOTYPING / name / "images" / f"{image}.png"), model=model)
            distance, nearest = ndimage.distance_transform_edt(labels == 0, return_indices=True)
            at = tuple(np.minimum(own[["y", "x"]].to_numpy(int), np.subtract(labels.shape, 1)).T)
            covered += np.count_nonzero(labels[at])
            recalled += len(np.unique(labels[tuple(nearest)][at][distance[at] <= _DOT_REACH]))
            found += labels.max()
        shares = {"recall": recalled, "inside a cell": covered, "cells a dot": found}
        yield name, {"dots": len(cells)} | {key: count / len(cells) for key, count in shares.items()}


def _tissue(name: str) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for path in sorted((PHENOTYPING / name / "images").iterdir()):
        yield read_pixels(path), tifffile.imread(PHENOTYPING / name / "masks" / f"{path.stem}.tif")


def unseen(model: str | None, split: str) -> Rows:
    """Agreement with other programs' masks, which are not truth, on tissue from microscopes outside the training."""
    for name, options in {
        "codex_lymphoma": [{}, {"membrane": "CD45"}],
        "imc_pancreas": [{"membrane": ["CD99", "CDH"]}],
        "mif_lung_phenoptr": [{}],
    }.items():
        sheet = PHENOTYPING / name / "channels.csv"
        channels = list(pd.read_csv(sheet)["name"]) if sheet.exists() else None
        for own in options:
            cases = [
                (masks, segment(pixels, channels, model=model, **own), pixels[0]) for pixels, masks in _tissue(name)
            ]
            yield f"{name}, {'whole cells' if own else 'nuclei'}", score(cases)


def dab(model: str | None, split: str) -> Rows:
    """Nuclei in scikit-image's DAB picture, which has no labels, from its colours and from its unmixed haematoxylin."""
    picture = immunohistochemistry()
    brown = ndimage.uniform_filter(picture[..., 0].astype(float) - picture[..., 2], 11) > 10
    haematoxylin = rgb2hed(picture)[None, ..., 0].astype(np.float32)
    for name, pixels in {"colours": picture.transpose(2, 0, 1), "haematoxylin": haematoxylin}.items():
        labels = segment(pixels, model=model)
        under_dab = ndimage.mean(brown, labels, np.arange(1, labels.max() + 1)) > 0.5
        yield name, {"nuclei": len(under_dab), "under DAB": under_dab.sum()}


def _cpu_seconds(call: Callable[[], object]) -> float:
    start = time.process_time()
    call()
    return time.process_time() - start


def fine_tuning(model: str | None, split: str) -> Rows:
    """Learning the second expert's way of outlining from a 400 x 400 corner of the training tile."""
    _, pixels, masks = next(fields("codex_expert", "train", "masks_expert2"))
    sdata = as_sdata(pixels[:2, :400, :400])
    ss.io.add_masks(sdata, {"image": masks[:400, :400]})
    start = time.process_time()
    tuned = ss.im.train_segmenter(sdata, membrane="membrane", model=model)
    cost = {"masks": tuned.training["cells"], "CPU seconds": time.process_time() - start}
    _, pixels, truth = next(fields("codex_expert", split, "masks_expert2"))
    before, after = (score([(truth, segment(pixels[:2], model=own), pixels[0])])["F1"] for own in (model, tuned))
    yield "codex_expert, second expert", cost | {"F1 before": before, "F1 after": after}


def _without_bfloat16(call: Callable[[], object]) -> None:
    with mock.patch("sandi_sc._segmentation.network.fastest_dtype", return_value=torch.float32):
        call()


def speed(model: str | None, split: str) -> Rows:
    """CPU seconds for a 2048 x 2048 image on one thread, labels in memory; the median of five after a first call."""
    import squidpy as sq

    lymphoma = next(_tissue("codex_lymphoma"))[0][[0, 10]]
    images = {
        "codex_lymphoma, nuclei": lymphoma[:1],
        "codex_lymphoma, whole cells": lymphoma,
        "codex_expert, whole cells": next(fields("codex_expert", split)).pixels[:2],
        "imc_pancreas, nuclei": next(_tissue("imc_pancreas"))[0][:1],
    }
    for name, pixels in images.items():
        pixels = np.pad(pixels, [(0, 0), *((0, 2048 - side) for side in pixels.shape[1:])], mode="symmetric")
        calls = [
            call := partial(segment, pixels, model=model, device="cpu"),
            partial(_without_bfloat16, call),
            lambda plane=pixels[0]: sq.im.segment(sq.im.ImageContainer(plane[..., None]), method="watershed"),
        ]
        ours, plain, theirs = np.median([list(map(_cpu_seconds, calls)) for _ in range(6)][1:], axis=0)
        yield name, {"segment": ours, "squidpy": theirs, "ratio": ours / theirs, "ratio in float32": plain / theirs}


def main() -> None:
    parts = {part.__name__: part for part in (accuracy, positive, dots, unseen, dab, fine_tuning, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help=f"any of: {', '.join(parts)}")
    parser.add_argument("--model", help="a segmenter's file, in place of the shipped weights")
    parser.add_argument("--split", choices=["validation", "test"], default="test", help="tune only on validation")
    options = parser.parse_args()
    torch.set_num_threads(1)
    dask.config.set(scheduler="synchronous")
    warnings.simplefilter("ignore")
    for name in options.parts:
        table = pd.DataFrame.from_dict(dict(parts[name](options.model, options.split)), orient="index")
        print(f"\n{parts[name].__doc__}\n{table.round(3).to_string(na_rep='')}", flush=True)


if __name__ == "__main__":
    main()
