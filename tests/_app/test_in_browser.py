import json
import os
import signal
import socket
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import tifffile
from browsing import add_type, press, running_app, shown_cell, type_names
from playwright.sync_api import expect

import sandi_sc as ss
from sandi_sc.io._store import read_as_saved

MARKUP = "<img src=x onerror=alert(1)> & NK/T"
PICTURE = "document.querySelector('.frame canvas').toDataURL()"


def go(page, screen):
    page.locator("nav").get_by_role("button", name=screen).click()


def own_labels(sdata):
    obs = sdata["sandi"].obs
    return obs["reference_label"][obs["reference_source"] == "user"].astype(str).to_dict()


def test_from_raw_cycles_to_saved_phenotypes(page, tmp_path):
    ss.datasets.cycles(tmp_path / "raw", n_fields=1, size=192)
    with running_app(cwd=tmp_path) as (_, address):
        page.goto(address)
        page.get_by_role("button", name="raw").click()
        expect(page.get_by_label("Path")).to_have_value(str(tmp_path / "raw"))
        page.get_by_role("button", name="Choose").click()
        expect(page.get_by_role("heading", name="1 specimen, 1 field, 4 cycles")).to_be_visible()

        page.get_by_label("Pixel size in µm").fill("half")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("pixel size must be a number above 0, not 'half'")
        page.get_by_label("Pixel size in µm").fill("0.4")
        page.keyboard.press("Enter")
        expect(page.get_by_role("cell", name="0.4 µm")).to_be_visible()
        page.locator("input[data-sent=CD45]").fill(MARKUP)
        page.get_by_role("button", name="Continue").click()

        page.get_by_role("group", name="Membrane channels").get_by_role("button", name=MARKUP).click()
        expect(page.locator("pre")).to_contain_text(f"membrane=[{MARKUP!r}]")
        page.get_by_label("Reference cycle").select_option("Cycle 2")
        page.get_by_label("Start from the types").uncheck()
        page.get_by_label("Run: Learn what cells look like").click()
        expect(page.get_by_role("status")).to_contain_text("Finished")

        go(page, "Inspect")
        expect(page.get_by_alt_text("The alignment of Bx001_fov1")).to_be_visible()
        page.get_by_role("tab", name="Outlines").click()
        expect(page.get_by_alt_text("The outlines of Bx001_fov1")).to_be_visible()

        go(page, "Label")
        shown_cell(page)
        add_type(page, "Tumour")
        add_type(page, MARKUP)
        given = {press(page, key): {"1": "Tumour", "2": MARKUP, "b": "background"}[key] for key in "1212121b"}
        expect(page.locator(".type").first).to_contain_text("cell")
        assert page.locator(".labelling img").count() == 0

        go(page, "Save")
        page.get_by_role("button", name="Save everything").click()
        expect(page.get_by_role("status")).to_contain_text("Saved")

    out = tmp_path / "raw_results"
    saved = read_as_saved(out / "data.zarr")
    assert own_labels(saved) == given
    assert MARKUP in saved["sandi"].var_names
    assert set(pd.read_csv(out / "cells.csv")["phenotype"]) == {"Tumour", MARKUP, "background"}
    assert set(pd.read_csv(out / "shifts.csv")["reference"]) == {2}
    assert ss.io.read_images(out / "aligned")["Bx001_fov1"].shape == saved["Bx001_fov1"].shape
    assert "Tumour" in (out / "report.html").read_text()
    assert "Tumour" in (out / "geojson" / "Bx001_fov1.geojson").read_text()
    assert set(ss.Phenotyper.load(out / "panel.sandi").classes) == {"Tumour", MARKUP, "background"}


def test_a_killed_app_loses_no_label(page, store):
    with running_app(store) as (process, address):
        page.goto(address)
        shown_cell(page)
        for name in ("Tumour", "Stroma", "Immune"):
            add_type(page, name)
        given = {press(page, key): type_names(page)[int(key) - 1] for key in "12312312"}
        expect(page.locator(".type").first).to_contain_text("cell")
        expect(page.locator(".accuracy")).to_have_text("–")
        press(page, "s")
        mistake = press(page, "3")
        press(page, "u")
        assert shown_cell(page) == mistake

        page.get_by_role("tab", name="Gallery").click()
        expect(page.locator(".gallery [data-type=Tumour] [data-cell]").first).to_be_visible()
        page.get_by_label("Cells in the gallery").select_option("Your labels")
        page.locator(f".gallery [data-type=Tumour] [data-cell={next(iter(given))}]").click()
        expect(page.get_by_text("Correct this cell")).to_be_visible()
        given[press(page, "2")] = "Stroma"
        assert shown_cell(page) == mistake

        page.get_by_role("tab", name="Channels").click()
        page.get_by_role("checkbox", name="PanCK").check()
        expect(page.locator(".legend")).to_have_text("DAPIPanCK")
        shown_cell(page)
        before = page.evaluate(PICTURE)
        page.get_by_label("Brightness of DAPI").press("End")
        assert page.evaluate(PICTURE) != before

        page.get_by_role("tab", name="Map").click()
        page.locator(".map canvas[data-cells]").click()
        expect(page.get_by_text("Correct this cell")).to_be_visible()
        shown_cell(page)
        guess = page.locator(".type [aria-selected=true]").get_attribute("data-type")
        given[press(page, "Enter")] = guess

        page.get_by_label("Rename Immune").click()
        page.keyboard.type("T cell")
        page.keyboard.press("Enter")
        expect(page.locator("[data-type='T cell']")).to_be_visible()
        given = {cell: label.replace("Immune", "T cell") for cell, label in given.items()}
        given[press(page, "b")] = "background"
        process.kill()
        process.wait()
        page.keyboard.press("1")
        expect(page.get_by_role("alert").first).to_contain_text("The app has stopped")
        expect(page.locator(".total")).to_have_text(str(len(given)))
    assert "reference_label" not in read_as_saved(store)["sandi"].obs

    with running_app(store) as (process, address):
        page.goto(address)
        assert shown_cell(page) not in given
        assert type_names(page) == ["Tumour", "Stroma", "T cell", "background"]
        expect(page.locator(".total")).to_have_text(str(len(given)))
        process.send_signal(signal.SIGINT)
        assert process.wait() == 0
    saved = read_as_saved(store)
    assert own_labels(saved) == given
    assert set(saved["sandi"].obs["phenotype"]) == set(given.values())


def wait_for_port(port):
    """Jupyter prints its address before it listens there."""
    for _ in range(600):
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return
        time.sleep(0.1)


def test_labelling_in_jupyter(page, store, tmp_path):
    sources = [
        "import sandi_sc as ss\nsdata = ss.io.read('cells.zarr')\nss.annotate(sdata)",
        "obs = sdata['sandi'].obs\nprint(sorted(obs['reference_label'].dropna().items()), obs['phenotype'].nunique())",
    ]
    cells = [
        {"cell_type": "code", "metadata": {}, "outputs": [], "execution_count": None, "source": own} for own in sources
    ]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    (tmp_path / "label.ipynb").write_text(
        json.dumps({"cells": cells, "metadata": kernel, "nbformat": 4, "nbformat_minor": 4})
    )
    # Jupyter takes another port if this one has gone meanwhile.
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = os.urandom(16).hex()
    command = [sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"]
    offline = [
        "--LabApp.news_url=",
        "--LabApp.extension_manager=readonly",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    folders = dict.fromkeys(("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "IPYTHONDIR"), str(tmp_path / ".jupyter"))
    environment = os.environ | folders | {"JUPYTER_TOKEN": token}
    with subprocess.Popen(
        command + offline, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            port = (
                next(line for line in server.stderr if "http://127.0.0.1:" in line).split("127.0.0.1:")[1].split("/")[0]
            )
            wait_for_port(int(port))
            page.goto(f"http://127.0.0.1:{port}/lab/tree/label.ipynb?token={token}")
            expect(page.get_by_text("| Idle")).to_be_visible()
            page.locator(".jp-Cell .cm-content").first.click()
            page.keyboard.press("Control+Enter")
            shown_cell(page)
            page.get_by_text("Which type is this?").click()
            add_type(page, "Tumour")
            add_type(page, "Stroma")
            given = {press(page, "1"): "Tumour", press(page, "2"): "Stroma"}
            page.locator(".jp-Cell .cm-content").last.click()
            page.keyboard.press("Control+Enter")
            expect(page.locator(".jp-Cell").last.locator(".jp-OutputArea-output")).to_have_text(
                f"{sorted(given.items())} 2"
            )
            page.goto("about:blank")
        finally:
            server.kill()
    assert len((tmp_path / "cells.zarr.labels.jsonl").read_text().strip().splitlines()) == 4


def test_a_cell_that_cannot_be_shown_is_not_labelled(page, store):
    with running_app(store) as (_, address):
        page.route("**/picture", lambda route: route.fulfill(json={"error": "The disk has gone."}))
        page.goto(address)
        expect(page.get_by_text("This cell cannot be shown")).to_be_visible()
        first = shown_cell(page)
        page.keyboard.press("b")
        assert press(page, "s") == first
        expect(page.locator(".total")).to_have_text("0")


def test_inspecting_an_image_that_lacks_the_chosen_channel(page, tmp_path):
    sdata = ss.datasets.tissue(2, size=64)
    sdata.set_channel_names("slide2", [name.replace("PanCK", "CK7") for name in sdata["slide2"].c.values])
    ss.io.write(sdata, tmp_path / "a.zarr")
    with running_app(tmp_path / "a.zarr") as (_, address):
        page.goto(address)
        go(page, "Inspect")
        page.get_by_role("button", name="PanCK").click()
        page.get_by_label("Image", exact=True).select_option("slide2")
        expect(page.get_by_alt_text("The outlines of slide2").or_(page.get_by_role("alert"))).to_be_visible()
        assert not page.get_by_role("alert").count()


def test_a_stacks_plane_is_chosen_on_the_page(page, tmp_path):
    stack = np.arange(6, dtype=np.uint8).reshape(2, 3, 1, 1, 1) * np.ones((2, 32, 32), np.uint8)
    tifffile.imwrite(tmp_path / "stack.tif", stack, imagej=True, metadata={"axes": "TZCYX"})
    with running_app(tmp_path / "stack.tif") as (_, address):
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text("2 time points; choose one with “Time point”")
        page.get_by_label("Focal plane").fill("-1")
        page.keyboard.press("Enter")
        expect(page.get_by_text("The focal plane must be 'max' or a whole number from 0, not '-1'")).to_be_visible()
        page.get_by_label("Focal plane").fill("0")
        page.get_by_label("Time point").fill("1")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Continue").click()
        names = {}
        exec(page.locator("pre").inner_text().partition("ss.im.segment")[0], names)
    np.testing.assert_array_equal(names["sdata"]["stack"], stack[1, 0])
