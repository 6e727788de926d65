"""What every reader of an image format gives, and the rules that they share."""

import numbers
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import dask.array as da

from sandi_sc._messages import warn

MOST_CHANNELS = 1000
LONGEST_SIDE = 500_000
# The length in µm of each unit, as formats spell it, in lower case.
MICRONS = {
    **dict.fromkeys(("µm", "μm", "um", "\\u00b5m", "micron", "microns", "micrometer", "micrometre"), 1.0),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
}


@dataclass(frozen=True)
class Raster:
    """Lazy `(c, y, x)` pixels, with the channel names, the µm a pixel and the coarser levels that their file has."""

    pixels: da.Array
    channels: list[str] | None
    pixel_size: float | None
    coarser: list[da.Array] = field(default_factory=list)


@dataclass(frozen=True)
class PlaneChoice:
    """Which focal plane and time point of a stack to take, counted from 0."""

    z: int | Literal["max"] | None = None
    time: int | None = None

    def __post_init__(self) -> None:
        if self.z not in (None, "max") and not isinstance(self.z, numbers.Integral):
            raise ValueError(f"`z` is {self.z!r}; it must be 'max' or a focal plane, counted from 0.")
        if self.time is not None and not isinstance(self.time, numbers.Integral):
            raise ValueError(f"`time` is {self.time!r}; it must be a time point, counted from 0.")

    def flatten(self, levels: Sequence[da.Array], axes: str, name: str) -> list[da.Array]:
        """Make `(c, y, x)` of each level of a stack, whose `axes` before y and x are such as `TZC`."""
        sizes = {axis: size for axis, size in zip(axes, levels[0].shape, strict=False) if size > 1}
        if sum(size > 1 and axis not in "TZS" for axis, size in zip(axes, levels[0].shape, strict=False)) > 1:
            raise ValueError(f"it has the shape {levels[0].shape}, and does not say which axis holds the channels")
        if "T" in sizes and self.time is None:
            raise ValueError(f"it has {sizes['T']} time points; choose one with `time`")
        if "Z" in sizes and self.z is None:
            warn(f"{name} has {sizes['Z']} focal planes; their maximum is used. Choose one with `z`.")
        chosen = {axis: int(own) for axis, own in (("T", self.time), ("Z", self.z)) if own is not None and own != "max"}
        for axis, index in chosen.items():
            if axis in sizes and not 0 <= index < sizes[axis]:
                what = "time point" if axis == "T" else "focal plane"
                raise ValueError(f"it has no {what} {index}, only 0 to {sizes[axis] - 1}")
        flattened = []
        # A level that was also thinned in depth does not show the same planes.
        for level in [own for own in levels if own.shape[:-2] == levels[0].shape[:-2]]:
            for position, axis in reversed(list(enumerate(axes))):
                if axis in sizes and axis in chosen:
                    level = level[(slice(None),) * position + (chosen[axis],)]
                elif axis in sizes and axis == "Z":
                    level = level.max(axis=position)
            flattened.append(level.reshape(-1, *level.shape[-2:]))
        return flattened


def check_size(height: int, width: int, channels: int = 1) -> None:
    """Refuse a header's claim before anything is built from it."""
    if not 0 < min(height, width) <= max(height, width) <= LONGEST_SIDE:
        raise ValueError(f"it claims {height:,} × {width:,} pixels; a side has 1 to {LONGEST_SIDE:,}")
    if channels > MOST_CHANNELS:
        raise ValueError(f"it has {channels:,} channels; the limit is {MOST_CHANNELS:,}")


def square_side(sides: Sequence[float | None], name: str) -> float | None:
    """Give the side of a pixel from its stated width and height in µm, if it is square."""
    if not (stated := [side for side in sides if side and 0 < side < float("inf")]):
        return None
    if max(stated) > 1.01 * min(stated):
        warn(f"{name} has pixels of {stated[0]:g} × {stated[1]:g} µm; as they are not square, no size is used.")
        return None
    return stated[0]


def named_channels(names: Sequence[str | None], count: int) -> list[str] | None:
    """Give a file's channel names if there are `count`, numbering the blank ones."""
    if len(names) != count or not any(names):
        return None
    return [(name or "").strip() or f"channel_{index}" for index, name in enumerate(names)]
