"""Reading a folder of raw cycles."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple

import dask.array as da
import numpy as np
from spatialdata import SpatialData

from sandi_sc._elements.cycles import cycle_key
from sandi_sc._elements.images import PixelSize, add_image, pixel_sizes_by_image
from sandi_sc._elements.names import legal_key, unique_names
from sandi_sc._files import PathLike
from sandi_sc._messages import inform, listing, progress, warn
from sandi_sc._sheets import Sheet
from sandi_sc.io._cycle_names import Name, parse_pattern, parse_usual
from sandi_sc.io._cycle_panel import Channel, default_marker, read_panel
from sandi_sc.io._rasters import SUFFIXES, Raster, image_files, open_raster, stem_of

_ADVICE = "Say how the files are named with `pattern`, such as '{specimen}_c{cycle}_f{fov}_{channel}.tif'."


class Visit(NamedTuple):
    """One round of imaging in one field."""

    specimen: str
    fov: int
    cycle: int
    is_quench: bool


@dataclass(frozen=True, eq=False)
class Plane:
    """One channel of one file."""

    file: str
    channel: Channel
    pixels: da.Array
    pixel_size: float | None


def read_cycles(
    folder: PathLike, panel: Sheet | None = None, pattern: str | None = None, pixel_size: PixelSize | None = None
) -> SpatialData:
    """Group the files of a cyclic imaging run by specimen, field and cycle, and print what was understood.

    Names such as `Bx001_cycle1_w1GFP_s1.tif`, `cycle2_fov1_CD20.tif` and `R3_pos07_DAPI.tif` are recognised, as are a
    folder for each cycle and a multichannel file for each. `quench` in a name marks the background imaged after that
    cycle. Missing and unmatched files are named in a warning, doubled ones in an error.

    Parameters
    ----------
    folder
        The folder with the images; its subfolders are read too.
    panel
        A CSV, TSV or xlsx file, or a DataFrame, with the columns `cycle`, `channel` and `marker`; or with `cycle` and
        a column for each channel. Without it, markers are named after their channels.
    pattern
        How the paths end, for other names: a template such as `"{specimen}/c{cycle}_f{fov}_{channel}.tif"`, in which
        `*` is any text, or a regular expression with those named groups. Only `cycle` is needed.
    pixel_size
        µm a pixel: one number, or a mapping by `<specimen>_fov<n>`. By default it comes from the files' microscopy
        metadata, and stays unknown if there is none.

    Returns
    -------
    An object with the lazy `images["<specimen>_fov<n>_cycle<k>"]` and `images["..._cycle<k>_quench"]`, ready for
    `ss.im.register`. Where no name gives a specimen, it is called after the folder.
    """
    visits = _group(Path(folder).expanduser().absolute(), pattern)
    channels = list(
        dict.fromkeys(plane.channel for visit, own in visits.items() if not visit.is_quench for plane in own)
    )
    markers = {} if panel is None else read_panel(panel, channels)
    specimens: dict[str, str] = {}
    for specimen in dict.fromkeys(visit.specimen for visit in visits):
        specimens[specimen] = legal_key(specimen, specimens.values())
    keys = {visit: f"{specimens[visit.specimen]}_fov{visit.fov}" for visit in visits}
    sdata = SpatialData()
    sizes = _pixel_sizes(sdata, visits, keys, pixel_size)
    for visit, planes in visits.items():
        filters = [plane.channel.name for plane in planes]
        shown = filters if visit.is_quench else [_marker(plane.channel, markers) for plane in planes]
        add_image(
            sdata,
            cycle_key(keys[visit], visit.cycle, visit.is_quench),
            da.stack([plane.pixels for plane in planes]),
            shown,
            pixel_size=sizes[keys[visit]],
            space=keys[visit],
            role="cycle",
            image=keys[visit],
            specimen=visit.specimen,
            markers=shown,
            filters=filters,
            is_one_file=planes[0].channel.position is not None,
        )
    _warn_of_missing(visits, keys)
    inform(_summary(visits, channels, markers))
    return sdata


def relative_stems(folder: Path, files: Iterable[Path]) -> list[str]:
    """Give paths as their names are read: relative to the folder, with `/`, and without suffix."""
    return [(path.parent.relative_to(folder) / stem_of(path)).as_posix() for path in files]


def _marker(channel: Channel, markers: Mapping[Channel, str]) -> str:
    return markers.get(channel, default_marker(channel.name))


def _group(folder: Path, pattern: str | None) -> dict[Visit, list[Plane]]:
    if not folder.is_dir():
        raise FileNotFoundError(f"There is no folder at {folder}. For a single image, use `ss.io.read_images`.")
    if not (files := image_files(folder, is_deep=True)):
        raise FileNotFoundError(f"{folder} holds no image files ({', '.join(SUFFIXES)}).")
    stems, opened = relative_stems(folder, files), cache(open_raster)
    shown = [path.relative_to(folder).as_posix() for path in files]
    if pattern is None:
        paths = dict(zip(stems, files, strict=True))
        names = parse_usual(stems, lambda stem: len(opened(paths[stem]).pixels) == 1)
    else:
        names = parse_pattern(stems, [name[len(stem) :] for name, stem in zip(shown, stems, strict=True)], pattern)
    if all(name.is_quench for name in names.values()):
        cause = (
            "No stained cycle was found in" if pattern is None else f"`pattern` {pattern!r} matches no stained cycle of"
        )
        raise ValueError(f"{cause} {listing(shown, 4)}. {_ADVICE} For finished images, use `ss.io.read_images`.")
    visits: dict[Visit, list[Plane]] = defaultdict(list)
    for path, file, stem in zip(progress(files, "Opening images"), shown, stems, strict=True):
        if name := names.get(stem):
            visit = Visit(name.specimen or folder.resolve().name, name.fov, name.cycle, name.is_quench)
            visits[visit] += _planes(file, name, opened(path))
    for planes in visits.values():
        _check_round(planes)
    if unmatched := [file for file, stem in zip(shown, stems, strict=True) if stem not in names]:
        warn(f"These files are not named like the cycles, and were left out: {listing(unmatched, 20)}.")
    return dict(sorted(visits.items()))


def _planes(file: str, name: Name, raster: Raster) -> list[Plane]:
    count = len(raster.pixels)
    if name.channel and count == 1:
        return [Plane(file, Channel(name.cycle, name.channel, None), raster.pixels[0], raster.pixel_size)]
    if name.channel:
        raise ValueError(f"{file} is named as the one channel {name.channel!r}, but holds {count}. {_ADVICE}")
    names = unique_names(raster.channels or [f"channel_{index}" for index in range(count)])
    return [
        Plane(file, Channel(name.cycle, own, i), raster.pixels[i], raster.pixel_size) for i, own in enumerate(names)
    ]


def _check_round(planes: Sequence[Plane]) -> None:
    counts = Counter(plane.channel.name.lower() for plane in planes)
    if doubled := dict.fromkeys(plane.file for plane in planes if counts[plane.channel.name.lower()] > 1):
        raise ValueError(
            f"The files {listing(doubled)} are doubled: they have the same specimen, field, cycle and channel. "
            f"Is one a copy? {_ADVICE}"
        )
    if other := next((plane for plane in planes if plane.pixels.shape != planes[0].pixels.shape), None):
        raise ValueError(
            f"{planes[0].file} and {other.file} are of one field and cycle, but have {planes[0].pixels.shape} and "
            f"{other.pixels.shape} pixels."
        )


def _pixel_sizes(
    sdata: SpatialData, visits: Mapping[Visit, Sequence[Plane]], keys: Mapping[Visit, str], given: PixelSize | None
) -> dict[str, float | None]:
    fields = list(dict.fromkeys(keys.values()))
    sizes: dict[str, float | None] = {} if given is None else dict(pixel_sizes_by_image(sdata, given, fields))
    stated: dict[str, dict[float, str]] = defaultdict(dict)
    for visit, planes in visits.items():
        stated[keys[visit]] |= {plane.pixel_size: plane.file for plane in planes if plane.pixel_size}
    for key in set(fields) - set(sizes):
        sizes[key] = next(iter(stated[key]), None)
        if not np.allclose(list(stated[key]), sizes[key] or 0, rtol=1e-3):
            found = listing(f"{file}: {size:g} µm" for size, file in stated[key].items())
            raise ValueError(
                f"The files of {key!r} differ in pixel size ({found}). If they are wrong, give `pixel_size`."
            )
    return sizes


def _warn_of_missing(visits: Mapping[Visit, Sequence[Plane]], keys: Mapping[Visit, str]) -> None:
    expected: dict[tuple[int, bool], dict[str, str]] = defaultdict(dict)
    for visit, planes in visits.items():
        expected[visit[2:]] |= {plane.channel.name.lower(): plane.channel.name for plane in planes}
    missing = []
    for field, key in {visit[:2]: key for visit, key in keys.items()}.items():
        for (cycle, is_quench), names in sorted(expected.items()):
            present = {plane.channel.name.lower() for plane in visits.get(Visit(*field, cycle, is_quench), [])}
            lacking = [name for lower, name in names.items() if lower not in present]
            if lacking:
                missing.append(f"{key} cycle {cycle}{' quench' * is_quench}: {', '.join(lacking)}")
    if missing:
        warn(f"Files are missing for {listing(missing, 20)}. A missing marker is NaN in that field.")
    cycles = {cycle for cycle, is_quench in expected if not is_quench}
    if skipped := [cycle for cycle in sorted(cycles)[:-1] if cycle + 1 not in cycles]:
        warn(f"Files may be missing: there is no cycle {', '.join(str(cycle + 1) for cycle in skipped)}.")


def _summary(
    visits: Mapping[Visit, Sequence[Plane]], channels: Sequence[Channel], markers: Mapping[Channel, str]
) -> str:
    fields = Counter(specimen for specimen, _ in dict.fromkeys(visit[:2] for visit in visits))
    files = {plane.file for planes in visits.values() for plane in planes}
    counted = (f"{specimen} ({count} field{'s' * (count > 1)})" for specimen, count in fields.items())
    lines = [f"Read {len(files):,} files of {listing(counted)}:"]
    quenched = {visit.cycle for visit in visits if visit.is_quench}
    for cycle in sorted({channel.cycle for channel in channels}):
        pairs = dict.fromkeys((_marker(own, markers), own.name) for own in channels if own.cycle == cycle)
        shown = ", ".join(marker if marker == name else f"{marker} ({name})" for marker, name in pairs)
        lines.append(f"  cycle {cycle}: {shown}{'; then a quench image' * (cycle in quenched)}")
    return "\n".join(lines)
