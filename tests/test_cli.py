import socket
import subprocess
import sys

import dask
import numpy as np
import pandas as pd
import pytest
import tifffile
from distributed import LocalCluster, get_worker
from typer.testing import CliRunner

from sandi_sc._cli import app
from sandi_sc._pipeline.cluster import on_cluster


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


@pytest.mark.parametrize("is_listening", [False, True])
def test_a_scheduler_that_does_not_answer_ends_the_run(tmp_path, monkeypatch, is_listening):
    monkeypatch.setattr("sandi_sc._pipeline.cluster._TIMEOUT_SECONDS", 0.3)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if is_listening:
            silent.listen()
        address = f"tcp://127.0.0.1:{silent.getsockname()[1]}"
        result = invoke("run", tmp_path, "-o", tmp_path / "out", "--scheduler", address)
    assert result.exit_code == 1 and result.output.startswith(f"Error: No dask scheduler answers at {address}.")
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("address", ["", "tcp://127.0.0.1:port", "pigeon://127.0.0.1"])
def test_a_malformed_address_is_a_sentence(tmp_path, address):
    result = invoke("run", tmp_path, "-o", tmp_path / "out", "--scheduler", address)
    assert result.exit_code == 1 and "not an address like" in result.output


def test_work_goes_to_the_scheduler_and_not_to_its_worker():
    with LocalCluster(
        n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None
    ) as cluster:
        (worker,) = cluster.workers.values()
        with on_cluster(cluster.scheduler_address):
            assert dask.delayed(lambda: get_worker().address)().compute() == worker.address
        with pytest.raises(ValueError, match="is a dask worker"), on_cluster(worker.address):
            pass


def test_a_missing_device_is_refused_before_any_work(tmp_path):
    result = invoke("run", tmp_path, "-o", tmp_path / "out", "--device", "cuda:99")
    assert result.exit_code == 1 and "this machine has only" in result.output


def test_messages_name_options_and_those_choose_the_plane(tmp_path):
    stack = np.arange(6, dtype=np.uint8).reshape(2, 3, 1, 1, 1) + np.zeros((2, 3, 2, 20, 20), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True)
    (tmp_path / "points.csv").write_text("x,y\n10,10\n")
    command = ("run", tmp_path / "a.tif", "-o", tmp_path / "out", "--points", tmp_path / "points.csv")
    assert "choose one with --time." in invoke(*command).output
    assert "--channel-names cannot be used" in invoke(*command, "--cycles", "--channel-names", tmp_path).output
    assert invoke(*command, "--z", "top").exit_code == 2
    for plane, value in (("1", 4), ("max", 5)):
        assert invoke(*command, "--time", 1, "--z", plane).exit_code == 0
        assert list(pd.read_csv(tmp_path / "out" / "cells.csv")["channel_0"]) == [value]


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
    assert "cells      reused" in result.output and "cluster    reused" in result.output
    assert "the column “gate”" in (tmp_path / "report.html").read_text(encoding="utf-8")
    cells = pd.read_csv(tmp_path / "cells.csv")
    assert "phenotype" not in cells and not cells["is_reference"].any() and "CD8 T cell" in set(cells["gate"])
