"""The annotated data sets, and their division into training, validation and test images."""

import os
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tifffile
from PIL import Image

DATA = Path(os.environ.get("SANDI_SC_DATA", Path(__file__).parents[3] / "shared" / "data"))
SETS = ("dsb2018_fluorescence", "dsb2018_brightfield", "kromp", "codex_expert")
CODEX_TRAINING_TILE, CODEX_TEST_TILE = "R001_X003_Y004", "R001_X004_Y003"
_CODEX_VALIDATION_COLUMNS = 224


class Field(NamedTuple):
    name: str
    pixels: np.ndarray  # (c, y, x)
    labels: np.ndarray


def read_pixels(path: Path) -> np.ndarray:
    if path.suffix == ".tif":
        return tifffile.imread(path)
    return np.atleast_3d(np.asarray(Image.open(path))).transpose(2, 0, 1)


def fields(name: str, split: str, masks: str = "masks") -> Iterator[Field]:
    """Read the `"train"`, `"validation"`, `"test"` or `"all but test"` images of a set."""
    folder = DATA / "segmentation" / name.removesuffix("_fluorescence").removesuffix("_brightfield")
    if not folder.is_dir():
        raise SystemExit(f"There is no folder {folder}; set SANDI_SC_DATA to the folder that holds `segmentation`.")
    for path, columns in _members(name, folder, split):
        labels = tifffile.imread(folder / masks / f"{path.stem}.tif")
        yield Field(path.stem, read_pixels(path)[..., columns], labels[:, columns])


def _members(name: str, folder: Path, split: str) -> list[tuple[Path, slice]]:
    if name == "codex_expert":
        tile, columns = {
            "train": (CODEX_TRAINING_TILE, slice(_CODEX_VALIDATION_COLUMNS, None)),
            "all but test": (CODEX_TRAINING_TILE, slice(None)),
            "validation": (CODEX_TRAINING_TILE, slice(_CODEX_VALIDATION_COLUMNS)),
            "test": (CODEX_TEST_TILE, slice(None)),
        }[split]
        return [(folder / "images" / f"{tile}.tif", columns)]
    if name == "kromp":
        paths = sorted((folder / "images").iterdir())
        sheet = pd.read_csv(folder / "image_description.csv", sep=";", index_col=0)["Train-/Testset split"]
        tested = {path for path in paths if sheet[path.stem.removesuffix("_bin2")] == "test"}
    else:
        paths = sorted((folder / "images").glob("he_*" if name.endswith("brightfield") else "fluo_*"))
        tested = {path for path in paths if path.stem.split("_")[1][0] in "012"}
    splits = {
        path: "test" if path in tested else "validation" if zlib.crc32(path.stem.encode()) % 8 == 0 else "train"
        for path in paths
    }
    wanted = ("train", "validation") if split == "all but test" else (split,)
    return [(path, slice(None)) for path in paths if splits[path] in wanted]
