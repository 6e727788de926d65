"""The pipeline on a real dask.distributed cluster of several processes."""

import os
import signal
from functools import partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import tifffile
from distributed import Client, LocalCluster, get_task_stream
from scipy import ndimage
from slides import by_hand, squares
from typer.testing import CliRunner

import sandi_sc as ss
from sandi_sc._cli import app


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as workers:
        yield workers


@pytest.fixture(scope="module")
def raw(tmp_path_factory):
    return ss.datasets.cycles(tmp_path_factory.mktemp("raw"), size=192)


def pipeline(raw, store):
    sdata = ss.io.read_cycles(raw.folder, raw.panel)
    shifts = ss.im.register(sdata)
    ss.im.segment(sdata)
    ss.im.quantify(sdata)
    ss.io.write(sdata, store)
    ss.tl.embed(sdata, epochs=1)
    return shifts, sdata


def test_workers_do_the_tile_work_and_give_the_same_results(cluster, raw, tmp_path):
    expected_shifts, expected = pipeline(raw, tmp_path / "alone.zarr")
    with Client(cluster), get_task_stream() as done:
        shifts, sdata = pipeline(raw, tmp_path / "cluster.zarr")
    assert len({task["worker"] for task in done.data if "tiles-" in str(task["key"])}) == 2
    pd.testing.assert_frame_equal(shifts, expected_shifts)
    for key in ("Bx001_fov1", "Bx001_fov2_cells", "Bx001_fov2_overlap"):
        np.testing.assert_array_equal(sdata[key], expected[key])
    np.testing.assert_array_equal(sdata["sandi"].X, expected["sandi"].X)
    np.testing.assert_allclose(sdata["sandi"].obsm["X_sandi"], expected["sandi"].obsm["X_sandi"], atol=1e-4)


def test_pixels_that_were_persisted_on_the_workers_are_measured(cluster):
    pixels, labels = np.random.default_rng(0).random((2, 40, 60), np.float32), squares()
    with Client(cluster):
        sdata = by_hand(da.from_array(pixels, (1, 20, 20)).map_blocks(np.sqrt).persist(), labels)
        ss.im.quantify(sdata)
    np.testing.assert_allclose(
        sdata["sandi"].X[:, 1], ndimage.mean(np.sqrt(pixels[1]), labels, np.unique(labels)[1:]), 1e-6
    )


def test_the_command_line_uses_the_scheduler(cluster, raw, tmp_path):
    command = ["run", str(raw.folder), "--panel", str(raw.panel), "--no-phenotypes", "-o"]
    assert CliRunner().invoke(app, [*command, str(tmp_path / "alone")]).exit_code == 0
    with Client(cluster, set_as_default=False) as client, get_task_stream(client) as done:
        result = CliRunner().invoke(
            app, [*command, str(tmp_path / "cluster"), "--scheduler", cluster.scheduler_address]
        )
    assert result.exit_code == 0, result.output
    assert any("tiles-" in str(task["key"]) for task in done.data)
    assert (tmp_path / "cluster/cells.csv").read_text() == (tmp_path / "alone/cells.csv").read_text()


def test_a_worker_killed_midway_costs_no_cell(cluster, tmp_path):
    def label_and_die_at_the_third_tile(calls, client_pid, tile):
        with calls.open("a") as file:
            file.write(f"{os.getpid()}\n")
        if os.getpid() != client_pid and len(calls.read_text().split()) >= 3 and not calls.with_name("killed").exists():
            calls.with_name("killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return ndimage.label(tile[0] > 0.5)[0]

    nuclei = np.tile(np.pad(np.full((20, 20), 200, np.uint8), (30, 0)), (42, 62))
    tifffile.imwrite(tmp_path / "slide.tif", nuclei, tile=(256, 256), compression="zlib")
    sdata = ss.io.read_images(tmp_path / "slide.tif")
    with Client(cluster):
        ss.im.segment(sdata, model=partial(label_and_die_at_the_third_tile, tmp_path / "calls", os.getpid()))
        ss.im.quantify(sdata)
    assert (tmp_path / "killed").exists()
    np.testing.assert_array_equal(sdata["slide_cells"], ndimage.label(nuclei)[0])
    assert sdata["sandi"].n_obs == 42 * 62
    assert (sdata["sandi"].X == 200).all()
