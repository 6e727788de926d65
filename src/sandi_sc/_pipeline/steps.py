"""The steps of a run: what each does, what it depends on, and what it leaves behind."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from spatialdata import SpatialData

import sandi_sc as ss
from sandi_sc._elements.cycles import get_cycles
from sandi_sc._elements.images import Image, common_unit, get_image, get_images
from sandi_sc._elements.notes import KEY, get_notes, get_shared, keys_with_role
from sandi_sc._elements.references import PERSON, get_references, put_references
from sandi_sc._elements.rows import own_table
from sandi_sc._elements.steps import get_step
from sandi_sc._messages import listing
from sandi_sc._pipeline.dots import DOTS, import_dots, withdraw_dots
from sandi_sc._pipeline.options import Options
from sandi_sc._profiling.rule_sheets import read_rules
from sandi_sc._profiling.rules import find_marker, immune_rules, parse_rules
from sandi_sc.im._stack import stack_channels
from sandi_sc.io._cycle_names import look_like_cycles
from sandi_sc.io._cycles import relative_stems
from sandi_sc.io._rasters import image_files
from sandi_sc.tl._cluster import FEWEST_CELLS

_PLAIN_OPTIONS = ("channel_names", "by_marker", "z", "time")
READ_OPTIONS = ("source", "cycles", "panel", "pattern", "pixel_size", *_PLAIN_OPTIONS, "metadata", "masks", "points")
_CYCLE_OPTIONS = ("panel", "pattern", "reference_cycle")
_SEGMENT_OPTIONS = ("nucleus", "membrane", "positive_only", "diameter", "model")


@dataclass(frozen=True)
class Step:
    """One step of a run.

    Attributes
    ----------
    after, options
        The steps and the fields of `Options` that its result depends on.
    run
        Does the work, or returns why there is none to do.
    trace
        Describes its result in an object, so that one which was dropped or replaced since is not reused.
    """

    name: str
    after: tuple[str, ...]
    options: tuple[str, ...]
    run: Callable[[SpatialData, Options], str | None]
    trace: Callable[[SpatialData], object]


def resolved(options: Options) -> Options:
    """Settle whether the input is raw cycles, and refuse missing files and options that would have no effect."""
    paths: dict[str, Any] = {
        name: own.expanduser().absolute() for name, own in vars(options).items() if isinstance(own, Path)
    }
    if absent := [path for path in paths.values() if not path.exists()]:
        raise FileNotFoundError(f"There is no file or folder at {absent[0]}.")
    options = replace(options, **paths)
    source = options.source
    if options.cycles is None:
        is_named = source.is_dir() and look_like_cycles(relative_stems(source, image_files(source, is_deep=True)))
        options = replace(options, cycles=(is_named and not options.by_marker) or bool(options.given(*_CYCLE_OPTIONS)))
    if options.cycles:
        _refuse(options, _PLAIN_OPTIONS, "cannot be used with raw cycles")
    else:
        _refuse(options, _CYCLE_OPTIONS, "cannot be used with plain images")
    if options.masks or options.points:
        _refuse(options, _SEGMENT_OPTIONS, "would have no effect: masks or points take the place of segmentation")
    if not options.references:
        _refuse(options, ("label_key",), "would have no effect without `references`")
    if not options.phenotypes:
        _refuse(options, ("phenotyper",), "would have no effect, as phenotypes were not asked for")
    if options.given("device"):
        from sandi_sc._nn.device import resolve_device  # torch takes seconds to import, and some runs need none.

        resolve_device(options.device)
    return options


def _refuse(options: Options, names: tuple[str, ...], reason: str) -> None:
    if unused := options.given(*names):
        raise ValueError(f"{', '.join(f'`{name}`' for name in unused)} {reason}.")


def read(options: Options) -> SpatialData:
    """Open the input."""
    if options.cycles:
        sdata = ss.io.read_cycles(options.source, options.panel, options.pattern, options.pixel_size)
    else:
        layout: dict[str, Any] = {"by_marker": options.by_marker, "z": options.z, "time": options.time}
        sdata = ss.io.read_images(options.source, options.pixel_size, options.channel_names, **layout)
    if options.metadata is not None and not options.cycles:
        ss.io.add_metadata(sdata, options.metadata)
    return sdata


def check_input(sdata: SpatialData, options: Options) -> None:
    """Refuse unlike images, misspelt markers and rules, and another panel's phenotyper, before hours of work."""
    if not options.cycles:
        _check_alike([get_image(sdata, key) for key in keys_with_role(sdata, "image")])
    markers = list(stack_channels(get_cycles(sdata)).index) if options.cycles else get_images(sdata)[0].channels
    known = {name.lower() for name in markers}
    unknown = [name for name in (*options.nucleus, *options.membrane) if name.lower() not in known]
    if unknown := unknown + [name for name in options.thresholds if find_marker(name, markers) is None]:
        raise ValueError(f"There is no marker {listing(unknown)}; there are {listing(markers, 60)}.")
    if options.rules is not None:
        parse_rules(read_rules(options.rules), markers)
    needed = [] if options.phenotyper is None else ss.Phenotyper.load(options.phenotyper).channels
    if lacking := [name for name in needed if name.lower() not in known]:
        raise ValueError(f"The phenotyper needs the markers {listing(lacking, 60)}; there are {listing(markers, 60)}.")


def _check_alike(images: list[Image]) -> None:
    """Refuse images that cannot share one table."""
    first, *others = images
    for image in others:
        if set(map(str.lower, image.channels)) != set(map(str.lower, first.channels)):
            raise ValueError(
                f"A run takes images of one panel, but {first.key!r} has the channels {listing(first.channels, 60)} "
                f"and {image.key!r} has {listing(image.channels, 60)}. Put each panel in a folder of its own"
                + (", or name them alike with `channel_names`." if len(image.channels) == len(first.channels) else ".")
            )
    common_unit({image.key: image.pixel_size for image in images})


def _register(sdata: SpatialData, options: Options) -> None:
    if options.references is not None:
        withdraw_dots(sdata)  # They would move with the tissue, and then be imported a second time.
    ss.im.register(sdata, options.reference_cycle)
    if options.metadata is not None:
        ss.io.add_metadata(sdata, options.metadata)


def _find_cells(sdata: SpatialData, options: Options) -> None:
    if options.masks is not None:
        ss.io.add_masks(sdata, options.masks)
    if options.points is not None:
        ss.io.add_points(sdata, options.points)
    if options.masks is None and options.points is None:
        stains = (options.nucleus or None, options.membrane or None)
        ss.im.segment(sdata, *stains, options.positive_only, options.diameter, options.model, device=options.device)


def _gate(sdata: SpatialData, options: Options) -> str | None:
    table = sdata.tables[KEY]
    if options.rules is None and not options.thresholds and not immune_rules(list(table.var_names)):
        references = get_references(table)
        if (references["source"].dropna() != PERSON).any():
            put_references(table, references.where(references["source"] == PERSON))
        return "no shipped rule fits these markers, and no rules were given"
    # The shipped rules' names must not join the user's own types unasked.
    teaches = options.phenotypes and not options.phenotyper and bool(options.rules or not options.references)
    is_named_otherwise = options.phenotyper or (options.references and not _why_no_phenotypes(sdata, options))
    with warnings.catch_warnings():
        if is_named_otherwise and not (options.rules or options.thresholds):
            # Nobody asked for these gates, and the phenotypes do not depend on them.
            warnings.filterwarnings("ignore", "The cells do not fall into", ss.SandiWarning)
        ss.tl.gate(sdata, options.rules, thresholds=options.thresholds, as_references=teaches, rng=options.seed)
    return None


def _why_no_phenotypes(sdata: SpatialData, options: Options) -> str | None:
    if not options.phenotypes and not options.labelling:
        return "phenotypes were not asked for"
    if len(types := get_references(sdata.tables[KEY])["label"].dropna().unique()) > 1:
        return None
    found = f"all references are of the type {listing(types)}" if len(types) else "no cell is a reference"
    advice = "label cells of two types" if options.labelling else "give `rules` or `references` of two types"
    return f"{found}; {advice}"


def _embed(sdata: SpatialData, options: Options) -> str | None:
    if not (reason := None if options.labelling else _why_no_phenotypes(sdata, options)):
        ss.tl.embed(sdata, rng=options.seed, device=options.device)
    return reason


def _classify(sdata: SpatialData, options: Options) -> str | None:
    if not (reason := _why_no_phenotypes(sdata, options)):
        ss.tl.classify(sdata)
    return reason


def _predict(sdata: SpatialData, options: Options) -> None:
    ss.Phenotyper.load(cast(Path, options.phenotyper)).predict(sdata, device=options.device)


def _cluster(sdata: SpatialData, options: Options) -> str | None:
    if sdata.tables[KEY].n_obs < FEWEST_CELLS:
        return f"there are fewer than {FEWEST_CELLS} cells"
    ss.tl.cluster(sdata, rng=options.seed)
    return None


def _notes(roles: tuple[str, ...], name: str, sdata: SpatialData) -> object:
    return {key: get_notes(sdata, key).get(name) for role in roles for key in keys_with_role(sdata, role)}


def _parameters(step: str, sdata: SpatialData) -> object:
    table = own_table(sdata)
    record = None if table is None else get_step(table, step)
    return record and {name: str(value) for name, value in record["parameters"].items()}


def steps(options: Options) -> list[Step]:
    """List the steps that follow `read`, in order."""

    def on_table(name: str, after: str, used: tuple[str, ...], run: Callable[..., str | None]) -> Step:
        return Step(name, tuple(after.split()), used, run, partial(_parameters, name))

    aligned = ("register",) if options.cycles else ()
    register = Step("register", (), ("reference_cycle",), _register, partial(_notes, ("image",), "shifts"))
    # Before the cells, so that a faulty file is found early and a new segmentation undoes no correction.
    dots = Step("references", aligned, ("references", "label_key"), import_dots, lambda own: get_shared(own, DOTS))
    learning = [
        on_table("embed", "quantify", ("phenotypes", "seed"), _embed),
        on_table("classify", "embed gate", (), _classify),
    ]
    predict = Step("predict", ("quantify",), ("phenotyper",), _predict, lambda own: [it.trace(own) for it in learning])
    gate_after = "quantify references" if options.references else "quantify"
    return [
        *([register] if options.cycles else []),
        *([dots] if options.references else []),
        Step("cells", aligned, _SEGMENT_OPTIONS, _find_cells, partial(_notes, ("cells", "points"), "segmentation")),
        on_table("quantify", "cells", (), lambda sdata, _: ss.im.quantify(sdata)),
        on_table("gate", gate_after, ("rules", "thresholds", "phenotyper", "phenotypes", "seed"), _gate),
        *([predict] if options.phenotyper else learning),
        on_table("cluster", "quantify", ("seed",), _cluster),
    ]
