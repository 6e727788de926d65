"""Aligning raw cycles."""

import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from spatialdata import SpatialData

from sandi_sc._elements.cells import add_labels
from sandi_sc._elements.cycles import RawCycle, by_field, get_cycles, place_cycle, vacate_field
from sandi_sc._elements.images import ImageKey, add_image, get_image
from sandi_sc._elements.names import element_keys
from sandi_sc._elements.notes import get_notes
from sandi_sc._messages import check_choice, listing, warn
from sandi_sc._registration.match import MAX_ANGLE
from sandi_sc._registration.paper import align_specimen_as_published
from sandi_sc._registration.specimen import Alignment, Frame, Round, align_specimen
from sandi_sc.im._stack import Stack, build_stack, round_of, stack_channels

_SMALLEST_SIDE = 32
_WIDEST_ANGLE = 20


def register(
    sdata: SpatialData,
    reference_cycle: int | None = None,
    *,
    recipe: str = "default",
    image_key: ImageKey = None,
    max_angle: float | None = None,
    subtract_quench: bool = True,
    rng: int | np.random.Generator | None = 0,
) -> pd.DataFrame:
    """Align the cycles of every field, and stack them into one image with all markers.

    Parameters
    ----------
    reference_cycle
        The cycle, as numbered in the file names, that the others are moved onto. By default a specimen's first, or a
        later one if nothing matches that.
    recipe
        `"default"` finds a sub-pixel shift and a turn for every field. `"paper"` is CycloNET's method: masked
        cross-correlation of random crops of one field, giving one shift a cycle.
    image_key
        The fields to align, as `<specimen>_fov<n>`.
    max_angle
        The largest turn to search for, in degrees; 3 by default. Shifts are searched up to half the field.
    subtract_quench
        Whether to subtract each quench image from the cycle that follows it, except in nuclear stains.
    rng
        The seed of the paper's random crops.

    Returns
    -------
    A row for each `specimen`, `fov` and `cycle`. Turning the cycle by `angle` (degrees, counter-clockwise, about its
    centre) and moving it by `dy`, `dx` pixels puts it on the cycle `reference`. `score` is the correlation after that,
    `error` the standard error at the corners in pixels, and `status` is `ok`, `consensus` (the motion of the
    specimen's other fields) or `failed`, with a `reason`. `quench` tells what became of the quench image before it.

    Writes `images["<specimen>_fov<n>"]` (lazy, float32; the markers of a failed cycle are NaN),
    `labels["<specimen>_fov<n>_overlap"]` and each raw cycle's transformation.
    """
    check_choice("recipe", recipe, ("default", "paper"))
    angle = _checked_angle(max_angle, recipe)
    cycles = get_cycles(sdata)
    fields = by_field(cycles, image_key)
    _check_fields(sdata, fields, reference_cycle)
    alignments: dict[str, Alignment] = {}
    generator = np.random.default_rng(rng)
    for specimen in dict.fromkeys(own[0].specimen for own in fields.values()):
        keys = [key for key, own in fields.items() if own[0].specimen == specimen]
        frames = {
            index: {round_of(raw): Frame(raw.image.pixels, raw.filters) for raw in fields[key]}
            for index, key in enumerate(keys)
        }
        if recipe == "paper":
            found = align_specimen_as_published(frames, reference_cycle, generator)
        else:
            found = align_specimen(frames, reference_cycle, angle)
        alignments |= {key: found[index] for index, key in enumerate(keys)}
    channels = stack_channels(cycles)
    stacks = {key: build_stack(own, alignments[key], channels, subtract_quench) for key, own in fields.items()}
    rows = {key: _rows(own[0], alignments[key], stacks[key], channels) for key, own in fields.items()}
    for key, own in fields.items():
        _install(sdata, own, alignments[key], stacks[key], channels, {"recipe": recipe, "shifts": rows[key]})
    _report(rows, reference_cycle)
    _warn_of_unlike_cycles(fields)
    return shifts_frame([row for own in rows.values() for row in own])


def shifts_frame(rows: Sequence[Mapping[str, object]]) -> pd.DataFrame:
    """Make the table of motions from the rows kept in the stacks' notes."""
    return pd.DataFrame(rows).astype(dict.fromkeys(("dy", "dx", "angle", "score", "error"), float))


def _checked_angle(max_angle: float | None, recipe: str) -> float:
    if max_angle is None:
        return MAX_ANGLE
    if recipe == "paper":
        raise ValueError("The paper's recipe finds no turns, so it takes no `max_angle`.")
    if not isinstance(max_angle, numbers.Real) or not 0 <= max_angle <= _WIDEST_ANGLE:
        raise ValueError(f"`max_angle` is {max_angle!r}; it must be 0 to {_WIDEST_ANGLE} degrees.")
    return float(max_angle)


def _check_fields(sdata: SpatialData, fields: Mapping[str, Sequence[RawCycle]], reference: int | None) -> None:
    numbered: dict[str, set[int]] = {}
    for key, cycles in fields.items():
        if key in element_keys(sdata) and "reference_cycle" not in get_notes(sdata, key):
            raise ValueError(f"The aligned stack would replace {key!r}, which `register` did not make. Rename it.")
        if all(raw.is_quench for raw in cycles):
            raise ValueError(f"Field {key!r} has only quench images.")
        if small := [raw.image.key for raw in cycles if min(raw.image.shape) < _SMALLEST_SIDE]:
            raise ValueError(f"{listing(small)} cannot be aligned: that takes {_SMALLEST_SIDE} pixels a side.")
        numbered.setdefault(cycles[0].specimen, set()).update(raw.cycle for raw in cycles if not raw.is_quench)
    for specimen, present in numbered.items():
        if reference is not None and reference not in present:
            raise ValueError(f"`reference_cycle` is {reference!r}, but {specimen!r} has the cycles {sorted(present)}.")


def _rows(raw: RawCycle, alignment: Alignment, stack: Stack, channels: pd.DataFrame) -> list[dict[str, object]]:
    """Describe each cycle of a field in plain JSON, which has no NaN."""
    rows = []
    for cycle in channels["cycle"].unique().tolist():
        own = alignment.placements.get(Round(cycle))
        placed = own if own is not None and own.status != "failed" else None
        rows.append(
            {
                "specimen": raw.specimen,
                "fov": raw.fov,
                "cycle": cycle,
                **{name: placed and float(getattr(placed.motion, name)) for name in ("dy", "dx", "angle")},
                "score": own.score if own else 0.0,
                "status": own.status if own else "failed",
                "error": placed.error if placed and np.isfinite(placed.error) else None,
                "reference": int(alignment.reference.cycle),
                "quench": stack.quenches.get(cycle, ""),
                "reason": own.problem if own else "there is no image",
            }
        )
    return rows


def _install(
    sdata: SpatialData,
    cycles: Sequence[RawCycle],
    alignment: Alignment,
    stack: Stack,
    channels: pd.DataFrame,
    record: Mapping[str, Any],
) -> None:
    reference = next(raw for raw in cycles if round_of(raw) == alignment.reference)
    key, pixel_size = reference.field_key, reference.image.pixel_size
    matrices = {visit: own.motion.matrix for visit, own in alignment.placements.items() if own.status != "failed"}
    notes = get_notes(sdata, key)
    if "reference_cycle" in notes:
        vacate_field(sdata, key, matrices.get(Round(notes["reference_cycle"]), np.eye(3)), pixel_size)
    for raw in cycles:
        place_cycle(sdata, raw, matrices.get(round_of(raw), np.eye(3)), pixel_size)
    add_image(
        sdata,
        key,
        stack.pixels,
        list(channels.index),
        pixel_size=pixel_size,
        specimen=notes.get("specimen", reference.specimen),
        metadata=notes.get("metadata", get_notes(sdata, reference.image.key).get("metadata", {})),
        var=channels[["marker", "cycle", "channel"]].to_dict("list"),
        reference_cycle=reference.cycle,
        **record,
    )
    add_labels(sdata, [(get_image(sdata, key), stack.overlap)], role="overlap")


def _report(rows: Mapping[str, Sequence[Mapping[str, object]]], reference: int | None) -> None:
    named = {f"{key} cycle {row['cycle']}": row for key, own in rows.items() for row in own}
    for reason in dict.fromkeys(row["reason"] for row in named.values() if row["status"] == "failed"):
        failed = [name for name, row in named.items() if (row["status"], row["reason"]) == ("failed", reason)]
        warn(f"Alignment failed for {listing(failed)}: {reason}. The markers of a failed cycle are NaN.")
    if borrowed := [name for name, row in named.items() if row["status"] == "consensus" and row["reason"]]:
        warn(f"{listing(borrowed)} showed too little to be matched, and took the consensus of the other fields.")
    for state, cause in (("failed", "could not be aligned"), ("unpaired", "share no channel name with them")):
        if kept := [name for name, row in named.items() if row["quench"] == state]:
            warn(f"No background was subtracted from {listing(kept)}: the quench images before them {cause}.")
    wanted = {key: own[0]["cycle"] if reference is None else reference for key, own in rows.items()}
    if moved := [
        f"{key} on cycle {own[0]['reference']}" for key, own in rows.items() if own[0]["reference"] != wanted[key]
    ]:
        warn(f"The intended reference cycle is missing or matches nothing, so these are aligned: {listing(moved)}.")


def _warn_of_unlike_cycles(fields: Mapping[str, Sequence[RawCycle]]) -> None:
    unlike = []
    for cycles in fields.values():
        names = {raw: {name.lower() for name in raw.filters} for raw in cycles if not raw.is_quench}
        unlike += [
            raw.image.key
            for raw, own in names.items()
            if len(names) > 1 and sum(bool(own & other) for other in names.values()) == 1
        ]
    if unlike:
        warn(
            f"{listing(unlike)} share no channel with another cycle. Matching unlike stains also takes on the offset "
            "between their filters, which can be a pixel or two."
        )
