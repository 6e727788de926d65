"""Reading image files."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from spatialdata import SpatialData

from sandi_sc._elements.images import PixelSize, add_image, pixel_sizes_by_image
from sandi_sc._elements.names import legal_key
from sandi_sc._elements.notes import set_notes
from sandi_sc._files import PathLike
from sandi_sc._messages import counted, inform, listing, progress
from sandi_sc._sheets import read_sheet, text
from sandi_sc.io._file_names import file_names
from sandi_sc.io._inform import COMPONENTS, exports_of_kind
from sandi_sc.io._marker_files import look_like_markers, marker_names, stacked
from sandi_sc.io._pyramids import with_levels
from sandi_sc.io._raster import PlaneChoice, Raster
from sandi_sc.io._rasters import IMAGE_KINDS, Source, find_files, images_or_masks, is_raster, open_rasters

_NAME_HEADINGS = {
    "marker": ("marker_name", "markers", "target", "antigen", "antibody"),
    "name": ("names", "channel_name", "channel_names"),
    "channel": ("channels", "channel_number"),
}


def read_images(
    source: Source,
    pixel_size: PixelSize | None = None,
    channel_names: Sequence[str] | PathLike | None = None,
    *,
    by_marker: bool | None = None,
    z: int | Literal["max"] | None = None,
    time: int | None = None,
) -> SpatialData:
    """Open TIFF of any microscope's kind, OME-Zarr, IMC, PNG or JPEG images. Pixels are read when a step needs them.

    Parameters
    ----------
    source
        A file, a list of files or a folder. An image is named after its file's stem; files with the same stem get
        their folders' names in front. An `.mcd` file gives one image an acquisition.
    pixel_size
        µm a pixel: one number, a list in the order of the images, or a mapping by image name. By default it comes
        from each file's microscopy metadata, and stays unknown if there is none.
    channel_names
        One name a channel, or a sheet with a column `marker` or `name`. By default they come from each file, and
        else are `r`, `g`, `b` or `channel_0`, `channel_1` and so on.
    by_marker
        Whether each folder is one image, with one file a marker. By default that is so where its files are single
        planes of one size, and a nuclear stain is among their names.
    z
        The focal plane of a stack, counted from 0, or `"max"`. By default the maximum is taken, with a warning.
    time
        The time point of a series, counted from 0.

    Returns
    -------
    An object with `images["<image>"]`, each in a coordinate system of its own name. A pyramid stays multiscale.
    """
    planes = PlaneChoice(z, time)
    paths = find_files(source, is_raster, f"image files ({IMAGE_KINDS})", _without_copies)
    given = None if channel_names is None else _channel_list(channel_names)
    opened = {path: open_rasters(path, planes) for path in progress(paths, "Opening images")}
    images = list(_images(opened, by_marker))
    sdata = SpatialData()
    keys: list[str] = []
    for names, (_, part, _) in zip(file_names([path for path, _, _ in images]), images, strict=True):
        aliases = [f"{name}_{part}" for name in names] + [part] if part else names
        keys.append(legal_key(aliases[0], keys))
        set_notes(sdata, keys[-1], aliases=aliases)
    sizes = {} if pixel_size is None else pixel_sizes_by_image(sdata, pixel_size, keys)
    for key, (path, _, raster) in zip(keys, images, strict=True):
        count = len(raster.pixels)
        if given is not None and len(given) != count:
            raise ValueError(
                f"`channel_names` has {counted(len(given), 'name')}, but {path.name} has {counted(count, 'channel')}."
            )
        channels = given or raster.channels or [f"channel_{index}" for index in range(count)]
        add_image(sdata, key, raster.pixels, channels, pixel_size=sizes.get(key, raster.pixel_size))
        if raster.coarser:
            sdata.images[key] = with_levels(sdata.images[key], raster.coarser)
    return sdata


def _without_copies(paths: list[Path]) -> list[Path]:
    """Leave out masks, the text exports beside their `.mcd` file, and what inForm saves beside its components."""
    mcds = tuple(f"{path.with_suffix('')}_" for path in paths if path.suffix.lower() == ".mcd")
    originals = [path for path in paths if path.suffix.lower() != ".txt" or not str(path).startswith(mcds)]
    return exports_of_kind(images_or_masks(originals, masks=False), COMPONENTS)


def _images(opened: dict[Path, dict[str, Raster]], by_marker: bool | None) -> Iterator[tuple[Path, str, Raster]]:
    """Yield each image with its file or folder, and its name within that file."""
    folders: dict[Path, list[tuple[Path, str, Raster]]] = defaultdict(list)
    for path, rasters in opened.items():
        folders[path.parent] += [(path, part, raster) for part, raster in rasters.items()]
    stacks = {}
    for folder, own in folders.items():
        paths, planes = [path for path, _, _ in own], [raster for _, _, raster in own]
        if look_like_markers(paths, planes) if by_marker is None else by_marker:
            stacks[folder] = paths, stacked(paths, planes)
    if stacks and by_marker is None:
        markers = marker_names(next(iter(stacks.values()))[0])
        inform(f"The files in {listing(own.name for own in stacks)} were taken for markers: {listing(markers, 60)}.")
    for path, rasters in opened.items():
        if path.parent not in stacks:
            yield from ((path, part, raster) for part, raster in rasters.items())
        elif path == stacks[path.parent][0][0]:
            yield path.parent.resolve(), "", stacks[path.parent][1]


def _channel_list(channel_names: Sequence[str] | PathLike) -> list[str]:
    if isinstance(channel_names, str | os.PathLike):
        names = _names_in_sheet(Path(channel_names))
    else:
        names = [str(name).strip() for name in channel_names]
    if not names or not all(names):
        raise ValueError(f"Every channel needs a name, but `channel_names` has {listing(names, 60)}.")
    return names


def _names_in_sheet(path: Path) -> list[str]:
    """Give the names in the order of their rows or, where those are numbered without gaps, of the numbers."""
    sheet = read_sheet(path, _NAME_HEADINGS, [tuple(_NAME_HEADINGS)])
    column = next(column for column in _NAME_HEADINGS if column in sheet)
    names = list(text(sheet, column))
    if "channel" not in sheet or not all(map(str.isdecimal, text(sheet, "channel"))):
        return names
    if column == "channel":
        raise ValueError(f"{path.name} names no channels in a column 'marker'; it has {listing(sheet.columns, 20)}.")
    by_number = dict(zip(map(int, text(sheet, "channel")), names, strict=True))
    is_counted = len(by_number) == len(names) == max(by_number, default=0) - min(by_number, default=0) + 1
    return [by_number[number] for number in sorted(by_number)] if is_counted else names
