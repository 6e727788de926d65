import pickle

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from spatialdata.transformations import get_transformation

import sandi_sc as ss

PIXELS = np.random.default_rng(0).integers(0, 60000, (5, 70, 90)).astype(np.uint16)
RGB = (PIXELS[:3] // 256).astype(np.uint8)


def only(sdata):
    (image,) = sdata.images.values()
    return image


def pixel_size(sdata):
    return next(iter(sdata.attrs["sandi"]["elements"].values()))["pixel_size"]


@given(
    shape=st.tuples(st.integers(1, 3), st.sampled_from([33, 1030]), st.sampled_from([47, 1100])),
    dtype=st.sampled_from(["u1", "u2", "i4", "f4"]),
    layout=st.sampled_from([{}, {"tile": (48, 80)}, {"rowsperstrip": 7}]),
    compression=st.sampled_from([None, "zstd"]),
    planes=st.sampled_from([None, "separate", "contig"]),
    byteorder=st.sampled_from("<>"),
)
def test_every_tiff_layout_gives_its_pixels(tmp_path_factory, shape, dtype, layout, compression, planes, byteorder):
    pixels = np.random.default_rng(0).integers(0, 200, shape).astype(dtype)
    path, planes = tmp_path_factory.mktemp("tiff") / "a.tif", planes if shape[0] > 1 else None
    stored = np.moveaxis(pixels, 0, -1) if planes == "contig" else pixels
    tifffile.imwrite(
        path,
        stored,
        photometric="minisblack",
        planarconfig=planes,
        compression=compression,
        byteorder=byteorder,
        **layout,
    )
    lazy = pickle.loads(pickle.dumps(only(ss.io.read_images(path)).data))
    np.testing.assert_array_equal(lazy.compute(), pixels, strict=True)


def test_ome_gives_names_and_size(tmp_path):
    names = ["DAPI", "CD3", "Na/K ATPase", "CD3", "NA"]
    metadata = {"axes": "CYX", "Channel": {"Name": names}, "PhysicalSizeX": 325, "PhysicalSizeXUnit": "nm"}
    tifffile.imwrite(tmp_path / "core 1.ome.tif", PIXELS, metadata=metadata, tile=(32, 32))
    sdata = ss.io.read_images(tmp_path)
    assert list(sdata["core_1"].c.values) == ["DAPI", "CD3", "Na/K ATPase", "CD3_2", "NA"]
    np.testing.assert_allclose(get_transformation(sdata["core_1"], "core_1").scale, 0.325)


def test_print_resolution_is_no_pixel_size(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS, resolution=(300, 300), resolutionunit="INCH")
    assert pixel_size(ss.io.read_images(tmp_path)) is None
    assert pixel_size(ss.io.read_images(tmp_path, pixel_size={"A.tif": 0.5})) == 0.5


def test_focal_planes_are_projected_and_time_is_refused(tmp_path):
    stack = PIXELS[:4].reshape(2, 2, 70, 90)
    tifffile.imwrite(tmp_path / "z.tif", stack, imagej=True, resolution=(4, 4), metadata={"axes": "ZCYX", "unit": "um"})
    with pytest.warns(ss.SandiWarning, match="2 focal planes"):
        sdata = ss.io.read_images(tmp_path / "z.tif")
    np.testing.assert_array_equal(only(sdata), stack.max(axis=0))
    assert pixel_size(sdata) == 0.25
    tifffile.imwrite(tmp_path / "t.tif", stack, imagej=True, metadata={"axes": "TCYX"})
    with pytest.raises(ValueError, match="2 time points"):
        ss.io.read_images(tmp_path / "t.tif")


def test_arrays_saved_channels_last_or_plane_by_plane(tmp_path):
    tifffile.imwrite(tmp_path / "last.tif", np.moveaxis(PIXELS, 0, -1))
    for plane in PIXELS:
        tifffile.imwrite(tmp_path / "appended.tif", plane, append=True)
    tifffile.imwrite(tmp_path / "four.tif", PIXELS[:4], photometric="rgb", planarconfig="separate")
    sdata = ss.io.read_images(tmp_path)
    for key, count in {"last": 5, "appended": 5, "four": 4}.items():
        np.testing.assert_array_equal(sdata[key], PIXELS[:count])


def test_pictures(tmp_path):
    colour = PIL.Image.fromarray(np.moveaxis(RGB, 0, -1))
    colour.convert("RGBA").save(tmp_path / "alpha.png")
    colour.convert("RGBA").save(tmp_path / "opaque.tif")
    colour.convert("P").save(tmp_path / "palette.PNG")
    colour.save(tmp_path / "photo.jpg")
    (tmp_path / "deep.png").write_bytes(imagecodecs.png_encode(np.moveaxis(PIXELS[:3], 0, -1).copy()))
    (tmp_path / "grey.png").write_bytes(imagecodecs.png_encode(PIXELS[0]))
    (tmp_path / "._photo.jpg").write_bytes(b"resource fork")
    sdata = ss.io.read_images(tmp_path)
    expected = {"alpha": RGB, "opaque": RGB, "deep": PIXELS[:3], "grey": PIXELS[:1]}
    expected["palette"] = np.moveaxis(np.asarray(colour.convert("P").convert("RGB")), -1, 0)
    expected["photo"] = np.moveaxis(np.asarray(PIL.Image.open(tmp_path / "photo.jpg")), -1, 0)
    assert set(sdata.images) == set(expected)
    for key, pixels in expected.items():
        np.testing.assert_array_equal(sdata[key], pixels)
    assert list(sdata["photo"].c.values) == ["r", "g", "b"]


def test_files_with_one_stem_get_their_folders_names(tmp_path):
    for folder in ("left", "right"):
        (tmp_path / folder).mkdir()
        tifffile.imwrite(tmp_path / folder / "scan.tif", PIXELS)
    assert list(ss.io.read_images(tmp_path).images) == ["left_scan", "right_scan"]


def test_channel_names_from_a_sheet(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS)
    (tmp_path / "panel.csv").write_text("My panel\nChannel;Marker\n1;DAPI\n2; NA\n\n3;CD3\n4;CD8\n5;None\n")
    assert list(only(ss.io.read_images(tmp_path, channel_names=tmp_path / "panel.csv")).c.values) == [
        "DAPI",
        "NA",
        "CD3",
        "CD8",
        "None",
    ]
    with pytest.raises(ValueError, match="2 names, but a.tif has 5"):
        ss.io.read_images(tmp_path, channel_names=["a", "b"])


@pytest.mark.parametrize("options", [{}, {"compression": "zlib"}, {"tile": (32, 32)}, {"ome": True}, {"imagej": True}])
@pytest.mark.parametrize("share", [0.0001, 0.5, 0.9])
def test_a_truncated_tiff_is_refused(tmp_path, options, share):
    tifffile.imwrite(path := tmp_path / "a.tif", PIXELS, **options)
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(ValueError, match="a.tif cannot be read"):
        ss.io.read_images(path)


def test_bad_sources(tmp_path):
    with pytest.raises(FileNotFoundError, match="no image files"):
        ss.io.read_images(tmp_path)
    tifffile.imwrite(tmp_path / "a.tif", PIXELS)
    with pytest.raises(ValueError, match="positive number"):
        ss.io.read_images(tmp_path, pixel_size=0)
