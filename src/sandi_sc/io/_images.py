"""Reading image files."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from spatialdata import SpatialData

from sandi_sc._elements.images import PixelSize, add_image, pixel_sizes_by_image
from sandi_sc._elements.names import legal_key
from sandi_sc._elements.notes import set_notes
from sandi_sc._files import PathLike
from sandi_sc._messages import listing, progress
from sandi_sc._sheets import read_sheet, text
from sandi_sc.io._rasters import Source, find_rasters, open_raster, stem_of

_NAME_HEADINGS = {
    "marker": ("marker_name", "markers", "target", "antigen", "antibody"),
    "name": ("names", "channel_name", "channel_names"),
    "channel": ("channels",),
}


def read_images(
    source: Source, pixel_size: PixelSize | None = None, channel_names: Sequence[str] | PathLike | None = None
) -> SpatialData:
    """Open TIFF, OME-TIFF, QPTIFF, SVS, PNG or JPEG images. Their pixels are read only when a step needs them.

    Parameters
    ----------
    source
        A file, a list of files or a folder. An image is named after its file's stem; files with the same stem get
        their folders' names in front.
    pixel_size
        µm a pixel: one number, a list in the order of the images, or a mapping by image name. By default it comes
        from each file's microscopy metadata, and stays unknown if there is none.
    channel_names
        One name a channel, or a sheet with a column `marker` or `name`. By default they come from each file, and
        else are `r`, `g`, `b` or `channel_0`, `channel_1` and so on.

    Returns
    -------
    An object with `images["<image>"]`, each in a coordinate system of its own name.
    """
    paths = find_rasters(source)
    given = None if channel_names is None else _channel_list(channel_names)
    sdata = SpatialData()
    keys: list[str] = []
    for names in file_names(paths):
        keys.append(legal_key(names[0], keys))
        set_notes(sdata, keys[-1], aliases=names)
    sizes = {} if pixel_size is None else pixel_sizes_by_image(sdata, pixel_size, keys)
    for key, path in zip(keys, progress(paths, "Opening images"), strict=True):
        raster = open_raster(path)
        count = len(raster.pixels)
        if given is not None and len(given) != count:
            raise ValueError(f"`channel_names` has {len(given)} names, but {path.name} has {count} channels.")
        channels = given or raster.channels or [f"channel_{index}" for index in range(count)]
        add_image(sdata, key, raster.pixels, channels, pixel_size=sizes.get(key, raster.pixel_size))
    return sdata


def file_names(paths: Sequence[Path]) -> list[list[str]]:
    """Give what each file may be called, first the name that tells it from the others."""
    names = [stem_of(path) for path in paths]
    for depth in range(max(len(path.parents) for path in paths)):
        folders: dict[str, set[Path]] = defaultdict(set)
        for name, path in zip(names, paths, strict=True):
            folders[name.lower()].add(path.parent)
        names = [
            f"{path.parents[depth].name}_{name}"
            if len(folders[name.lower()]) > 1 and depth < len(path.parents)
            else name
            for name, path in zip(names, paths, strict=True)
        ]
    return [
        list(dict.fromkeys([name, stem_of(path), path.stem, path.name, f"{path.parent.name}/{path.name}"]))
        for name, path in zip(names, paths, strict=True)
    ]


def _channel_list(channel_names: Sequence[str] | PathLike) -> list[str]:
    if isinstance(channel_names, str) or hasattr(channel_names, "__fspath__"):
        sheet = read_sheet(Path(channel_names), _NAME_HEADINGS, [tuple(_NAME_HEADINGS)])
        names = list(text(sheet, next(column for column in _NAME_HEADINGS if column in sheet)))
    else:
        names = [str(name).strip() for name in channel_names]
    if not names or not all(names):
        raise ValueError(f"Every channel needs a name, but `channel_names` has {listing(names, 60)}.")
    return names
