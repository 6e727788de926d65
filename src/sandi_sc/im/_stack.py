"""The aligned stack of a field: its channels, and their pixels with the quenched background taken off."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import dask.array as da
import numpy as np
import pandas as pd

from sandi_sc._elements.cycles import RawCycle
from sandi_sc._elements.names import unique_name
from sandi_sc._registration.motion import Motion
from sandi_sc._registration.specimen import Alignment, Round
from sandi_sc._registration.warp import overlap, warp
from sandi_sc._tiles import TILE_SIZE


class Stack(NamedTuple):
    """Lazy pixels and overlap, and by cycle what became of the quench image before it."""

    pixels: da.Array
    overlap: da.Array
    quenches: dict[int, str]


def round_of(raw: RawCycle) -> Round:
    """Tell which round a raw cycle is."""
    return Round(raw.cycle, raw.is_quench)


def stack_channels(cycles: Sequence[RawCycle]) -> pd.DataFrame:
    """List `marker`, `cycle`, `channel` and `raw_name` of all fields' channels, indexed by a unique name."""
    found: dict[tuple[int, str], dict[str, object]] = {}
    # The field with the most channels goes first, so that a missing file does not change the order.
    for raw in sorted((raw for raw in cycles if not raw.is_quench), key=lambda raw: (raw.cycle, -len(raw.markers))):
        for name, marker, channel in zip(raw.image.channels, raw.markers, raw.filters, strict=True):
            row = {"marker": marker, "cycle": raw.cycle, "channel": channel, "raw_name": name.lower()}
            found.setdefault((raw.cycle, name.lower()), row)
    names: list[str] = []
    for row in found.values():
        is_repeat = str(row["marker"]).lower() in map(str.lower, names)
        names.append(unique_name(f"{row['marker']}_cycle{row['cycle']}" if is_repeat else str(row["marker"]), names))
    return pd.DataFrame(list(found.values()), names)


def build_stack(
    cycles: Sequence[RawCycle], alignment: Alignment, channels: pd.DataFrame, subtract_quench: bool
) -> Stack:
    """Warp one field's cycles. A channel that is missing, or whose cycle failed, is NaN."""
    rounds = {round_of(raw): raw for raw in cycles}
    shape = rounds[alignment.reference].image.shape
    motions = {visit: own.motion for visit, own in alignment.placements.items() if own.status != "failed"}
    planes: dict[tuple[int, str], da.Array] = {}
    quenches, used = {}, []
    stained = sorted(set(channels["cycle"]))
    for cycle, previous in zip(stained, [-1, *stained], strict=False):
        if Round(cycle) not in motions:
            continue
        raw, motion = rounds[Round(cycle)], motions[Round(cycle)]
        warped = [warp(plane, motion, shape) for plane in raw.image.pixels]
        used.append(motion)
        earlier = [visit for visit in rounds if visit.is_quench and previous <= visit.cycle < cycle]
        if subtract_quench and earlier:
            quench = rounds[max(earlier)]
            pairs = _background_rows(raw, quench)
            quenches[cycle], placed = _place_quench(quench, alignment, motion) if pairs else ("unpaired", None)
            if placed is not None:
                used.append(placed)
                for row, other in pairs.items():
                    warped[row] = da.maximum(warped[row] - warp(quench.image.pixels[other], placed, shape), 0)
        planes |= {(cycle, name.lower()): plane for name, plane in zip(raw.image.channels, warped, strict=True)}
    gap = da.full(shape, np.nan, dtype=np.float32, chunks=TILE_SIZE)
    pixels = da.stack([planes.get(key, gap) for key in zip(channels["cycle"], channels["raw_name"], strict=True)])
    return Stack(pixels, overlap(used, shape), quenches)


def _place_quench(quench: RawCycle, alignment: Alignment, following: Motion) -> tuple[str, Motion | None]:
    own = alignment.placements[round_of(quench)]
    if own.status != "failed":
        return own.status, own.motion
    # Even glow has nothing to align, and belongs to the camera's pixels.
    is_flat = round_of(quench) in alignment.blank and quench.image.shape == following.shape
    return ("flat", following) if is_flat else ("failed", None)


def _background_rows(raw: RawCycle, quench: RawCycle) -> Mapping[int, int]:
    """Pair each channel with the quench image taken through the same filter. Nuclear stains are not quenched."""
    by_filter = {name.lower(): row for row, name in enumerate(quench.filters)}
    rows = sorted(set(range(len(raw.filters))) - set(raw.nuclear_rows))
    pairs = {row: by_filter[raw.filters[row].lower()] for row in rows if raw.filters[row].lower() in by_filter}
    is_in_order = raw.is_one_file and quench.is_one_file and len(raw.filters) == len(quench.filters)
    return {row: row for row in rows} if is_in_order and len(pairs) < len(rows) else pairs
