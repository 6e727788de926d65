"""`sandi-sc run` on each kind of input."""

import numpy as np
import pytest
import shapely
import tifffile
import zarr
from formats import feature, write_features, write_imc_text, write_mcd

from sandi_sc._elements.images import get_images
from sandi_sc._pipeline.fingerprints import fingerprint
from sandi_sc._pipeline.options import Options
from sandi_sc._pipeline.steps import read, resolved

MARKERS = ["CD3", "DNA1"]


def write_markers(folder, pixels):
    (folder / "a").mkdir(exist_ok=True)
    for marker, plane in zip(MARKERS, pixels, strict=True):
        tifffile.imwrite(folder / "a" / f"{marker}.tif", plane)
    return folder


def write_zarr(folder, pixels):
    described = {
        "multiscales": [{"axes": list("cyx"), "datasets": [{"path": "0"}]}],
        "omero": {"channels": [{"label": marker} for marker in MARKERS]},
    }
    group = zarr.open_group(folder / "a.zarr", mode="a", attributes={"ome": described})
    group.require_array("0", shape=pixels.shape, dtype=pixels.dtype)[:] = pixels
    return folder / "a.zarr"


def write_text(folder, pixels):
    write_imc_text(folder / "a.txt", pixels, MARKERS)
    return folder


def write_acquisition(folder, pixels):
    write_mcd(folder / "a.mcd", [pixels], MARKERS)
    return folder / "a.mcd"


@pytest.mark.parametrize("write", [write_markers, write_zarr, write_text, write_acquisition])
def test_a_run_reads_the_input_and_notices_a_change(tmp_path, write):
    options = resolved(Options(write(tmp_path, np.ones((2, 20, 30), np.uint8))))
    assert [image.channels for image in get_images(read(options))] == [MARKERS]
    before = fingerprint(options, ["source"])
    (tmp_path / "cells.csv").write_text("A result among the images")
    assert fingerprint(options, ["source"]) == before
    write(tmp_path, np.full((2, 20, 30), 70, np.uint8))
    assert fingerprint(options, ["source"]) != before


@pytest.mark.parametrize("by_marker, count", [(None, 1), (False, 2)])
def test_a_run_can_be_told_what_a_folder_holds(tmp_path, by_marker, count):
    folder = write_markers(tmp_path, np.ones((2, 20, 30), np.uint8))
    assert len(read(resolved(Options(folder, by_marker=by_marker))).images) == count


@pytest.mark.parametrize("option", ["masks", "points", "references"])
def test_a_run_notices_new_outlines(tmp_path, option):
    options, prints = Options(tmp_path, **{option: tmp_path}), set()
    for side in (4, 40):
        write_features(tmp_path / "a.geojson", [feature(shapely.box(0, 0, side, side), "cell")])
        prints.add(fingerprint(options, [option]))
    assert len(prints) == 2
