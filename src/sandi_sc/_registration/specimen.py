"""Aligning every cycle of every field of one specimen."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from sandi_sc._messages import progress
from sandi_sc._registration.match import Match, match
from sandi_sc._registration.motion import Motion
from sandi_sc._registration.overview import Overview, overview_factor
from sandi_sc._registration.pixels import Pixels
from sandi_sc._registration.polish import compare

# A field in which less than this share shows anything may be too empty to match.
_SPARSE = 0.15
_BLANK = 0.01
# Fields whose motions lie further apart than this, in pixels, have no consensus.
_MOST_SPREAD = 4.0
_MOST_REFERENCES = 3


class Round(NamedTuple):
    """One visit to the microscope: a stained cycle, or the quenched background after it."""

    cycle: int
    is_quench: bool = False


class Frame(NamedTuple):
    """The `(c, y, x)` pixels of one round in one field, and the names of its filters or stains."""

    pixels: Pixels
    channels: list[str]


@dataclass(frozen=True)
class Placement:
    """Where a round lies on its field's reference. `status` is `ok`, `consensus` or `failed`."""

    motion: Motion
    score: float
    error: float
    status: str
    problem: str = ""


@dataclass(frozen=True)
class Alignment:
    """The placements of one field, with the rounds that show little (`sparse`) or next to nothing (`blank`)."""

    reference: Round
    placements: dict[Round, Placement]
    sparse: set[Round] = field(default_factory=set)
    blank: set[Round] = field(default_factory=set)

    @property
    def matches(self) -> int:
        """How many stained cycles were matched to the reference."""
        return sum(own.status == "ok" and not visit.is_quench for visit, own in self.placements.items()) - 1


Field = Mapping[Round, Frame]


def align_specimen(fields: Mapping[int, Field], reference: int | None, max_angle: float) -> dict[int, Alignment]:
    """Match each field by itself, then give those that are too empty the motion that the others agree on.

    Without a `reference` cycle, the first is taken, unless it matches nothing in most fields and another does.
    """
    candidates = [Round(reference)] if reference is not None else stained_rounds(*fields.values())
    best: dict[int, Alignment] = {}
    for candidate in candidates[: _MOST_REFERENCES if len(candidates) > 2 else 1]:
        found = {fov: _align_field(fields[fov], candidate, max_angle) for fov in progress(fields, "Registering")}
        if not best or sum(own.matches for own in found.values()) > sum(own.matches for own in best.values()):
            best, chosen = found, candidate
        if 2 * sum(own.matches > 0 for own in best.values()) >= len(best):
            break
    alike = {fov: own for fov, own in best.items() if own.reference == chosen}
    for visit in {visit for own in alike.values() for visit in own.placements} - {chosen}:
        _apply_consensus({fov: own for fov, own in alike.items() if visit in own.placements}, fields, visit)
    return best


def stained_rounds(*fields: Field) -> list[Round]:
    """List the rounds that are no quench, in order."""
    return sorted({visit for own in fields for visit in own if not visit.is_quench})


def overview_of(frames: Field, visit: Round, reference: Round) -> Overview:
    """Reduce a round as much as its field's reference."""
    return Overview(*frames[visit], overview_factor(frames[reference].pixels.shape))


def _align_field(frames: Field, reference: Round, max_angle: float) -> Alignment:
    if reference not in frames:
        reference = stained_rounds(frames)[0]
    fixed = overview_of(frames, reference, reference)
    result = Alignment(reference, {reference: Placement(Motion(fixed.shape), 1.0, 0.0, "ok")})
    for visit in sorted(frames):
        moving = fixed if visit == reference else overview_of(frames, visit, reference)
        if visit != reference:
            result.placements[visit] = _placement(match(fixed, moving, max_angle))
        result.sparse.update([visit] if moving.coverage < _SPARSE else [])
        result.blank.update([visit] if moving.coverage < _BLANK else [])
    for visit in sorted(set(frames) - result.blank):
        if result.placements[visit].status == "failed":
            result.placements[visit] = _through_neighbours(frames, result, visit, max_angle)
    return result


def _placement(found: Match) -> Placement:
    return Placement(found.motion, found.score, found.error, "failed" if found.problem else "ok", found.problem)


def _through_neighbours(frames: Field, result: Alignment, visit: Round, max_angle: float) -> Placement:
    """Match a round to those next to it, with which it may have more in common than with the reference."""
    placed = [other for other, own in result.placements.items() if own.status == "ok" and other != result.reference]
    for other in sorted(placed, key=lambda other: (abs(other.cycle - visit.cycle), other.is_quench))[:2]:
        found = match(
            overview_of(frames, other, result.reference), overview_of(frames, visit, result.reference), max_angle
        )
        if not found.problem:
            onward = result.placements[other]
            return Placement(found.motion.then(onward.motion), found.score, math.hypot(found.error, onward.error), "ok")
    return result.placements[visit]


def _apply_consensus(alignments: Mapping[int, Alignment], fields: Mapping[int, Field], visit: Round) -> None:
    sparse = {fov for fov, own in alignments.items() if own.sparse & {visit, own.reference}}
    matched = {
        fov: own.placements[visit].motion for fov, own in alignments.items() if own.placements[visit].status == "ok"
    }
    # In a nearly empty field, a match that does not move may be one of dust on the camera.
    doubtful = {fov for fov, motion in matched.items() if fov in sparse and motion.is_still}
    voters = [motion for fov, motion in matched.items() if fov not in doubtful] or list(matched.values())
    if not voters:
        return
    middle = np.median([(motion.dy, motion.dx, motion.angle) for motion in voters], axis=0).tolist()
    spread = float(np.median([motion.distance(Motion(motion.shape, *middle)) for motion in voters]))
    for fov, alignment in alignments.items():
        own = alignment.placements[visit]
        agreed = Motion(own.motion.shape, *middle)
        is_near = own.motion.distance(agreed) <= _MOST_SPREAD
        if own.status == "ok" and (fov not in doubtful or own.motion.distance(agreed) <= 1 + spread):
            continue
        if spread > _MOST_SPREAD:
            if own.status == "failed":
                alignment.placements[visit] = replace(own, problem=f"{own.problem}, and the other fields disagree")
        elif fov in sparse or is_near:
            fixed, moving = (overview_of(fields[fov], own, alignment.reference) for own in (alignment.reference, visit))
            score = compare(fixed, moving, agreed).score
            problem = own.problem or "only specks that stay with the camera match"
            alignment.placements[visit] = Placement(
                agreed, score, spread if len(voters) > 1 else math.nan, "consensus", problem
            )
