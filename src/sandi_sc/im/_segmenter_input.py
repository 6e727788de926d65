"""What `segment` and `train_segmenter` share: choosing an image's channels and the model."""

import os
from collections.abc import Sequence
from typing import NamedTuple

import dask.array as da
import numpy as np
from spatialdata import SpatialData

from sandi_sc._elements.cells import get_labels
from sandi_sc._elements.images import Image
from sandi_sc._elements.notes import keys_with_role
from sandi_sc._files import PathLike
from sandi_sc._messages import listing, warn
from sandi_sc._segmentation.channels import is_colour_picture, nuclear_channels
from sandi_sc._segmentation.composite import pure_blue
from sandi_sc._segmentation.field import Field, survey
from sandi_sc._segmentation.segmenter import Segmenter

Channels = str | Sequence[str] | None


class Stains(NamedTuple):
    """The channels to read. In brightfield, `nucleus` holds the three colours."""

    nucleus: list[str]
    membrane: list[str]
    brightfield: bool = False
    spare_nuclei: Sequence[str] = ()
    """Other nuclear stains, to use if the cycle that holds `nucleus` failed."""
    is_composite: bool = False
    """Whether `nucleus` is the blue of a colour picture, which other markers add to."""


def choose_stains(image: Image, nucleus: Channels, membrane: Channels, brightfield: bool | None) -> Stains:
    """Check the channels that were named, and work out the rest."""
    nuclei, membranes = _names("nucleus", nucleus), _names("membrane", membrane)
    image.select(nuclei + membranes)
    if min(image.shape) == 0:
        raise ValueError(f"Image {image.key!r} has no pixels.")
    if brightfield and (nuclei or membranes or len(image.channels) != 3):
        raise ValueError(
            "`brightfield=True` needs an image of red, green and blue, and no `nucleus` or `membrane`; image "
            f"{image.key!r} has the channels {listing(image.channels)}."
        )
    by_name = nuclear_channels(image.channels)
    if brightfield or (brightfield is None and not by_name and image.is_brightfield()):
        if nuclei or membranes:
            raise ValueError(
                f"Image {image.key!r} is brightfield, which is segmented from all three colours. Leave out `nucleus` "
                "and `membrane`, or say `brightfield=False` if it is fluorescence."
            )
        return Stains(image.channels, [], brightfield=True)
    if nuclei:
        return Stains(nuclei, membranes)
    if by_name:
        return Stains(by_name[:1], membranes, spare_nuclei=by_name[1:])
    if len(image.channels) == 1 and not membranes:
        return Stains(image.channels, [])
    if is_colour_picture(image.channels):
        warn(
            f"Image {image.key!r} is a colour picture on a dark ground; blue is taken as nuclei. Choose with `nucleus`."
        )
        return Stains(image.channels[2:], membranes, is_composite=True)
    raise ValueError(
        f"No channel of image {image.key!r} is named like a nuclear stain. Choose from {listing(image.channels, 60)} "
        "with `nucleus`."
    )


def open_fields(
    sdata: SpatialData, images: Sequence[Image], stains: Sequence[Stains]
) -> list[tuple[Field | None, Stains]]:
    """Measure the images' levels, and leave out the channels of failed cycles.

    Returns
    -------
    Each image's field, or `None` if no nuclear channel has values, and the stains that it holds.
    """
    sources = [_source(sdata, image, own) for image, own in zip(images, stains, strict=True)]
    return [_open_field(sdata, *own) for own in zip(images, stains, sources, survey(sources), strict=True)]


def _source(sdata: SpatialData, image: Image, stains: Stains) -> tuple[da.Array, da.Array | None]:
    """Give the pixels of the stains, and where cells may lie."""
    overlaps = keys_with_role(sdata, "overlap", image.key)
    pixels = image.select(stains.nucleus + stains.membrane)
    if stains.is_composite:
        pixels = da.concatenate([pure_blue(image.pixels), pixels[1:]])
    return pixels, get_labels(sdata, overlaps[0], image) if overlaps else None


def _open_field(
    sdata: SpatialData, image: Image, stains: Stains, source: tuple[da.Array, da.Array | None], sample: np.ndarray
) -> tuple[Field | None, Stains]:
    names, (pixels, inside) = stains.nucleus + stains.membrane, source
    failed = [name for name, values in zip(names, sample, strict=True) if np.isnan(values).all()]
    nuclei, membranes = ([name for name in group if name not in failed] for group in (stains.nucleus, stains.membrane))
    if not nuclei and stains.spare_nuclei:
        spare, *rest = stains.spare_nuclei
        return open_fields(sdata, [image], [Stains([spare], stains.membrane, spare_nuclei=rest)])[0]
    if failed:
        warn(f"Image {image.key!r} has no values in {listing(failed)}, as after a failed cycle; they are left out.")
    if not nuclei or (stains.brightfield and failed):
        return None, Stains([], [])
    kept, positions = [name not in failed for name in names], tuple(range(len(nuclei + membranes)))
    groups = [(0,), (1,), (2,)] if stains.brightfield else [positions[: len(nuclei)], positions[len(nuclei) :]]
    pixels = pixels if all(kept) else pixels[np.flatnonzero(kept)]
    field = Field.from_sample(pixels, inside, sample[kept], tuple(filter(None, groups)), stains.brightfield)
    return field, Stains(nuclei, membranes, stains.brightfield)


def as_segmenter(model: Segmenter | PathLike | None) -> Segmenter:
    """Give the shipped segmenter for `None`, and load one from a path."""
    if model is None:
        return Segmenter.load()
    if isinstance(model, str | os.PathLike):
        return Segmenter.load(model)
    if not isinstance(model, Segmenter):
        raise TypeError(f"`model` must be a Segmenter or the path of its file, not {type(model).__name__}.")
    return model


def _names(option: str, channels: Channels) -> list[str]:
    if channels is None:
        return []
    names = [str(name) for name in np.atleast_1d(channels)]
    if not names:
        raise ValueError(f"`{option}` is empty. Name a channel, or leave it out.")
    return list(dict.fromkeys(names))
