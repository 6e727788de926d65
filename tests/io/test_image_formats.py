"""Pyramids, stacks, OME-Zarr, IMC, NDPI and folders of markers."""

import logging

import numpy as np
import PIL.Image
import pytest
import tifffile
import zarr
from formats import write_imc_text, write_mcd, write_ndpi
from ome_zarr.writer import write_multiscale
from spatialdata import get_extent, get_pyramid_levels

import sandi_sc as ss
from sandi_sc._elements.images import get_image, get_images
from sandi_sc.io import _pictures

PIXELS = np.random.default_rng(0).integers(0, 60000, (3, 70, 90)).astype(np.uint16)
STACK = np.random.default_rng(1).integers(0, 255, (2, 3, 4, 20, 30)).astype(np.uint8)


def only(source, **options):
    (image,) = get_images(ss.io.read_images(source, **options))
    return image


@pytest.mark.parametrize("options", [{}, {"tile": (32, 32), "compression": "zlib"}])
def test_a_pyramid_keeps_its_own_levels_through_a_store(tmp_path, options):
    levels = [PIXELS, PIXELS[:, ::4, ::4] // 2]
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as writer:
        metadata = {"axes": "CYX", "Channel": {"Name": ["DAPI", "CD3", "CD8"]}, "PhysicalSizeX": 0.5}
        writer.write(levels[0], subifds=1, metadata=metadata, photometric="minisblack", **options)
        writer.write(levels[1], subfiletype=1, photometric="minisblack", **options)
    sdata = ss.io.read_images(tmp_path)
    ss.io.set_pixel_size(sdata, 2)
    ss.io.write(sdata, tmp_path / "a.zarr")
    for own in (ss.io.read_images(tmp_path, 2), ss.io.read(tmp_path / "a.zarr")):
        for index, level in enumerate(levels):
            np.testing.assert_array_equal(get_pyramid_levels(own["a"], n=index), level)
        assert get_image(own, "a").channels == ["DAPI", "CD3", "CD8"]
        np.testing.assert_allclose(get_extent(own["a"], "a")["x"], (0, 180))


def test_a_description_of_another_image_is_told_once(tmp_path, caplog):
    names = {"Name": ["DAPI", "CD3", "CD8"]}
    tifffile.imwrite(tmp_path / "a.ome.tif", PIXELS, metadata={"axes": "CYX", "Channel": names, "PhysicalSizeX": 0.5})
    description = tifffile.tiffcomment(tmp_path / "a.ome.tif").encode()
    tifffile.imwrite(tmp_path / "b.tif", PIXELS[:2, :40], description=description, metadata=None)
    with caplog.at_level(logging.WARNING), pytest.warns(ss.SandiWarning, match="first 2 of its channel names") as told:
        image = only(tmp_path / "b.tif")
    assert (image.channels, image.pixel_size, len(told), caplog.records) == (["DAPI", "CD3"], None, 1, [])


def write_zarr(path, levels, axes, unit="micrometer", **attributes):
    kinds = {"t": "time", "c": "channel"}
    described = [{"name": axis, "type": kinds.get(axis, "space")} for axis in axes]
    described[-2:] = [{**axis, "unit": unit} if unit else axis for axis in described[-2:]]
    scales = [[{"type": "scale", "scale": [1] * (len(axes) - 2) + [0.25 * 2**i] * 2}] for i in range(len(levels))]
    group = zarr.open_group(path, mode="w")
    write_multiscale(levels, group, axes=described, coordinate_transformations=scales)
    # Newer releases of the writer drop the axes' units.
    pyramid = {**group.attrs["ome"]["multiscales"][0], "axes": described}
    group.attrs["ome"] = {**group.attrs["ome"], "multiscales": [pyramid], **attributes}


@pytest.mark.parametrize("kind", ["imagej", "ome", "zarr"])
def test_depth_and_time_are_chosen_and_never_channels(tmp_path, kind):
    if kind == "zarr":
        write_zarr(tmp_path / "a.ome.zarr", [STACK.swapaxes(1, 2)], "tczyx")
    else:
        tifffile.imwrite(
            tmp_path / "a.tif", STACK, photometric="minisblack", metadata={"axes": "TZCYX"}, **{kind: True}
        )
    np.testing.assert_array_equal(only(tmp_path, z=2, time=1).pixels, STACK[1, 2])
    np.testing.assert_array_equal(only(tmp_path, z="max", time=0).pixels, STACK[0].max(axis=0))
    with pytest.raises(ValueError, match="2 time points; choose one with `time`"):
        only(tmp_path)
    with pytest.raises(ValueError, match="no focal plane 3, only 0 to 2"):
        only(tmp_path, z=3, time=0)


def test_unnamed_axes_are_not_guessed(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0], photometric="minisblack")
    with pytest.raises(ValueError, match="which axis holds the channels"):
        only(tmp_path)


def test_ome_zarr_beside_a_store_of_results(tmp_path):
    omero = {"channels": [{"label": name} for name in ("DAPI", "NA", "CD3")]}
    write_zarr(tmp_path / "a.ome.zarr", [PIXELS, PIXELS[:, ::2, ::2]], "cyx", omero=omero)
    ss.io.write(sdata := ss.io.read_images(tmp_path), tmp_path / "results.zarr")
    image = only(tmp_path)
    assert (image.key, image.channels, image.pixel_size) == ("a", ["DAPI", "NA", "CD3"], 0.25)
    np.testing.assert_array_equal(image.pixels, PIXELS)
    np.testing.assert_array_equal(get_pyramid_levels(sdata["a"], n=1), PIXELS[:, ::2, ::2])
    write_zarr(tmp_path / "unitless.zarr", [PIXELS], "cyx", unit=None)
    assert only(tmp_path / "unitless.zarr").pixel_size is None
    with pytest.raises(ValueError, match="open it with `ss.io.read`"):
        only(tmp_path / "results.zarr")


def test_the_series_of_bioformats2raw(tmp_path):
    root = zarr.open_group(tmp_path / "a.zarr", mode="w", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for series in "01":
        group = root.create_group(series, attributes={"multiscales": [{"version": "0.2", "datasets": [{"path": "0"}]}]})
        group.create_array("0", data=(PIXELS[None, :, None] + int(series)).astype(">u2"))
    sdata = ss.io.read_images(tmp_path)
    np.testing.assert_array_equal(sdata["a_1"].data.compute(), PIXELS + 1, strict=True)


def test_imc_acquisitions_are_named_like_their_text_exports(tmp_path):
    write_mcd(tmp_path / "run.mcd", [PIXELS, PIXELS[:, :0], PIXELS[:, :9]], ["DNA1", "", "CD3"])
    write_imc_text(tmp_path / "run_ROI_001_1.txt", PIXELS, ["DNA1", "", "CD3"])
    (tmp_path / "notes.txt").write_text("Stained on Monday")
    with pytest.warns(ss.SandiWarning, match="'ROI_002_2' of run.mcd have no pixels"):
        first, last = get_images(ss.io.read_images(tmp_path))
    export = only(tmp_path / "run_ROI_001_1.txt")
    assert (first.key, last.key, first.pixel_size, export.pixel_size) == (export.key, "run_ROI_003_3", 1, None)
    assert first.channels == export.channels == ["DNA1", "Nd143", "CD3"]
    for image, pixels in ((first, PIXELS), (export, PIXELS), (last, PIXELS[:, :9])):
        np.testing.assert_array_equal(image.pixels, pixels)


def test_an_acquisition_that_was_stopped(tmp_path):
    write_mcd(tmp_path / "run.mcd", [PIXELS], ["DNA1", "CD8", "CD3"], MaxY=80)
    with pytest.warns(ss.SandiWarning, match="stopped early"):
        np.testing.assert_array_equal(only(tmp_path).pixels, np.pad(PIXELS, [(0, 0), (0, 10), (0, 0)]))


def test_ndpi_is_decoded_between_its_restart_markers(tmp_path):
    rgb = np.random.default_rng(0).integers(0, 255, (1040, 64, 3)).astype(np.uint8)
    expected = write_ndpi(tmp_path / "a.ndpi", rgb, 40_000)
    image = only(tmp_path)
    assert (image.channels, image.pixel_size, image.pixels.numblocks[1]) == (["r", "g", "b"], 0.25, 2)
    np.testing.assert_allclose(image.pixels.astype(int), np.moveaxis(expected, -1, 0), atol=2)


def write_planes(folder, names):
    folder.mkdir(exist_ok=True)
    for index, name in enumerate(names):
        tifffile.imwrite(folder / f"{name}.tif", PIXELS[0] + index)


def test_folders_with_one_file_a_marker(tmp_path):
    write_planes(tmp_path / "fov.1", ["s_1_CD3_raw", "s_1_dsDNA_raw", "s_1_NA_raw"])
    write_planes(tmp_path / "fov.2", ["CD3", "dsDNA", "NA"])
    images = get_images(ss.io.read_images(tmp_path))
    assert [(own.key, own.channels) for own in images] == [(f"fov.{n}", ["CD3", "dsDNA", "NA"]) for n in (1, 2)]
    np.testing.assert_array_equal(images[0].pixels, [PIXELS[0] + index for index in range(3)])
    assert len(ss.io.read_images(tmp_path, by_marker=False).images) == 6
    tifffile.imwrite(tmp_path / "fov.2" / "CD8.tif", PIXELS[0, :9])
    with pytest.raises(ValueError, match=r"CD8.tif has the shape \(1, 9, 90\)"):
        ss.io.read_images(tmp_path, by_marker=True)


@pytest.mark.parametrize(
    "names", [["a_DAPI", "b_DAPI"], ["a_DAPI", "a_CD3", "b_DAPI", "b_CD3"], ["H2", "H3", "H4"], ["CD3", "CD8"]]
)
def test_other_planes_are_stacked_only_when_asked(tmp_path, names):
    write_planes(tmp_path, names)
    assert len(ss.io.read_images(tmp_path).images) == len(only(tmp_path, by_marker=True).channels) == len(names)


def test_a_picture_is_decoded_once_until_it_changes(tmp_path, monkeypatch):
    calls, decode = [], _pictures._decode
    monkeypatch.setattr(_pictures, "_decode", lambda *arguments: calls.append(1) or decode(*arguments))
    PIL.Image.fromarray(STACK[0, 0, 0]).save(tmp_path / "a.png")
    pixels = only(tmp_path).pixels
    pixels.compute()[:] = 0
    np.testing.assert_array_equal(pixels[0], STACK[0, 0, 0])
    assert len(calls) == 1
    PIL.Image.fromarray(0 * STACK[0, 0, 0]).save(tmp_path / "a.png")
    assert not pixels.any()
