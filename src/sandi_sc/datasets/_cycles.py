"""A simulated cyclic imaging run, as the files that a microscope would leave."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import tifffile

from sandi_sc._files import PathLike
from sandi_sc._messages import progress
from sandi_sc._simulation.cycles import FILTERS, PANEL, image_cycles
from sandi_sc._simulation.tissue import simulate_tissue
from sandi_sc._swap import replacing_folder

_SPECIMEN = "Bx001"
_PIXEL_SIZE = 0.5
_SIZES = range(96, 4097)


@dataclass(frozen=True, eq=False)
class SimulatedCycles:
    """The files of a simulated run, and the truth about them.

    Attributes
    ----------
    folder, panel
        The arguments for `ss.io.read_cycles`.
    shifts
        `specimen`, `fov`, `cycle`, `dy`, `dx` and `angle`, as `ss.im.register` should find them.
    cells
        `image`, `cell_id`, `x`, `y` and `true_type` of each cell on the first cycle's grid, for `ss.io.add_points`.
    labels
        The true outlines by image, with those ids.
    """

    folder: Path
    panel: Path
    shifts: pd.DataFrame
    cells: pd.DataFrame
    labels: dict[str, np.ndarray]


def cycles(
    folder: PathLike, n_fields: int = 2, *, size: int = 512, rng: int | np.random.Generator | None = 0
) -> SimulatedCycles:
    """Write four simulated cycles of 12 markers as TIFF files, with quench images and a panel sheet.

    Between rounds the slide is shifted by up to 5% of the field and turned by up to half a degree. Every image has
    bright debris, some of which stays with the camera, and 12% of each stain survives quenching.

    Parameters
    ----------
    folder
        A new or empty folder.
    n_fields
        The number of fields of the one specimen.
    size
        The side of each field in pixels of 0.5 µm, 96 to 4,096.
    rng
        The seed; the same one gives the same files.
    """
    target = Path(folder).expanduser().resolve()
    if n_fields < 1 or size not in _SIZES:
        raise ValueError(f"Simulate at least one field, {_SIZES[0]} to {_SIZES[-1]:,} pixels a side.")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise FileExistsError(f"{target} is not an empty folder. Choose a new one for the simulated files.")
    generator = np.random.default_rng(rng)
    remounts = generator.uniform(-1, 1, (2 * len(PANEL) - 2, 3)) * (0.05 * size, 0.05 * size, 0.5)
    margin = round(0.06 * size) + 4
    shifts, cells, labels = [], [], {}
    with replacing_folder(target) as scratch:
        scratch.mkdir(parents=True, exist_ok=True)
        for fov, own in enumerate(progress(generator.spawn(n_fields), "Simulating"), 1):
            tissue = simulate_tissue((size + 2 * margin,) * 2, own, pixel_size=_PIXEL_SIZE)
            # The stage does not return exactly to each field.
            motions = remounts + own.normal(0, (0.5, 0.5, 0), remounts.shape)
            for cycle, is_quench, pixels, *motion in image_cycles(tissue, margin, motions, own):
                for name, plane in zip(FILTERS, pixels, strict=False):
                    _write(scratch / f"{_SPECIMEN}_cycle{cycle}{'_quench' * is_quench}_{name}_s{fov}.tif", plane)
                if not is_quench:
                    shifts.append((_SPECIMEN, fov, cycle, *motion))
            key, (y, x) = f"{_SPECIMEN}_fov{fov}", tissue.centres.T - margin + 0.5
            labels[key] = tissue.labels[margin:-margin, margin:-margin]
            frame = pd.DataFrame(
                {"image": key, "cell_id": range(1, len(x) + 1), "x": x, "y": y, "true_type": tissue.types}
            )
            cells.append(frame[(np.minimum(x, y) >= 0) & (np.maximum(x, y) < size)])
        rows = [
            (cycle, *pair) for cycle, markers in enumerate(PANEL, 1) for pair in zip(FILTERS, markers, strict=False)
        ]
        pd.DataFrame(rows, columns=["cycle", "channel", "marker"]).to_csv(scratch / "panel.csv", index=False)
    motions = pd.DataFrame(shifts, columns=["specimen", "fov", "cycle", "dy", "dx", "angle"])
    return SimulatedCycles(target, target / "panel.csv", motions, pd.concat(cells, ignore_index=True), labels)


def _write(path: Path, plane: np.ndarray) -> None:
    tifffile.imwrite(path, plane, imagej=True, resolution=(1 / _PIXEL_SIZE,) * 2, metadata={"unit": "um"})
