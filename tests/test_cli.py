import itertools
import queue
import socket
import subprocess
import sys
from functools import partial

import dask
import numpy as np
import pandas as pd
import pytest
import tifffile
from distributed import LocalCluster, get_worker
from typer.testing import CliRunner

from sandi_sc._cli import app
from sandi_sc._messages import progress
from sandi_sc._pipeline.cluster import on_cluster


def invoke(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def test_help_imports_nothing_heavy():
    code = "import sys, sandi_sc._cli; sys.exit(any(name in sys.modules for name in ('numpy', 'pandas', 'torch')))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
    assert (result := invoke("run", "--help")).exit_code == 0 and "<bool>" not in result.output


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


def test_warnings_reach_the_report_and_a_reused_run_for_as_long_as_they_hold(tmp_path):
    for folder, array in (("in", np.ones((2, 20, 20), "u2")), ("in/masks", np.pad(np.ones((6, 6), "u2"), 7))):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(tmp_path / folder / "a.tif", array, metadata={"axes": "CYX"[-array.ndim :]})
    (tmp_path / "in/channels.csv").write_text("name\nA\nB\n")
    command = ("run", tmp_path / "in", "-o", tmp_path / "out")
    assert "masks is not used. To take the cells from it, give it as --masks." in invoke(*command).output

    def told(x):
        (tmp_path / "dots.csv").write_text(f"x,y,class\n{x},10,T\n")
        more = ("--masks", tmp_path / "in/masks", "--references", tmp_path / "dots.csv", "--export", "phenotyper")
        return invoke(*command, *more).output, (tmp_path / "out/report.html").read_text(encoding="utf-8")

    (first, _), (again, report) = told(1), told(1)
    for text in (first, again, report):
        assert text.count("channels.csv is not used") == text.count("1 of 1 references lie on no cell") == 1
    assert "quantify   reused" in again and "no cell is a reference; give --rules or --references" in again
    assert "phenotyper skipped: there are no phenotypes" in again and "1 cell, in" in again
    assert not any("on no cell" in text for text in told(10))


def test_a_run_says_that_it_waits_for_workers(monkeypatch):
    monkeypatch.setattr("sandi_sc._pipeline.cluster._POLL_SECONDS", 0.02)
    monkeypatch.setattr("sandi_sc._pipeline.cluster.warn", (said := queue.Queue()).put)
    local = LocalCluster(n_workers=1, processes=False, protocol="tcp", host="127.0.0.1", dashboard_address=None)
    with local as cluster, on_cluster(cluster.scheduler_address):
        cluster.scale(0)
        assert "no workers left" in said.get(timeout=60)


def test_a_log_gets_no_flood_of_progress_bars(monkeypatch, capsys):
    monkeypatch.delenv("SANDI_SC_QUIET")
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    monkeypatch.setattr("tqdm.std.time", partial(next, itertools.count(0, 0.2)))
    list(progress(range(1000), "Training"))
    assert 1 <= capsys.readouterr().err.count("Training") <= 6
