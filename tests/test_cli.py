import subprocess
import sys

import pandas as pd
from typer.testing import CliRunner

from sandi_sc._cli import app


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_help_imports_nothing_heavy():
    code = "import sys, sandi_sc._cli; sys.exit(any(name in sys.modules for name in ('numpy', 'pandas', 'torch')))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert invoke("run", "--help").exit_code == 0


def test_bad_input_is_a_sentence(tmp_path):
    result = invoke("run", tmp_path / "absent", "-o", tmp_path / "out")
    assert result.exit_code == 1 and result.output.startswith("Error: There is no file or folder at")
    assert invoke("run", tmp_path, "-o", tmp_path / "out", "--threshold", "450").exit_code == 2


def test_the_demo_keeps_out_of_a_folder_in_use(tmp_path):
    (tmp_path / "raw").mkdir()
    assert "holds other files" in invoke("demo", "-o", tmp_path).output and (tmp_path / "raw").exists()


def test_the_demo_passes_its_checks_and_run_takes_it_up(tmp_path):
    result = invoke("demo", "-o", tmp_path, "--size", 320)
    assert result.exit_code == 0, result.output
    assert (tmp_path / "overview.png").exists() and "phenotype" in pd.read_csv(tmp_path / "cells.csv")
    report = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "simulated data" in report and "could not be made" not in report

    raw = tmp_path / "raw"
    membranes = [word for marker in ("CD45", "PanCK", "SMA") for word in ("--membrane", marker)]
    result = invoke("run", raw, "-o", tmp_path, "--panel", raw / "panel.csv", *membranes, "--no-phenotypes")
    assert "cells     reused" in result.output and "cluster   reused" in result.output
    assert "the column “gate”" in (tmp_path / "report.html").read_text(encoding="utf-8")
    cells = pd.read_csv(tmp_path / "cells.csv")
    assert "phenotype" not in cells and not cells["is_reference"].any() and "CD8 T cell" in set(cells["gate"])
