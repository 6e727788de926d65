"""Images: which ones a step works on, their pixels, channels and scale, and how new ones are added."""

import math
import numbers
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
import pandas as pd
from spatialdata import SpatialData
from spatialdata.models import Image2DModel
from spatialdata.transformations import Scale, get_transformation, set_transformation
from xarray import DataArray, DataTree

from sandi_sc._elements.names import close_names, unique_names
from sandi_sc._elements.notes import get_notes, get_shared, keys_with_role, set_notes, spatial_elements
from sandi_sc._messages import listing
from sandi_sc._tiles import Job, grid, stream

ImageKey = str | Sequence[str] | None
PixelSize = float | Mapping[str, float] | Sequence[float]


@dataclass(frozen=True, eq=False)
class Image:
    """An image at full resolution: lazy `(c, y, x)` pixels, unique channel names, and µm a pixel if known."""

    key: str
    pixels: da.Array
    channels: list[str]
    pixel_size: float | None
    transformations: dict[str, Any]

    @property
    def shape(self) -> tuple[int, int]:
        """Height and width."""
        return self.pixels.shape[-2:]

    def channel_rows(self, channels: Sequence[str]) -> list[int]:
        """Give the position of each of these channels; letter case is ignored."""
        position = {name.lower(): index for index, name in enumerate(self.channels)}
        if missing := [name for name in channels if str(name).lower() not in position]:
            close = dict.fromkeys(own for name in missing for own in close_names(str(name), self.channels))
            hint = f" Did you mean {listing(close)}?" if close else ""
            raise ValueError(
                f"Image {self.key!r} lacks the channels {listing(missing, 40)}.{hint} It has "
                f"{listing(self.channels, 60)}."
            )
        return [position[str(name).lower()] for name in channels]

    def select(self, channels: Sequence[str]) -> da.Array:
        """Give the pixels of these channels, in this order."""
        order = self.channel_rows(channels)
        return self.pixels if order == list(range(len(self.channels))) else self.pixels[order]

    def is_brightfield(self) -> bool:
        """Tell whether this is an RGB picture of stains on a light ground."""
        if len(self.channels) != 3:
            return False
        tiles = grid(self.shape)
        jobs = [Job(_thinned, [(self.pixels, box)]) for box in tiles[:: math.ceil(len(tiles) / 7)]]
        sample = np.concatenate(list(stream(jobs, "Sampling")), axis=1).astype(np.float32)
        # Scanners pad unscanned areas with black.
        sample = sample[:, np.isfinite(sample).all(axis=0) & sample.any(axis=0)]
        if not sample.size:
            return False
        # Fluorescence is dark but for a bright tail; absorbed light has a light ground and a dark tail.
        darkest, typical, brightest = np.percentile(sample.mean(axis=0), [0.05, 75, 99.95])
        return bool(typical - darkest > 0.9 * (brightest - typical) and typical > 0.5 * brightest)


def _thinned(pixels: np.ndarray) -> np.ndarray:
    return pixels[:, ::3, ::3].reshape(len(pixels), -1)


def full_resolution(element: DataArray | DataTree) -> DataArray:
    """Give a raster's finest level."""
    return next(iter(element["scale0"].values())) if isinstance(element, DataTree) else element


def coarser_levels(element: DataArray | DataTree) -> list[da.Array]:
    """Give the pixels of a raster's other levels, if it is multiscale."""
    levels = element.values() if isinstance(element, DataTree) else ()
    return [da.asarray(next(iter(level.values())).data) for level in levels if level.name != "scale0"]


def place_element(sdata: SpatialData, key: str, transformations: Mapping[str, Any]) -> None:
    """Set some of an element's transformations, on a copy, since subsets of an object share its elements."""
    element = spatial_elements(sdata)[key]
    own = element.copy(deep=False)
    for part in [next(iter(level.values())) for level in own.values()] if isinstance(own, DataTree) else [own]:
        part.attrs["transform"] = dict(part.attrs["transform"])
    set_transformation(own, {**get_transformation(element, get_all=True), **transformations}, set_all=True)
    sdata[key] = own


def get_image(sdata: SpatialData, key: str) -> Image:
    """Open any element of `sdata.images`, a raw cycle too."""
    if key not in sdata.images:
        raise KeyError(f"There is no image {key!r}; the images are {listing(sdata.images)}.")
    array = full_resolution(sdata.images[key])
    if "z" in array.dims:
        raise ValueError(f"Image {key!r} has a z axis. Project it, or choose a plane, first.")
    return Image(
        key,
        da.asarray(array.data),
        unique_names(array.coords["c"].values),
        get_notes(sdata, key).get("pixel_size"),
        dict(get_transformation(sdata.images[key], get_all=True)),
    )


def image_keys(sdata: SpatialData, image_key: ImageKey = None) -> list[str]:
    """List the images that a step works on: those named, or else all but raw cycles."""
    cycles = set(keys_with_role(sdata, "cycle"))
    if image_key is not None:
        keys = list(dict.fromkeys([image_key] if isinstance(image_key, str) else image_key))
        if unknown := [key for key in keys if key not in sdata.images]:
            raise KeyError(f"There is no image {listing(unknown)}; the images are {listing(sdata.images)}.")
        if not keys:
            raise ValueError("`image_key` is empty. Name an image, or leave it out to work on all.")
        return keys
    # A store lists its elements in any order; the notes keep the order in which they came.
    known = [key for key in get_shared(sdata, "elements", {}) if key in sdata.images]
    keys = [key for key in dict.fromkeys(known + sorted(sdata.images)) if key not in cycles]
    if not keys:
        advice = "Run `ss.im.register` to align the raw cycles." if cycles else "Start with `ss.io.read_images`."
        raise ValueError(f"There is no image to work on. {advice}")
    return keys


def get_images(sdata: SpatialData, image_key: ImageKey = None) -> list[Image]:
    """Open the images that a step works on."""
    return [get_image(sdata, key) for key in image_keys(sdata, image_key)]


def match_images(sdata: SpatialData, names: Iterable[str], among: Sequence[str]) -> dict[str, str]:
    """Find the image that each typed name means, by key or alias, in any letter case. Unknown names are left out."""
    meanings: dict[str, set[str]] = {}
    for key in among:
        for alias in get_notes(sdata, key).get("aliases", []):
            meanings.setdefault(alias.lower(), set()).add(key)
    meanings |= {key.lower(): {key} for key in among}
    found = {name: meanings.get(str(name).strip().lower(), set()) for name in names}
    for name, keys in found.items():
        if len(keys) > 1:
            raise ValueError(f"{name!r} could mean any of the images {listing(sorted(keys))}; use one of these names.")
    return {name: next(iter(keys)) for name, keys in found.items() if keys}


def add_image(
    sdata: SpatialData,
    key: str,
    pixels: da.Array,
    channels: Sequence[str],
    *,
    pixel_size: float | None,
    space: str | None = None,
    **notes: Any,
) -> None:
    """Add `(c, y, x)` pixels under a legal `key`, in µm if known, in the coordinate system `space` (default: `key`)."""
    scale = Scale([pixel_size or 1.0] * 2, axes=("y", "x"))
    sdata.images[key] = Image2DModel.parse(
        pixels, dims=("c", "y", "x"), c_coords=unique_names(channels), transformations={space or key: scale}
    )
    fresh = {"role": "image", "image": key, "pixel_size": pixel_size, "own_space": True, "measured_on": None}
    set_notes(sdata, key, **(fresh | notes))


def checked_pixel_size(value: Any) -> float:
    """Accept a pixel size in µm."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"A pixel size is a positive number of µm, such as 0.5, not {value!r}.")
    return float(value)


def pixel_sizes_by_image(sdata: SpatialData, pixel_size: PixelSize, keys: Sequence[str]) -> dict[str, float]:
    """Spread one number, a list or a mapping by image name over the images `keys`."""
    if isinstance(pixel_size, Mapping | pd.Series):
        given = dict(pixel_size)
        matched = match_images(sdata, given, keys)
        if unknown := [name for name in given if name not in matched]:
            raise KeyError(f"`pixel_size` names the unknown images {listing(unknown)}; there are {listing(keys)}.")
        return {key: checked_pixel_size(given[name]) for name, key in matched.items()}
    sizes = list(pixel_size) if isinstance(pixel_size, list | tuple | np.ndarray) else [pixel_size] * len(keys)
    if len(sizes) != len(keys):
        raise ValueError(f"`pixel_size` has {len(sizes)} values for {len(keys)} images.")
    return dict(zip(keys, map(checked_pixel_size, sizes), strict=True))


def common_unit(pixel_sizes: Mapping[str, float | None]) -> str:
    """Give `"µm"` if every image's pixel size is known and `"px"` if none is."""
    unknown = [key for key, size in pixel_sizes.items() if size is None]
    if 0 < len(unknown) < len(pixel_sizes):
        raise ValueError(
            f"The pixel size is known for some images but not for {listing(unknown)}, and one table cannot mix µm "
            "and pixels. Give it with `ss.io.set_pixel_size`."
        )
    return "px" if unknown else "µm"
