"""Where a run's results go, and the CSV files among them."""

from dataclasses import dataclass
from pathlib import Path

from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._elements.notes import KEY, get_notes, keys_with_role
from sandi_sc.im._register import shifts_frame
from sandi_sc.io._csv import write_frame

_SHEETS = ("cells", "shifts", "thresholds", "cluster_profiles", "cluster_phenotypes")


@dataclass(frozen=True)
class Outputs:
    """The store, and the CSV files by name."""

    store: Path
    sheets: dict[str, Path]

    @classmethod
    def at(cls, out: Path) -> "Outputs":
        """Put everything in the folder `out`; if that ends in `.zarr`, it is the store, with the rest beside it."""
        out = out.expanduser().resolve()
        if out.suffix == ".zarr":
            return cls(out, {name: out.with_name(f"{out.stem}_{name}.csv") for name in _SHEETS})
        return cls(out / "data.zarr", {name: out / f"{name}.csv" for name in _SHEETS})

    @property
    def report(self) -> Path:
        """The HTML report, beside the CSV files."""
        return self.beside("report.html")

    @property
    def exports(self) -> Path:
        """The folder of the files for other programs."""
        return self.beside("exports")

    def beside(self, name: str) -> Path:
        """Give the place of another file beside the CSV files, with their prefix."""
        cells = self.sheets["cells"]
        return cells.with_name(cells.name.removesuffix("cells.csv") + name)

    def remove_sheets(self) -> None:
        """Remove the CSV files and the report, which no longer agree with the store."""
        for path in (*self.sheets.values(), self.report):
            path.unlink(missing_ok=True)

    def write_sheets(self, sdata: SpatialData) -> None:
        """Write each CSV file for which there is a result."""
        obs = sdata.tables[KEY].obs if KEY in sdata.tables else ()
        if KEY in sdata.tables:
            ss.io.write_csv(sdata, self.sheets["cells"])
        if rows := [row for key in keys_with_role(sdata, "image") for row in get_notes(sdata, key).get("shifts", [])]:
            write_frame(shifts_frame(rows).sort_values(["specimen", "fov", "cycle"]), self.sheets["shifts"])
        frames = {}
        if "gate" in obs:
            frames["thresholds"] = ss.tl.gate_thresholds(sdata)
        if "cluster" in obs:
            frames["cluster_profiles"] = ss.tl.cluster_profiles(sdata)
        if "cluster" in obs and {"gate", "phenotype"} & set(obs):
            frames["cluster_phenotypes"] = ss.tl.cluster_phenotypes(sdata)
        for name, frame in frames.items():
            write_frame(frame.reset_index(allow_duplicates=True), self.sheets[name])
